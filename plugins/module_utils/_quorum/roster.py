"""The etcd members, with what only the rest of the cluster knows of them: other tools' holds, and fencing."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from .._clients.kube.cluster import Cluster
from .._core.data import Json
from .fencing import is_fenced
from .members import Member, observe_members
from .signs import Signs, ToolHold, holds_of, observe_signs


def observe_roster(cluster: Cluster, nodes: list[Json], etcd: Json, signs: Signs | None = None) -> list[Member]:
    members = held(observe_members(nodes, etcd, cluster.run), holds_of(nodes, signs or observe_signs(cluster)))
    if len(members) == 2 and is_fenced(cluster):
        return [replace(member, fenced=True) for member in members]
    return members


def held(members: list[Member], holds: Mapping[str, ToolHold]) -> list[Member]:
    return [replace(m, held_by=holds[m.name].tool) if m.has_node and m.name in holds else m for m in members]
