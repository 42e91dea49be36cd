---
- name: Walk through the stages
  edgeops.maintenance.ibu:
    kubeconfig: "{{ upgrade_kubeconfig }}"
    context: "{{ upgrade_context }}"
    state: "{{ 'upgraded' if __upgrade_reboots else upgrade_state }}"
    finalize: "{{ upgrade_state == 'finalized' and not upgrade_test_tasks }}"
    seed_image: "{{ upgrade_seed_image }}"
    seed_version: "{{ upgrade_seed_version }}"
    seed_cpus: "{{ upgrade_seed_cpus }}"
    seed_reserved_cpus: "{{ upgrade_seed_reserved_cpus }}"
    pull_secret: "{{ upgrade_pull_secret }}"
    pull_secret_json: >-
      {{ query('edgeops.maintenance.documents', upgrade_pull_secret_file, variable='upgrade_pull_secret_file') | join if upgrade_pull_secret_file else '' }}
    oadp_content: "{{ upgrade_oadp_content or '' }}"
    oadp_yaml: "{{ query('edgeops.maintenance.documents', upgrade_oadp_files, variable='upgrade_oadp_files') if upgrade_oadp_files else '' }}"
    extra_manifests: "{{ upgrade_extra_manifests or '' }}"
    extra_manifests_yaml: >-
      {{ query('edgeops.maintenance.documents', upgrade_extra_manifest_files, variable='upgrade_extra_manifest_files')
         if upgrade_extra_manifest_files else '' }}
    manifest_count: "{{ upgrade_manifest_count }}"
    init_monitor_timeout: "{{ upgrade_init_monitor_timeout }}"
    auto_rollback: "{{ upgrade_auto_rollback }}"
    check_seed: "{{ upgrade_check_seed }}"
    registry_ca_cert: "{{ upgrade_registry_ca_cert }}"
    registry_validate_certs: "{{ upgrade_registry_validate_certs }}"
    ignore_blockers: "{{ upgrade_ignore_blockers }}"
    agent_namespace: "{{ upgrade_agent_namespace }}"
    window: "{{ upgrade_window if __upgrade_reboots else '' }}"
    not_after: "{{ __upgrade_window.windows[0].end | default('') }}"
    hub_kubeconfig: "{{ upgrade_hub_kubeconfig }}"
    hub_context: "{{ upgrade_hub_context }}"
    managed_cluster: "{{ upgrade_managed_cluster or inventory_hostname }}"
    retry: "{{ upgrade_retry }}"
    clean_up: "{{ upgrade_clean_up }}"
    manual_cleanup_done: "{{ upgrade_manual_cleanup_done }}"
    abort_on_timeout: "{{ upgrade_abort_on_timeout }}"
    timeout: "{{ upgrade_timeout }}"
    connect_timeout: "{{ upgrade_connect_timeout }}"
  delegate_to: "{{ upgrade_bastion or 'localhost' }}"
  become: false
  register: __upgrade_walk
  changed_when: __upgrade_walk.changed and not __upgrade_rehearsal | default(false)
