---
# A node that has no security update is not drained. The hosts need SSH and root.
- name: Install the security updates, and reboot the nodes that need it
  ansible.builtin.import_playbook: edgeops.maintenance.maintain
  vars:
    maintain_packages: security
    maintain_packages_exclude: [nvidia-*]
    maintain_action: reboot_if_needed
