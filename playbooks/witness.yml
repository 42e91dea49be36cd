---
- name: Make a joined node the witness of its cluster
  hosts: "{{ witness_hosts | default('witness', true) }}"
  gather_facts: false
  roles:
    - edgeops.maintenance.witness
