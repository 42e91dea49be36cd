---
# For maintain_tasks, with rke2_stage.yml. See docs/kubernetes-upgrades.md.
- name: Upgrade RKE2
  become: true
  when: not ansible_check_mode
  vars:
    kubernetes_program: rke2
  block:
    - name: Back up, install and restart
      ansible.builtin.import_tasks: shared/rancher_install.yml
