"""The etcd members, with what only the rest of the cluster knows of them: pods, other tools' holds, and fencing."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import POD, is_ready, is_static
from .._core.data import Json, dig
from .fencing import is_fenced
from .members import Member, observe_members
from .signs import Signs, ToolHold, holds_of, observe_signs


def observe_roster(cluster: Cluster, nodes: list[Json], etcd: Json, signs: Signs | None = None) -> list[Member]:
    members = held(observe_members(nodes, etcd, cluster.run), holds_of(nodes, signs or observe_signs(cluster)))
    if len(members) > 1:
        members = _by_their_pods(cluster, members)
    if len(members) == 2 and is_fenced(cluster):
        return [replace(member, fenced=True) for member in members]
    return members


def _by_their_pods(cluster: Cluster, members: list[Member]) -> list[Member]:
    """kubeadm and RKE2 run etcd as a static pod, which can fail while its Node stays Ready."""
    pods = cluster.list(POD, "kube-system", labels="component=etcd")
    failing = {dig(pod, "spec", "nodeName") for pod in pods if is_static(pod) and not is_ready(pod)}
    why = "has an etcd pod that is not Ready"
    return [replace(m, no_vote=why) if m.available and m.name in failing else m for m in members]


def held(members: list[Member], holds: Mapping[str, ToolHold]) -> list[Member]:
    return [replace(m, held_by=holds[m.name].tool) if m.has_node and m.name in holds else m for m in members]
