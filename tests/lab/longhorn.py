"""A stand-in for Longhorn: volumes follow their pods, and each instance manager's budget holds the drain."""

from __future__ import annotations

from collections.abc import Iterable

from . import manifests
from .api import Api, Json, path_of, path_to
from .controller import Controller
from .crds import short_crd, upstream_crd
from .kubelet import is_true, now
from .kubevirt import ENDED, phase
from .processes import until

VERSION = "longhorn.io/v1beta2"
NAMESPACE = "longhorn-system"
KINDS = ("Volume", "Replica", "Setting")
ATTACHMENT = "VolumeAttachment"
BY_HAND = "longhorn-api"
DETACHES = "detach-manually-attached-volumes-when-cordoned"
COMPONENT = {"longhorn.io/component": "instance-manager"}


def definitions(upstream: bool) -> list[Json]:
    """The upstream data has none for the attachments."""
    attachments = short_crd(VERSION, ATTACHMENT, status=True)
    if not upstream:
        return [attachments, *(short_crd(VERSION, kind, status=True) for kind in KINDS)]
    return [attachments, *(upstream_crd(f"longhorn.io_{kind.lower()}s") for kind in KINDS)]


def healthy(replica: Json) -> bool:
    return bool(replica["spec"].get("healthyAt")) and not replica["spec"].get("failedAt")


class Longhorn(Controller):
    def __init__(self, api: Api) -> None:
        super().__init__(api)
        self.rebuilds = True
        self._volumes, self._replicas, self._settings = (self.mirror(path_of(VERSION, kind)) for kind in KINDS)
        self._attachments = self.mirror(path_of(VERSION, ATTACHMENT))
        self._nodes = self.mirror("/api/v1/nodes")
        self._pods = self.mirror("/api/v1/pods")
        self._budgets = self.mirror(path_of("policy/v1", "PodDisruptionBudget", None, NAMESPACE))

    def set_policy(self, policy: str) -> None:
        self.set("node-drain-policy", policy)

    def set(self, setting: str, value: str) -> None:
        self.api.apply(manifests.manifest(VERSION, "Setting", setting, NAMESPACE, value=value))

    def attach(self, volume: str, node: str | None, attacher: str = BY_HAND) -> None:
        """Gives the attacher a ticket for that node, or with None takes it away."""
        ticket = node and {"id": attacher, "type": attacher, "nodeID": node}
        path = path_of(VERSION, ATTACHMENT, volume, NAMESPACE)
        self.api.patch(path, {"spec": {"attachmentTickets": {attacher: ticket}}})
        until(lambda: self._tickets(volume).get(attacher) == ticket, "Longhorn to see the ticket")

    def add_volume(
        self, name: str, on: Iterable[str], replicas: int | None = None, attach_to: str = "", used: bool = True
    ) -> None:
        """With a claim of the same name. `attach_to` is by hand; a volume never `used` has no healthy replica."""
        on = list(on)
        for obj in manifests.bound_claim(name):
            self.api.create(obj)
        for node in on:
            spec = {
                "volumeName": name,
                "nodeID": node,
                "active": True,
                "healthyAt": now() if used else "",
                "failedAt": "",
                "dataEngine": "v1",
                "desireState": "stopped",
            }
            labels = {"labels": {"longhornnode": node, "longhornvolume": name}}
            self.api.create(
                manifests.manifest(VERSION, "Replica", f"{name}-r-{node}", NAMESPACE, spec=spec, metadata=labels)
            )
        spec = {"numberOfReplicas": replicas or len(on)}
        self.api.create(manifests.manifest(VERSION, "Volume", name, NAMESPACE, spec=spec))
        self.api.create(manifests.manifest(VERSION, ATTACHMENT, name, NAMESPACE, spec={"volume": name}))
        if attach_to:
            self.attach(name, attach_to)

    def settled(self) -> bool:
        """Whether every status and budget is as it would leave them."""
        with self.lock:
            volumes = self.api.list(path_of(VERSION, "Volume"))
            budgets = self.api.list(path_of("policy/v1", "PodDisruptionBudget", None, NAMESPACE))
            budgets = [budget for budget in budgets if budget["metadata"]["name"].startswith("instance-manager-")]
            return (
                all(volume.get("status") == self._status(volume) for volume in volumes)
                and all(r.get("status") == self._replica_status(r) for r in self.api.list(path_of(VERSION, "Replica")))
                and sum(budget["status"].get("currentHealthy", 0) for budget in budgets) == len(self._data_nodes())
            )

    def remove_all(self) -> None:
        for kind in (*KINDS, ATTACHMENT):
            self.api.delete(path_of(VERSION, kind, None, NAMESPACE))

    def reconcile(self) -> None:
        for volume in self._volumes.items():
            self._detach_if_cordoned(volume["metadata"]["name"])
            self._set_status(volume, self._status(volume))
        for replica in self._replicas.items():
            with self.attempt():
                self._keep_replica(replica)
        for node in self._data_nodes():
            with self.attempt():
                self._keep_manager(node)

    def _tickets(self, volume: str) -> Json:
        return (self._attachments.get(volume, NAMESPACE) or {"spec": {}})["spec"].get("attachmentTickets", {})

    def _detach_if_cordoned(self, volume: str) -> None:
        node = self._nodes.get(self._tickets(volume).get(BY_HAND, {}).get("nodeID", ""))
        detaches = (self._settings.get(DETACHES, NAMESPACE) or {}).get("value") == "true"
        if detaches and node and node["spec"].get("unschedulable"):
            with self.attempt():
                dropped = {"spec": {"attachmentTickets": {BY_HAND: None}}}
                self.api.patch(path_of(VERSION, ATTACHMENT, volume, NAMESPACE), dropped)

    def _data_nodes(self) -> list[Json]:
        return [n for n in self._nodes.items() if "node-role.harvesterhci.io/witness" not in n["metadata"]["labels"]]

    def _set_status(self, obj: Json, status: Json) -> None:
        if obj.get("status") != status:
            with self.attempt():
                self.api.patch(path_to(obj) + "/status", {"status": status})

    def _status(self, volume: Json) -> Json:
        name = volume["metadata"]["name"]
        users = [
            pod
            for pod in self._pods.items()
            if pod["spec"].get("nodeName")
            and phase(pod) not in ENDED
            and any(v.get("persistentVolumeClaim", {}).get("claimName") == name for v in pod["spec"].get("volumes", ()))
        ]
        asked = [ticket["nodeID"] for ticket in self._tickets(name).values()]
        node = next(iter(asked + [pod["spec"]["nodeName"] for pod in users]), "")
        owners = [owner for pod in users for owner in pod["metadata"].get("ownerReferences", ())]
        workloads = [{"workloadName": owner["name"], "workloadType": owner["kind"]} for owner in owners]
        use = {"namespace": "default", "pvcName": name, "workloadsStatus": workloads}
        return {"state": "attached" if node else "detached", "currentNodeID": node, "kubernetesStatus": use}

    def _attached(self, replica: Json) -> bool:
        volume = self._volumes.get(replica["spec"]["volumeName"], NAMESPACE)
        return bool(volume and self._status(volume)["currentNodeID"])

    def _served(self, node: str) -> bool:
        manager = self._pods.get(f"instance-manager-{node}", NAMESPACE)
        return bool(manager and is_true(manager) and "deletionTimestamp" not in manager["metadata"])

    def _replica_status(self, replica: Json) -> Json:
        started = self._attached(replica) and self._served(replica["spec"]["nodeID"])
        return {"started": started, "currentState": "running" if started else "stopped"}

    def _keep_replica(self, replica: Json) -> None:
        status = self._replica_status(replica)
        lost = replica.get("status", {}).get("started") and not status["started"] and self._attached(replica)
        if lost and healthy(replica):
            self.api.patch(path_to(replica), {"spec": {"failedAt": now()}})
        elif status["started"] and not healthy(replica) and self.rebuilds:
            self.api.patch(path_to(replica), {"spec": {"failedAt": "", "healthyAt": now()}})
        self._set_status(replica, status)

    def _keep_manager(self, node: Json) -> None:
        name, cordoned = node["metadata"]["name"], node["spec"].get("unschedulable")
        labels = COMPONENT | {"longhorn.io/node": name}
        title = f"instance-manager-{name}"
        budget = self._budgets.get(title, NAMESPACE)
        if cordoned and budget and self._may_let_go(name):
            self.api.delete(path_to(budget))
        if not cordoned and not self._pods.get(title, NAMESPACE):
            owner = {
                "apiVersion": "v1",
                "kind": "Node",
                "name": name,
                "uid": node["metadata"]["uid"],
                "controller": True,
            }
            self.api.create(manifests.pod(title, name, {"labels": labels, "ownerReferences": [owner]}, NAMESPACE))
        if not cordoned and not budget:
            spec = {"selector": {"matchLabels": labels}, "minAvailable": 1}
            self.api.create(manifests.manifest("policy/v1", "PodDisruptionBudget", title, NAMESPACE, spec=spec))

    def _attached_to(self, node: str) -> list[str]:
        return [v["metadata"]["name"] for v in self._volumes.items() if self._status(v)["currentNodeID"] == node]

    def _is_protected(self, node: str) -> bool:
        in_service = (found := self._nodes.get(node)) and not found["spec"].get("unschedulable")
        return bool(in_service and self._served(node) and self._budgets.get(f"instance-manager-{node}", NAMESPACE))

    def _may_let_go(self, node: str) -> bool:
        if self._attached_to(node):
            return False
        policy = (self._settings.get("node-drain-policy", NAMESPACE) or {}).get(
            "value", "block-if-contains-last-replica"
        )
        here = [r for r in self._replicas.items() if r["spec"]["nodeID"] == node]
        if policy == "block-for-eviction":
            return not here
        safe = {
            r["spec"]["volumeName"]
            for r in self._replicas.items()
            if healthy(r) and self._is_protected(r["spec"]["nodeID"])
        }
        # A replica that has failed counts too, as it may be salvaged.
        last = [
            r for r in here if r["spec"]["volumeName"] not in safe and (r["spec"]["healthyAt"] or r["spec"]["failedAt"])
        ]
        if policy == "allow-if-replica-is-stopped":
            return not any(map(self._attached, last))
        return policy == "always-allow" or not last


class Engines(Longhorn):
    """All of Longhorn but its instance manager controller, which is real, and keeps the pods and the budgets."""

    def __init__(self, api: Api) -> None:
        super().__init__(api)
        self._managers = self.mirror(path_of(VERSION, "InstanceManager"))

    def settled(self) -> bool:
        managers = self.api.list(path_of(VERSION, "InstanceManager"))
        return super().settled() and all(self._reports_its_engines(manager) for manager in managers)

    def remove_all(self) -> None:
        for kind in ("Volume", "Replica", ATTACHMENT, "InstanceManager", "Node"):
            self.api.delete(path_of(VERSION, kind, None, NAMESPACE))
        for setting in (DETACHES, "node-drain-policy"):
            self.api.delete(path_of(VERSION, "Setting", setting, NAMESPACE))

    def _keep_replica(self, replica: Json) -> None:
        wanted = "running" if self._attached(replica) else "stopped"
        if replica["spec"]["desireState"] != wanted:
            self.api.patch(path_to(replica), {"spec": {"desireState": wanted}})
        super()._keep_replica(replica)

    def _replica_status(self, replica: Json) -> Json:
        return super()._replica_status(replica) | {
            "instanceManagerName": f"instance-manager-{replica['spec']['nodeID']}"
        }

    def _reports_its_engines(self, manager: Json) -> bool:
        status = manager.get("status", {})
        engines = sorted(status.get("instanceEngines") or ())
        return status.get("currentState") != "running" or engines == sorted(
            self._attached_to(manager["spec"]["nodeID"])
        )

    def _keep_manager(self, node: Json) -> None:
        name = node["metadata"]["name"]
        manager = self._managers.get(f"instance-manager-{name}", NAMESPACE)
        if not manager:
            self.api.apply(manifests.manifest(VERSION, "Node", name, NAMESPACE, spec={"name": name}))
            labels = COMPONENT | {
                "longhorn.io/node": name,
                "longhorn.io/instance-manager-type": "aio",
                "longhorn.io/managed-by": "longhorn-manager",
                "longhorn.io/data-engine": "v1",
            }
            spec = {"nodeID": name, "type": "aio", "dataEngine": "v1", "image": "instance-manager"}
            self.api.create(
                manifests.manifest(
                    VERSION,
                    "InstanceManager",
                    f"instance-manager-{name}",
                    NAMESPACE,
                    spec=spec,
                    metadata={"labels": labels},
                )
            )
        elif not self._reports_its_engines(manager):
            engines = dict.fromkeys(manager["status"].get("instanceEngines") or ())
            engines |= {volume: {"status": {"state": "running"}} for volume in self._attached_to(name)}
            self.api.patch(path_to(manager) + "/status", {"status": {"instanceEngines": engines}})
