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

# The status and the audit of a fleet are one table each, so only a host that fails has a result of its own.
- name: Give each host its result
  hosts: "{{ query('edgeops.maintenance.rollout_hosts', 'failed' if __maintain_preset | default('') in ['status', 'audit'] else 'all') }}"
  gather_facts: false
  strategy: linear
  vars:
    __maintain_play: ours
  tasks:
    - name: Conclude
      ansible.builtin.import_role:
        name: edgeops.maintenance.maintain
        tasks_from: conclude
