---
# From the checkout: `make execution-environment`, which builds the tarball first.
version: 3
images:
  base_image:
    name: quay.io/centos/centos:stream9
dependencies:
  python_interpreter:
    package_system: python3.12
    python_path: /usr/bin/python3.12
  ansible_core:
    package_pip: ansible-core>=2.16,<2.23
  ansible_runner:
    package_pip: ansible-runner
  # The Python libraries come from the collection's requirements.txt.
  galaxy:
    collections:
      - name: collection/edgeops-maintenance-0.4.0.tar.gz
        type: file
  system:
    - openssh-clients [platform:rpm]
additional_build_files:
  - src: ../build/edgeops-maintenance-0.4.0.tar.gz
    dest: collection
