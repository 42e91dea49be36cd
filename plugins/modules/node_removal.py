#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: node_removal
short_description: Remove a node, if the quorum and the data survive
description:
  - Takes the node into maintenance, has RKE2 or k3s remove its etcd member, waits for the confirmation, and only then
    deletes the Node.
  - Refuses if etcd would lose its quorum, if the node is the last with the control plane, or if a Longhorn volume or a
    local volume has its only data there. O(force) overrides none of these.
  - VMs that were to restart with the node stay off, and lose their node-name annotation.
  - A node that is already gone is not an error. Uninstall Kubernetes on the host afterwards, or it registers again.
options:
  name:
    description: The node.
    type: str
    required: true
  allow_degraded:
    description: Whether fewer than three etcd members may be left.
    type: bool
    default: false
  timeout:
    description: Seconds that the whole task may take.
    type: int
    default: 1800
author: The edgeops.maintenance maintainers (!UNKNOWN)
extends_documentation_fragment:
  - edgeops.maintenance.cluster
  - edgeops.maintenance.etcd
  - edgeops.maintenance.drain.plan
  - edgeops.maintenance.drain
  - edgeops.maintenance.attributes
"""

EXAMPLES = r"""
- name: Remove a dead witness
  edgeops.maintenance.node_removal:
    kubeconfig: site-a.kubeconfig
    name: edge-3
    allow_degraded: true
"""

RETURN = r"""
workloads:
  description: What the drain did with each workload, as M(edgeops.maintenance.node_maintenance) returns it.
  returned: when the node is drained
  type: list
  elements: dict
actions:
  description: What was done, or in check mode would be. Each has C(time), C(object), C(what), C(why) and C(outcome).
  returned: always
  type: list
  elements: dict
cautions:
  description: Warnings. Each has C(code), C(object), C(message) and C(remedy).
  returned: always
  type: list
  elements: dict
blockers:
  description: Why nothing was done, in the form of RV(cautions).
  returned: when refused
  type: list
  elements: dict
"""

from ..module_utils._ansible import run_module
from ..module_utils._clients.kube.cluster import Cluster
from ..module_utils._clients.kube.config import CLUSTER_OPTIONS
from ..module_utils._core.data import Json
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._membership.removal import remove
from ..module_utils._nodes.settings import DRAIN_OPTIONS, Settings


def perform(options: Json, run: Run) -> Json:
    remove(Cluster(options, run), options["name"], Settings.of(options), options["allow_degraded"])
    return {}


OPERATION = Operation(
    {
        **CLUSTER_OPTIONS,
        **DRAIN_OPTIONS,
        "name": {"type": "str", "required": True},
        "allow_degraded": {"type": "bool", "default": False},
        "timeout": {"type": "int", "default": 1800},
    },
    perform,
)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
