---
- name: Locate
  ansible.builtin.import_tasks: locate.yml

- name: Ask
  ansible.builtin.import_tasks: drive.yml
  vars:
    __maintain_stage: ask
    __maintain_title: Ask the host what it needs

- name: Look at the sites
  edgeops.maintenance.rollout:
    stage: asked
    play: "{{ __maintain_play }}"
  delegate_to: localhost
  become: false
  run_once: "{{ __maintain_play == 'ours' }}" # noqa: run-once[task]
