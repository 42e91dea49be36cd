---
# Run preview.yml first, and have its report approved. This run is refused if it would do more than that plan shows.
- name: Run the approved plan
  ansible.builtin.import_playbook: edgeops.maintenance.maintain
  vars:
    maintain_plan: maintenance-reports/preview-{{ maintain_id }}/plan.json
