"""kured's reboot lock: an annotation on its own DaemonSet, in one format for one holder and another for several."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from datetime import datetime

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import DAEMON_SET, annotations_of, labels_of, name_of, namespace_of
from .._core.data import Json, dig, timestamp

LOCK = "weave.works/kured-node-lock"
# No node can have this name. The kured of a node that a lock names would uncordon it and release the lock.
US = "edgeops.maintenance/hold"
_NAME_LABELS = ("app.kubernetes.io/name", "app", "name")


def find_kured(cluster: Cluster, daemon_sets: Iterable[Json] | None = None) -> list[Json]:
    """Its DaemonSets, among those that the caller has just listed, if it has. A Helm release names and labels them."""
    if daemon_sets is None:
        daemon_sets = cluster.list(DAEMON_SET, metadata_only=True)
    found = (
        cluster.get(DAEMON_SET, name_of(obj), namespace_of(obj))
        for obj in daemon_sets
        if "kured" in (name_of(obj), *map(labels_of(obj).get, _NAME_LABELS)) or LOCK in annotations_of(obj)
    )
    return [obj for obj in found if obj]


def holders(daemon_set: Json, now: datetime) -> list[str]:
    """Who has the lock: nodes, ourselves, or a word such as "manual" by which someone has paused kured."""
    return [entry["nodeID"] for entry in _entries(daemon_set) or () if not _expired(entry, now)]


def taking(daemon_set: Json, now: datetime) -> Json | None:
    """The patch that takes the lock. None where kured is kept from it already."""
    entries, held_by = _entries(daemon_set), holders(daemon_set, now)
    places = _concurrency(daemon_set)
    if entries is None or US in held_by or (held_by and places == 1):
        return None
    # It never expires, as a node keeps its place until it is back in service.
    ours = {"nodeID": US, "metadata": {"unschedulable": False}, "created": timestamp(now), "TTL": 0}
    if places == 1:
        return _patch(daemon_set, ours)
    stored = _stored(daemon_set)
    if stored and "locks" not in stored:
        # A pause in the single format, which this kured would overwrite. It stays beside our places.
        return _patch(daemon_set, stored | {"maxOwners": places, "locks": [ours] * places})
    # Every place, so that none is free once the other holders have gone.
    return _patch(daemon_set, {"maxOwners": places, "locks": entries + [ours] * places})


def giving_back(daemon_set: Json) -> Json | None:
    """The patch that takes out what is ours, and nothing else."""
    entries, stored = _entries(daemon_set) or [], _stored(daemon_set)
    if stored is None or all(entry["nodeID"] != US for entry in entries):
        return None
    if others := [entry for entry in entries if entry["nodeID"] != US]:
        return _patch(daemon_set, stored | {"locks": others})
    rest = {key: value for key, value in stored.items() if key not in ("maxOwners", "locks")}
    return _patch(daemon_set, rest if rest.get("nodeID", US) != US else None)


def _patch(daemon_set: Json, lock: Json | None) -> Json:
    return {"metadata": {"annotations": {_key(daemon_set): lock and json.dumps(lock, separators=(",", ":"))}}}


def _key(daemon_set: Json) -> str:
    return _flag(daemon_set, "lock-annotation") or LOCK


def _concurrency(daemon_set: Json) -> int:
    given = _flag(daemon_set, "concurrency")
    return max(1, int(given)) if given.isdecimal() else 1


def _flag(daemon_set: Json, name: str) -> str:
    """As kured reads it: from its command line, or else from a variable that begins with KURED_."""
    variable = "KURED_" + name.upper().replace("-", "_")
    for container in dig(daemon_set, "spec", "template", "spec", "containers", default=()):
        line = " ".join([*container.get("command", ()), *container.get("args", ())])
        given = [item.get("value", "") for item in container.get("env", ()) if item["name"] == variable]
        if given := given + re.findall(rf"--{name}[= ](\S+)", line):
            return str(given[-1])
    return ""


def _stored(daemon_set: Json) -> Json | None:
    try:
        stored = json.loads(annotations_of(daemon_set).get(_key(daemon_set), "{}"))
    except (ValueError, RecursionError):
        return None
    return stored if isinstance(stored, dict) else None


def _entries(daemon_set: Json) -> list[Json] | None:
    """None for a lock that cannot be read, which kured cannot take either."""
    if (stored := _stored(daemon_set)) is None:
        return None
    entries = (stored["locks"] or []) if "locks" in stored else [stored] if stored else []
    readable = isinstance(entries, list) and all(isinstance(dig(entry, "nodeID"), str) for entry in entries)
    return entries if readable else None


def _expired(entry: Json, now: datetime) -> bool:
    try:
        return bool(0 < entry["TTL"] <= (now - datetime.fromisoformat(entry["created"])).total_seconds() * 1e9)
    except (KeyError, TypeError, ValueError):
        return False
