"""Waiting for the kubelet to unmount the volumes of the workloads that have left.

A pod's object goes first. If the node falls silent before its kubelet has reported the unmount, Kubernetes waits six
minutes before it lets another node attach the volume.
"""

from __future__ import annotations

import contextlib

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import NODE, POD, field_is, is_ready, name_of, namespace_of
from ..._clients.kube.watch import Watch
from ..._core.data import Json, dig
from ..._core.errors import Finding, TimedOut
from ..observe.model import has_ended
from ..observe.snapshot import CLAIM, PERSISTENT_VOLUME
from ..records.record import existing_node

_CSI = "kubernetes.io/csi/"
_PATIENCE = 120


def await_unmounted(cluster: Cluster, name: str) -> Json:
    """The answer is the Node as it was last read."""
    node, run = existing_node(cluster, name), cluster.run
    if not _in_use(node) or not is_ready(node) or not (awaited := _of_those_that_left(cluster, node)):
        return node
    watch = Watch(cluster, NODE, fields=field_is("metadata.name", name))

    def mounted(now: Json | None) -> list[str]:
        return [awaited[volume] for volume in _in_use(now) if volume in awaited]

    with contextlib.closing(watch), contextlib.suppress(TimedOut):
        patience = min(_PATIENCE, run.remaining() * 3 / 4)
        run.wait(lambda: [f"{volume} to be unmounted" for volume in mounted(watch.get(name))], timeout=patience)
    node = existing_node(cluster, name)
    message = f"Its workload has left {name}, but the kubelet has not unmounted it, so no other node can attach it."
    remedy = "Its workload may be down until the node is back. The kubelet's log has the cause."
    run.caution(*(Finding("volume_mounted", volume, message, remedy) for volume in mounted(node)))
    return node


def _in_use(node: Json | None) -> list[str]:
    return list(dig(node, "status", "volumesInUse", default=()))


def _of_those_that_left(cluster: Cluster, node: Json) -> dict[str, str]:
    """By the kubelet's name for a volume, how messages name it."""
    staying = _volumes_of_pods_on(cluster, name_of(node))
    volumes = list(cluster.list(PERSISTENT_VOLUME))
    awaited = {
        f"{_CSI}{csi['driver']}^{csi['volumeHandle']}": PERSISTENT_VOLUME.label(name_of(volume))
        for volume in volumes
        if (csi := volume["spec"].get("csi")) and name_of(volume) not in staying
    }
    # The kubelet's names for its built-in iSCSI and Fibre Channel volumes are not traced to their claims.
    if not any(name_of(volume) in staying and volume["spec"].keys() & {"iscsi", "fc"} for volume in volumes):
        awaited |= {volume: f"Volume {volume}" for volume in _in_use(node) if not volume.startswith(_CSI)}
    return awaited


def _volumes_of_pods_on(cluster: Cluster, name: str) -> set[str]:
    claims = {
        (claim, namespace_of(pod))
        for pod in cluster.list(POD, fields=field_is("spec.nodeName", name))
        for volume in pod["spec"].get("volumes") or ()
        if not has_ended(pod) and (claim := _claim_of(pod, volume))
    }
    return {dig(cluster.get(CLAIM, *claim), "spec", "volumeName", default="") for claim in claims}


def _claim_of(pod: Json, volume: Json) -> str:
    if "ephemeral" in volume:
        return f"{name_of(pod)}-{volume['name']}"
    return str(dig(volume, "persistentVolumeClaim", "claimName", default=""))
