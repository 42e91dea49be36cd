---
# A host waits in spells, and not in one task. So it gives its fork back under any strategy,
# keeps the window extended, and learns of a host that has dropped out of the play.
- name: See how much of the window is left
  ansible.builtin.include_tasks: window_turn.yml
  when: maintain_window is truthy

- name: Halt a site without a cluster after a failure
  ansible.builtin.fail:
    msg: It was not begun, as {{ __maintain_gone_hosts | join(', ') }} failed. Mend that, and run the change again.
  when: not __maintain_drains and __maintain_gone_hosts is truthy

- name: Wait for the node's turn, and empty it
  edgeops.maintenance.node_maintenance:
    name: "{{ __maintain_node }}"
    id: "{{ __maintain_id }}"
    reason: "{{ maintain_reason or 'change ' ~ __maintain_id }}"
    migration_timeout: "{{ maintain_migration_timeout }}"
    migration_fallback: "{{ maintain_migration_fallback }}"
    wait_turn: true
    turn_timeout: "{{ __maintain_spell }}"
    after: "{{ __maintain_turn.after }}"
    gone: "{{ __maintain_gone_hosts | map('extract', __maintain_nodes) | list }}"
    not_after: "{{ __maintain_latest_start | default('') }}"
    timeout: "{{ maintain_timeout | default(1800, true) | int + __maintain_spell | int }}"
  module_defaults:
    edgeops.maintenance.node_maintenance: "{{ __maintain_plan_options }}"
  vars:
    __maintain_spell: "{{ [30, (now().timestamp() - __maintain_queued_at | float) // 5] | max | int }}"
  delegate_to: "{{ __maintain_bastion }}"
  become: false
  register: __maintain_entry
  when: __maintain_drains and (__maintain_turn.begun or not __maintain_deferred | default(false))

- name: Go on as the turn has come out
  ansible.builtin.include_tasks: "{{ __maintain_next[__maintain_status] }}"
  vars:
    __maintain_status: "{{ __maintain_entry.status | default('deferred' if __maintain_deferred | default(false) else 'drained') }}"
    __maintain_next:
      drained: work.yml
      leaving: work.yml
      waiting: wait.yml
      deferred: not_begun.yml
      finished: not_begun.yml
