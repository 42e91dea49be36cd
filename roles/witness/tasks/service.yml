---
# The result has the unit's command line, which holds the token if k3s was installed with --token.
- name: Run systemctl, and keep its result out of the log
  block:
    - name: Bring the unit to its state
      ansible.builtin.systemd_service:
        name: "{{ __witness_unit.name }}"
        state: "{{ __witness_unit.state }}"
        enabled: "{{ __witness_unit.enabled | default(omit) }}"
        daemon_reload: "{{ __witness_unit.daemon_reload | default(false) }}"
        no_block: "{{ __witness_unit.no_block | default(false) }}"
      become: true
      no_log: true
      register: __witness_systemctl
      changed_when: __witness_systemctl is changed and not __witness_unit.looks_only | default(false)
  rescue:
    - name: Say why it failed
      ansible.builtin.fail:
        msg: "The service {{ __witness_unit.name }} could not be {{ __witness_unit.state }}: {{ ansible_failed_result.msg | default('') }}"
