---
- name: Reboot each node, and stop if the site is not healthy afterwards
  ansible.builtin.import_playbook: edgeops.maintenance.maintain
  vars:
    maintain_id: CHG-1044
    maintain_action: reboot
    # This is short, for a first try. In production, make it longer than your alerts need to fire, such as 5 min.
    maintain_soak: 5s
