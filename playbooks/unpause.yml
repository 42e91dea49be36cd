---
- name: Let the nodes go on
  ansible.builtin.import_playbook: plays/without_work.yml
  vars:
    __maintain_preset: unpause
