---
- name: Maintain the nodes
  ansible.builtin.import_playbook: plays/rollout.yml
  vars:
    __maintain_preset: maintain
