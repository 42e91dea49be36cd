---
# For maintain_tasks, with k3s_stage.yml. See docs/kubernetes-upgrades.md.
- name: Upgrade k3s
  become: true
  when: not ansible_check_mode
  vars:
    kubernetes_program: k3s
  block:
    - name: Back up, install and restart
      ansible.builtin.import_tasks: shared/rancher_install.yml
