---
- name: Rehearse the upgrade
  ansible.builtin.import_tasks: walk.yml
  check_mode: true
