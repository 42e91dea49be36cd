---
- name: Upgrade the cluster
  ansible.builtin.import_role:
    name: edgeops.maintenance.maintain
    tasks_from: alone
  vars:
    __maintain_preset: upgrade # noqa: var-naming[no-role-prefix]
