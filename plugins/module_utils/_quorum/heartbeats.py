"""Which members are alive now. The Node of a machine that has died reads Ready for most of a minute."""

from __future__ import annotations

import contextlib
from collections.abc import Collection
from dataclasses import replace

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import HEARTBEATS, LEASE, NODE, field_is
from .._clients.kube.transport import ApiError
from .._core.data import Json
from .._core.errors import Finding, TimedOut
from .members import Member, members_of

# A kubelet renews its Lease four times in its term.
_USUAL_TERM = 40


def silent_peers(cluster: Cluster, node: Json) -> list[str]:
    """The other Ready members whose kubelets do not renew their Leases, from now until those lapse."""
    if not (own := members_of([node])):
        return []
    peers = [one.name for one in members_of(list(cluster.list(NODE))) if one.ready and one.name != own[0].name]
    try:
        # Without a Lease, a Node's status is all that there is to go by.
        unrenewed = {name: lease for name in peers if (lease := _lease_of(cluster, name))}
    except ApiError as error:
        if error.code != 403:
            raise
        message = "This account may not read the kubelets' Leases, so a member that has just died counts as available."
        cluster.run.caution(Finding("heartbeats_unread", "etcd", message, "Apply rbac/acting/nodes.yaml again."))
        return []

    def pending() -> list[str]:
        # Not a watch, which would stall if its API server is the one that has died.
        for name, before in list(unrenewed.items()):
            if _lease_of(cluster, name).get("renewTime") not in (None, before.get("renewTime")):
                del unrenewed[name]
        return [f"a heartbeat from the etcd member {name}" for name in unrenewed]

    term = max((lease.get("leaseDurationSeconds") or _USUAL_TERM for lease in unrenewed.values()), default=0)
    with contextlib.suppress(TimedOut):
        cluster.run.wait(pending, timeout=term)
    return list(unrenewed)


def silenced(members: list[Member], names: Collection[str]) -> list[Member]:
    return [replace(m, no_vote="sends no heartbeat") if m.available and m.name in names else m for m in members]


def _lease_of(cluster: Cluster, name: str) -> Json:
    """Its spec."""
    leases = cluster.list(LEASE, HEARTBEATS, fields=field_is("metadata.name", name))
    return dict(next(leases, {}).get("spec", {}))
