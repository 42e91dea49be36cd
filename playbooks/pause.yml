---
- name: Let no further node go
  ansible.builtin.import_playbook: plays/without_work.yml
  vars:
    __maintain_preset: pause
