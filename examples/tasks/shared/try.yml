---
# The last step of staging. A folder may hold the files of another version than its name says.
- name: Ask the new program for its version
  ansible.builtin.command:
    argv: ["{{ kubernetes_new_program }}", --version]
  register: kubernetes_new_version
  changed_when: false

- name: Check the version
  ansible.builtin.assert:
    that: kubernetes_release in kubernetes_new_version.stdout.split()
    fail_msg: >-
      The files for {{ kubernetes_release }} hold another version: {{ kubernetes_new_version.stdout_lines[0] }}.
      Correct them in kubernetes_source.
    quiet: true

- name: Mark the files as verified
  ansible.builtin.copy:
    content: ""
    dest: "{{ kubernetes_staged }}/verified"
    mode: "0600"
