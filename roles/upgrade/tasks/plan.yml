---
- name: Put the clusters in batches
  edgeops.maintenance.ibu_rollout_info:
    hosts: "{{ ansible_play_hosts_all }}"
    canaries: "{{ upgrade_canaries }}"
    batches: "{{ upgrade_batches }}"
    max_failures: "{{ upgrade_max_failures }}"
  delegate_to: localhost
  become: false
  register: __upgrade_batches

# Once, and not on each host, which would cost the square of the fleet.
- name: Keep the plan for the next plays
  ansible.builtin.set_fact:
    __upgrade_rollout:
      order: "{{ __upgrade_batches.order }}"
      sizes: "{{ __upgrade_batches.sizes }}"
      canaries: "{{ upgrade_canaries }}"
      max_failures: "{{ upgrade_max_failures }}"
      dir: "{{ upgrade_report_dir or 'maintenance-reports/' ~ __upgrade_id | regex_replace('^[.]|[^\\w.-]', '_') }}"
      id: "{{ __upgrade_id }}"
  vars:
    __upgrade_id: "{{ (upgrade_id or now(utc=true, fmt='upgrade-%Y%m%dT%H%M%SZ')) | string }}"
  delegate_to: localhost
  delegate_facts: true

- name: Check that the report can be written
  edgeops.maintenance.report_entry:
  vars:
    edgeops_journal: "{{ __upgrade_journal }}"
