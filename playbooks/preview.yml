---
- name: Say who a maintenance will hit
  ansible.builtin.import_playbook: plays/without_work.yml
  vars:
    __maintain_preset: preview
