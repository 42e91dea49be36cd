---
- name: Read the variables
  edgeops.maintenance.rollout:
    call: begin
    preset: "{{ __maintain_preset }}"
    play: "{{ __maintain_play }}"
  delegate_to: localhost
  become: false
  run_once: "{{ __maintain_play == 'ours' }}" # noqa: run-once[task]

- name: Run your tasks that come before the work
  ansible.builtin.include_tasks: early.yml
  when: __maintain_joined.looks

- name: Plan and download
  edgeops.maintenance.rollout:
    call: plan
    play: "{{ __maintain_play }}"
  delegate_to: localhost
  become: false
  run_once: "{{ __maintain_play == 'ours' }}" # noqa: run-once[task]
  register: __maintain_plan
