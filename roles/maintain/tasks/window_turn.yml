---
- name: Keep the window for this node's work
  edgeops.maintenance.window_step:
    window: "{{ maintain_window }}"
    step: turn
    visitor: "{{ inventory_hostname }}"
    node: "{{ __maintain_node }}"
    estimate: "{{ maintain_window_estimate | default('') }}"
    overrun: "{{ maintain_timeout }}"
    kubeconfig: "{{ maintain_kubeconfig }}"
    context: "{{ maintain_context }}"
  delegate_to: "{{ __maintain_bastion }}"
  become: false
  when: __maintain_pending | bool
  register: __maintain_window_turn

- name: Note the time that is left
  ansible.builtin.set_fact:
    __maintain_deferred: "{{ __maintain_window_turn.deferred | default(false) }}"
    __maintain_deferred_reason: "{{ __maintain_window_turn.reason | default('') }}"
    __maintain_latest_start: "{{ __maintain_window_turn.latest_start | default('') }}"
