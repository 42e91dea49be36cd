"""A machine that has come back under another host name, and so has registered a second Node. Pure."""

from __future__ import annotations

from collections.abc import Iterable

from .._clients.kube.kinds import NODE, is_ready, name_of
from .._core.data import Json, dig
from .._core.errors import Finding
from .records.record import record_of

# Firmware whose maker has not set an id gives this one to every machine.
_PLACEHOLDERS = ("03000200-0400-0500-0006-000700080009", "00020003-0004-0005-0006-000700080009")


def same_uuid(node: Json, nodes: Iterable[Json]) -> list[Json]:
    """The other Nodes that report its systemUUID."""
    uuid = _uuid_of(node)
    if uuid in _PLACEHOLDERS or len(set(uuid.replace("-", ""))) < 2:
        return []
    return [other for other in nodes if _uuid_of(other) == uuid and name_of(other) != name_of(node)]


def renamed(node: Json, nodes: Iterable[Json]) -> Finding | None:
    """For a node that is not back. Clones share a systemUUID too, so a Node that ran beside it does not count."""
    record = record_of(node)
    clones = record.reboot.get("clones", ()) if record else ()
    last_heard = _ready(node).get("lastHeartbeatTime") or ""
    for other in same_uuid(node, nodes):
        is_new = record and record.since and other["metadata"]["creationTimestamp"][:19] >= record.since[:19]
        came_up = _ready(other).get("lastTransitionTime") or other["metadata"]["creationTimestamp"]
        if (is_ready(other) or is_new) and came_up >= last_heard and name_of(other) not in clones:
            return _finding(name_of(node), name_of(other))
    return None


def _finding(old: str, new: str) -> Finding:
    message = f"Its machine is up under another host name: {NODE.label(new)} has the same systemUUID."
    remedy = (
        f"Give the machine the name {old} again, restart its kubelet, delete {NODE.label(new)}, and run this again. "
        f"To keep the new name, run restore with restore_force, delete {NODE.label(old)}, "
        f"and set maintain_node to {new}."
    )
    return Finding("renamed", NODE.label(old), message, remedy)


def _uuid_of(node: Json) -> str:
    return str(dig(node, "status", "nodeInfo", "systemUUID", default="")).lower()


def _ready(node: Json) -> Json:
    return next((item for item in dig(node, "status", "conditions", default=()) if item["type"] == "Ready"), {})
