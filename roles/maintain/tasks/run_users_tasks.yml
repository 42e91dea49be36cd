---
- name: Forget the first answer of maintain_check_tasks
  ansible.builtin.set_fact:
    maintain_needed: ""
  when: __maintain_turn.asks_again | default(false)

# Each task and handler of the user's inherits these conditions.
- name: Run the file and its handlers
  vars:
    edgeops_journal: "{{ __maintain_turn.journal }}" # noqa: var-naming[no-role-prefix]
  when:
    # After a failure, Ansible would run the handlers that are left at the end of the play.
    - __maintain_failure is not defined or __maintain_turn.tasks is truthy
    - lookup('edgeops.maintenance.files_unchanged', __maintain_turn.tasks, play=__maintain_play)
  block:
    - name: Run your tasks
      ansible.builtin.include_tasks: "{{ __maintain_turn.tasks }}"
      when: lookup('edgeops.maintenance.files_unchanged', __maintain_turn.tasks, play=__maintain_play, has_begun=false)

    - name: Run your handlers
      ansible.builtin.meta: flush_handlers

    # A handler may notify one that Ansible has passed already.
    - name: Run the handlers that those have notified
      ansible.builtin.meta: flush_handlers

    # With ignore_errors, a task that an edit has stopped would pass.
    - name: Check that your files are still the same
      ansible.builtin.assert:
        that: true
        quiet: true
