---
# Found missing only after the reboot, it would count as a failed test.
- name: Refuse a test plan that is not there
  ansible.builtin.fail:
    msg: The test plan {{ upgrade_test_tasks }} is not a file. Give its absolute path on the controller.
  when:
    - upgrade_test_tasks | length > 0
    - lookup('first_found', [upgrade_test_tasks], skip=true) is falsy

- name: Prepare and upgrade
  ansible.builtin.import_tasks: walk.yml

- name: Test the new release
  ansible.builtin.include_tasks: test.yml
  when:
    - upgrade_test_tasks | length > 0
    - __upgrade_reboots and __upgrade_walk.outcome == 'upgraded' and not ansible_check_mode

- name: Finalize, which deletes the old release
  edgeops.maintenance.ibu:
    kubeconfig: "{{ upgrade_kubeconfig }}"
    context: "{{ upgrade_context }}"
    state: finalized
    seed_version: "{{ __upgrade_walk.version }}"
    timeout: "{{ upgrade_timeout }}"
  delegate_to: "{{ upgrade_bastion or 'localhost' }}"
  become: false
  when: upgrade_state == 'finalized' and __upgrade_walk.outcome == 'upgraded'
