"""Emptying a node that will never carry workloads again, unlike one that is only rebooted."""

from __future__ import annotations

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import is_ready, labels_of, name_of, namespace_of
from .._core.data import Json, dig
from .._core.errors import Finding
from .._nodes.observe.longhorn import REPLICA, VOLUME, volumes_of
from .._nodes.observe.selectors import any_term_matches
from .._nodes.observe.snapshot import CLAIM, PERSISTENT_VOLUME, observe
from .._nodes.plan.planner import plan_for
from .._nodes.settings import Settings


def drain_blockers(cluster: Cluster, name: str, settings: Settings) -> list[Finding]:
    """So that they are reported together with the caller's own."""
    return plan_for(observe(cluster, [name], settings), [name], settings).blockers


def data_blockers(cluster: Cluster, nodes: list[Json], name: str) -> list[Finding]:
    """The volumes whose data would go with the node. No drain policy and no force makes that acceptable."""
    return _last_replicas(cluster, nodes, name) + _local_volumes(cluster, nodes, name)


def _last_replicas(cluster: Cluster, nodes: list[Json], name: str) -> list[Finding]:
    usable = {name_of(node) for node in nodes if is_ready(node)} - {name}
    replicas = list(cluster.list(REPLICA))
    # Longhorn can salvage a volume from a failed replica, as those of a dead node are.
    held_data = {
        spec["volumeName"]
        for spec in (replica["spec"] for replica in replicas)
        if spec.get("nodeID") == name and (spec.get("healthyAt") or spec.get("lastHealthyAt"))
    }
    message = f"Its data is on {name}, and no other Ready node has a healthy replica."
    remedy = _remedy(nodes, name, "have Longhorn build a replica on another node", "delete the volume")
    return [
        Finding("data_loss", str(volume), message, remedy)
        for volume in volumes_of(cluster.list(VOLUME), replicas)
        if volume.name in held_data and volume.healthy_on.isdisjoint(usable)
    ]


def _local_volumes(cluster: Cluster, nodes: list[Json], name: str) -> list[Finding]:
    local = set()
    for volume in cluster.list(PERSISTENT_VOLUME):
        terms = dig(volume, "spec", "nodeAffinity", "required", "nodeSelectorTerms", default=())
        if terms and [name_of(n) for n in nodes if any_term_matches(terms, name_of(n), labels_of(n))] == [name]:
            local.add(name_of(volume))
    message = f"Only {name} can reach its volume."
    remedy = _remedy(nodes, name, "move the data and delete the claim", "delete the claim")
    return [
        Finding("data_loss", CLAIM.label(name_of(c), namespace_of(c)), message, remedy)
        for c in (cluster.list(CLAIM) if local else ())
        if dig(c, "spec", "volumeName") in local
    ]


def _remedy(nodes: list[Json], name: str, save: str, give_up: str) -> str:
    if any(name_of(node) == name and is_ready(node) for node in nodes):
        return f"To keep the data, {save} first. To give it up, {give_up}."
    return f"If {name} can be brought back, do that, and then {save}. If not, {give_up}, and restore it from a backup."
