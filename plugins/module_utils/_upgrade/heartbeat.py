"""The Lease by which a run shows that it is following an upgrade.

It is no annotation of the ImageBasedUpgrade, as each write there would make the agent's own status update conflict.
"""

from __future__ import annotations

import contextlib
import math
import time

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import LEASE
from .._clients.kube.lease import NAMESPACE, micro_time
from .._clients.kube.liveness import shows_life
from .._clients.kube.transport import ApiError, Unreachable
from .._core.crowd import spaced
from .._core.data import Json, dig
from .._core.errors import Finding, MaintenanceError

NAME = "edgeops-maintenance-upgrade"
_EVERY = 4.0
_BEATS_IN_A_TERM = 5
_TIME_TO_END = 5
_PATH = LEASE.path(NAME, NAMESPACE)


class Heartbeat:
    def __init__(self, cluster: Cluster) -> None:
        self.is_beating = False
        self._cluster = cluster
        self._due = -math.inf
        # The term that the Lease names, or 0 if it is not known to exist.
        self._term = 0

    def beat(self) -> None:
        """Renews the Lease if that is due. It never fails the upgrade, whose reboot takes the cluster away."""
        if time.monotonic() < self._due or self._cluster.run.check_mode:
            return
        every = spaced(_EVERY)
        self._due, self.is_beating = time.monotonic() + every, True
        try:
            self._renew(math.ceil(every) * _BEATS_IN_A_TERM)
        except (ApiError, Unreachable) as error:
            self._heed_refusal(error)

    def end(self) -> None:
        """Removes the Lease, whoever made it. One that is left only makes the next restore wait for its term."""
        run, transport = self._cluster.run, self._cluster.transport
        if run.check_mode:
            return
        with contextlib.suppress(ApiError, Unreachable), run.overtime(_TIME_TO_END), run.within(_TIME_TO_END):
            if self._term or transport.request("GET", _PATH, retry=False):
                transport.request("DELETE", _PATH)
        self.is_beating, self._due, self._term = False, -math.inf, 0

    def is_anothers(self) -> bool:
        """Whether a live run renews the Lease."""
        try:
            if (lease := self._read()) is None:
                return False
        except ApiError as error:
            if error.code != 403:
                raise
            self._heed_refusal(error)
            return False
        term = dig(lease, "spec", "leaseDurationSeconds", default=_EVERY * _BEATS_IN_A_TERM)
        who = "the run that began the upgrade"
        return shows_life(self._cluster.run, who, _renewed(lease), lambda: _renewed(self._read()), term)

    def _read(self) -> Json | None:
        return self._cluster.get(LEASE, NAME, NAMESPACE)

    def _renew(self, term: int) -> None:
        spec: Json = {"renewTime": micro_time()}
        whole = spec | {"leaseDurationSeconds": term}
        try:
            if not self._term:
                self._cluster.transport.request("GET", _PATH, retry=False)
            self._cluster.patch(LEASE, NAME, NAMESPACE, {"spec": spec if term <= self._term else whole}, retry=False)
        except ApiError as error:
            if error.code != 404:
                raise
            # So it is at first, and in the new etcd after the pivot.
            lease = {"apiVersion": LEASE.api_version, "kind": LEASE.name, "metadata": {"name": NAME}, "spec": whole}
            self._cluster.transport.request("POST", LEASE.path(None, NAMESPACE), lease, retry=False)
            self._term = term
        self._term = max(self._term, term)

    def _heed_refusal(self, error: MaintenanceError) -> None:
        if isinstance(error, ApiError) and error.code == 403:
            message = "This account may not use it, so restore cannot tell a live upgrade from an abandoned one."
            remedy = "Apply rbac/acting/upgrade.yaml."
            self._cluster.run.warn(Finding("no_heartbeat", LEASE.label(NAME, NAMESPACE), message, remedy))


def _renewed(lease: Json | None) -> object:
    return dig(lease, "spec", "renewTime")
