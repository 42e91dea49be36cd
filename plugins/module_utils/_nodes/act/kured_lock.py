"""Keeping kured from rebooting anything while a node is in a maintenance of ours.

All our nodes share the one lock. It is taken and given back under the admission's Lease, so that the last node to
leave does not give it back under one that is entering.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import DAEMON_SET, NODE, annotations_of, name_of, namespace_of
from ..._clients.kube.marks import STATE
from ..._core.data import Json
from ..._quorum.kured import giving_back, taking


def take(cluster: Cluster, kured: Iterable[Json]) -> None:
    why = "kured must reboot no node meanwhile"
    for daemon_set in kured:
        _write(cluster, daemon_set, lambda obj: taking(obj, cluster.now()), "had its reboot lock taken", why)


def give_back(cluster: Cluster, kured: Sequence[Json], leaving: str = "") -> None:
    """Unless a node other than `leaving` still needs it."""
    if not kured or any(
        STATE in annotations_of(node) and name_of(node) != leaving for node in cluster.list(NODE, metadata_only=True)
    ):
        return
    for known in kured:
        if daemon_set := cluster.get(DAEMON_SET, name_of(known), namespace_of(known)):
            _write(cluster, daemon_set, giving_back, "got its reboot lock back", "no other node is in maintenance")


def _write(cluster: Cluster, daemon_set: Json, change: Callable[[Json], Json | None], what: str, why: str) -> None:
    name, namespace = name_of(daemon_set), namespace_of(daemon_set)
    if change(daemon_set):
        label = DAEMON_SET.label(name, namespace)
        cluster.run.do(label, what, why, lambda: cluster.update(DAEMON_SET, name, namespace, change, daemon_set))
