"""A single-node OpenShift cluster with the Lifecycle Agent, whose pivot brings the API back on another etcd."""

from __future__ import annotations

import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from . import openshift
from .api import Json, path_of, path_to
from .control_plane import ControlPlane
from .crds import short_crd, upstream_crd
from .etcd import Etcd
from .lifecycle_agent import LifecycleAgent
from .processes import until

OLD, NEW = "4.15.9", "4.16.3"
HEARTBEAT = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/edgeops-maintenance-upgrade"


class SingleNode:
    """With `real_pivot` off, a reboot only swaps the objects, and takes no time."""

    def __init__(self, folder: Path, *, upstream: bool = False, version: str = "v1", real_pivot: bool = True) -> None:
        self.plane = ControlPlane(folder, workloads=False)
        self.api = self.plane.api
        self.kubeconfig = self.plane.kubeconfig
        self.agent = LifecycleAgent(self.api, version, self._reboot)
        self.real_pivot = real_pivot
        # The version of the API that the agent in the seed serves.
        self.seed_serves = version
        self.reboots = 0
        self._upstream = upstream
        self._serves = version
        self._etcds: list[Etcd] = []
        self._before_pivot: Json | None = None
        self._added: list[str] = []
        self._stopping = False

    def __enter__(self) -> SingleNode:
        self.plane.start()
        try:
            self.plane.install_crds([*self._crds(self._serves), *openshift.operator_crds()])
            self._furnish(OLD)
            self.agent.start()
            until(lambda: (self.ibu() or {}).get("status"), "the agent's object")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping = True
        try:
            self.agent.stop()
        finally:
            for server in (self.plane, *self._etcds):
                server.stop()

    def ibu(self) -> Json | None:
        return self.api.get(self.agent.path)

    def release(self) -> str:
        return self.api.get(path_to(openshift.cluster_version("")))["status"]["desired"]["version"]

    def add(self, *objects: Json) -> None:
        """Create or replace objects, until `reset`."""
        for obj in objects:
            self.api.delete(path_to(obj))
            self.api.create(obj)
            self._added.append(path_to(obj))

    def run_release(self, version: str) -> None:
        self.api.apply(openshift.cluster_version(version))

    def reset(self) -> None:
        """Idle on the old release, healthy, and with nothing of the last test. Not for after a real pivot."""
        with self.agent.lock:
            self.agent.forget()
            spoiled, self._added, self.reboots = set(self._added), [], 0
            for path in spoiled:
                self.api.delete(path)
            for kind, namespace in (
                ("ConfigMap", openshift.OADP),
                ("ConfigMap", openshift.AGENT),
                ("Secret", openshift.AGENT),
            ):
                self.api.delete(path_of("v1", kind, None, namespace))
            for obj in openshift.healthy_cluster(OLD):
                if path_to(obj) in spoiled:
                    self.api.create(obj)
            self.run_release(OLD)
            self.api.delete(HEARTBEAT)
            self.api.delete(self.agent.path)
        until(lambda: (self.ibu() or {}).get("status"), "the agent's object", pause=0.01)
        self.plane.forget_requests()

    def _crds(self, version: str) -> Iterator[Json]:
        if self._upstream:
            yield upstream_crd("lca.openshift.io_imagebasedupgrades" + ("" if version == "v1" else f".{version}"))
        else:
            yield short_crd(f"lca.openshift.io/{version}", "ImageBasedUpgrade", namespaced=False, status=True)
        yield from openshift.platform_crds()

    def _furnish(self, release: str) -> None:
        for obj in openshift.healthy_cluster(release):
            self.api.create(obj)

    def _reboot(self, seed: str | None) -> None:
        self.reboots += 1
        if self.real_pivot:
            self._change_etcd(seed)
        else:
            # The seed has no such object, and the old etcd still has the one from before the pivot.
            leftover, self._before_pivot = self._before_pivot, self.ibu()
            self.api.delete(self.agent.path)
            self.run_release(seed or OLD)
        boot = {"status": {"nodeInfo": {"bootID": str(uuid.uuid4())}}}
        self.api.patch(f"/api/v1/nodes/{openshift.NODE}/status", boot)
        if not self.real_pivot and not seed and leftover:
            leftover["status"]["observedGeneration"] = 1
            self.agent.put_back(leftover)

    def _change_etcd(self, seed: str | None) -> None:
        """The hold "outage" keeps the API away, and "restore" keeps back the accounts' permissions."""
        self.plane.api_server.stop()
        if seed:
            self._etcds.append(Etcd(self.plane.folder, f"seed-{self.reboots}").start())
        self.plane.etcd_urls = [(self._etcds[-1] if seed else self.plane.etcd).url]
        self._pause("outage")
        self.plane.start_api_server()
        self.agent.serve(self.seed_serves if seed else self._serves)
        if seed:
            self.plane.install_crds(self._crds(self.seed_serves))
            self._furnish(seed)
            self._pause("restore")
            self.plane.install_rbac()

    def _pause(self, step: str) -> None:
        self.agent.step = step
        while step in self.agent.script.hold and not self._stopping:
            time.sleep(0.02)
