---
# Every playbook begins with these plays. After the first, a play has the hosts with task files for it, and one more.
- name: Choose the hosts
  hosts: "{{ query('edgeops.maintenance.host_pattern', __edgeops_pattern, variable=__edgeops_pattern_from | default('maintain_hosts')) }}"
  gather_facts: false
  strategy: linear
  vars:
    __edgeops_pattern: "{{ lookup('ansible.builtin.vars', __edgeops_pattern_from | default('maintain_hosts'), default='') or 'all' }}"
    __maintain_play: ours
  tasks:
    - name: Check the host pattern
      ansible.builtin.import_tasks: ../tasks/pattern.yml

    - name: Join
      ansible.builtin.import_role:
        name: edgeops.maintenance.maintain
        tasks_from: join

- name: Look at the sites
  hosts: "{{ query('edgeops.maintenance.rollout_hosts', 'look') }}"
  gather_facts: false
  strategy: linear
  vars:
    __maintain_play: ours
  tasks:
    - name: Look
      ansible.builtin.import_role:
        name: edgeops.maintenance.maintain
        tasks_from: look
