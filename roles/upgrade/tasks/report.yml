---
- name: Write the report
  edgeops.maintenance.report:
    dir: "{{ __upgrade_plan.dir }}"
    id: "{{ __upgrade_plan.id }}"
    title: Image based upgrade
    hosts: "{{ __upgrade_plan.order }}"
  register: __upgrade_report
