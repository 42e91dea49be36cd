---
- name: Take the cluster's turn
  vars:
    edgeops_journal: "{{ __upgrade_journal }}"
  block:
    - name: See whether the cluster may start
      ansible.builtin.include_tasks: gate.yml
      when: __upgrade_failures is truthy or __upgrade_deferrals is truthy or upgrade_window is truthy or upgrade_test_tasks is truthy

    - name: Upgrade the cluster
      ansible.builtin.import_tasks: cluster.yml

    - name: Wait for the next window
      ansible.builtin.include_tasks: defer.yml
      vars:
        __upgrade_deferral: It is prepared, and its window ended before the Upgrade could start.
      when: __upgrade_walk.outcome == 'deferred'

    - name: Record the success
      edgeops.maintenance.report_entry:
        outcome: "{{ 'skipped' if __upgrade_walk.outcome == 'current' else 'done' }}"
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
