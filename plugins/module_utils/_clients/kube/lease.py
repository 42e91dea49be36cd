"""A short lock on a Lease, which a killed holder cannot keep."""

from __future__ import annotations

import contextlib
import os
import secrets
import socket
import threading
from collections.abc import Iterator
from datetime import UTC, datetime

from ..._core.data import Json, dig
from ..._core.errors import MaintenanceError
from .cluster import Cluster
from .kinds import LEASE
from .liveness import SilenceTimer
from .transport import ApiError

NAMESPACE = "kube-system"
SECONDS = 10


class Lock:
    """`with Lock(...) as lock:` waits its turn. Check `lock.held()` after a write that needed it."""

    def __init__(self, cluster: Cluster, name: str, namespace: str = NAMESPACE) -> None:
        self._cluster = cluster
        self._name = name
        self._namespace = namespace
        self._holder = f"{os.environ.get('JOB_ID') or socket.gethostname()}-{secrets.token_hex(4)}"
        self._silence = SilenceTimer()
        self._contended = False
        # That of the Lease when it was last seen to be ours.
        self._our_version = ""

    def __enter__(self) -> Lock:
        self._cluster.run.wait(self._acquire, poll=0.1)
        return self

    def __exit__(self, *exception: object) -> None:
        # Failing to release only makes the next holder wait for the expiry.
        with contextlib.suppress(MaintenanceError), self._cluster.run.overtime(3):
            released = self._our_version and self._delete(self._our_version)
            if not released and (lease := self._read()) and self._is_ours(lease):
                self._delete(_version(lease))

    @contextlib.contextmanager
    def renewed(self) -> Iterator[None]:
        """Keep a lock that is held, for work that outlasts its term. Once it is lost, the task writes nothing more."""
        done, lost = threading.Event(), threading.Event()

        def renew() -> None:
            while not lost.is_set() and not done.wait(SECONDS / 4):
                with contextlib.suppress(MaintenanceError):
                    if not self._renew():
                        lost.set()

        def still_ours() -> None:
            if lost.is_set():
                label = LEASE.label(self._name, self._namespace)
                raise MaintenanceError(
                    f"Another run took over the lock ({label}) while this one stalled. Run it again."
                )

        renewing = threading.Thread(target=renew, daemon=True)
        renewing.start()
        try:
            with self._cluster.run.guarded_by(still_ours):
                yield
        finally:
            done.set()
            renewing.join()

    def sweep(self) -> None:
        """Remove the Lease that a killed run may have left. A live holder keeps it."""
        first = self._read()

        def undecided() -> list[str]:
            lease = self._read()
            if not (first and lease) or _version(lease) != _version(first):
                return []
            if not self._abandoned(lease):
                return [f"{LEASE.label(self._name, self._namespace)} to be released or to expire"]
            self._delete(_version(lease))
            return []

        if first:
            self._cluster.run.wait(undecided, poll=0.1)

    def held(self) -> bool:
        """False if we were so slow that another run took the lock over."""
        return self._note_if_ours(self._read() or {})

    def _delete(self, version: str) -> bool:
        return self._cluster.delete(LEASE, self._name, self._namespace, resourceVersion=version)

    def _read(self) -> Json | None:
        return self._cluster.get(LEASE, self._name, self._namespace)

    def _renew(self) -> bool:
        """False if the Lease is gone, or is another run's, whose lock a renewal would keep alive past its death."""
        try:
            lease = self._cluster.transport.request("GET", LEASE.path(self._name, self._namespace), retry=False)
        except ApiError as error:
            if error.code != 404:
                raise
            return False
        if not self._note_if_ours(lease):
            return False
        renewal = {"metadata": {"resourceVersion": _version(lease)}, "spec": {"renewTime": micro_time()}}
        return self._note_if_ours(self._cluster.patch(LEASE, self._name, self._namespace, renewal, retry=False))

    def _is_ours(self, lease: Json) -> bool:
        return bool(dig(lease, "spec", "holderIdentity") == self._holder)

    def _note_if_ours(self, lease: Json) -> bool:
        self._our_version = _version(lease) if self._is_ours(lease) else ""
        return bool(self._our_version)

    def _acquire(self) -> list[str]:
        spec = {"holderIdentity": self._holder, "leaseDurationSeconds": SECONDS, "renewTime": micro_time()}
        # The Lease is there only while it is held, so the first try does not look for it.
        if not self._contended or (lease := self._read()) is None:
            metadata = {"name": self._name, "namespace": self._namespace}
            lease = self._cluster.create(LEASE, {"metadata": metadata, "spec": spec}) or self._read() or {}
        elif not self._is_ours(lease) and self._abandoned(lease):
            takeover = {"metadata": {"resourceVersion": _version(lease)}, "spec": spec}
            try:
                lease = self._cluster.patch(LEASE, self._name, self._namespace, takeover)
            except ApiError as error:
                if error.code not in (404, 409):
                    raise
        if self._note_if_ours(lease):
            return []
        self._contended = True
        holder = dig(lease, "spec", "holderIdentity", default="another run")
        return [f"another task to release its lock ({LEASE.label(self._name, self._namespace)}, held by {holder})"]

    def _abandoned(self, lease: Json) -> bool:
        """Unchanged for the term that its holder named."""
        term: int = dig(lease, "spec", "leaseDurationSeconds", default=SECONDS)
        return self._silence.observe(_version(lease)) > term


def micro_time() -> str:
    """The present, as a Lease holds it."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _version(lease: Json) -> str:
    return str(lease["metadata"]["resourceVersion"])
