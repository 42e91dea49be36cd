---
# Shared with the preview role.
- name: Check each host
  when: __maintain_pending
  module_defaults:
    group/edgeops.maintenance.k8s: "{{ __maintain_connection }}"
  block:
    - name: Find the task files
      edgeops.maintenance.task_files_info:
        files:
          maintain_tasks: "{{ maintain_tasks }}"
          maintain_test_tasks: "{{ maintain_test_tasks }}"
          maintain_switch_tasks: "{{ maintain_switch_tasks }}"
          maintain_window_test_tasks: "{{ maintain_window_test_tasks }}"
      delegate_to: localhost
      become: false
      register: __maintain_found

    - name: Check what the action needs
      ansible.builtin.include_tasks: "{{ __maintain_action }}_check.yml"
      when:
        - __maintain_action != 'none'
        - __maintain_site_preview.msg is not defined
        - __maintain_node not in __maintain_site_preview.already_finished | default([])
  rescue:
    - name: Record the failure
      ansible.builtin.include_tasks: failed.yml
