---
# The upgrade role's defaults. They are here, as maintain and restore need them too.
# Those that maintain has too follow it, so one inventory serves both.
upgrade_hosts: all
upgrade_kubeconfig: "{{ maintain_kubeconfig }}"
upgrade_context: "{{ maintain_context }}"
upgrade_bastion: "{{ maintain_bastion }}"
upgrade_state: finalized
upgrade_seed_image: "{{ maintain_seed_image }}"
upgrade_seed_version: "{{ maintain_seed_version }}"
upgrade_seed_cpus: ""
upgrade_seed_reserved_cpus: ""
upgrade_pull_secret: ""
upgrade_pull_secret_file: ""
upgrade_oadp_content: []
upgrade_oadp_files: []
upgrade_extra_manifests: []
upgrade_extra_manifest_files: []
upgrade_manifest_count: ""
upgrade_init_monitor_timeout: ""
upgrade_auto_rollback: {}
upgrade_check_seed: true
upgrade_registry_ca_cert: ""
upgrade_registry_validate_certs: true
upgrade_ignore_blockers: []
upgrade_agent_namespace: openshift-lifecycle-agent
upgrade_hub_kubeconfig: ""
upgrade_hub_context: ""
upgrade_managed_cluster: "{{ inventory_hostname }}"
upgrade_test_tasks: "{{ maintain_test_tasks }}"
upgrade_on_failed_test: rollback
upgrade_retry: false
upgrade_clean_up: false
upgrade_manual_cleanup_done: false
upgrade_abort_on_timeout: true
upgrade_timeout: "{{ maintain_timeout }}"
upgrade_connect_timeout: 1200
upgrade_window: "{{ maintain_window }}"
upgrade_canaries: "{{ maintain_canaries }}"
upgrade_batches: "{{ maintain_batches }}"
upgrade_max_failures: "{{ maintain_max_failures }}"
upgrade_id: "{{ maintain_id }}"
upgrade_report_dir: "{{ maintain_report_dir }}"
