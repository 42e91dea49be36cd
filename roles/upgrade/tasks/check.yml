---
- name: Look for the test plan
  ansible.builtin.import_tasks: find_tests.yml

- name: Rehearse the upgrade
  ansible.builtin.import_tasks: walk.yml
  check_mode: true
  vars:
    __upgrade_rehearsal: true
