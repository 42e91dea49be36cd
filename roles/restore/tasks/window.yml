---
- name: End the window that a run left open
  edgeops.maintenance.window_step:
    window: "{{ restore_window }}"
    step: restore
    visitor: "{{ inventory_hostname }}"
    kubeconfig: "{{ restore_kubeconfig }}"
    context: "{{ restore_context }}"
  delegate_to: "{{ restore_bastion }}"
  become: false
