"""Whether the runs that hold nodes still live.

A decision waits for a heartbeat. The status has time for only one look, so it goes by the API server's clock: the
server notes on each Node when we last wrote to it, and the beat is such a write.
"""

from __future__ import annotations

import contextlib
from datetime import datetime

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import NODE, name_of
from .._clients.kube.marks import STATE
from .._core.data import Json, dig
from .._core.records import UnreadableRecord
from .._nodes.records.hold import holder_lives, term_of
from .._nodes.records.record import BEAT, record_of


def is_held(node: Json) -> bool:
    with contextlib.suppress(UnreadableRecord):
        return bool((record := record_of(node)) and record.holder and not record.failure)
    return False


def silent_for(node: Json, now: datetime) -> int | None:
    """Seconds since the last sign of life. None if someone has cleared the Node's managedFields."""
    times = [
        datetime.fromisoformat(entry["time"])
        for entry in node["metadata"].get("managedFields") or ()
        if {f"f:{STATE}", f"f:{BEAT}"} & dig(entry, "fieldsV1", "f:metadata", "f:annotations", default={}).keys()
        and entry.get("time")
    ]
    return max(0, int((now - max(times)).total_seconds())) if times else None


def has_lapsed(node: Json, now: datetime) -> bool:
    return (silent_for(node, now) or 0) > term_of(node)


def worked_on(cluster: Cluster, besides: str | None) -> dict[str, str]:
    """The phase of each node that a live run holds."""
    held = [node for node in cluster.list(NODE, metadata_only=True) if name_of(node) != besides and is_held(node)]
    alive = (node for node in held if holder_lives(cluster, node))
    return {name_of(node): record.phase for node in alive if (record := record_of(node))}
