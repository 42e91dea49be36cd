---
- name: Run the engine as restore
  ansible.builtin.import_role:
    name: edgeops.maintenance.maintain
    tasks_from: in_step
  vars:
    __maintain_preset: restore # noqa: var-naming[no-role-prefix]
