---
# Numbers and booleans are raw here, as a survey gives text and empty answers. The engine converts and checks them.
argument_specs:
  main:
    short_description: Patch, reboot or upgrade nodes, and keep their clusters running
    description: Checks every host first, then maintains one node of a site at a time, and writes a report.
    author: The edgeops.maintenance maintainers
    options:
      maintain_kubeconfig:
        description: The cluster's kubeconfig, as a path or as its content. If empty, the C(K8S_AUTH_*) variables are used.
        type: raw
      maintain_context:
        description: The context in the kubeconfig.
        type: raw
      maintain_node:
        description: The node's name in the cluster. It defaults to the inventory name.
        type: raw
      maintain_cluster:
        description: Whether the host is a node of a cluster. If empty, it is true when any cluster is configured.
        type: raw
      maintain_site:
        description: The site's name in reports. Hosts without a cluster take turns within their site.
        type: raw
      maintain_bastion:
        description: The host from which the cluster, the BMC and the window's systems are reached.
        type: raw
        default: localhost
      maintain_etcd:
        description: A dict of C(endpoints), C(ca_cert), C(client_cert) and C(client_key), to ask etcd itself about its members.
        type: raw
      maintain_action:
        description: What is done to each node after the user's tasks. Empty is V(none).
        type: str
        choices: [none, reboot, reboot_if_needed, upgrade, ""]
        default: none
      maintain_id:
        description: The change's name, such as a ticket. A node that has finished it is skipped.
        type: raw
      maintain_reason:
        description: Why, for the Node's record and the report.
        type: raw
      maintain_tasks:
        description: A file of tasks with the work itself, run on each drained node.
        type: raw
      maintain_test_tasks:
        description: A file of tasks with the test plan, run before the node is uncordoned.
        type: raw
      maintain_window:
        description: A dict of the options of M(edgeops.maintenance.window). The run opens and closes that window.
        type: raw
      maintain_window_estimate:
        description: How long one node's work takes. A node starts only if that much of the window is left.
        type: raw
        default: 600
      maintain_window_test_tasks:
        description: A file of tasks that tests the network items before services return to them.
        type: raw
      maintain_timeout:
        description: How long each of a node's steps may take, in seconds or as V(5 min). It is 30 min, or 2 h for an upgrade.
        type: raw
      maintain_turn_timeout:
        description: How long a node may wait for its turn behind other runs and tools. With V(0) it does not wait.
        type: raw
        default: 21600
      maintain_report_dir:
        description: The report's folder on the controller. It defaults to C(maintenance-reports/ID) in the current one.
        type: raw
      maintain_plan:
        description: The C(plan.json) that the preview wrote, as a path or as its content. The run does no more than it shows.
        type: raw
      maintain_notify:
        description: Apprise URLs that are told of the start, each failure and the end. The run takes those of its first host.
        type: raw
      maintain_check_tasks:
        description: >-
          A file of tasks that runs on each host first, in the preview too. It may set the fact C(maintain_needed) to
          false or true. It runs again after the work, and must not say true then.
        type: raw
      maintain_stage_tasks:
        description: A file of tasks, such as downloads, that runs before the window opens and before any drain.
        type: raw
      maintain_packages:
        description: Which updates are installed, V(none), V(security) or V(all).
        type: raw
        default: none
      maintain_packages_exclude:
        description: Names or patterns of packages that are not updated. V(NAME=VERSION) bans one version. V(!PATTERN) allows a Kubernetes or runtime package.
        type: raw
      maintain_reboot_check:
        description: For V(reboot_if_needed), a shell command that exits 0 if the host must reboot and 1 if not. By default the distribution's own signs decide.
        type: raw
      maintain_kubernetes_version:
        description: The kubelet version that each node must end with. C(maintain_tasks) install it.
        type: raw
      maintain_kubernetes_unmanaged:
        description: Say that Rancher does not manage the version of this imported cluster.
        type: raw
        default: false
      maintain_firmware:
        description: A list of the options of M(edgeops.maintenance.bmc_firmware), one for each component.
        type: raw
      maintain_health:
        description: A list of the checks of M(edgeops.maintenance.health_info). They must pass before each node's drain, and after its uncordon.
        type: raw
      maintain_health_timeout:
        description: How long a node waits for those checks to pass.
        type: raw
        default: 300
      maintain_verify_tasks:
        description: A file of tasks that runs when the node is back in service, before the next node starts.
        type: raw
      maintain_soak:
        description: How long a node must stay healthy after that.
        type: raw
        default: 0
      maintain_park:
        description: Leave the node cordoned after the work, until C(restore) is given C(maintain_id).
        type: raw
        default: false
      maintain_return_vms:
        description: Migrate the VMs back to the node where they began.
        type: raw
        default: false
      maintain_canaries:
        description: The sites that go first, by their names or a host's, or how many to pick among those that have the work and may do it now. By default 1.
        type: raw
      maintain_batches:
        description: How many sites each further batch has, as counts or percentages. The last repeats. By default a tenth, and then the rest.
        type: raw
      maintain_max_failures:
        description: How many sites may fail, as a count or a percentage, before no more start. By default 0.
        type: raw
      maintain_max_unavailable:
        description: How many nodes of one cluster may be in maintenance at once.
        type: raw
        default: 1
      maintain_force:
        description: Stop the VMs that cannot move or have a shutdown strategy, and leave them off.
        type: raw
        default: false
      maintain_recover:
        description: Skip the drain and the lockdown of a node that hangs, and allow one more reset.
        type: raw
        default: false
      maintain_driver:
        description: V(auto), V(direct) or V(harvester), as in M(edgeops.maintenance.node_maintenance).
        type: raw
        default: auto
      maintain_delete_emptydir_data:
        description: Evict pods whose emptyDir data is lost with them.
        type: raw
        default: false
      maintain_delete_unmanaged:
        description: Evict pods that no controller would recreate.
        type: raw
        default: false
      maintain_allow_pending:
        description: Evict pods that may stay Pending until their node is back.
        type: raw
        default: false
      maintain_platform_namespaces:
        description: >-
          More namespaces whose emptyDirs, guard pods and per-node replicas do not block a drain, except the data of a
          registry or Prometheus. V(!NAME) removes one.
        type: raw
        default: []
      maintain_allow_control_plane_outage:
        description: Take the only control-plane node of a cluster that has other nodes.
        type: raw
        default: false
      maintain_migration_timeout:
        description: The seconds that one VM's migration may take.
        type: raw
      maintain_migration_fallback:
        description: V(fail), V(restart) or V(shutdown), for a VM whose migration does not converge.
        type: raw
        default: fail
      maintain_owner_key:
        description: The label or annotation that names a workload's owner.
        type: raw
        default: edgeops.maintenance/owner
      maintain_bmc:
        description: >-
          A dict of the connection options of M(edgeops.maintenance.bmc_power). It serves firmware, C(maintain_recover),
          and the restarts that C(maintain_restart) and C(maintain_lockdown) ask for.
        type: raw
      maintain_restart:
        description: >-
          V(force) for a lockdown and one hard reset, or V(graceful) for the BMC's graceful restart. Unless set, the
          operating system is asked to reboot.
        type: raw
      maintain_disable_power_off:
        description: Set it false to reboot by off and on. The Node's annotation or Metal3 can still forbid that.
        type: raw
      maintain_lockdown:
        description: >-
          V(true) stops services, freezes the disks and takes the links down, before a hard reset. V(false) with a BMC
          asks it for a graceful restart. Unless set, it is on only for V(force) and switch tasks.
        type: raw
      maintain_lockdown_links:
        description: The links that lockdown takes down, if not the physical ones.
        type: raw
      maintain_lockdown_keep_links:
        description: Links that lockdown leaves up, such as one that the BMC shares.
        type: raw
      maintain_lockdown_services:
        description: The services that lockdown stops, if not the usual kubelet and agents.
        type: raw
      maintain_lockdown_undo_after:
        description: The seconds after which a locked host that was not reset comes back by itself.
        type: raw
      maintain_become:
        description: Whether package updates, lockdown and an in-band reboot escalate to root.
        type: raw
        default: true
      maintain_switch_tasks:
        description: A file of tasks that switches the host's network, between lockdown and reset.
        type: raw
      maintain_allow_disabling_power_off:
        description: Accept that the network is switched while a machine that cannot be powered off still runs.
        type: raw
        default: false
      maintain_seed_image:
        description: The seed image of an upgrade.
        type: raw
      maintain_seed_version:
        description: The release in the seed image.
        type: raw
