"""A copy of a Node's record, kept while its machine reboots, since a Node that is deleted takes its record with it.

All copies are annotations of one Lease, so that RBAC can name it. The Lease is removed with its last copy.
"""

from __future__ import annotations

import hashlib

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import LEASE, NODE, annotations_of, name_of
from ..._clients.kube.lease import NAMESPACE
from ..._clients.kube.marks import HARVESTER_STATUS, STATE
from ..._clients.kube.transport import ApiError
from ..._core import records
from ..._core.data import Json, dig
from ..._core.errors import Finding
from .record import FINISHED

LEASE_NAME = "edgeops-maintenance-reboots"
_KEY = records.PREFIX + "node-"
_MARKS = (STATE, FINISHED, HARVESTER_STATUS)
_LABEL = LEASE.label(LEASE_NAME, NAMESPACE)


def keep_copy(cluster: Cluster, node: Json) -> None:
    copy = {
        "node": name_of(node),
        "uid": node["metadata"]["uid"],
        "machine": _machine(node),
        "cordoned": dig(node, "spec", "unschedulable", default=False),
        "annotations": {key: value for key, value in annotations_of(node).items() if key in _MARKS},
    }
    key, text = _key(name_of(node)), records.encode(copy)
    change = {"metadata": {"name": LEASE_NAME, "annotations": {key: text}}}

    def kept(lease: Json) -> bool:
        return annotations_of(lease).get(key) == text

    try:
        while not cluster.update(LEASE, LEASE_NAME, NAMESPACE, lambda lease: None if kept(lease) else change):
            if cluster.create(LEASE, {"metadata": change["metadata"] | {"namespace": NAMESPACE}}):
                break
    except ApiError as error:
        if error.code not in (403, 422):
            raise
        message = f"Its record has no copy, so the run fails if the Node is deleted during the reboot. {error}"
        cluster.run.caution(Finding("record_not_copied", NODE.label(name_of(node)), message, "The reboot goes on."))


def drop_copy(cluster: Cluster, name: str) -> None:
    key = _key(name)
    while not cluster.run.check_mode and (lease := _lease(cluster)) and key in annotations_of(lease):
        if any(other.startswith(_KEY) and other != key for other in annotations_of(lease)):
            lease = cluster.update(LEASE, LEASE_NAME, NAMESPACE, lambda _: {"metadata": {"annotations": {key: None}}})
            if not lease or any(other.startswith(_KEY) for other in annotations_of(lease)):
                return
        if cluster.delete(LEASE, LEASE_NAME, NAMESPACE, resourceVersion=lease["metadata"]["resourceVersion"]):
            return


def with_record_back(cluster: Cluster, node: Json) -> Json:
    """The Node, with its record and cordon again if its machine has registered it anew during a reboot."""
    name = name_of(node)
    if STATE in annotations_of(node) or (copy := copy_of(cluster, name)) is None:
        return node
    if copy["uid"] == node["metadata"]["uid"] or not _same_machine(copy["machine"], _machine(node)):
        # The record was removed by hand, or the name has passed to another machine.
        if STATE not in annotations_of(cluster.get(NODE, name) or node):
            drop_copy(cluster, name)
        return node
    patch = {"metadata": {"annotations": copy["annotations"]}} | (
        {"spec": {"unschedulable": True}} if copy["cordoned"] else {}
    )

    def write() -> Json:
        written = cluster.update(NODE, name, None, lambda now: None if STATE in annotations_of(now) else patch)
        if written:
            keep_copy(cluster, written)
        return written or node

    why = "it was deleted during its reboot, and has registered again"
    return cluster.run.do(NODE.label(name), "got its record and cordon back", why, write) or node


def _same_machine(one: Json, other: Json) -> bool:
    """By the firmware's id, or else the system's. Where neither is reported, the Node's name has to do."""
    return next(
        (one[key] == other[key] for key in ("systemUUID", "machineID") if one.get(key) and other.get(key)), True
    )


def _machine(node: Json) -> Json:
    return {key: dig(node, "status", "nodeInfo", key, default="").lower() for key in ("systemUUID", "machineID")}


def _key(name: str) -> str:
    # A Node's name may be longer than an annotation's.
    return _KEY + hashlib.sha256(name.encode()).hexdigest()[:32]


def _lease(cluster: Cluster) -> Json | None:
    try:
        return cluster.get(LEASE, LEASE_NAME, NAMESPACE)
    except ApiError as error:
        # An account that may not read it has kept no copy either, and was warned then.
        if error.code != 403:
            raise
        return None


def copy_of(cluster: Cluster, name: str) -> Json | None:
    if not (lease := _lease(cluster)) or (text := annotations_of(lease).get(_key(name))) is None:
        return None
    where = f"the annotation {_key(name)} of {_LABEL}"
    copy = records.decode(text, where)
    types = {"uid": str, "machine": dict, "cordoned": bool, "annotations": dict}
    if any(type(copy.get(key)) is not kind for key, kind in types.items()) or STATE not in copy["annotations"]:
        raise records.unreadable(where, "it is not a copy of a Node's record")
    return copy | {"annotations": {key: value for key, value in copy["annotations"].items() if key in _MARKS}}
