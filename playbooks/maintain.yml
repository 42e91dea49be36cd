---
- name: Plan
  hosts: "{{ query('edgeops.maintenance.host_pattern', __edgeops_pattern, variable='maintain_hosts') }}"
  gather_facts: false
  vars:
    __edgeops_pattern: "{{ maintain_hosts | default('all', true) }}"
  tasks:
    - name: Check the host pattern
      ansible.builtin.import_tasks: tasks/pattern.yml

    - name: Look at everything first
      ansible.builtin.import_role:
        name: edgeops.maintenance.maintain
        tasks_from: plan

    - name: Put the hosts in order
      ansible.builtin.import_role:
        name: edgeops.maintenance.maintain
        tasks_from: order

# A host keeps its fork until it is done, so one that is admitted never waits behind one that is not.
- name: Maintain the nodes, each site at its own pace
  hosts: edgeops_in_order
  strategy: host_pinned
  gather_facts: false
  tasks:
    - name: Maintain the node
      ansible.builtin.include_role:
        name: edgeops.maintenance.maintain
        tasks_from: node
      when: __maintain_outcome == 'pending' and __maintain_place.has_cluster

- name: Finish
  hosts: edgeops_in_order
  gather_facts: false
  tasks:
    # With no cluster to admit them, these are held back by the play itself.
    - name: Maintain the hosts that are in no cluster
      ansible.builtin.import_role:
        name: edgeops.maintenance.maintain
        tasks_from: waves

    - name: Close the window and report
      ansible.builtin.import_role:
        name: edgeops.maintenance.maintain
        tasks_from: finish
