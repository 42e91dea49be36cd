# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  seed_image:
    description:
      - The seed image. This and the other parts of the spec stay as the object has them when left out.
      - A new image forgets the last image's version and pull secret.
    type: str
  seed_version:
    description: The release in the seed, such as V(4.16.3).
    type: str
  seed_cpus:
    description: How many CPUs the seed's node has, to compare with this node. The agent never compares them.
    type: int
  seed_reserved_cpus:
    description: The seed's reserved CPUs, such as V(0-1,32-33), to compare with this cluster's PerformanceProfile.
    type: str
  pull_secret:
    description: The name of the Secret in O(agent_namespace) to pull the seed with. Without one, the node's is used.
    type: str
  pull_secret_json:
    description: A pull secret's content, to store as O(pull_secret), or else as C(edgeops-upgrade-pull-secret).
    type: raw
  oadp_content:
    description:
      - The ConfigMaps with OADP Backups and Restores. An empty list removes them.
      - Each is a dict of C(name) and C(namespace), or C(namespace/name), or a name in C(openshift-adp).
    type: list
    elements: raw
  oadp_yaml:
    description: Texts with Backups and Restores, 1 MB in all, to use as the ConfigMap C(edgeops-upgrade-oadp).
    type: list
    elements: str
  extra_manifests:
    description: The ConfigMaps with manifests to apply after the pivot. As O(oadp_content), but in O(agent_namespace).
    type: list
    elements: raw
  extra_manifests_yaml:
    description: Texts with manifests, 1 MB in all, to store and use as the ConfigMap C(edgeops-upgrade-manifests).
    type: list
    elements: str
  manifest_count:
    description: How many manifests the cluster's policies must hold for the new release.
    type: int
  init_monitor_timeout:
    description: Seconds that the new release has to complete the upgrade before it rolls back. V(0) means 1800.
    type: int
  auto_rollback:
    description: The agent's automatic rollbacks. Each is on unless it was switched off.
    type: dict
    suboptions:
      init_monitor:
        description: When O(init_monitor_timeout) passes. It cannot be changed after Prep.
        type: bool
      post_reboot_config:
        description: When the new release cannot be configured. It cannot be changed after Prep.
        type: bool
      upgrade_completion:
        description: When a manifest or a restore fails.
        type: bool
  check_seed:
    description: Whether to read the seed's labels from its registry. A registry that cannot be reached is a caution.
    type: bool
    default: true
  registry_ca_cert:
    description: The file with the CA of the seed's registry.
    type: path
  registry_validate_certs:
    description: Whether to verify the registry's certificate.
    type: bool
    default: true
  ignore_blockers:
    description: The codes of checks that are only cautions, such as V(unhealthy) to let the agent wait for health.
    type: list
    elements: str
    default: []
  window:
    description:
      - The options of the M(edgeops.maintenance.window) that this upgrade runs in.
      - Only its store is looked at. One stored in this cluster is a blocker, as the pivot would erase it.
    type: dict
  agent_namespace:
    description: The Lifecycle Agent's namespace.
    type: str
    default: openshift-lifecycle-agent
"""

    TASK = r"""
options:
  hub_kubeconfig:
    description:
      - The kubeconfig of the hub that manages this cluster, as a path or as its content.
      - With a hub, automatic import is disabled there for the Upgrade stage, and enabled again at a confirmed end.
        An annotation that someone else set is left alone.
    type: raw
  hub_context:
    description: The hub's context in O(hub_kubeconfig), or else in O(kubeconfig).
    type: str
  managed_cluster:
    description: The name of this cluster's ManagedCluster on the hub.
    type: str
  timeout:
    description: Seconds for the whole task.
    type: int
    default: 7200
  connect_timeout:
    description:
      - Seconds to wait for the first answer of a cluster that may be rebooting, after an interrupted run.
        The default is 1200, or 0 in check mode.
      - It applies to upgrading and rolling back. A cluster that refuses the credentials, or whose hub shows no
        upgrade under way, fails at once.
      - Restoring waits only where the hub shows an upgrade that this collection began.
    type: int
"""
