---
- name: Run the user's tasks
  # What the play ignores would pass for work that is done, and for tests that have passed.
  ignore_errors: false
  ignore_unreachable: false
  module_defaults:
    group/edgeops.maintenance.k8s:
      kubeconfig: "{{ maintain_kubeconfig }}"
      context: "{{ maintain_context }}"
  block:
    - name: Go on with your tasks
      ansible.builtin.include_tasks: run_users_tasks.yml
      when: __maintain_turn.tasks is truthy
  rescue:
    - name: Note the failure
      edgeops.maintenance.rollout:
        call: fail
        play: "{{ __maintain_play }}"
      delegate_to: localhost
      become: false
      register: __maintain_failure

- name: Go on
  ansible.builtin.import_tasks: serve.yml
