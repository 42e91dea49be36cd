---
- name: Write the plan, and change nothing
  ansible.builtin.import_playbook: edgeops.maintenance.preview
