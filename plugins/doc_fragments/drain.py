# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  reason:
    description: The reason for the maintenance. It is stored on the Node, and goes into the action log.
    type: str
  max_unavailable:
    description: How many of the cluster's nodes may be in maintenance at once, this one included.
    type: int
    default: 1
  migration_timeout:
    description:
      - The seconds that one VM's migration may take, not counting its time in KubeVirt's queue.
      - Left out, only the task's timeout and KubeVirt's own limits apply.
    type: int
  migration_fallback:
    description:
      - What happens to a VM whose migration ran out of time or failed three times. The migration is cancelled first.
      - V(restart) stops the VM and starts it on another node, V(shutdown) leaves it off, and V(fail) leaves it
        running and fails the task.
    type: str
    choices: [fail, restart, shutdown]
    default: fail
"""

    PLAN = r"""
options:
  force:
    description:
      - Stop the VMs that cannot move and those that have a shutdown strategy, and leave them all off.
      - The other VMs still migrate. It overrides neither the quorum guard nor a disruption budget.
    type: bool
    default: false
  driver:
    description:
      - V(harvester) hands the pods to Harvester's controller once the VMs have left. V(direct) evicts them itself.
      - V(auto) chooses V(harvester) on Harvester, wherever its controller would take the request.
    type: str
    choices: [auto, direct, harvester]
    default: auto
  workloads:
    description:
      - What the drain may do to single workloads, as a list of entries, or as its YAML in a text.
      - An entry has C(namespace), C(name) or C(label_selectors), and C(allow). C(name) is that of the Deployment,
        StatefulSet, CronJob or other owner, or of the pod. C(allow) is one or more of the following words.
      - V(lose-emptydir) says that its emptyDirs are scratch space. V(lose-pod) lets a pod without a controller go.
        V(wait-for-node) lets it be down until its node is back.
      - With V(restart-in-place), it is not evicted and its disruption budget is not asked. It stops with the host and
        starts there again, which counts as an outage. This has no effect on a node that is removed or made a witness.
      - With V(nothing), it blocks the drain while it runs, whatever the other options say.
      - A pod can give the same words in its annotation C(edgeops.maintenance/allow), which counts if no entry matches.
    type: raw
    version_added: 0.4.0
  delete_emptydir_data:
    description: Allow V(lose-emptydir) for all pods, so evict those whose emptyDir data is lost with them.
    type: bool
    default: false
  delete_unmanaged:
    description: Allow V(lose-pod) for all pods, so evict those that no controller would recreate.
    type: bool
    default: false
  allow_pending:
    description: Allow V(wait-for-node) for all pods, so evict those that may stay Pending until their node is back.
    type: bool
    default: false
  allow_control_plane_outage:
    description: Allow draining the only control-plane node in service of a cluster that has other nodes.
    type: bool
    default: false
  recover:
    description: Skip the drain of a node that is not Ready, because its pods cannot be evicted.
    type: bool
    default: false
  platform_namespaces:
    description:
      - More namespaces that hold the platform's own pods, as names or as patterns with C(*). V(!NAME) removes one.
      - There, an emptyDir, a guard pod, and a replica that must wait for its node while another is Ready do not block.
        The emptyDir in which an image registry or Prometheus keeps its data does.
      - Built in are C(kube-system), C(openshift-*), C(cattle-*), C(harvester-system), C(longhorn-system), C(kubevirt),
        C(cdi), C(calico-system), C(calico-apiserver) and C(tigera-operator).
    type: list
    elements: str
    default: []
  owner_key:
    description: The label or annotation that names a workload's owner. Without it, the owner is the namespace.
    type: str
    default: edgeops.maintenance/owner
"""
