---
__upgrade_reboots: "{{ upgrade_state in ['upgraded', 'finalized'] }}"
# A host that a test plan could not reach leaves the play without being rescued.
__upgrade_lost: "{{ ansible_play_hosts_all | difference(ansible_play_hosts) }}"
__upgrade_failures: "{{ groups.upgrade_failed | default([]) + __upgrade_lost }}"
# Not the task's own message, which a no_log task must keep to itself.
__upgrade_test_failure: "The test plan failed at '{{ ansible_failed_task.name | default('a task', true) }}'."
__upgrade_journal: {dir: "{{ __upgrade_plan.dir }}", id: "{{ __upgrade_plan.id }}", site: "{{ inventory_hostname }}"}
__upgrade_plan: "{{ hostvars.localhost.__upgrade_rollout }}"
__upgrade_deferrals: "{{ groups.upgrade_deferred | default([]) }}"
