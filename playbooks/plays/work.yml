---
# A host with task files keeps its fork until it is done, so one that is drained never waits behind one that is not.
- name: Do the work
  hosts: "{{ query('edgeops.maintenance.rollout_hosts', 'work') }}"
  gather_facts: false
  strategy: host_pinned
  vars:
    __maintain_play: ours
  tasks:
    - name: Work
      ansible.builtin.import_role:
        name: edgeops.maintenance.maintain
        tasks_from: work
