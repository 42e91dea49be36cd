---
# A host that cannot be reached leaves the play without a word, so this stands until a later outcome replaces it.
- name: Record that the tests have not passed yet
  edgeops.maintenance.report_entry:
    outcome: failed
    message: It was upgraded, and its test plan did not finish. The upgrade was left open.

# Ansible ends the whole run when every host of a batch is unreachable, which only a test plan can make them.
- name: Write the report so far
  ansible.builtin.import_tasks: report.yml
  when: hostvars.localhost.__upgrade_rollout is defined and inventory_hostname == ansible_play_batch[0]

- name: Run the test plan
  block:
    - name: Include the test plan
      ansible.builtin.include_tasks: "{{ __upgrade_found.files.upgrade_test_tasks }}"
  rescue:
    - name: Roll back
      edgeops.maintenance.ibu:
        kubeconfig: "{{ upgrade_kubeconfig }}"
        context: "{{ upgrade_context }}"
        state: rolled_back
        reason: "{{ __upgrade_test_failure }}"
        clean_up: "{{ upgrade_clean_up }}"
        timeout: "{{ upgrade_timeout }}"
      delegate_to: "{{ upgrade_bastion or 'localhost' }}"
      become: false
      when: upgrade_on_failed_test != 'keep'

    - name: Fail the cluster
      ansible.builtin.fail:
        msg: >-
          {{ __upgrade_test_failure }}
          The upgrade was {{ 'left open' if upgrade_on_failed_test == 'keep' else 'rolled back' }}.

- name: Finalize, which deletes the old release
  edgeops.maintenance.ibu:
    kubeconfig: "{{ upgrade_kubeconfig }}"
    context: "{{ upgrade_context }}"
    state: finalized
    seed_version: "{{ __upgrade_walk.version }}"
    timeout: "{{ upgrade_timeout }}"
  delegate_to: "{{ upgrade_bastion or 'localhost' }}"
  become: false
  when: upgrade_state == 'finalized'
