---
- name: Undo what a failed run left
  hosts: "{{ query('edgeops.maintenance.host_pattern', __edgeops_pattern, variable='maintain_hosts') }}"
  gather_facts: false
  vars:
    __edgeops_pattern: "{{ maintain_hosts | default('all', true) }}"
  pre_tasks:
    - name: Check the host pattern
      ansible.builtin.import_tasks: tasks/pattern.yml
  roles:
    - edgeops.maintenance.restore
