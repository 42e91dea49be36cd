---
- name: Upgrade the cluster
  hosts: all
  gather_facts: false
  roles:
    - edgeops.maintenance.upgrade
