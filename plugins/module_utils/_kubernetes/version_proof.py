"""Waiting until a node's kubelet runs the new version and is Ready."""

from __future__ import annotations

import time

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import HEARTBEATS, LEASE, NODE, field_is, is_ready
from .._clients.kube.watch import Watch
from .._core.data import dig
from .._core.errors import MaintenanceError
from .version_rules import reported_by


class Proof:
    """Judges what a Node says by its kubelet's heartbeats, since a dead kubelet's Node reads Ready for a while."""

    def __init__(self, name: str, target: str, grace: float) -> None:
        self._label, self._target, self._grace = NODE.label(name), target, grace
        self._state: tuple[str, bool] | None = None
        self._since = 0.0
        self._beats: set[str] = set()

    def forget(self) -> None:
        self._state = None

    def pending(self, version: str, ready: bool, beat: str | None, now: float) -> list[str]:
        """`beat` is None for a node that has no Lease, whose status is then all that there is to go by."""
        if (version, ready) != self._state:
            self._state, self._since, self._beats = (version, ready), now, set()
        if version == self._target:
            if not ready:
                return [f"{self._label} to be Ready with {version}"]
            return [] if self._renewed(beat, times=1) else [f"a heartbeat from the new kubelet of {self._label}"]
        # Twice, as a new kubelet may renew its Lease just before it reports its version.
        if ready and now - self._since >= self._grace and self._renewed(beat, times=2):
            raise MaintenanceError(
                f"{self._label} was not upgraded: its kubelet is running and still reports {version}, "
                f"not {self._target}, after {now - self._since:.0f} s. Check that maintain_tasks, if you have any, "
                "install that version and restart the service. Then run again."
            )
        return [f"{self._label} to report {self._target} (it reports {version or 'no version'})"]

    def _renewed(self, beat: str | None, times: int) -> bool:
        if beat is None:
            return True
        self._beats.add(beat)
        return len(self._beats) > times


def await_version(cluster: Cluster, name: str, target: str, grace: float) -> None:
    """The API server may be away meanwhile, and that time does not count towards `grace`."""
    only = field_is("metadata.name", name)
    nodes, leases = Watch(cluster, NODE, fields=only), Watch(cluster, LEASE, HEARTBEATS, fields=only)
    proof = Proof(name, target, grace)

    def pending() -> list[str]:
        node, lease = nodes.get(name), leases.get(name, HEARTBEATS)
        trouble = nodes.trouble or leases.trouble
        if trouble or not node:
            proof.forget()
            return [f"the API server to answer ({trouble})" if trouble else f"{NODE.label(name)} to register"]
        beat = dig(lease, "spec", "renewTime", default="") if lease else None
        return proof.pending(reported_by(node), is_ready(node), beat, time.monotonic())

    cluster.run.wait(pending, remedy="Read the log of the kubelet, RKE2 or k3s on that node, and then run again.")
