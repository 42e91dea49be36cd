---
- name: Drain and reboot each node, one at a time
  ansible.builtin.import_playbook: edgeops.maintenance.maintain
  vars:
    maintain_action: reboot
    # A node that has finished this id is skipped. Give the next reboot a new id.
    maintain_id: CHG-1042
