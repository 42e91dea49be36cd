---
- name: Show what each host lacks
  ansible.builtin.import_playbook: plays/without_work.yml
  vars:
    __maintain_preset: audit
