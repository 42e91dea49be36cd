#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: impact_info
short_description: Show what a maintenance will affect, and whether it can succeed
version_added: 0.1.0
author: The edgeops.maintenance maintainers (!UNKNOWN)
description:
  - Runs the planner of M(edgeops.maintenance.node_maintenance) for each node, and that of
    M(edgeops.maintenance.window) for the network items. It only reads, and blockers do not fail it.
  - Each node's blockers and RV(workloads) are for the cluster as it is now. RV(owners) and RV(harm) are for the whole
    roll, in which a workload may be hit again on a node that it has moved to.
extends_documentation_fragment:
  - edgeops.maintenance.cluster
  - edgeops.maintenance.etcd
  - edgeops.maintenance.drain.plan
  - edgeops.maintenance.network_impact
  - edgeops.maintenance.attributes.info
options:
  nodes:
    description: The nodes to be maintained.
    type: list
    elements: str
  per_node:
    description: Options that differ for single nodes.
    type: list
    elements: dict
    suboptions:
      name:
        description: The node.
        type: str
        required: true
      work:
        description: The steps that the change consists of. A node that has finished O(id) without one is not left out.
        type: list
        elements: str
      outdated:
        description:
          - For the playbooks. A mark of what the node had finished when the run began.
          - What the node had finished by then is done again.
        type: str
        version_added: 0.3.0
      in_service:
        description: The node only takes its turn, and is not drained.
        type: bool
        version_added: 0.4.0
      force:
        description: Replaces O(force) for this node.
        type: bool
      workloads:
        description: Replaces O(workloads) for this node.
        type: raw
        version_added: 0.4.0
      delete_emptydir_data:
        description: Replaces O(delete_emptydir_data) for this node.
        type: bool
      delete_unmanaged:
        description: Replaces O(delete_unmanaged) for this node.
        type: bool
      allow_pending:
        description: Replaces O(allow_pending) for this node.
        type: bool
      allow_control_plane_outage:
        description: Replaces O(allow_control_plane_outage) for this node.
        type: bool
      recover:
        description: Replaces O(recover) for this node.
        type: bool
  max_unavailable:
    description: The most nodes in maintenance at once. Left out, a wave holds as many as is safe, up to 20.
    type: int
  single_node:
    description: What is done on a one-node cluster, as in M(edgeops.maintenance.node_maintenance).
    type: str
    choices: [refuse, stop_vms, keep_running]
    default: stop_vms
  id:
    description: The change's name. Nodes that have finished it are left out.
    type: str
  wait_turn:
    description: Count on other nodes that are in maintenance to be back first, unless theirs has failed.
    type: bool
    default: false
  order:
    description: Lists of node names. A node starts after those of the earlier lists, unless it has started already.
    type: list
    elements: list
    version_added: 0.2.0
  return_vms:
    description: Count on each migrated VM being moved back as soon as its node is in service.
    type: bool
    default: false
    version_added: 0.2.0
  approved:
    description: The RV(harm) of an earlier preview. Whatever goes beyond it is a blocker, and RV(waves) keep its order.
    type: dict
    version_added: 0.2.0
  timeout:
    description: The seconds that the whole task may take.
    type: int
    default: 300
"""

EXAMPLES = r"""
- name: Can the whole site be rebooted?
  edgeops.maintenance.impact_info:
    nodes: [node-a, node-b, witness]
  delegate_to: localhost
  register: impact
  failed_when: not impact.safe
"""

RETURN = r"""
safe:
  description: Whether there is no blocker, and no pod whose room depends on the scheduler's choices (C(tight_room)).
  returned: success
  type: bool
blockers:
  description: Each with C(code), C(object), C(message) and C(remedy).
  returned: success
  type: list
  elements: dict
cautions:
  description: Warnings, with the same keys as a blocker.
  returned: always
  type: list
  elements: dict
workloads:
  description:
    - A row for each VM and pod, with C(kind), C(namespace), C(name), C(node), C(action), C(reason),
      C(destinations) (up to five), C(outage), C(owner) and C(workload), which names its controller or VM.
    - C(loses) says which data a pod loses, also where that is allowed. C(restarts_in_place) is true for a pod that
      stays and stops with the host.
  returned: success
  type: list
  elements: dict
waves:
  description: Lists of the nodes that can go together, in order. A blocked node is in none.
  returned: success
  type: list
  elements: list
already_finished:
  description: The nodes that have finished the change O(id).
  returned: success
  type: list
  elements: str
begun:
  description: The asked nodes that are in maintenance already.
  returned: success
  type: list
  elements: str
not_modelled:
  description: The scheduler's rules that the check of room leaves out.
  returned: success
  type: list
  elements: str
services:
  description:
    - A row for each circuit, with C(id), C(name), C(owner), C(action), C(end_action) and C(path).
    - C(scheduled) is true for a disabled circuit that its own schedule enables during the window.
  returned: success
  type: list
  elements: dict
owners:
  description:
    - A row for each owner, with C(services), C(workloads), C(outage) and a C(notice) that is ready to send.
    - C(outages) and C(moves) are the most that the whole roll can cause, summed over the owner's workloads.
  returned: success
  type: list
  elements: dict
harm:
  description:
    - What a plan binds a run to. Pass it on unchanged as C(approved).
    - Its C(workloads) has the C(owner), C(outages), C(moves) and C(shutdown) of each controller and VM that is hit.
  returned: success
  type: dict
  version_added: 0.2.0
estimate:
  description: The seconds that RV(waves) will take, by the nodes' records of earlier changes. Null if there are none.
  returned: success
  type: int
  version_added: 0.2.0
topology:
  description: The switches and links, for the report's drawing.
  returned: success
  type: dict
window:
  description: The window that O(window) names.
  returned: when O(window) is given
  type: dict
"""

from ..module_utils._ansible import run_module
from ..module_utils._operations.impact_info import OPERATION


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
