---
# Every playbook is these plays. A play has only the hosts that need a fork in it, and may have none.
- name: Choose the hosts
  hosts: "{{ query('edgeops.maintenance.host_pattern', __edgeops_pattern, variable=__edgeops_pattern_from | default('maintain_hosts')) }}"
  gather_facts: false
  strategy: linear
  vars:
    __edgeops_pattern: "{{ lookup('ansible.builtin.vars', __edgeops_pattern_from | default('maintain_hosts'), default='') or 'all' }}"
  tasks:
    - name: Check the host pattern
      ansible.builtin.import_tasks: ../tasks/pattern.yml

    - name: Join
      ansible.builtin.import_role:
        name: edgeops.maintenance.maintain
        tasks_from: join

- name: Read the change
  hosts: "{{ query('edgeops.maintenance.rollout_hosts', 'read') }}"
  gather_facts: false
  strategy: linear
  vars: &ours
    __maintain_play: ours
  tasks:
    - name: Read
      ansible.builtin.import_role:
        name: edgeops.maintenance.maintain
        tasks_from: read

- name: Hosts that must be asked what they need
  hosts: "{{ query('edgeops.maintenance.rollout_hosts', 'ask') }}"
  gather_facts: false
  strategy: linear
  vars: *ours
  tasks:
    - name: Ask
      ansible.builtin.import_role:
        name: edgeops.maintenance.maintain
        tasks_from: ask

- name: Hosts that must be checked over their own connection
  hosts: "{{ query('edgeops.maintenance.rollout_hosts', 'plan') }}"
  gather_facts: false
  strategy: linear
  vars: *ours
  tasks:
    - name: Plan
      ansible.builtin.import_role:
        name: edgeops.maintenance.maintain
        tasks_from: plan

- name: Hosts with downloads or a bastion
  hosts: "{{ query('edgeops.maintenance.rollout_hosts', 'open') }}"
  gather_facts: false
  strategy: linear
  vars: *ours
  tasks:
    - name: Open
      ansible.builtin.import_role:
        name: edgeops.maintenance.maintain
        tasks_from: open

# A host keeps its fork until it is done, so one that is admitted never waits behind one that is not.
- name: Hosts with work to do
  hosts: "{{ query('edgeops.maintenance.rollout_hosts', 'work') }}"
  gather_facts: false
  strategy: host_pinned
  vars: *ours
  tasks:
    - name: Work
      ansible.builtin.import_role:
        name: edgeops.maintenance.maintain
        tasks_from: work

- name: Hosts whose window needs tests or a bastion
  hosts: "{{ query('edgeops.maintenance.rollout_hosts', 'close') }}"
  gather_facts: false
  strategy: linear
  vars: *ours
  tasks:
    - name: Close
      ansible.builtin.import_role:
        name: edgeops.maintenance.maintain
        tasks_from: close

- name: Report
  hosts: "{{ query('edgeops.maintenance.rollout_hosts', 'all') }}"
  gather_facts: false
  strategy: linear
  vars: *ours
  tasks:
    - name: Report
      ansible.builtin.import_role:
        name: edgeops.maintenance.maintain
        tasks_from: report
