---
- name: Give up on a turn that does not come
  ansible.builtin.fail:
    msg: >-
      Its turn did not come within maintain_turn_timeout, as another node stays in maintenance.
      See which with node_maintenance_info, and finish or restore it.
  when: now().timestamp() - __maintain_queued_at | float > maintain_turn_timeout | default(21600, true) | int

- name: Wait some more
  ansible.builtin.include_tasks: turn.yml
