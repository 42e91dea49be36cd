---
# Described in ../../meta/argument_specs.yml. An empty value leaves the choice to the module that takes it.
maintain_kubeconfig: ""
maintain_context: ""
maintain_node: "{{ inventory_hostname }}"
maintain_cluster: ""
maintain_site: ""
maintain_bastion: localhost
maintain_etcd: {}

maintain_action: none
maintain_id: ""
maintain_reason: ""
maintain_tasks: ""
maintain_test_tasks: ""
maintain_window: {}
maintain_window_estimate: 600
maintain_window_test_tasks: ""
maintain_timeout: "{{ 7200 if 'upgrade' in [maintain_action, __maintain_preset | default('')] else 1800 }}"
maintain_turn_timeout: 21600
maintain_report_dir: ""
maintain_plan: ""
maintain_notify: []

maintain_check_tasks: ""
maintain_stage_tasks: ""
maintain_packages: none
maintain_packages_exclude: []
maintain_reboot_check: ""
maintain_kubernetes_version: ""
maintain_kubernetes_unmanaged: false
maintain_firmware: []

maintain_health: []
maintain_health_timeout: 300
maintain_verify_tasks: ""
maintain_soak: 0
maintain_park: false
maintain_return_vms: false

# Empty, they are 1, [10%, 100%] and 0. A play that orders its hosts itself is refused only if they are set.
maintain_canaries: ""
maintain_batches: ""
maintain_max_failures: ""

maintain_max_unavailable: 1
maintain_force: false
maintain_recover: false
maintain_driver: auto
maintain_delete_emptydir_data: false
maintain_delete_unmanaged: false
maintain_allow_pending: false
maintain_platform_namespaces: []
maintain_allow_control_plane_outage: false
maintain_migration_timeout: ""
maintain_migration_fallback: fail
maintain_owner_key: edgeops.maintenance/owner

maintain_bmc: {}
# This and maintain_lockdown stay empty, as the default restart is none of those that they name.
maintain_restart: ""
maintain_disable_power_off: ""
maintain_lockdown: ""
maintain_lockdown_links: []
maintain_lockdown_keep_links: []
maintain_lockdown_services: []
maintain_lockdown_undo_after: ""
maintain_become: true
maintain_switch_tasks: ""
maintain_allow_disabling_power_off: false

maintain_seed_image: ""
maintain_seed_version: ""
