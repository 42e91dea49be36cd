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
  # A canary that is done must not hold the others back.
  when: not __upgrade_window.open and __upgrade_walk.outcome != 'current'
  block:
    - name: Leave no reboot armed from an earlier run
      ansible.builtin.import_tasks: restore.yml

    - name: Wait for the window
      ansible.builtin.include_tasks: defer.yml
      vars:
        __upgrade_deferral: The window {{ upgrade_window.name }} is not open.
