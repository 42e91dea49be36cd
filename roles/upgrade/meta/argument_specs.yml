---
argument_specs:
  main:
    short_description: Upgrade a single-node OpenShift cluster from a seed image
    description:
      - Checks, prepares and upgrades the cluster, runs your test plan, then finalizes, leaves open or rolls back.
      - Variables that the C(maintain) role has too default to its values.
      - Numbers and booleans may be given as text, as a survey gives them, and blank for the default.
    options:
      upgrade_hosts:
        description: The playbook's host pattern. Each host is one single-node cluster. Left at C(all), it follows C(maintain_hosts).
        type: raw
        default: all
      upgrade_kubeconfig:
        description: The cluster's kubeconfig, as a path or as its content.
        type: raw
      upgrade_context:
        description: The context in it.
        type: str
      upgrade_bastion:
        description: The host that can reach the cluster, the hub and the registry.
        type: str
      upgrade_state:
        description: How far to go. C(upgraded) leaves the upgrade open for a soak. A blank is refused, as the default cannot be undone.
        type: str
        choices: [prepared, upgraded, finalized, aborted, rolled_back]
        default: finalized
      upgrade_seed_image:
        description: The seed image.
        type: str
      upgrade_seed_version:
        description: The release in it.
        type: str
      upgrade_seed_cpus:
        description: How many CPUs the seed's node has.
        type: raw
      upgrade_seed_reserved_cpus:
        description: The seed's reserved CPUs, such as C(0-1,32-33).
        type: str
      upgrade_pull_secret:
        description: The name of the Secret to pull the seed with.
        type: str
      upgrade_pull_secret_file:
        description: A pull secret on the controller, to make that Secret from.
        type: str
      upgrade_oadp_content:
        description: ConfigMaps with OADP Backups and Restores that the cluster has already.
        type: list
        elements: raw
      upgrade_oadp_files:
        description: Files on the controller with Backups and Restores, to make a ConfigMap from.
        type: list
        elements: str
      upgrade_extra_manifests:
        description: ConfigMaps with extra manifests that the cluster has already.
        type: list
        elements: raw
      upgrade_extra_manifest_files:
        description: Files on the controller with extra manifests, to make a ConfigMap from.
        type: list
        elements: str
      upgrade_manifest_count:
        description: How many manifests the cluster's policies must hold for the new release.
        type: raw
      upgrade_init_monitor_timeout:
        description: Seconds that the new release has before it rolls back.
        type: raw
      upgrade_auto_rollback:
        description: The switches C(init_monitor), C(post_reboot_config) and C(upgrade_completion).
        type: raw
      upgrade_check_seed:
        description: Whether to read the seed's labels from its registry.
        type: raw
        default: true
      upgrade_registry_ca_cert:
        description: The file with the registry's CA.
        type: str
      upgrade_registry_validate_certs:
        description: Whether to verify the registry's certificate.
        type: raw
        default: true
      upgrade_ignore_blockers:
        description: The codes of checks that are only cautions.
        type: list
        elements: str
      upgrade_agent_namespace:
        description: The Lifecycle Agent's namespace.
        type: str
        default: openshift-lifecycle-agent
      upgrade_hub_kubeconfig:
        description: The hub on which to disable automatic import during the Upgrade stage.
        type: raw
      upgrade_hub_context:
        description: The hub's context.
        type: str
      upgrade_managed_cluster:
        description: The cluster's name on the hub. It defaults to the inventory name.
        type: str
      upgrade_test_tasks:
        description: A task file that tests the new release.
        type: str
      upgrade_on_failed_test:
        description: Whether a failed test rolls back, or keeps the upgrade open.
        type: str
        choices: [rollback, keep, ""]
        default: rollback
      upgrade_retry:
        description: Whether to start over where an earlier attempt has failed or was rolled back.
        type: raw
        default: false
      upgrade_clean_up:
        description: Whether to return to Idle after a failure or a rollback, which deletes the failed release's logs.
        type: raw
        default: false
      upgrade_manual_cleanup_done:
        description: Tell an agent in AbortFailed or FinalizeFailed that you have cleaned up by hand.
        type: raw
        default: false
      upgrade_abort_on_timeout:
        description: Whether to abort an Upgrade that still waits before the pivot when time runs out.
        type: raw
        default: true
      upgrade_timeout:
        description: Seconds for all stages together, and again for what follows a test plan. By default C(maintain_timeout), or 7200.
        type: raw
      upgrade_connect_timeout:
        description: Seconds to wait for a cluster that an earlier run may have left rebooting.
        type: raw
        default: 1200
      upgrade_window:
        description: A window outside the cluster, by C(name) and its store. The playbook upgrades only while it is open.
        type: raw
      upgrade_canaries:
        description: The names of the clusters that go first, or how many to take from the front.
        type: raw
        default: 1
      upgrade_batches:
        description: The size of each further batch, as a count or a percentage. The last repeats.
        type: raw
        default: [5, 25, 50]
      upgrade_max_failures:
        description: How many clusters may fail, as a count or a percentage, before no more start.
        type: raw
        default: 0
      upgrade_id:
        description: The change's name in the report. Left out, it is made from the time.
        type: str
      upgrade_report_dir:
        description: The folder for the report. Left out, it is maintenance-reports/ID.
        type: str
