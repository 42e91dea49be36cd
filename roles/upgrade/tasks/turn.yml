---
- name: Take the cluster's turn
  vars:
    edgeops_journal: "{{ __upgrade_journal }}"
  block:
    - name: See whether the cluster may start
      ansible.builtin.include_tasks: gate.yml
      when: __upgrade_failures | length > 0 or upgrade_window is truthy or upgrade_test_tasks is truthy

    - name: Upgrade the cluster
      ansible.builtin.import_tasks: cluster.yml

    - name: Record the outcome
      edgeops.maintenance.report_entry:
        outcome: "{{ {'current': 'skipped', 'deferred': 'deferred'}.get(__upgrade_walk.outcome, 'done') }}"
        message: It runs {{ __upgrade_walk.version }}.
  rescue:
    - name: Count the failure
      ansible.builtin.group_by:
        key: upgrade_failed
      changed_when: false

    - name: Record the failure
      edgeops.maintenance.report_entry:
        outcome: failed
        message: "{{ ansible_failed_result.msg | default('It failed.') | string }}"
