"""Which workloads a node in maintenance waits for, as someone who only looks on can tell."""

from __future__ import annotations

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import POD, field_is, is_ready, name_of
from .._core.data import Json, listing
from .._nodes.act.carried import Carried, shortfalls
from .._nodes.act.drain import may_remain
from .._nodes.observe.model import Node, Pod
from .._nodes.observe.workloads import scaled_kinds, scales_of
from .._nodes.records.record import Record
from .._nodes.settings import Settings

_MOST = 3


def holdups(cluster: Cluster, node: Json, record: Record) -> str:
    """Empty where no workload is the reason."""
    if record.phase == "draining" and not record.in_place:
        pods = map(Pod.of, cluster.list(POD, fields=field_is("spec.nodeName", name_of(node))))
        left = sorted(
            {pod.workload for pod in pods if not (may_remain(pod) or pod.longhorn_manager)}
            - set(Carried.of(record.carried).kept)
        )
        return f"{listing(left, _MOST)} to leave" if left else ""
    if record.phase == "leaving" and is_ready(node):
        carried = Carried.of(record.carried)
        back = [Pod.of(obj) for namespace in carried.namespaces for obj in cluster.list(POD, namespace)]
        wanted, min_ready = scales_of({kind: list(cluster.list(kind)) for kind in scaled_kinds(carried.ready)})
        short = shortfalls(carried, Node.of(node), back, wanted, Settings(), min_ready)
        return listing((item.text for item in short if not item.doubtful), _MOST)
    return ""
