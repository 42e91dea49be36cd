---
- name: Let the nodes go on
  ansible.builtin.import_playbook: plays/rollout.yml
  vars:
    __maintain_preset: unpause
