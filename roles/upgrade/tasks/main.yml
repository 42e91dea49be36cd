---
- name: Upgrade the cluster
  ansible.builtin.import_tasks: cluster.yml
