"""What the operations of one process share of each cluster: connections, the discovery, and the list of its pods.

Each operation still loads its own credentials, so they are renewed and masked as they are for a module by itself.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ..._core.run import Run
from ..session import Session
from .kept_list import KeptList

# Seconds without an operation, after which a cluster's connections are closed, and after which it is forgotten.
CONNECTIONS_LAPSE = 10.0
CLUSTER_LAPSE = 600.0
DISCOVERY_LAPSE = 60.0
# Beyond these, the clusters that were used longest ago give theirs up first.
MOST_IDLE_POOLS = 32
MOST_KEPT_BYTES = 200 * 2**20
_SWEEP_EVERY = 1.0


@dataclass(frozen=True, slots=True)
class Discovery:
    served: frozenset[str] = frozenset()
    # The group versions that an operation has asked for, and that a fully started server did not have.
    absent: frozenset[str] = frozenset()
    asked_at: float = -math.inf

    def answer(self, api_version: str) -> bool | None:
        """None where the server must be asked."""
        if time.monotonic() - self.asked_at > DISCOVERY_LAPSE:
            return None
        if api_version in self.served:
            return True
        return False if api_version in self.absent else None


@dataclass(eq=False)
class SharedCluster:
    session: Session
    discovery: Discovery = field(default_factory=Discovery)
    # Never read without comparing it with the server's.
    pods: KeptList | None = None
    # By name, each Node as it was last read or written. Only a write that names its version may rest on it.
    nodes: dict[str, bytes] = field(default_factory=dict)
    users: int = 0
    used_at: float = field(default_factory=time.monotonic)

    def note_outage(self) -> None:
        """After an outage the connections may be dead, and the server may come back with other kinds."""
        self.discovery = Discovery()
        self.session.close()


class _Registry:
    def __init__(self) -> None:
        self._clusters: dict[Hashable, SharedCluster] = {}
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._sweeping = False

    def borrow(self, key: Hashable, run: Run, new_session: Callable[[Run], Session]) -> SharedCluster:
        with self._lock:
            if key not in self._clusters:
                # With a Run of its own, as the session outlasts the operation.
                self._clusters[key] = SharedCluster(new_session(Run()))
            shared = self._clusters[key]
            shared.users += 1
            if not self._sweeping:
                self._sweeping = True
                threading.Thread(target=self._keep_sweeping, daemon=True).start()
        run.cleanup.callback(self._give_back, shared)
        return shared

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            while self._clusters:
                self._clusters.popitem()[1].session.close()

    def _give_back(self, shared: SharedCluster) -> None:
        with self._lock:
            shared.users -= 1
            shared.used_at = time.monotonic()
            self._sweep()

    def _keep_sweeping(self) -> None:
        while not self._closed.wait(_SWEEP_EVERY):
            with self._lock:
                self._sweep()

    def _sweep(self) -> None:
        now, idle_pools, kept_bytes = time.monotonic(), 0, 0
        latest_first = sorted(self._clusters.items(), key=lambda item: (not item[1].users, -item[1].used_at))
        for key, shared in latest_first:
            if pods := shared.pods:
                kept_bytes += pods.size
                if kept_bytes > MOST_KEPT_BYTES:
                    shared.pods = None
            if shared.users:
                continue
            idle_pools += 1
            if idle_pools > MOST_IDLE_POOLS or now - shared.used_at > CONNECTIONS_LAPSE:
                shared.session.close()
                shared.nodes.clear()
            if now - shared.used_at > CLUSTER_LAPSE:
                del self._clusters[key]


_registry: _Registry | None = None


@contextmanager
def shared_clusters() -> Iterator[None]:
    """Enter it once, before any thread starts. It holds for the whole process."""
    global _registry
    outer, registry = _registry, _Registry()
    _registry = registry
    try:
        yield
    finally:
        _registry = outer
        registry.close()


def borrow(key: Hashable, run: Run, new_session: Callable[[Run], Session]) -> SharedCluster | None:
    """The cluster that `key` stands for, until the run ends. None outside `shared_clusters`."""
    return _registry.borrow(key, run, new_session) if _registry else None
