---
- name: Plan
  ansible.builtin.import_tasks: plan.yml

- name: Go through the waves
  ansible.builtin.import_tasks: waves.yml

- name: Finish
  ansible.builtin.import_tasks: finish.yml
