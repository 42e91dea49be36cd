---
- name: Look
  ansible.builtin.import_playbook: look.yml

- name: Work
  ansible.builtin.import_playbook: work.yml

- name: Report
  ansible.builtin.import_playbook: report.yml
