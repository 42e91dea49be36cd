---
- name: Run the step {{ __maintain_step.name }}
  ansible.builtin.include_tasks: "{{ __maintain_step.file }}"

- name: Put it in the report
  edgeops.maintenance.report_entry:
    what: "{{ __maintain_step.what }}"
    message: "{{ __maintain_step.file | basename }}"
  delegate_to: localhost
  become: false
  when: __maintain_step.what is truthy

- name: Record it on the node
  edgeops.maintenance.node_progress:
    name: "{{ __maintain_node }}"
    id: "{{ __maintain_id }}"
    done: "{{ __maintain_step.name }}"
  delegate_to: "{{ __maintain_bastion }}"
  become: false
  when: __maintain_drains
