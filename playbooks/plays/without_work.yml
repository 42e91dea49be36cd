---
- name: Look
  ansible.builtin.import_playbook: look.yml

- name: Report
  ansible.builtin.import_playbook: report.yml
