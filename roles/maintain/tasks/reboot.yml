---
- name: Record the intent to reset
  edgeops.maintenance.reboot_step:
    step: begin
    kubeconfig: "{{ maintain_kubeconfig }}"
    context: "{{ maintain_context }}"
    node: "{{ __maintain_node if __maintain_has_cluster | bool else '' }}"
    bmc: "{{ maintain_bmc | default('', true) }}"
    lockdown: "{{ maintain_lockdown | default('') }}"
    restart: "{{ maintain_restart | default('') }}"
    disable_power_off: "{{ maintain_disable_power_off | default('') }}"
    recover: "{{ maintain_recover | default('') }}"
    etcd_endpoints: "{{ __maintain_plan_options.etcd_endpoints }}"
    etcd_ca_cert: "{{ __maintain_plan_options.etcd_ca_cert }}"
    etcd_client_cert: "{{ __maintain_plan_options.etcd_client_cert }}"
    etcd_client_key: "{{ __maintain_plan_options.etcd_client_key }}"
    timeout: "{{ maintain_timeout }}"
  delegate_to: "{{ __maintain_bastion }}"
  become: false
  register: __maintain_reboot

- name: Get ready for the reset
  when: __maintain_reboot.ticket.reset
  block:
    - name: Lock the host down, or reboot it in-band
      edgeops.maintenance.reboot_host:
        step: prepare
        id: "{{ '' if __maintain_has_cluster | bool else __maintain_given_id }}"
        ticket: "{{ __maintain_reboot.ticket }}"
        # This task runs on the controller, which may have no way to the cluster.
        node: "{{ __maintain_node if __maintain_bastion == 'localhost' and edgeops_in_process | default(true) | bool else '' }}"
        kubeconfig: "{{ maintain_kubeconfig }}"
        context: "{{ maintain_context }}"
        etcd_endpoints: "{{ __maintain_plan_options.etcd_endpoints }}"
        etcd_ca_cert: "{{ __maintain_plan_options.etcd_ca_cert }}"
        etcd_client_cert: "{{ __maintain_plan_options.etcd_client_cert }}"
        etcd_client_key: "{{ __maintain_plan_options.etcd_client_key }}"
        links: "{{ maintain_lockdown_links | default('', true) }}"
        keep_links: "{{ maintain_lockdown_keep_links | default('', true) }}"
        services: "{{ maintain_lockdown_services | default('', true) }}"
        undo_after: "{{ maintain_lockdown_undo_after | default('') }}"
        timeout: "{{ maintain_timeout }}"
      become: "{{ maintain_become | default(true) | string | default(true, true) | bool }}"
      register: __maintain_reboot_host
      when: __maintain_reboot.ticket.uses_host

    - name: Switch the network
      ansible.builtin.include_tasks: "{{ __maintain_found.files.maintain_switch_tasks }}"
      when:
        - __maintain_found.files.maintain_switch_tasks is truthy
        - not __maintain_reboot_host.before.rebooted | default(false)
  rescue:
    - name: Take the intent back, as no reset was sent
      edgeops.maintenance.reboot_step:
        step: withdraw
        ticket: "{{ __maintain_reboot.ticket }}"
        cause: "{{ ansible_failed_result.msg | default('') | string }}"
        kubeconfig: "{{ maintain_kubeconfig }}"
        context: "{{ maintain_context }}"
        node: "{{ __maintain_node if __maintain_has_cluster | bool else '' }}"
        timeout: "{{ maintain_timeout }}"
      delegate_to: "{{ __maintain_bastion }}"
      become: false

- name: Reset once, and wait for the node's new boot id
  edgeops.maintenance.reboot_step:
    step: finish
    ticket: "{{ __maintain_reboot.ticket }}"
    kubeconfig: "{{ maintain_kubeconfig }}"
    context: "{{ maintain_context }}"
    node: "{{ __maintain_node if __maintain_has_cluster | bool else '' }}"
    bmc: "{{ maintain_bmc | default('', true) }}"
    restart: "{{ maintain_restart | default('') }}"
    etcd_endpoints: "{{ __maintain_plan_options.etcd_endpoints }}"
    etcd_ca_cert: "{{ __maintain_plan_options.etcd_ca_cert }}"
    etcd_client_cert: "{{ __maintain_plan_options.etcd_client_cert }}"
    etcd_client_key: "{{ __maintain_plan_options.etcd_client_key }}"
    lockdown_left: "{{ __maintain_locked_until | float - now().timestamp() if __maintain_locked_until | float else '' }}"
    timeout: "{{ maintain_timeout }}"
  vars:
    __maintain_locked_until: "{{ __maintain_reboot_host.before.locked_until | default(0) }}"
  delegate_to: "{{ __maintain_bastion }}"
  become: false
  when: not __maintain_reboot_host.before.rebooted | default(false)

- name: Wait for the host's new boot id
  edgeops.maintenance.reboot_host:
    step: prove
    ticket: "{{ __maintain_reboot.ticket }}"
    before: "{{ __maintain_reboot_host.before }}"
    timeout: "{{ maintain_timeout }}"
  become: false
  when: not __maintain_has_cluster | bool
