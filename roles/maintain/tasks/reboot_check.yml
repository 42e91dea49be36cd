---
- name: Check the BMC's login and restart types
  edgeops.maintenance.reboot_step:
    step: check
    kubeconfig: "{{ maintain_kubeconfig }}"
    context: "{{ maintain_context }}"
    node: "{{ __maintain_node if __maintain_has_cluster | bool else '' }}"
    bmc: "{{ maintain_bmc | default('', true) }}"
    lockdown: "{{ maintain_lockdown | default('') }}"
    restart: "{{ maintain_restart | default('') }}"
    disable_power_off: "{{ maintain_disable_power_off | default('') }}"
    recover: "{{ maintain_recover | default('') }}"
    switches_network: "{{ __maintain_found.files.maintain_switch_tasks is truthy }}"
    allow_disabling_power_off: "{{ maintain_allow_disabling_power_off | default('') }}"
    timeout: 180
  delegate_to: "{{ __maintain_bastion }}"
  become: false
  register: __maintain_reboot_check

- name: Check that the host can be locked down or rebooted
  edgeops.maintenance.reboot_host:
    step: check
    ticket: "{{ __maintain_reboot_check.ticket }}"
    links: "{{ maintain_lockdown_links | default('', true) }}"
    keep_links: "{{ maintain_lockdown_keep_links | default('', true) }}"
    services: "{{ maintain_lockdown_services | default('', true) }}"
    undo_after: "{{ maintain_lockdown_undo_after | default('') }}"
    timeout: 180
  become: "{{ maintain_become | default(true) | string | default(true, true) | bool }}"
  when: __maintain_reboot_check.ticket.uses_host
