---
- name: Find the service
  ansible.builtin.import_tasks: locate.yml

- name: Look for the staged files
  ansible.builtin.stat:
    path: "{{ kubernetes_staged }}/verified"
  register: kubernetes_verified

- name: Check that they were verified
  ansible.builtin.assert:
    that: kubernetes_verified.stat.exists
    fail_msg: "{{ kubernetes_release }} is not staged on this host. Set maintain_stage_tasks to the matching stage file."
    quiet: true
