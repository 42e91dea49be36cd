---
- name: Say something
  ansible.builtin.debug:
    msg: working
