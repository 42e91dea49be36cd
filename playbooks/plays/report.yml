---
- name: Report
  hosts: "{{ query('edgeops.maintenance.rollout_hosts', 'close') }}"
  gather_facts: false
  strategy: linear
  vars:
    __maintain_play: ours
  tasks:
    - name: Report
      ansible.builtin.import_role:
        name: edgeops.maintenance.maintain
        tasks_from: report

# The status of a fleet is one table, and no host has a result of its own.
- name: Give each host its result
  hosts: "{{ query('edgeops.maintenance.rollout_hosts', 'close' if __maintain_preset | default('') == 'status' else 'all') }}"
  gather_facts: false
  strategy: linear
  vars:
    __maintain_play: ours
  tasks:
    - name: Conclude
      ansible.builtin.import_role:
        name: edgeops.maintenance.maintain
        tasks_from: conclude
