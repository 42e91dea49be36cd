---
- name: Let no further node go
  ansible.builtin.import_playbook: plays/rollout.yml
  vars:
    __maintain_preset: pause
