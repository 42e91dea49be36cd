---
- name: Count the deferral
  ansible.builtin.group_by:
    key: upgrade_deferred
  changed_when: false

- name: Record the deferral
  edgeops.maintenance.report_entry:
    outcome: deferred
    message: "{{ __upgrade_deferral }}"

- name: End the deferred cluster's turn
  ansible.builtin.meta: end_host
