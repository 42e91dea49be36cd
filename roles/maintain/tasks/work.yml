---
- name: Work
  ansible.builtin.import_tasks: serve.yml
  vars:
    __maintain_stage: work
    __maintain_title: Do the work
