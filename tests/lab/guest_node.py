"""A cluster whose node is the guest: a real kubelet and containerd, under the real node lifecycle controller."""

from __future__ import annotations

import base64
import contextlib
import json
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .api import Json
from .control_plane import ControlPlane
from .guest import API_SERVER, Guest
from .guest_system import AUTHORITY, IMAGE, IMAGE_ARCHIVE, KUBECONFIG, KUBELET, NEW_KUBELET, NODE, STATIC_PODS
from .kubelet import Kubelet, is_true, now
from .manifests import manifest
from .processes import until

# Emulation on a busy machine.
PATIENCE = 900
_PROBED_PORT = 8080


def talking_pod(name: str, on_term: str = "exit", starts_in: int = 0, **spec: Any) -> Json:
    """The spec of a pod that tells the console when it is up and when it gets SIGTERM, and then runs `on_term`.

    With `starts_in` it takes that many seconds to pass its readiness probe, whose port only one pod can have.
    """
    script = f"""
        say() {{ echo "lab: {name} $1" > /dev/ttyS0; }}
        stop() {{ say SIGTERM; {on_term}; }}
        trap stop TERM
        sleep {starts_in}
        say up
        {f"httpd -p {_PROBED_PORT}" if starts_in else ""}
        while :; do sleep 1000d & wait; done
    """
    container = {
        "name": "app",
        "image": IMAGE,
        "command": ["/busybox", "sh", "-c", script],
        # For the serial port.
        "securityContext": {"privileged": True},
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    }
    if starts_in:
        container["readinessProbe"] = {"tcpSocket": {"port": _PROBED_PORT}, "periodSeconds": 2, "timeoutSeconds": 60}
    volumes = [{"name": "data", "hostPath": {"path": "/data"}}]
    return {"containers": [container], "hostNetwork": True, "volumes": volumes, **spec}


class _Peers(Kubelet):
    """The other nodes' kubelets. The real controller would take a node without a heartbeat for dead."""

    def reconcile(self) -> None:
        super().reconcile()
        if self.elapsed("heartbeat", 5):
            del self._first_seen["heartbeat"]
            renewed = {"renewTime": now().replace("Z", ".000000Z")}
            for name in (node["metadata"]["name"] for node in self._nodes.items()):
                self.api.apply(manifest("coordination.k8s.io/v1", "Lease", name, "kube-node-lease", spec=renewed))


class GuestCluster:
    """Nodes that a test adds get the stand-in for their kubelet."""

    def __init__(
        self,
        folder: Path,
        kubelet: str = NEW_KUBELET,
        repository_port: int | None = None,
        make_guest: Callable[[Path, int, int | None], Guest] = Guest,
    ) -> None:
        self._kubelet, self._repository_port, self._make_guest = kubelet, repository_port, make_guest
        self.plane = ControlPlane(folder, real_nodes=True)
        self.api = self.plane.api
        self._running = contextlib.ExitStack()

    def __enter__(self) -> GuestCluster:
        with contextlib.ExitStack() as running:
            running.enter_context(self.plane)
            running.callback(_Peers(self.api, real_node=NODE).start().stop)
            self.guest = self._make_guest(self.plane.folder, self.plane.port, self._repository_port)
            running.callback(self.guest.stop)
            self._join()
            self._running = running.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._running.close()

    @property
    def node(self) -> Json:
        return self.api.get(f"/api/v1/nodes/{NODE}") or {}

    def pods(self) -> list[Json]:
        return self.api.list(f"/api/v1/pods?fieldSelector=spec.nodeName={NODE}")

    def add_static_pod(self, name: str, spec: Json) -> None:
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
        self.guest.run(f"printf %s {shlex.quote(json.dumps(pod))} > {STATIC_PODS}/{name}.json; sync")

    def _join(self) -> None:
        def data(file: Path) -> str:
            return base64.b64encode(file.read_bytes()).decode()

        pair = self.plane.authority.issue(f"system:node:{NODE}", "system:nodes")
        server = {"server": f"https://{API_SERVER}", "tls-server-name": "localhost", "certificate-authority": AUTHORITY}
        login = {"client-certificate-data": data(pair.cert), "client-key-data": data(pair.key)}
        config = {
            "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": server}],
            "users": [{"name": NODE, "user": login}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": NODE}}],
        }
        self.guest.run(f"""
            set -e
            systemctl start containerd
            ctr --namespace k8s.io images import {IMAGE_ARCHIVE}
            mkdir {STATIC_PODS}
            echo {shlex.quote(self.plane.authority.cert.read_text())} > {AUTHORITY}
            echo {shlex.quote(json.dumps(config))} > {KUBECONFIG}
            ln -sf {self._kubelet} {KUBELET}
            sync
            systemctl start kubelet
        """)
        until(lambda: is_true(self.node), "the guest to be a Ready node", PATIENCE, pause=0.5)
