"""How far each node's maintenance has come."""

from __future__ import annotations

from collections import defaultdict

from .._clients.kube.cluster import Cluster
from .._clients.kube.config import CLUSTER_OPTIONS
from .._clients.kube.kinds import NODE, name_of
from .._core.data import Json
from .._core.operation import Operation
from .._core.run import Run
from .._nodes.observe.guests import VM
from .._nodes.observe.model import key_of
from .._nodes.records.record import existing_node
from .._nodes.records.stop_record import awaited_node
from .._nodes.standing import standing
from .._quorum.signs import holds_of, observe_signs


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
