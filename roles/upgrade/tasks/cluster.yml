---
- name: Prepare and upgrade
  ansible.builtin.import_tasks: walk.yml

- name: Test the new release, and then finalize
  ansible.builtin.include_tasks: test.yml
  when:
    - upgrade_test_tasks is truthy
    - __upgrade_reboots and __upgrade_walk.outcome == 'upgraded' and not ansible_check_mode
