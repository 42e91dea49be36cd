---
- name: Maintain the hosts
  ansible.builtin.import_tasks: in_step.yml
  vars:
    __maintain_preset: maintain
