---
- name: Read the variables
  edgeops.maintenance.rollout:
    call: begin
    preset: "{{ __maintain_preset }}"
    play: "{{ __maintain_play }}"
  delegate_to: localhost
  become: false
  run_once: "{{ __maintain_play == 'ours' }}" # noqa: run-once[task]

- name: Run your check tasks
  ansible.builtin.include_tasks: serve.yml
  vars:
    __maintain_stage: look
    __maintain_title: Ask the host what it needs
  when: __maintain_joined.looks

- name: Run your tests on the canaries
  ansible.builtin.include_tasks: serve.yml
  vars:
    __maintain_stage: trial
    __maintain_title: Test what is on trial
  when: __maintain_joined.vouches

- name: Run your stage tasks
  ansible.builtin.include_tasks: serve.yml
  vars:
    __maintain_stage: download
    __maintain_title: Download what the host needs
  when: __maintain_joined.looks

- name: Plan and download
  edgeops.maintenance.rollout:
    call: plan
    play: "{{ __maintain_play }}"
  delegate_to: localhost
  become: false
  run_once: "{{ __maintain_play == 'ours' }}" # noqa: run-once[task]
  register: __maintain_plan
