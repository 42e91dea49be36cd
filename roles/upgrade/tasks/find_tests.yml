---
- name: Find the test plan, before the reboot
  edgeops.maintenance.task_files_info:
    files:
      upgrade_test_tasks: "{{ upgrade_test_tasks }}"
  delegate_to: localhost
  become: false
  register: __upgrade_found
  when: upgrade_test_tasks is truthy
