---
# Each host counts itself out. The last one runs the test plan and ends the window.
- name: Test and leave the window
  module_defaults:
    edgeops.maintenance.window_step:
      window: "{{ maintain_window }}"
      visitor: "{{ inventory_hostname }}"
      gone: "{{ __maintain_all_hosts | difference(ansible_play_hosts) }}"
      node: "{{ __maintain_node }}"
      kubeconfig: "{{ maintain_kubeconfig }}"
      context: "{{ maintain_context }}"
  block:
    - name: Run the window's test plan
      when: maintain_window_test_tasks | default('', true) | trim | length > 0
      block:
        - name: Release the items for their tests
          edgeops.maintenance.window_step:
            step: test
            outcome: "{{ __maintain_outcome }}"
          delegate_to: "{{ __maintain_bastion }}"
          become: false
          register: __maintain_window_tests

        # A host that finished in an earlier run has not looked for it, and may still owe the tests.
        - name: Find the test plan
          edgeops.maintenance.task_files_info:
            files:
              maintain_window_test_tasks: "{{ maintain_window_test_tasks }}"
          delegate_to: localhost
          become: false
          register: __maintain_found
          when: __maintain_window_tests.testing

        - name: Run the user's tests
          ansible.builtin.include_tasks: "{{ __maintain_found.files.maintain_window_test_tasks }}"
          when: __maintain_window_tests.testing
      rescue:
        - name: Keep the services away
          edgeops.maintenance.window_step:
            step: close
            outcome: failed
          delegate_to: "{{ __maintain_bastion }}"
          become: false

        - name: Fail with the test's message
          ansible.builtin.fail:
            msg: "The window's test plan failed, so services stay away: {{ ansible_failed_result.msg | default('') }}"

    - name: Leave the window
      edgeops.maintenance.window_step:
        step: close
        outcome: "{{ __maintain_outcome }}"
      delegate_to: "{{ __maintain_bastion }}"
      become: false
