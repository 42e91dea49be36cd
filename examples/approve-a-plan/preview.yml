---
- name: Write the plan, and change nothing
  ansible.builtin.import_playbook: edgeops.maintenance.preview
  vars:
    preview_fail_on_blockers: true
