"""Longhorn's volumes and replicas."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import Kind, field_is, name_of
from ..._core.data import Json, dig
from .model import Key

VOLUME = Kind("longhorn.io/v1beta2", "Volume", "volumes")
REPLICA = Kind("longhorn.io/v1beta2", "Replica", "replicas")
SETTING = Kind("longhorn.io/v1beta2", "Setting", "settings")
ATTACHMENT = Kind("longhorn.io/v1beta2", "VolumeAttachment", "volumeattachments")
DETACH_SETTING = "detach-manually-attached-volumes-when-cordoned"
DEFAULT_POLICY = "block-if-contains-last-replica"


@dataclass(frozen=True, slots=True)
class Volume:
    name: str
    wanted_replicas: int
    # The nodes that hold a healthy replica, and those on which it also runs.
    healthy_on: frozenset[str]
    running_on: frozenset[str]
    # Empty while it is detached.
    attached_to: str
    claim: Key | None
    # The nodes that hold a replica that has failed.
    failed_on: frozenset[str] = frozenset()

    def __str__(self) -> str:
        return f"Longhorn volume {self.name}" + (f" (claim {'/'.join(self.claim)})" if self.claim else "")

    def only_on(self, nodes: Collection[str], usable: Collection[str]) -> bool:
        """Whether its data is on these nodes and on no usable other."""
        return any(n in nodes for n in self.healthy_on) and not any(n in usable for n in self.healthy_on)


@dataclass(frozen=True, slots=True)
class Storage:
    volumes: tuple[Volume, ...] = ()
    drain_policy: str = DEFAULT_POLICY
    # The node of each volume that a person has attached, and whether a cordon ends such an attachment.
    by_hand: Mapping[str, str] = field(default_factory=dict)
    cordon_detaches: bool = False


def observe_storage(cluster: Cluster) -> Storage:
    if not (volumes := volumes_of(cluster.list(VOLUME), cluster.list(REPLICA))):
        return Storage()
    by_hand = {
        obj["spec"]["volume"]: ticket.get("nodeID", "")
        for obj in cluster.list(ATTACHMENT)
        for ticket in dig(obj, "spec", "attachmentTickets", default={}).values()
        # Longhorn's own tickets, as for a backup or a clone, end by themselves.
        if ticket.get("type") == "longhorn-api"
    }
    detaches = bool(by_hand) and _setting(cluster, DETACH_SETTING) == "true"
    return Storage(volumes, _setting(cluster, "node-drain-policy") or DEFAULT_POLICY, by_hand, detaches)


def _setting(cluster: Cluster, name: str) -> str:
    return str(next(cluster.list(SETTING, fields=field_is("metadata.name", name)), {}).get("value", ""))


def volumes_of(volumes: Iterable[Json], replicas: Iterable[Json]) -> tuple[Volume, ...]:
    healthy: dict[str, set[str]] = defaultdict(set)
    running: dict[str, set[str]] = defaultdict(set)
    failed: dict[str, set[str]] = defaultdict(set)
    for replica in replicas:
        spec = replica["spec"]
        alive = spec.get("active") and "deletionTimestamp" not in replica["metadata"]
        if alive and spec.get("healthyAt") and not spec.get("failedAt") and spec.get("nodeID"):
            healthy[spec["volumeName"]].add(spec["nodeID"])
            if dig(replica, "status", "currentState", default="running") == "running":
                running[spec["volumeName"]].add(spec["nodeID"])
        elif alive and spec.get("failedAt") and spec.get("nodeID"):
            failed[spec["volumeName"]].add(spec["nodeID"])
    return tuple(_volume(obj, healthy[name_of(obj)], running[name_of(obj)], failed[name_of(obj)]) for obj in volumes)


def _volume(obj: Json, healthy_on: set[str], running_on: set[str], failed_on: set[str]) -> Volume:
    status = obj.get("status") or {}
    use = status.get("kubernetesStatus") or {}
    return Volume(
        name=name_of(obj),
        wanted_replicas=dig(obj, "spec", "numberOfReplicas", default=1),
        healthy_on=frozenset(healthy_on),
        running_on=frozenset(running_on),
        attached_to=status.get("currentNodeID", "") if status.get("state") != "detached" else "",
        claim=(use.get("namespace", ""), use["pvcName"]) if use.get("pvcName") else None,
        failed_on=frozenset(failed_on),
    )
