---
- name: Make a joined node the witness of its cluster
  hosts: "{{ query('edgeops.maintenance.host_pattern', __edgeops_pattern, variable='witness_hosts') }}"
  gather_facts: false
  vars:
    __edgeops_pattern: "{{ witness_hosts | default('witness', true) }}"
  pre_tasks:
    - name: Check the host pattern
      ansible.builtin.import_tasks: tasks/pattern.yml
  roles:
    - edgeops.maintenance.witness
