"""A site: a real control plane, with stand-ins for its kubelets and, where wanted, KubeVirt."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from . import kubevirt, manifests
from .api import Json, path_of, path_to
from .control_plane import ControlPlane
from .kubelet import Kubelet, is_true
from .processes import until
from .virt_api import VirtApi
from .virt_launcher import with_handler

# Owners before what they own, so that nothing is made again.
_WIPED = {
    kubevirt.VERSION: ["VirtualMachine", "VirtualMachineInstanceMigration", "VirtualMachineInstance"],
    "apps/v1": ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"],
    "policy/v1": ["PodDisruptionBudget"],
    "v1": ["ResourceQuota", "Pod", "PersistentVolumeClaim", "PersistentVolume", "Node"],
}


class Site:
    """`crds` chooses KubeVirt's definitions: "short", "upstream", or None for a cluster without KubeVirt."""

    def __init__(self, folder: Path, *, crds: str | None = None, etcd_urls: Iterable[str] = ()) -> None:
        self.plane = ControlPlane(folder, etcd_urls=etcd_urls)
        self.api = self.plane.api
        self.kubeconfig = self.plane.kubeconfig
        self.kubevirt: kubevirt.Guests | None = None
        self._crds = crds
        self._running = contextlib.ExitStack()

    def __enter__(self) -> Site:
        with contextlib.ExitStack() as running:
            running.enter_context(self.plane)
            self.kubelet = Kubelet(self.api)
            running.callback(self.kubelet.stop)
            self.kubelet.start()
            if self._crds:
                self.plane.install_crds(kubevirt.definitions(upstream=self._crds == "upstream"))
                running.callback(VirtApi(self.plane).stop)
                self.kubevirt = kubevirt.KubeVirt(self.api)
                running.callback(self.kubevirt.stop)
                self.kubevirt.start()
            self._running = running.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._running.close()

    def add_node(self, name: str, role: str = "worker", **details: Any) -> Json:
        node = manifests.node(name, role, **details)
        return self.api.create(with_handler(node) if self.kubevirt else node)

    def two_and_a_witness(self) -> None:
        for name, role in {"node-a": "management", "node-b": "management", "witness": "witness"}.items():
            self.add_node(name, role)

    def add(self, *objects: Json, on: str | None = None) -> None:
        """Creates them and waits until all run. `on` puts them on one node without tying them to it."""
        with self.placing_on(on) if on else contextlib.nullcontext():
            for obj in objects:
                self.api.create(obj)
            for obj in objects:
                until(lambda obj=obj: self._runs(self.api.get(path_to(obj))), f"{obj['metadata']['name']} to run")
        self.plane.forget_requests()

    def node(self, name: str) -> Json:
        return self.api.get(f"/api/v1/nodes/{name}")

    def vm(self, name: str, namespace: str = "default") -> Json:
        return self.api.get(path_of(kubevirt.VERSION, "VirtualMachine", name, namespace))

    def vmi(self, name: str, namespace: str = "default") -> Json | None:
        return self.api.get(path_of(kubevirt.VERSION, "VirtualMachineInstance", name, namespace))

    def host_of(self, vm: str) -> str | None:
        """The node that the VM runs on, if it runs."""
        vmi = self.vmi(vm)
        return vmi["status"]["nodeName"] if vmi and kubevirt.phase(vmi) == "Running" else None

    def pods(self, on: str | None = None) -> list[Json]:
        pods = self.api.list("/api/v1/pods" + (f"?fieldSelector=spec.nodeName={on}" if on else ""))
        return [pod for pod in pods if kubevirt.phase(pod) not in kubevirt.ENDED]

    def reset(self) -> None:
        """As new, for the next test."""
        self.kubelet.forget()
        until(self._wipe, "an empty cluster")
        for lease in ("edgeops-maintenance", "edgeops-maintenance-reboots", "edgeops-maintenance-pause"):
            self.api.delete(f"/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/{lease}")
        self.api.delete("/api/v1/namespaces/default/events?fieldSelector=source%3Dedgeops.maintenance")
        if self.kubevirt:
            self.kubevirt.forget()
        self.plane.forget_requests()

    def _wipe(self) -> bool:
        empty = True
        for version, kind in ((version, kind) for version, kinds in _WIPED.items() for kind in kinds):
            for namespace in {obj["metadata"].get("namespace") for obj in self.api.list(path_of(version, kind))}:
                self.api.delete(path_of(version, kind, None, namespace), gracePeriodSeconds=0)
                empty = False
        return empty

    @contextlib.contextmanager
    def placing_on(self, name: str) -> Iterator[None]:
        nodes = self.api.list("/api/v1/nodes")
        others = [node for node in nodes if node["metadata"]["name"] != name and not node["spec"].get("unschedulable")]
        for node in others:
            self.api.patch(path_to(node), {"spec": {"unschedulable": True}})
        self._let_the_scheduler_notice(name)
        yield
        for node in others:
            self.api.patch(path_to(node), {"spec": {"unschedulable": None}})

    def _let_the_scheduler_notice(self, name: str) -> None:
        """It sees Node changes in order, so once it places a pod by a new label, it has seen the cordons."""
        label = {"lab/marker": self.node(name)["metadata"]["resourceVersion"]}
        self.api.patch(f"/api/v1/nodes/{name}", {"metadata": {"labels": label}})
        probe = self.api.create(
            manifests.pod("lab-probe", None, nodeSelector=label, tolerations=[{"operator": "Exists"}])
        )
        until(lambda: self.api.get(path_to(probe))["spec"].get("nodeName"), "the scheduler", pause=0.01)
        self.api.delete(path_to(probe), gracePeriodSeconds=0)
        self.api.patch(f"/api/v1/nodes/{name}", {"metadata": {"labels": {"lab/marker": None}}})

    def _runs(self, obj: Json) -> bool:
        status = obj.get("status", {})
        match obj["kind"]:
            case "Pod":
                return is_true(obj)
            case "Deployment" | "ReplicaSet" | "StatefulSet":
                return status.get("readyReplicas", 0) == obj["spec"]["replicas"]
            case "DaemonSet":
                return 0 < status["desiredNumberScheduled"] == status["numberReady"]
            case "PodDisruptionBudget":
                return bool(status.get("observedGeneration")) and 0 < status["currentHealthy"] >= status["expectedPods"]
            case "VirtualMachine":
                return kubevirt.run_strategy(obj) in ("Halted", "Manual") or status.get("ready", False)
            case "VirtualMachineInstance":
                return kubevirt.phase(obj) == "Running"
        return True
