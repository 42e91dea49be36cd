#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: node_maintenance_info
short_description: Show which nodes are in maintenance, and how far each has come
version_added: 0.1.0
author: The edgeops.maintenance maintainers (!UNKNOWN)
description: Reads our own records and Harvester's, so a maintenance begun in Harvester's UI shows too.
extends_documentation_fragment:
  - edgeops.maintenance.cluster
  - edgeops.maintenance.attributes.info
options:
  name:
    description: One node. Left out, all of them.
    type: str
  timeout:
    description: The seconds that the whole task may take.
    type: int
    default: 60
"""

EXAMPLES = r"""
- name: Look at the nodes
  edgeops.maintenance.node_maintenance_info:
  delegate_to: localhost
  register: cluster
"""

RETURN = r"""
nodes:
  description:
    - A row for each node, with C(name), C(role), C(ready), C(cordoned), C(boot_id), C(in_maintenance), C(state)
      (V(in_service), V(requested), V(draining), V(drained), V(leaving), V(parked), V(failed) or V(unreadable)),
      C(ours), C(id), C(reason), C(since), C(failure), C(parked) (who, when and why), C(done) (steps), C(waiting_for),
      C(finished) (change ids), C(stopped_vms) and C(held_by) (another tool that is at work on it, with the sign that
      shows this).
  returned: success
  type: list
  elements: dict
"""

from collections import defaultdict

from ..module_utils._ansible import run_module
from ..module_utils._clients.kube.cluster import Cluster
from ..module_utils._clients.kube.config import CLUSTER_OPTIONS
from ..module_utils._clients.kube.kinds import NODE, name_of
from ..module_utils._core.data import Json
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._nodes.observe.guests import VM
from ..module_utils._nodes.observe.model import key_of
from ..module_utils._nodes.records.record import existing_node
from ..module_utils._nodes.records.stop_record import awaited_node
from ..module_utils._nodes.standing import standing
from ..module_utils._quorum.signs import holds_of, observe_signs


def perform(options: Json, run: Run) -> Json:
    cluster = Cluster(options, run)
    nodes = [existing_node(cluster, options["name"])] if options["name"] else list(cluster.list(NODE))
    holds = holds_of(nodes, observe_signs(cluster))
    rows = [standing(node) | {"held_by": str(holds.get(name_of(node), ""))} for node in nodes]
    stopped = defaultdict(list)
    for vm in cluster.list(VM, metadata_only=True):
        stopped[awaited_node(vm)].append("/".join(key_of(vm)))
    return {"nodes": [row | {"stopped_vms": stopped[row["name"]]} for row in rows]}


OPERATION = Operation(
    {**CLUSTER_OPTIONS, "name": {"type": "str"}, "timeout": {"type": "int", "default": 60}}, perform, acts=False
)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
