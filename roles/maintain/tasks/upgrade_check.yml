---
# The upgrade role takes the cluster, the seed and the window from our variables.
- name: Check the seed, the cluster and where the window is stored
  ansible.builtin.include_role:
    name: edgeops.maintenance.upgrade
    tasks_from: check
