"""Waiting until a node's kubelet runs the new version and is Ready."""

from __future__ import annotations

import time

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import HEARTBEATS, LEASE, NODE, POD, field_is, is_ready
from .._clients.kube.watch import Watch
from .._core.data import dig
from .._core.errors import MaintenanceError
from .version_rules import CONTROL_PLANE_PODS, older_control_plane, reported_by

_KUBELET = (
    "kubelet is running and still reports",
    "Check that maintain_tasks, if you have any, install that version and restart the service.",
)
_CONTROL_PLANE = (
    "control plane still runs",
    "Check that no patch names an image, and that maintain_tasks, if you have any, run kubeadm upgrade.",
)


class Proof:
    """Judges what a Node says by its kubelet's heartbeats, since a dead kubelet's Node reads Ready for a while."""

    def __init__(self, name: str, target: str, grace: float) -> None:
        self._label, self._target, self._grace = NODE.label(name), target, grace
        self._state: tuple[str, bool] | None = None
        self._since = 0.0
        self._beats: set[str] = set()

    def forget(self) -> None:
        self._state = None

    def pending(self, version: str, ready: bool, beat: str | None, now: float, older: str = "") -> list[str]:
        """`beat` is None for a node that has no Lease. `older` is the version of a control plane that lags behind."""
        is_control_plane = bool(older) and version == self._target
        version = older if is_control_plane else version
        if (version, ready) != self._state:
            self._state, self._since, self._beats = (version, ready), now, set()
        if version == self._target:
            if not ready:
                return [f"{self._label} to be Ready with {version}"]
            return [] if self._renewed(beat, times=1) else [f"a heartbeat from the new kubelet of {self._label}"]
        # Twice, as a new kubelet may renew its Lease just before it reports its version.
        if ready and now - self._since >= self._grace and self._renewed(beat, times=2):
            seen, remedy = _CONTROL_PLANE if is_control_plane else _KUBELET
            raise MaintenanceError(
                f"{self._label} was not upgraded: its {seen} {version}, not {self._target}, "
                f"after {now - self._since:.0f} s. {remedy} Then run again."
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
    pods = Watch(cluster, POD, "kube-system", labels=CONTROL_PLANE_PODS, fields=field_is("spec.nodeName", name))
    proof = Proof(name, target, grace)

    def pending() -> list[str]:
        node, lease = nodes.get(name), leases.get(name, HEARTBEATS)
        trouble = nodes.trouble or leases.trouble or pods.trouble
        if trouble or not node:
            proof.forget()
            return [f"the API server to answer ({trouble})" if trouble else f"{NODE.label(name)} to register"]
        beat = dig(lease, "spec", "renewTime", default="") if lease else None
        older = older_control_plane(node, pods.items())
        return proof.pending(reported_by(node), is_ready(node), beat, time.monotonic(), older)

    cluster.run.wait(pending, remedy="Read the log of the kubelet, RKE2 or k3s on that node, and then run again.")
