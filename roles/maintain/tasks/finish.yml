---
- name: Close the window
  when: maintain_window is truthy
  module_defaults:
    group/edgeops.maintenance.k8s: "{{ __maintain_connection }}"
  block:
    - name: Close the window
      ansible.builtin.include_tasks: window_close.yml
  rescue:
    - name: Record the failure
      ansible.builtin.include_tasks: failed.yml

- name: Report
  ansible.builtin.import_tasks: report.yml
