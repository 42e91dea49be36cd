---
argument_specs:
  main:
    short_description: Make a joined node the witness of its cluster
    description:
      - Takes a site from two management nodes and a joined third to a checked two nodes and a witness.
      - Also replaces a dead witness, and writes Harvester's join configuration for a new one.
    options:
      witness_kubeconfig:
        description: The cluster's kubeconfig, as a path or as its content. By default C(maintain_kubeconfig).
        type: raw
      witness_context:
        description: The context in it. By default C(maintain_context).
        type: str
      witness_node:
        description: The node's name. By default C(maintain_node), or the inventory name.
        type: str
      witness_bastion:
        description: The host that talks to the cluster. By default C(maintain_bastion), or the controller.
        type: str
      witness_timeout:
        description: Seconds that each step may take.
        type: raw
        default: 1800
      witness_replaces:
        description: The former witness, which is removed first.
        type: str
      witness_force:
        description: Whether the drain may stop VMs that cannot move.
        type: raw
        default: false
      witness_workloads:
        description: As C(maintain_workloads), which it defaults to.
        type: raw
      witness_delete_emptydir_data:
        description: Whether the drain may evict pods that have emptyDir data.
        type: raw
        default: false
      witness_platform_namespaces:
        description: As C(maintain_platform_namespaces), which it defaults to.
        type: raw
      witness_delete_unmanaged:
        description: Whether the drain may evict pods that no controller would recreate.
        type: raw
        default: false
      witness_recover:
        description: Whether a dead witness may be removed while it still has workloads. By default C(maintain_recover).
        type: raw
      witness_policy:
        description: Whether to install the admission policy, which needs Kubernetes 1.30.
        type: raw
        default: true
      witness_storage:
        description: Whether to make the default StorageClass one of two replicas.
        type: raw
        default: true
      witness_storage_class:
        description: The name of that class.
        type: str
        default: longhorn-two-replicas
      witness_source_class:
        description: The Longhorn class that it copies, if not the default one.
        type: str
      witness_daemonsets:
        description: DaemonSets that must run on the witness, each as C(NAMESPACE/NAME).
        type: list
        elements: str
      witness_cronjobs:
        description: CronJobs whose pods must be able to run there.
        type: list
        elements: str
      witness_jobs:
        description: Suspended Jobs whose pods must be able to run there.
        type: list
        elements: str
      witness_etcd_endpoints:
        description: Client URLs of etcd, to ask it too.
        type: list
        elements: str
      witness_etcd_ca_cert:
        description: The file with etcd's CA.
        type: str
      witness_etcd_client_cert:
        description: The file with a client certificate for etcd.
        type: str
      witness_etcd_client_key:
        description: The file with that certificate's key.
        type: str
      witness_server_url:
        description: The address at which a node joins. On RKE2 and k3s, the default is that of the agent.
        type: str
      witness_token:
        description: The server token. On RKE2 and k3s, the default is that of the agent.
        type: str
        no_log: true
      witness_config:
        description: More settings for RKE2 or k3s, such as those that must be equal on all servers.
        type: dict
      witness_config_dir:
        description: The host's folder of C(config.yaml), if not C(/etc/rancher/rke2) or C(/etc/rancher/k3s).
        type: str
      witness_unit_dir:
        description: The host's folder of C(k3s-agent.service).
        type: str
        default: /etc/systemd/system
      witness_join_file:
        description: If set, the role only writes Harvester's join configuration to this file on the bastion.
        type: str
      witness_join_password:
        description: The password, or its hash, in that configuration.
        type: str
        no_log: true
      witness_join_os:
        description: More keys of its C(os) section.
        type: dict
      witness_join_install:
        description: Its C(install) section, with at least C(device) and C(management_interface).
        type: dict
