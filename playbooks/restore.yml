---
- name: Undo what a failed run left
  ansible.builtin.import_playbook: plays/with_work.yml
  vars:
    __maintain_preset: restore
