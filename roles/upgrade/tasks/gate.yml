---
- name: Hold the failures against the budget
  edgeops.maintenance.ibu_rollout_info:
    hosts: "{{ ansible_play_hosts_all }}"
    canaries: "{{ __upgrade_plan.canaries }}"
    max_failures: "{{ __upgrade_plan.max_failures }}"
    failures: "{{ __upgrade_failures }}"
  delegate_to: localhost
  become: false
  register: __upgrade_budget

- name: Skip the cluster, as the rollout has stopped
  when: __upgrade_budget.stop | length > 0
  block:
    - name: Record the skip
      edgeops.maintenance.report_entry:
        outcome: skipped
        message: "{{ __upgrade_budget.stop }}"

    - name: End the skipped cluster's turn
      ansible.builtin.meta: end_host

- name: Look for the test plan
  ansible.builtin.import_tasks: find_tests.yml

- name: Keep to the window
  ansible.builtin.include_tasks: window.yml
  when: __upgrade_reboots and upgrade_window is truthy

- name: Wait for the canaries
  ansible.builtin.include_tasks: defer.yml
  vars:
    __upgrade_untried: "{{ __upgrade_budget.canaries | select('in', __upgrade_deferrals) | list }}"
    __upgrade_deferral: "A canary has to go first, and was deferred: {{ __upgrade_untried | join(', ') }}."
  when: __upgrade_untried is truthy and inventory_hostname not in __upgrade_budget.canaries
