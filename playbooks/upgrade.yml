---
- name: Plan the rollout
  hosts: "{{ query('edgeops.maintenance.host_pattern', __edgeops_pattern, variable=__upgrade_pattern_from) }}"
  gather_facts: false
  run_once: true # noqa: run-once[play]
  vars:
    # Whoever narrows the preview with maintain_hosts does not mean to upgrade the whole fleet.
    __upgrade_pattern_from: "{{ 'maintain_hosts' if upgrade_hosts | default('all', true) == 'all' else 'upgrade_hosts' }}"
    __edgeops_pattern: "{{ lookup('ansible.builtin.vars', __upgrade_pattern_from, default='') or 'all' }}"
  tasks:
    - name: Check the host pattern
      ansible.builtin.import_tasks: tasks/pattern.yml

    - name: Plan
      ansible.builtin.import_role:
        name: edgeops.maintenance.upgrade
        tasks_from: plan

- name: Upgrade the clusters, batch by batch
  hosts: "{{ hostvars.localhost.__upgrade_rollout.order | default('!all') }}"
  serial: "{{ hostvars.localhost.__upgrade_rollout.sizes | default(0) }}"
  strategy: host_pinned
  gather_facts: false
  tasks:
    - name: Upgrade
      ansible.builtin.import_role:
        name: edgeops.maintenance.upgrade
        tasks_from: turn

- name: Report
  hosts: "{{ hostvars.localhost.__upgrade_rollout.order | default('!all') }}"
  gather_facts: false
  tasks:
    - name: Finish
      ansible.builtin.import_role:
        name: edgeops.maintenance.upgrade
        tasks_from: finish
