---
- name: Make the joined third node the witness
  hosts: all
  gather_facts: false
  roles:
    - edgeops.maintenance.witness
