---
- name: Refuse a window that the pivot would erase
  ansible.builtin.import_tasks: check.yml

- name: See whether the window is open
  edgeops.maintenance.window_info:
    name: "{{ upgrade_window.name }}"
    store: "{{ upgrade_window.store | default('') }}"
    store_kubeconfig: "{{ upgrade_window.store_kubeconfig | default('') }}"
    store_namespace: "{{ upgrade_window.store_namespace | default('') }}"
  delegate_to: "{{ upgrade_bastion or 'localhost' }}"
  become: false
  register: __upgrade_window

- name: Defer the cluster
  when: not __upgrade_window.open
  block:
    - name: Leave no reboot armed from an earlier run
      ansible.builtin.import_tasks: restore.yml

    - name: Record the deferral
      edgeops.maintenance.report_entry:
        outcome: deferred
        message: The window {{ upgrade_window.name }} is not open.

    - name: End the deferred cluster's turn
      ansible.builtin.meta: end_host
