---
- name: Look for the test plan
  ansible.builtin.import_tasks: find_tests.yml

- name: Upgrade the cluster
  ansible.builtin.import_tasks: cluster.yml
