"""Whether the cluster is as well as it was before: the node, its etcd member, the budgets and the volumes."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import NODE
from .._clients.kube.watch import Watch
from .._core.data import Json
from .._core.run import Run
from .._quorum.members import observe_members
from .budgets import BUDGET, Budget
from .longhorn import REPLICA, VOLUME, Volume, volumes_of
from .model import Node
from .record import deleted
from .snapshot import Snapshot

# The baseline is kept in an annotation, whose room is limited.
_LARGEST_BASELINE = 500


def baseline_of(snapshot: Snapshot) -> Json:
    """How much was missing before we came."""
    missing = _missing(snapshot.budgets, snapshot.storage.volumes, snapshot.nodes.values())
    return dict(islice(missing.items(), _LARGEST_BASELINE))


def await_recovery(cluster: Cluster, name: str, baseline: Json, etcd: Json, run: Run) -> None:
    nodes, budgets, volumes, replicas = (Watch(cluster, kind) for kind in (NODE, BUDGET, VOLUME, REPLICA))

    def pending() -> list[str]:
        known = {node.name: node for node in map(Node.of, nodes.items())}
        if name not in known:
            raise deleted(name)
        if not known[name].ready:
            return [f"Node {name} to be Ready"]
        now = volumes_of(volumes.items(), replicas.items())
        missing = _missing(map(Budget.of, budgets.items()), now, known.values(), name)
        if short := {what: count for what, count in missing.items() if count > baseline.get(what, 0)}:
            return [f"{what}, which is {count} short" for what, count in short.items()]
        members = observe_members(nodes.items(), etcd, run)
        return [f"the etcd member {name}, which {m.no_vote}" for m in members if m.name == name and m.no_vote]

    run.wait(pending, remedy="The node is back in service, and keeps its place until these recover. Then run it again.")
    run.note(f"Node {name}", "recovered", "it is Ready, and budgets and volumes are as healthy as before")


def _missing(
    budgets: Iterable[Budget], volumes: Iterable[Volume], nodes: Iterable[Node], returned: str = ""
) -> dict[str, int]:
    """How many pods each budget lacks, and how many replicas each attached volume."""
    data_nodes = {n.name for n in nodes if n.ready and not n.witness and (n.name == returned or not n.in_maintenance)}
    missing = {str(b): b.expected - b.healthy for b in budgets if not b.lifted_by_its_operator}
    for volume in volumes:
        if volume.attached_to:
            # Two replicas never share a node, so a volume cannot have more than there are data nodes.
            missing[str(volume)] = min(volume.wanted_replicas, len(data_nodes)) - len(volume.running_on & data_nodes)
    return {what: count for what, count in missing.items() if count > 0}
