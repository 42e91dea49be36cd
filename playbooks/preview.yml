---
- name: Say who a maintenance will hit
  ansible.builtin.import_playbook: plays/rollout.yml
  vars:
    __maintain_preset: preview
