"""Which cluster a host is in, and what its Nodes say of earlier runs."""

from __future__ import annotations

import contextlib
import hashlib
from dataclasses import asdict

from .._clients.kube.cluster import Cluster
from .._clients.kube.config import CLUSTER_OPTIONS, connect, is_configured
from .._clients.kube.kinds import NAMESPACE, NODE, POD, name_of
from .._core.data import Json, dig
from .._core.errors import MaintenanceError
from .._core.operation import Operation
from .._core.records import UnreadableRecord
from .._core.run import Run
from .._kubernetes.version_rules import CONTROL_PLANE_PODS, older_control_plane
from .._nodes.records.finished import revision, work_under
from .._nodes.records.hold import is_same_change
from .._nodes.records.record import Record, record_of
from .._nodes.records.unproven import kind_of, unproven_of


def perform(options: Json, run: Run) -> Json:
    has_cluster = is_configured(options) if options["cluster"] is None else options["cluster"]
    address, identity = "", []
    nodes: list[Json] = []
    pods: list[Json] = []
    if has_cluster:
        connection = connect(options, run)
        address = connection.host.partition("://")[2].rpartition("@")[2]
        # Sites that are built alike have the same private address.
        identity = [address, options["via"], connection.proxy, connection.ca]
        if options["identify"]:
            cluster = Cluster(options, run)
            nodes = list(cluster.list(NODE, metadata_only=not options["versions"]))
            identity = [*_uids_of(cluster, nodes)]
            if options["control_plane"]:
                pods = list(cluster.list(POD, "kube-system", labels=CONTROL_PLANE_PODS))
    change = _unfinished_id(nodes, options["id"] or "")
    described = {name_of(node): _described(node, pods, change, options["kind"]) for node in nodes}
    return {
        "has_cluster": has_cluster,
        "site": options["site"] or (has_cluster and options["context"]) or address or "standalone",
        "group": "edgeops_site_" + hashlib.sha256(repr([*identity, options["site"]]).encode()).hexdigest()[:12],
        **({"id": change, "nodes": described} if options["identify"] else {}),
    }


def _unfinished_id(nodes: list[Json], change: str) -> str:
    ids = [record.id for node in nodes if (record := _record(node))]
    with contextlib.suppress(UnreadableRecord):
        ids += [unproven.id for node in nodes for unproven in unproven_of(node)]
    return next((other for other in ids if is_same_change(other, change)), change)


def _record(node: Json) -> Record | None:
    try:
        return record_of(node)
    except UnreadableRecord:
        # The site's plan reports it.
        return Record()


def _described(node: Json, pods: list[Json], change: str, kind: str | None) -> Json:
    record, info = _record(node), dig(node, "status", "nodeInfo", default={})
    found: Json = {
        "change": record.id if record else None,
        "kubelet": info.get("kubeletVersion", ""),
        "older_control_plane": older_control_plane(node, pods),
        "os_image": info.get("osImage", ""),
    }
    if record and not record.parked:
        failed = bool(record.failure) and record.phase != "draining"
        found |= {"done": record.done, "failed": failed, "worked": failed or bool(record.done or record.reboot)}
        found["in_service"] = record.in_service
        found["restarting"] = bool(record.reboot and (record.reboot.get("revives") or not record.reboot.get("proved")))
    try:
        unproven = next((one for one in unproven_of(node) if kind_of(one.work) == kind), None)
        found |= {"finished": work_under(node, change), "revision": revision(node)}
    except UnreadableRecord as error:
        return found | {"unreadable": str(error)}
    return found | {"unproven": asdict(unproven) if unproven else None}


def _uids_of(cluster: Cluster, nodes: list[Json]) -> list[str]:
    """Clusters that were made from one image have the same kube-system, but each registers its own nodes."""
    if (namespace := cluster.get(NAMESPACE, "kube-system")) is None:
        raise MaintenanceError(f"{cluster.transport.host} has no namespace kube-system. Check the address.")
    _, oldest = min(((n["metadata"]["creationTimestamp"], n["metadata"]["uid"]) for n in nodes), default=("", ""))
    return [namespace["metadata"]["uid"], oldest]


OPERATION = Operation(
    {
        **CLUSTER_OPTIONS,
        "identify": {"type": "bool", "default": False},
        "versions": {"type": "bool", "default": False},
        "control_plane": {"type": "bool", "default": False},
        "timeout": {"type": "int", "default": 600},
        "cluster": {"type": "bool"},
        "site": {"type": "str"},
        "id": {"type": "str"},
        "kind": {"type": "str"},
        "via": {"type": "str"},
    },
    perform,
    acts=False,
)
