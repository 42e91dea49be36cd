---
- name: Show what is under way at each site
  ansible.builtin.import_playbook: plays/without_work.yml
  vars:
    __maintain_preset: status
