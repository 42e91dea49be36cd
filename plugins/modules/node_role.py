#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: node_role
short_description: Promote a worker to witness or to management
description:
  - A witness is drained first, and then gets its label and its NoExecute taint in one patch.
  - On Harvester, the promote controller does the rest. This follows it, and says why a promotion failed or
    cannot start.
  - On RKE2 and k3s, the host must then start as a server. The role C(edgeops.maintenance.witness) does that for
    a witness.
  - A role counts as held only once the node's etcd member votes.
  - A second witness, a witness as the first node, a control-plane role on a witness and any demotion are refused.
options:
  name:
    description: The node.
    type: str
    required: true
  role:
    description:
      - The role that it should hold.
      - V(worker) withdraws a request that has had no effect yet. On Harvester it also keeps the node from being
        promoted.
    type: str
    choices: [witness, management, worker]
    required: true
  wait:
    description: Whether to wait until the role is held, or only to request it.
    type: bool
    default: true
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
- name: Make the third node of a Harvester cluster its witness
  edgeops.maintenance.node_role:
    kubeconfig: site-a.kubeconfig
    name: edge-3
    role: witness
"""

RETURN = r"""
role:
  description: The role that the node holds. It is V(worker) for as long as its member does not vote.
  returned: when the node exists
  type: str
requested:
  description: The role that was asked for.
  returned: when the node exists
  type: str
platform:
  description: V(harvester), V(rke2), V(k3s) or V(other).
  returned: when the node exists
  type: str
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
from ..module_utils._membership.promotion import Promotion
from ..module_utils._membership.roles import ROLES
from ..module_utils._nodes.settings import DRAIN_OPTIONS, Settings


def perform(options: Json, run: Run) -> Json:
    promotion = Promotion(Cluster(options, run), options["name"], options["role"], Settings.of(options))
    promotion.request(must_start=options["wait"])
    if options["wait"]:
        promotion.follow()
    return {}


OPERATION = Operation(
    {
        **CLUSTER_OPTIONS,
        **DRAIN_OPTIONS,
        "name": {"type": "str", "required": True},
        "role": {"type": "str", "choices": list(ROLES), "required": True},
        "wait": {"type": "bool", "default": True},
        "timeout": {"type": "int", "default": 1800},
    },
    perform,
)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
