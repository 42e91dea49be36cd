---
- name: Make an interrupted upgrade safe
  ansible.builtin.include_role:
    name: edgeops.maintenance.upgrade
    tasks_from: restore
