---
- name: Find the sites
  ansible.builtin.import_role:
    name: edgeops.maintenance.maintain
    tasks_from: sites

- name: Undo what is left on the cluster
  when: __maintain_pending and __maintain_has_cluster
  module_defaults:
    group/edgeops.maintenance.k8s: "{{ __maintain_connection }}"
  block:
    - name: Leave no upgrade armed
      ansible.builtin.include_tasks: upgrade.yml

    - name: Give the node back
      edgeops.maintenance.node_maintenance:
        name: "{{ __maintain_node }}"
        state: absent
        id: "{{ __maintain_given_id }}"
        ours_only: true
        timeout: "{{ maintain_timeout }}"
      delegate_to: "{{ __maintain_bastion }}"
      become: false
      register: __restore_node
  rescue:
    - name: Record the failure
      ansible.builtin.include_role:
        name: edgeops.maintenance.maintain
        tasks_from: failed

- name: Note what became of the host
  ansible.builtin.set_fact: # noqa: var-naming[no-role-prefix]
    __maintain_outcome: "{{ 'restored' if __restore_undone else 'skipped' }}"
    __maintain_message: "{{ '' if __restore_undone else 'Its node had nothing of ours to undo.' }}"
  vars:
    __restore_undone: "{{ __restore_node is changed or __upgrade_restored | default({}) is changed }}"
  when: __maintain_pending

- name: End the window
  when: restore_window is truthy
  module_defaults:
    group/edgeops.maintenance.k8s: "{{ __maintain_connection }}"
  block:
    - name: End the window
      ansible.builtin.include_tasks: window.yml
  rescue:
    - name: Record the failure
      ansible.builtin.include_role:
        name: edgeops.maintenance.maintain
        tasks_from: failed

- name: Report
  ansible.builtin.import_role:
    name: edgeops.maintenance.maintain
    tasks_from: report
