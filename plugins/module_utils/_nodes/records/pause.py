"""A site's pause. It is a Lease of its own, so that RBAC can name it, and it exists only while the site is paused."""

from __future__ import annotations

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import LEASE, annotations_of, field_is
from ..._clients.kube.lease import NAMESPACE
from ..._clients.kube.watch import Watch
from ..._core import records
from ..._core.data import Json
from ..._core.errors import Finding
from .signature import in_words, is_signature

LEASE_NAME = "edgeops-maintenance-pause"
PAUSE = records.PREFIX + "pause"
_LABEL = LEASE.label(LEASE_NAME, NAMESPACE)


def pause_of(cluster: Cluster) -> str:
    """Who paused the site, when and why. Empty if it is not paused."""
    return read_pause(cluster.get(LEASE, LEASE_NAME, NAMESPACE))


def read_pause(lease: Json | None) -> str:
    return in_words(_signature(lease)) if lease else ""


def pause_finding(paused: str) -> Finding:
    return Finding("paused", "The site", f"It was paused {paused}.", "Run the unpause playbook to continue.")


def pause(cluster: Cluster, signature: Json) -> str:
    """A pause that is there already stays as it is, unless a new reason is given."""
    metadata = {"name": LEASE_NAME, "namespace": NAMESPACE, "annotations": {PAUSE: records.encode(signature)}}

    def reworded(lease: Json) -> Json | None:
        return None if signature["reason"] in ("", _signature(lease)["reason"]) else {"metadata": metadata}

    def write() -> None:
        while not cluster.update(LEASE, LEASE_NAME, NAMESPACE, reworded):
            if cluster.create(LEASE, {"metadata": metadata}):
                return

    if (lease := cluster.get(LEASE, LEASE_NAME, NAMESPACE)) and not reworded(lease):
        return read_pause(lease)
    cluster.run.do("The site", "paused", signature["reason"] or "it was asked for", write)
    return in_words(signature)


def unpause(cluster: Cluster) -> None:
    if lease := cluster.get(LEASE, LEASE_NAME, NAMESPACE):
        why, uid = f"it was paused {read_pause(lease)}", lease["metadata"]["uid"]
        cluster.run.do("The site", "unpaused", why, lambda: cluster.delete(LEASE, LEASE_NAME, NAMESPACE, uid=uid))


class PauseWatch:
    """Wakes `Run.wait` when the pause ends."""

    def __init__(self, cluster: Cluster) -> None:
        self._watch = Watch(cluster, LEASE, NAMESPACE, fields=field_is("metadata.name", LEASE_NAME))

    def paused(self) -> str:
        return read_pause(self._watch.get(LEASE_NAME, NAMESPACE))

    def pending(self) -> list[str]:
        return [f"unpause, as the site was paused {paused}"] if (paused := self.paused()) else []


def _signature(lease: Json) -> Json:
    where = f"the annotation {PAUSE} of {_LABEL}"
    if not is_signature(stored := records.decode(annotations_of(lease).get(PAUSE, ""), where)):
        raise records.unreadable(where, "it does not say who paused the site, when and why")
    return stored
