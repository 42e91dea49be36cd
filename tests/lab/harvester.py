"""A stand-in for Harvester's drain and maintenance controllers, gaps included."""

from __future__ import annotations

from . import manifests
from .api import Api, ApiFailure, Json, path_of, path_to
from .controller import Controller
from .crds import short_crd
from .kubelet import is_true, now
from .kubevirt import ENDED, VERSION, phase

REQUEST = "harvesterhci.io/drain-requested"
FORCED = "harvesterhci.io/drain-forced"
STATUS = "harvesterhci.io/maintain-status"
NODE_NAME = "harvesterhci.io/maintain-mode-strategy-node-name"
RUN_STRATEGY = "harvesterhci.io/vmRunStrategy"
SETTING = "harvesterhci.io/v1beta1"
DEFINITION = short_crd(SETTING, "Setting", namespaced=False)
_MEMBER = ("node-role.kubernetes.io/control-plane", manifests.ETCD)
_RESTARTS = ("ShutdownAndRestartAfterEnable", "ShutdownAndRestartAfterDisable")


def _annotations(obj: Json) -> Json:
    return obj["metadata"].get("annotations", {})


def _labels(obj: Json) -> Json:
    return obj["metadata"].get("labels", {})


class Heartbeats(Controller):
    """What Harvester's real controllers need beside them. They look at a node only when it changes."""

    def __init__(self, api: Api, version: str = "v1.8.2") -> None:
        super().__init__(api)
        self._version = api.apply(manifests.manifest(SETTING, "Setting", "server-version", None, value=version))
        self._nodes = self.mirror("/api/v1/nodes")
        self._beats = 0

    def stop(self) -> None:
        super().stop()
        self.api.delete(path_to(self._version))

    def reconcile(self) -> None:
        if self.elapsed(self._beats, 2):
            self._beats += 1
            beat = {"status": {"conditions": [{"type": "Ready", "lastHeartbeatTime": now()}]}}
            for node in (node for node in self._nodes.items() if _annotations(node).get(STATUS) == "running"):
                self.api.call("PATCH", path_to(node) + "/status", beat, "application/strategic-merge-patch+json")


class HarvesterDrain(Controller):
    def __init__(self, api: Api, version: str = "v1.7.0") -> None:
        super().__init__(api)
        # The nodes whose requests it erased, which is all that a client sees of a refusal.
        self.refused: list[str] = []
        self._version = api.apply(manifests.manifest(SETTING, "Setting", "server-version", None, value=version))
        self._nodes = self.mirror("/api/v1/nodes")
        self._pods = self.mirror("/api/v1/pods")
        self._vms = self.mirror(path_of(VERSION, "VirtualMachine"))
        self._vmis = self.mirror(path_of(VERSION, "VirtualMachineInstance"))
        self._rounds = 0

    def stop(self) -> None:
        super().stop()
        self.api.delete(path_to(self._version))

    def reconcile(self) -> None:
        for vm in self._vms.items():
            strategy = vm["spec"].get("runStrategy", "Halted")
            if strategy not in ("Halted", _annotations(vm).get(RUN_STRATEGY)):
                self._write(vm, {RUN_STRATEGY: strategy})
        for node in self._nodes.items():
            guests = [
                v for v in self._vmis.items() if _labels(v).get("kubevirt.io/nodeName") == node["metadata"]["name"]
            ]
            if REQUEST in _annotations(node):
                self._drain(node, guests)
            elif _annotations(node).get(STATUS) == "running" and not guests:
                self._complete(node)

    def _write(self, obj: Json, annotations: Json, **spec: object) -> None:
        metadata = {"annotations": annotations, "resourceVersion": obj["metadata"]["resourceVersion"]}
        self.api.patch(path_to(obj), {"metadata": metadata, "spec": spec})

    def _drain(self, node: Json, guests: list[Json]) -> None:
        name, forced = node["metadata"]["name"], FORCED in _annotations(node)
        members = [other for other in self._nodes.items() if any(label in _labels(other) for label in _MEMBER)]
        spared = node not in members or sum(STATUS not in _annotations(member) for member in members) == 3
        unmovable = [vmi for vmi in guests if not is_true(vmi, "LiveMigratable")]
        if not spared or (unmovable and not forced):
            self._write(node, {REQUEST: None, FORCED: None, STATUS: None})
            self.refused.append(name)
            return
        for vmi in unmovable if forced else guests:
            vm = self._vms.get(vmi["metadata"]["name"], vmi["metadata"]["namespace"])
            strategy = _labels(vm or {"metadata": {}}).get(manifests.STRATEGY, "Migrate")
            if vm and (forced or strategy != "Migrate") and vm["spec"].get("runStrategy") != "Halted":
                self._write(vm, {NODE_NAME: name} if strategy in _RESTARTS and not forced else {}, runStrategy="Halted")
        if not node["spec"].get("unschedulable"):
            self._write(node, {}, unschedulable=True)
        elif not self._evict(name):
            self._write(node, {REQUEST: None, FORCED: None, STATUS: "running"})

    def _evict(self, node: str) -> list[Json]:
        """The pods that are still there."""
        pods = [
            pod
            for pod in self._pods.items()
            if pod["spec"].get("nodeName") == node
            and phase(pod) not in ENDED
            and "kubernetes.io/config.mirror" not in _annotations(pod)
            and _labels(pod).get("app") not in ("csi-attacher", "csi-provisioner")
            and _labels(pod).get("kubevirt.io") != "hotplug-disk"
            and not any(owner["kind"] == "DaemonSet" for owner in pod["metadata"].get("ownerReferences", ()))
        ]
        if pods and self.elapsed(self._rounds, 0.2):
            self._rounds += 1
            self.wake()
            for pod in pods:
                eviction = manifests.manifest(
                    "policy/v1", "Eviction", pod["metadata"]["name"], pod["metadata"]["namespace"]
                )
                try:
                    self.api.call("POST", path_to(pod) + "/eviction", eviction)
                except ApiFailure as refusal:
                    if refusal.code not in (404, 429):
                        raise
        return pods

    def _complete(self, node: Json) -> None:
        for vm in self._vms.items():
            mine = _annotations(vm).get(NODE_NAME) == node["metadata"]["name"]
            if mine and _labels(vm).get(manifests.STRATEGY) == _RESTARTS[0]:
                self._write(vm, {NODE_NAME: None}, runStrategy=_annotations(vm).get(RUN_STRATEGY, "RerunOnFailure"))
        self._write(node, {STATUS: "completed"})
