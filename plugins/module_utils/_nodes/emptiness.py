"""The last look before a reset, or before other work that may stop a node's etcd."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from .._clients.kube.cluster import Cluster
from .._core.data import Json
from .._core.errors import Finding, Refused
from .._quorum.guard import quorum_blockers
from .._quorum.heartbeats import silenced, silent_peers
from .._quorum.members import members_of
from .._quorum.roster import observe_roster
from .act.carried import Carried
from .act.drain import may_remain
from .observe.guests import Vmi
from .observe.snapshot import Scope, Snapshot, observe
from .observe.workloads import name_in, namespace_in
from .permissions import Allow, Entry
from .plan.other_tools import hold_blockers
from .plan.planner import plan_for
from .plan.steps import Action
from .plan.storage_rules import stranded_volumes
from .records.record import Record, existing_node, record_of
from .records.record_copy import known_nodes
from .settings import Settings


def require_empty(
    cluster: Cluster, name: str, etcd: Json | None = None, locked_down: bool = False, silent: Collection[str] = ()
) -> Snapshot:
    """Refuses a node that has workloads again, or that the cluster can no longer spare. Cordoned is not empty.

    The members in `silent` are not counted on, whatever their Nodes say.
    """
    settings = Settings(
        driver="direct", recover=True, single_node="stop_vms", allow_control_plane_outage=True, etcd=etcd or {}
    )
    snapshot = observe(cluster, [name], settings, Scope.NODE)
    if stranded_volumes(snapshot, [name], ()):
        # A pod on any node may use such a volume.
        snapshot = observe(cluster, [name], settings)
    snapshot = replace(snapshot, members=silenced(snapshot.members, silent))
    node = snapshot.nodes[name]
    if locked_down:
        # It is NotReady by our own doing, and is not excused as a node that hangs is.
        snapshot = replace(snapshot, nodes=snapshot.nodes | {name: replace(node, ready=True)})
    record = record_of(node.raw)
    plan = plan_for(snapshot, [name], replace(settings, workloads=_as_drained(record)))
    blockers = [blocker for blocker in plan.blockers if blocker.code in ("quorum", "last_replica")]
    blockers += hold_blockers([node], recover=False)
    remedy = "Run the maintenance again to drain it."
    for step in plan.steps:
        present = isinstance(step.subject, Vmi) or not may_remain(step.subject)
        if present and step.action is not Action.STAY and step.subject.node in (name, ""):
            blockers.append(Finding("not_empty", str(step.subject), f"It is on node {name}.", remedy))
    # A node may hang after its uncordon, while its checks run.
    hangs_in_service = record is not None and record.phase == "leaving" and not node.ready
    if record and not record.in_place and not node.cordoned and not hangs_in_service:
        blockers.append(Finding("not_cordoned", f"Node {name}", "Someone has uncordoned it.", remedy))
    if blockers:
        raise Refused(f"reset node {name}", blockers)
    return snapshot


def require_quorum_without(cluster: Cluster, name: str, etcd: Json) -> None:
    """Another member may have been lost since the node was admitted."""
    if members_of([node := existing_node(cluster, name)]):
        silent = silent_peers(cluster, node)
        members = silenced(observe_roster(cluster, known_nodes(cluster), etcd), silent)
        if blockers := quorum_blockers(members, [name]):
            raise Refused(f"begin the work on node {name}", blockers)


def _as_drained(record: Record | None) -> tuple[Entry, ...]:
    """Only what the drain has left may be there. The entry for all pods keeps any from speaking for itself."""
    kept, allow = Carried.of(record.carried).kept if record else [], frozenset(Allow) - {Allow.NOTHING}
    return (Entry(), *(Entry(namespace_in(workload), name_in(workload), allow=allow) for workload in kept))
