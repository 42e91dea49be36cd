---
- name: Find the cluster behind a bastion
  edgeops.maintenance.rollout:
    stage: locate
    play: "{{ __maintain_play }}"
  delegate_to: "{{ maintain_bastion | default('localhost', true) }}"
  become: false
  register: __maintain_turn

- name: Check
  ansible.builtin.import_tasks: drive.yml
  vars:
    __maintain_stage: check
    __maintain_title: Check the host and its BMC

- name: Put the sites in order
  edgeops.maintenance.rollout:
    stage: schedule
    play: "{{ __maintain_play }}"
  delegate_to: localhost
  become: false
  run_once: "{{ __maintain_play == 'ours' }}" # noqa: run-once[task]

- name: Open the window from a bastion
  edgeops.maintenance.rollout:
    stage: open
    play: "{{ __maintain_play }}"
  delegate_to: "{{ maintain_bastion | default('localhost', true) }}"
  become: false
  register: __maintain_turn
