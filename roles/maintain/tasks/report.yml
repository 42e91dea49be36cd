---
- name: Test the window
  ansible.builtin.include_tasks: serve.yml
  vars:
    __maintain_stage: close
    __maintain_title: Test and close the window
  when: __maintain_joined.closes

- name: Close the window, and report
  edgeops.maintenance.rollout:
    call: report
    play: "{{ __maintain_play }}"
  delegate_to: localhost
  become: false
  run_once: "{{ __maintain_play == 'ours' }}" # noqa: run-once[task]
  register: __maintain_written

- name: Hand the outcome to AWX
  ansible.builtin.set_stats:
    data: "{{ __maintain_written.artifacts }}"
    aggregate: false
  run_once: "{{ __maintain_play == 'ours' }}" # noqa: run-once[task]
