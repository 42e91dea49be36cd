---
- name: Put back the packages of a change
  ansible.builtin.import_playbook: plays/with_work.yml
  vars:
    __maintain_preset: rollback
