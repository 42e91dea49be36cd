---
- name: Plan the rollout
  hosts: "{{ upgrade_hosts | default('all', true) }}"
  gather_facts: false
  run_once: true # noqa: run-once[play]
  tasks:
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
