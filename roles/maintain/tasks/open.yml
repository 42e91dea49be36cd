---
- name: Download
  ansible.builtin.import_tasks: drive.yml
  vars:
    __maintain_stage: download
    __maintain_title: Download what the host needs

- name: Open the windows
  edgeops.maintenance.rollout:
    stage: downloaded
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
