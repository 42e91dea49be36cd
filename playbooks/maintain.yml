---
- name: Maintain the nodes
  ansible.builtin.import_playbook: plays/with_work.yml
  vars:
    __maintain_preset: maintain
