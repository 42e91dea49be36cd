---
# The upgrade role takes the cluster, the seed and the window from our variables.
- name: Check the seed, the cluster and where the window is stored
  ansible.builtin.include_role:
    name: edgeops.maintenance.upgrade
    tasks_from: check
  vars:
    __upgrade_tests_of_maintain: "{{ __maintain_found.files.maintain_test_tasks }}"

- name: Skip a cluster that has finished this upgrade
  ansible.builtin.set_fact:
    __maintain_outcome: skipped
    __maintain_message: It runs {{ __upgrade_walk.version }} already.
  when: __upgrade_walk.outcome == 'current'
