---
- name: Locate
  ansible.builtin.import_tasks: locate.yml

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
