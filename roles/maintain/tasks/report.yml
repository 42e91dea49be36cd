---
# Shared with the preview and restore roles.
- name: Record the host's outcome
  edgeops.maintenance.report_entry:
    outcome: "{{ __maintain_outcome }}"
    message: "{{ __maintain_message }}"
  delegate_to: localhost
  become: false

- name: Write the report
  edgeops.maintenance.report:
    dir: "{{ __maintain_report.dir }}"
    id: "{{ __maintain_report.id }}"
    title: "{{ __maintain_title | default('Maintenance') }}"
    hosts: "{{ __maintain_all_hosts }}"
    show: "{{ __maintain_show | default(false) }}"
  delegate_to: localhost
  become: false
  run_once: true # noqa: run-once[task]
  register: __maintain_written

- name: Hand the outcome to AWX
  ansible.builtin.set_stats:
    data: "{{ __maintain_written.artifacts }}"
    aggregate: false
  run_once: true # noqa: run-once[task]

- name: End the journal
  ansible.builtin.set_fact:
    __maintain_report: {}

- name: Fail the hosts that failed
  ansible.builtin.fail:
    msg: "{{ __maintain_message }}"
  when: __maintain_outcome == 'failed'
