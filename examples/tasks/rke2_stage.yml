---
# For maintain_stage_tasks, with rke2_install.yml. See docs/kubernetes-upgrades.md.
- name: Stage RKE2
  become: true
  when: not ansible_check_mode
  vars:
    kubernetes_program: rke2
    kubernetes_archive: rke2.linux-{{ kubernetes_arch }}.tar.gz
  block:
    - name: Prepare
      ansible.builtin.import_tasks: shared/prepare.yml

    - name: Fetch the files
      ansible.builtin.include_tasks: shared/fetch.yml
      vars:
        kubernetes_sums: sha256sum-{{ kubernetes_arch }}.txt
      loop: "{{ [kubernetes_archive] + kubernetes_images | default([]) }}"
      loop_control:
        loop_var: kubernetes_file

    # Only the program is replaced, as system-upgrade-controller does it. The units keep their paths and your edits.
    - name: Unpack the program
      ansible.builtin.unarchive:
        src: "{{ kubernetes_staged }}/{{ kubernetes_archive }}"
        dest: "{{ kubernetes_staged }}"
        remote_src: true

    - name: Try the program
      ansible.builtin.import_tasks: shared/try.yml
      vars:
        kubernetes_new_program: "{{ kubernetes_staged }}/bin/rke2"
