---
- name: Undo what a failed run left
  ansible.builtin.import_playbook: plays/rollout.yml
  vars:
    __maintain_preset: restore
