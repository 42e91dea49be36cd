---
- name: Do the work
  ansible.builtin.include_tasks: step.yml
  loop:
    - {name: tasks, file: "{{ __maintain_found.files.maintain_tasks }}", what: ran maintain_tasks}
    - {name: action, file: "{{ '' if __maintain_action == 'none' else __maintain_action ~ '.yml' }}", what: ""}
    # An upgrade runs the test plan itself, as it may have to roll back.
    - {name: tests, file: "{{ '' if __maintain_action == 'upgrade' else __maintain_found.files.maintain_test_tasks }}", what: passed maintain_test_tasks}
  loop_control:
    loop_var: __maintain_step
    label: "{{ __maintain_step.name }}"
  when: __maintain_step.file is truthy and __maintain_step.name not in __maintain_entry.done | default([])

- name: Give the node back, and wait for real recovery
  edgeops.maintenance.node_maintenance:
    name: "{{ __maintain_node }}"
    state: absent
    id: "{{ __maintain_id }}"
    ours_only: true
    finished: true
    wait_recovery: true
    timeout: "{{ maintain_timeout }}"
  module_defaults:
    edgeops.maintenance.node_maintenance: "{{ __maintain_plan_options }}"
  delegate_to: "{{ __maintain_bastion }}"
  become: false
  when: __maintain_drains

- name: Note that the host is done
  ansible.builtin.set_fact:
    __maintain_outcome: done

# Now, and not only at the end: for a host without a cluster, this is all that a resumed run has to go by.
- name: Journal that the host is done
  edgeops.maintenance.report_entry:
    outcome: done
  delegate_to: localhost
  become: false
