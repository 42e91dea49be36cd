"""A service with two replicas on the servers, and a client that calls it through the worker's kube-proxy."""

from __future__ import annotations

import contextlib
import http.client
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..manifests import manifest
from ..processes import until
from .cluster import Cluster
from .machine import PATIENCE
from .network import REGISTRY, WORKER, address_of

_NODE_PORT = 30080
_LABELS = {"app": "web"}


@dataclass
class Calls:
    # The name of the pod that gave each.
    answers: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def make_one(self) -> None:
        """On a new connection, and with no second try."""
        connection = http.client.HTTPConnection(address_of(WORKER), _NODE_PORT, timeout=20)
        try:
            connection.request("GET", "/hostname")
            self.answers.append(connection.getresponse().read().decode().strip())
        except (OSError, http.client.HTTPException) as error:
            self.failures.append(f"{time.strftime('%X')} {error!r}")
        finally:
            connection.close()


def deploy(cluster: Cluster) -> None:
    """As Kubernetes' manual advises: with a budget, a readiness probe, and time to leave the endpoints."""
    container = {
        "name": "web",
        "image": f"{REGISTRY}/busybox:1",
        "command": ["sh", "-c", "trap exit TERM; httpd -f -h /etc & wait"],
        "readinessProbe": {"tcpSocket": {"port": 80}, "periodSeconds": 2, "timeoutSeconds": 20},
        "lifecycle": {"preStop": {"sleep": {"seconds": 10}}},
    }
    selector = {"matchLabels": _LABELS}
    template = {"metadata": {"labels": _LABELS}, "spec": {"containers": [container]}}
    specs = {
        ("apps/v1", "Deployment"): {"replicas": 2, "selector": selector, "template": template},
        ("policy/v1", "PodDisruptionBudget"): {"minAvailable": 1, "selector": selector},
        ("v1", "Service"): {"type": "NodePort", "selector": _LABELS, "ports": [{"port": 80, "nodePort": _NODE_PORT}]},
    }
    for (version, kind), spec in specs.items():
        cluster.api.apply(manifest(version, kind, "web", "default", spec=spec))
    calls = Calls()
    until(lambda: calls.make_one() or len(set(calls.answers)) == 2, "both replicas to answer", PATIENCE, pause=0.5)


@contextlib.contextmanager
def client() -> Iterator[Calls]:
    """Up to ten calls a second."""
    calls, ended = Calls(), threading.Event()

    def keep_calling() -> None:
        while not ended.wait(0.1):
            calls.make_one()

    thread = threading.Thread(target=keep_calling, daemon=True)
    thread.start()
    try:
        yield calls
    finally:
        ended.set()
        thread.join()
