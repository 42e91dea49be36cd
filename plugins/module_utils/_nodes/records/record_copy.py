"""A copy of a Node's record, kept while its machine reboots, since a Node that is deleted takes its record with it.

All copies are annotations of one Lease, so that RBAC can name it. The Lease is removed with its last copy.
"""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Mapping

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import LEASE, NODE, annotations_of, labels_of, name_of
from ..._clients.kube.lease import NAMESPACE
from ..._clients.kube.marks import HARVESTER_STATUS, STATE
from ..._clients.kube.transport import ApiError
from ..._core import records
from ..._core.data import Json, dig
from ..._core.errors import Finding
from ..._quorum.members import members_of
from .record import FINISHED

LEASE_NAME = "edgeops-maintenance-reboots"
_KEY = records.PREFIX + "node-"
_MARKS = (STATE, FINISHED, HARVESTER_STATUS)
_ROLES = "node-role."
_LABEL = LEASE.label(LEASE_NAME, NAMESPACE)


def keep_copy(cluster: Cluster, node: Json) -> None:
    copy = {
        "node": name_of(node),
        "uid": node["metadata"]["uid"],
        "machine": _machine(node),
        "cordoned": dig(node, "spec", "unschedulable", default=False),
        "annotations": {key: value for key, value in annotations_of(node).items() if key in _MARKS},
        "roles": _roles(node),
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
        message = f"Its record has no copy, so if the Node is deleted during the reboot, it is not missed. {error}"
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
    if not _registered_again(copy, node):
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


def known_nodes(cluster: Cluster, besides: Collection[str] = ()) -> list[Json]:
    """The Nodes, with those that were deleted during their reboot. The Nodes named in `besides` are as listed."""
    return with_deleted(list(cluster.list(NODE)), copies(cluster), besides)


def with_deleted(nodes: list[Json], kept: Mapping[str, Json], besides: Collection[str] = ()) -> list[Json]:
    """Shows each node that has a copy as in maintenance, though its Node is gone or has come back without its record.

    Its machine is still an etcd member and still out of service, so to lose count of it would let another go.
    """
    known = {name_of(node): node for node in nodes}
    for name, copy in kept.items():
        if name in besides:
            continue
        if (node := known.get(name)) is None:
            # A copy that does not say what its node was may be that of a member.
            member = next((_roles(known[m.name]) for m in members_of(nodes) if not m.witness), {})
            metadata = {"name": name, "uid": copy["uid"], "labels": copy.get("roles", member)}
            node = {"metadata": metadata, "spec": {}, "status": {}}
        elif STATE in annotations_of(node) or not _registered_again(copy, node):
            continue
        marks = {"annotations": annotations_of(node) | copy["annotations"]}
        marks["labels"] = copy.get("roles", {}) | labels_of(node)
        known[name] = node | {"metadata": node["metadata"] | marks}
    return list(known.values())


def deleted_node(cluster: Cluster, name: str) -> Json:
    """What the copy says of a Node that is gone. Empty if there is no copy."""
    if (copy := copy_of(cluster, name)) is None:
        return {}
    return {"metadata": {"name": name, "annotations": copy["annotations"]}, "status": {"nodeInfo": copy["machine"]}}


def _registered_again(copy: Json, node: Json) -> bool:
    return bool(copy["uid"] != node["metadata"]["uid"]) and _same_machine(copy["machine"], _machine(node))


def _roles(node: Json) -> dict[str, str]:
    return {key: value for key, value in labels_of(node).items() if key.startswith(_ROLES)}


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
    if not (lease := _lease(cluster)) or _key(name) not in annotations_of(lease):
        return None
    return _decoded(lease, _key(name))


def copies(cluster: Cluster) -> dict[str, Json]:
    """All of them, by node."""
    if not (lease := _lease(cluster)):
        return {}
    found = (_decoded(lease, key) for key in annotations_of(lease) if key.startswith(_KEY))
    return {copy["node"]: copy for copy in found}


def _decoded(lease: Json, key: str) -> Json:
    where = f"the annotation {key} of {_LABEL}"
    copy = records.decode(annotations_of(lease)[key], where)
    types = {"node": str, "uid": str, "machine": dict, "cordoned": bool, "annotations": dict}
    well_typed = all(type(copy.get(part)) is kind for part, kind in types.items())
    if not well_typed or type(copy.get("roles", {})) is not dict or STATE not in copy["annotations"]:
        raise records.unreadable(where, "it is not a copy of a Node's record")
    return copy | {"annotations": {mark: value for mark, value in copy["annotations"].items() if mark in _MARKS}}
