---
# For maintain_stage_tasks, with k3s_install.yml. See docs/kubernetes-upgrades.md.
- name: Stage k3s
  become: true
  when: not ansible_check_mode
  vars:
    kubernetes_program: k3s
    kubernetes_artifact: "{{ {'amd64': 'k3s', 'arm64': 'k3s-arm64', 'arm': 'k3s-armhf'}[kubernetes_arch] }}"
  block:
    - name: Prepare
      ansible.builtin.import_tasks: shared/prepare.yml

    - name: Fetch the files
      ansible.builtin.include_tasks: shared/fetch.yml
      vars:
        kubernetes_sums: sha256sum-{{ kubernetes_arch }}.txt
      loop: "{{ [kubernetes_artifact] + kubernetes_images | default([]) }}"
      loop_control:
        loop_var: kubernetes_file

    # The installer is not used, as it would drop the arguments that it is not given again.
    - name: Put the program beside them
      ansible.builtin.copy:
        src: "{{ kubernetes_staged }}/{{ kubernetes_artifact }}"
        dest: "{{ kubernetes_staged }}/bin/k3s"
        remote_src: true
        mode: "0755"

    - name: Try the program
      ansible.builtin.import_tasks: shared/try.yml
      vars:
        kubernetes_new_program: "{{ kubernetes_staged }}/bin/k3s"
