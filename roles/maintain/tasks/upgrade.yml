---
# The upgrade role takes the cluster, the seed and the test plan from our variables.
- name: Upgrade from the seed image
  ansible.builtin.include_role:
    name: edgeops.maintenance.upgrade
    tasks_from: cluster
  vars:
    __upgrade_tests_of_maintain: "{{ __maintain_found.files.maintain_test_tasks }}"
