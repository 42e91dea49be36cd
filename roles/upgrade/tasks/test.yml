---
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
      when: upgrade_on_failed_test == 'rollback'

    - name: Fail the cluster
      ansible.builtin.fail:
        msg: >-
          {{ __upgrade_test_failure }}
          The upgrade was {{ 'rolled back' if upgrade_on_failed_test == 'rollback' else 'left open' }}.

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
