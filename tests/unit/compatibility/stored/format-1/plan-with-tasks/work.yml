---
- name: Include the rest
  ansible.builtin.include_tasks: inner.yml
