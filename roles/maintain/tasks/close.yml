---
- name: Close
  ansible.builtin.import_tasks: drive.yml
  vars:
    __maintain_stage: close
    __maintain_title: Test and close the window
