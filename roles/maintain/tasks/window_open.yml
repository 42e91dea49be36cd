---
# The first host in starts the window. For the others, this only counts them in.
- name: Enter the window
  edgeops.maintenance.window_step:
    window: "{{ maintain_window }}"
    step: open
    visitor: "{{ inventory_hostname }}"
    node: "{{ __maintain_node }}"
    estimate: "{{ maintain_window_estimate | default('') }}"
    kubeconfig: "{{ maintain_kubeconfig }}"
    context: "{{ maintain_context }}"
  delegate_to: "{{ __maintain_bastion }}"
  become: false
  when: __maintain_pending | bool
