---
- name: Maintain the host
  module_defaults:
    group/edgeops.maintenance.k8s: "{{ __maintain_connection }}"
  block:
    - name: Join the queue
      ansible.builtin.set_fact:
        __maintain_queued_at: "{{ now().timestamp() }}"

    - name: Take a turn
      ansible.builtin.include_tasks: turn.yml
  rescue:
    - name: Record the failure
      ansible.builtin.include_tasks: failed.yml

    - name: Keep the node's place, and fail those that wait for it
      edgeops.maintenance.node_progress:
        name: "{{ __maintain_node }}"
        id: "{{ __maintain_id }}"
        failure: "{{ __maintain_message }}"
        timeout: 30
      delegate_to: "{{ __maintain_bastion }}"
      become: false
      failed_when: false
      when: __maintain_drains
