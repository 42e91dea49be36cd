---
- name: Run the engine as preview
  ansible.builtin.import_role:
    name: edgeops.maintenance.maintain
    tasks_from: in_step
  vars:
    __maintain_preset: preview # noqa: var-naming[no-role-prefix]
