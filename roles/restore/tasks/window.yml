---
- name: End the window that a run left open
  edgeops.maintenance.window_step:
    window: "{{ restore_window }}"
    step: restore
    visitor: "{{ inventory_hostname }}"
    kubeconfig: "{{ maintain_kubeconfig }}"
    context: "{{ maintain_context }}"
  delegate_to: "{{ __maintain_bastion }}"
  become: false
