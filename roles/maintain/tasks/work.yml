---
- name: Work
  ansible.builtin.import_tasks: drive.yml
  vars:
    __maintain_stage: work
    __maintain_title: Do the work
