"""A stand-in for KubeVirt's controllers: VMs, their instances, launcher pods and migrations."""

from __future__ import annotations

import copy
import time
from typing import Any

from .api import Api, ApiFailure, Json, path_of, path_to
from .controller import Controller
from .crds import short_crd, upstream_crd
from .kubelet import is_true

VERSION = "kubevirt.io/v1"
KINDS = {"VirtualMachine": True, "VirtualMachineInstance": False, "VirtualMachineInstanceMigration": True}
INSTANCETYPES = "instancetype.kubevirt.io/v1beta1"
CLUSTER_INSTANCETYPE = "VirtualMachineClusterInstancetype"
FINALIZER = "kubevirt.io/lab"
ENDED = ("Succeeded", "Failed")
PER_CLUSTER, PER_NODE = 5, 2
CPU_VENDOR, CPU_FEATURE = "cpu-vendor.node.kubevirt.io/", "cpu-feature.node.kubevirt.io/"
CPU_MODEL, MIGRATION_MODEL = "cpu-model.node.kubevirt.io/", "cpu-model-migration.node.kubevirt.io/"
HOST_MODEL, HOST_FEATURE = "host-model-cpu.node.kubevirt.io/", "host-model-required-features.node.kubevirt.io/"
OBSOLETE_MODEL = "node-labeller.kubevirt.io/obsolete-host-model"


def definitions(upstream: bool) -> list[Json]:
    instancetypes = [
        short_crd(INSTANCETYPES, "VirtualMachineInstancetype"),
        short_crd(INSTANCETYPES, CLUSTER_INSTANCETYPE, namespaced=False),
    ]
    if not upstream:
        return instancetypes + [short_crd(VERSION, kind, status=status) for kind, status in KINDS.items()]
    crds = [upstream_crd(f"kubevirt.io_{kind.lower()}s") for kind in KINDS]
    for crd, status in zip(crds, KINDS.values(), strict=True):
        for version in crd["spec"]["versions"] if status else ():
            version["subresources"] = {"status": {}}
    return instancetypes + crds


def instancetype_of(api: Api, vm: Json) -> Json | None:
    """The spec of the VM's instance type. Empty if it has none, and None if that does not exist."""
    if not (named := vm["spec"].get("instancetype")):
        return {}
    kind = named.get("kind", CLUSTER_INSTANCETYPE)
    namespace = None if kind.lower() == CLUSTER_INSTANCETYPE.lower() else vm["metadata"]["namespace"]
    found = api.get(path_of(INSTANCETYPES, kind, named["name"], namespace))
    return found and found["spec"]


def run_strategy(vm: Json) -> str:
    return vm["spec"].get("runStrategy") or ("Always" if vm["spec"].get("running") else "Halted")


def phase(obj: Json) -> str:
    return obj.get("status", {}).get("phase", "")


def _key(obj: Json) -> tuple[str, str]:
    return obj["metadata"]["name"], obj["metadata"]["namespace"]


def _owned_by(owner: Json) -> list[Json]:
    identity = {"name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"]}
    return [{"apiVersion": VERSION, "kind": owner["kind"], "controller": True, **identity}]


class KubeVirt(Controller):
    """A VMI's annotation lab/migration may be `stalls` or `fails`. With lab/sidecar, a container outlives the guest."""

    def __init__(self, api: Api) -> None:
        super().__init__(api)
        self.migration_seconds = 0.1
        # After this, a target pod that has no node is deleted, and its migration fails.
        self.unschedulable_seconds = 300
        # (time, VM, "started" / "stopped" / "migrated" / "killed", node)
        self.history: list[tuple[float, str, str, str]] = []
        self.most_migrations_at_once = 0
        self.vms = self.mirror(f"/apis/{VERSION}/virtualmachines")
        self.vmis = self.mirror(f"/apis/{VERSION}/virtualmachineinstances")
        self.migrations = self.mirror(f"/apis/{VERSION}/virtualmachineinstancemigrations")
        self._pods = self.mirror("/api/v1/pods?labelSelector=kubevirt.io")
        self._claims = self.mirror("/api/v1/persistentvolumeclaims")
        self._written: set[tuple[str, str]] = set()
        self._launched: set[str] = set()
        self._flying: dict[str, str] = {}

    def events(self, vm: str | None = None) -> list[str]:
        return [event for _, name, event, _ in self.history if vm in (None, name)]

    def power_off(self, name: str, namespace: str = "default") -> None:
        """The guest shuts itself down. Its VMI keeps the node's label, and stays unless the VM is to run again."""
        with self.lock:
            vmi = self.api.patch(path_to(self.vmis.get(name, namespace)), {"status": {"phase": "Succeeded"}})
            for pod in self._pods_of(vmi):
                self._end_compute(pod)

    def forget(self) -> None:
        self.history.clear()
        self.most_migrations_at_once = 0

    def reconcile(self) -> None:
        migrations = sorted(self.migrations.items(), key=lambda m: (m["metadata"]["creationTimestamp"], _key(m)))
        active = {m["metadata"]["uid"] for m in migrations if phase(m) not in ENDED}
        self._flying = {uid: node for uid, node in self._flying.items() if uid in active}
        steps = [(self.vms.items(), self._vm), (self.vmis.items(), self._vmi), (migrations, self._migration)]
        for objects, step in steps:
            for obj in objects:
                # What we have just written is judged again once the mirror shows it.
                if (obj["metadata"]["uid"], obj["metadata"]["resourceVersion"]) not in self._written:
                    with self.attempt():
                        step(obj)

    def _patch(self, obj: Json, patch: Json, subresource: str = "") -> None:
        version = obj["metadata"]["resourceVersion"]
        metadata = {**patch.get("metadata", {}), "resourceVersion": version}
        if (
            self.api.patch(path_to(obj) + subresource, patch | {"metadata": metadata})["metadata"]["resourceVersion"]
            != version
        ):
            self._written.add((obj["metadata"]["uid"], version))

    def _note(self, vmi: Json, event: str, node: str) -> None:
        self.history.append((time.time(), vmi["metadata"]["name"], event, node))

    def _vm(self, vm: Json) -> None:
        strategy, status, vmi = run_strategy(vm), vm.get("status", {}), self.vmis.get(*_key(vm))
        asked = bool(status.get("stateChangeRequests"))
        wanted = {"runStrategy": strategy, "ready": bool(vmi and phase(vmi) == "Running"), "stateChangeRequests": None}
        if vmi is None:
            changed = strategy == "RerunOnFailure" and status.get("runStrategy") != strategy
            if strategy in ("Always", "Once") or changed or (asked and strategy != "Halted"):
                self._start(vm)
        elif "deletionTimestamp" not in vmi["metadata"]:
            again = (strategy == "Always" and phase(vmi) in ENDED) or (strategy, phase(vmi)) == (
                "RerunOnFailure",
                "Failed",
            )
            if strategy == "Halted" or again:
                self.api.delete(path_to(vmi), preconditions={"uid": vmi["metadata"]["uid"]})
            if again:
                wanted["stateChangeRequests"] = [{"action": "Start"}]
        elif asked and strategy != "Halted":
            del wanted["stateChangeRequests"]
        if any(status.get(name) != value for name, value in wanted.items()):
            self._patch(vm, {"status": wanted}, "/status")

    def _start(self, vm: Json) -> None:
        template = copy.deepcopy(vm["spec"]["template"])
        if instancetype := instancetype_of(self.api, vm):
            spec, domain = template["spec"], template["spec"]["domain"]
            spec |= {key: instancetype[key] for key in ("nodeSelector", "schedulerName") if key in instancetype}
            domain["resources"] = {"requests": {"memory": instancetype["memory"]["guest"]}}
            if "model" in instancetype["cpu"]:
                domain["cpu"] = {"model": instancetype["cpu"]["model"]}
        name, namespace = _key(vm)
        metadata = template.get("metadata", {}) | {"name": name, "namespace": namespace}
        metadata |= {"ownerReferences": _owned_by(vm), "finalizers": [FINALIZER]}
        vmi = {"apiVersion": VERSION, "kind": "VirtualMachineInstance", "metadata": metadata, "spec": template["spec"]}
        if not self.api.get(path_to(vmi)):
            self.api.create(vmi)

    def _vmi(self, vmi: Json) -> None:
        metadata, status = vmi["metadata"], vmi.get("status", {})
        pods = self._pods_of(vmi)
        launchers = [pod for pod in pods if pod["metadata"]["labels"]["kubevirt.io"] == "virt-launcher"]
        if "deletionTimestamp" in metadata:
            for pod in pods:
                if "deletionTimestamp" not in pod["metadata"]:
                    self.api.delete(path_to(pod))
            if not pods:
                self._patch(vmi, {"metadata": {"finalizers": None}})
                if phase(vmi) == "Running":
                    self._note(vmi, "stopped", status["nodeName"])
        elif not metadata.get("finalizers"):
            self._patch(vmi, {"metadata": {"finalizers": [FINALIZER]}})
        elif phase(vmi) == "Running":
            self._keep_running(vmi, [pod for pod in launchers if pod["spec"].get("nodeName") == status["nodeName"]])
        elif phase(vmi) not in ENDED:
            self._launch(vmi)
            if launchers and is_true(launchers[0]):
                node = launchers[0]["spec"]["nodeName"]
                conditions = [{"type": "Ready", "status": "True"}, self._migratable(vmi)]
                running = {"phase": "Running", "nodeName": node, "conditions": conditions}
                self._patch(vmi, {"metadata": {"labels": {"kubevirt.io/nodeName": node}}, "status": running})
                self._note(vmi, "started", node)

    def _keep_running(self, vmi: Json, launchers: list[Json]) -> None:
        node = vmi["status"]["nodeName"]
        migrating = any(
            (m["spec"]["vmiName"], m["metadata"]["namespace"]) == _key(vmi) and phase(m) not in ENDED
            for m in self.migrations.items()
        )
        if not any(phase(pod) == "Running" and "deletionTimestamp" not in pod["metadata"] for pod in launchers):
            self._patch(vmi, {"status": {"phase": "Failed"}})
            self._note(vmi, "killed", node)
        elif vmi["status"].get("evacuationNodeName") == node and not migrating:
            due = self.elapsed((vmi["metadata"]["uid"], len(self.migrations.items())), 0.2)
            if due and vmi["spec"].get("evictionStrategy") != "External":
                metadata = {
                    "name": f"kubevirt-evacuation-{time.monotonic_ns()}",
                    "namespace": vmi["metadata"]["namespace"],
                    "annotations": {"kubevirt.io/evacuationMigration": node},
                }
                kind = {"apiVersion": VERSION, "kind": "VirtualMachineInstanceMigration"}
                try:
                    self.api.create(kind | {"metadata": metadata, "spec": {"vmiName": vmi["metadata"]["name"]}})
                except ApiFailure as refusal:
                    # The mirror does not show the one that was just made.
                    if "in-flight migration" not in str(refusal):
                        raise

    def _migratable(self, vmi: Json) -> Json:
        devices = vmi["spec"]["domain"].get("devices", {})
        modes = [
            (self._claims.get(claim, vmi["metadata"]["namespace"]) or {}).get("spec", {}).get("accessModes", ())
            for claim in _claims(vmi)
        ]
        reasons = {
            "DisksNotLiveMigratable": any("ReadWriteMany" not in mode for mode in modes),
            "HostDeviceNotLiveMigratable": devices.get("gpus") or devices.get("hostDevices"),
            "InterfaceNotLiveMigratable": any("sriov" in nic for nic in devices.get("interfaces", ())),
        }
        reason = next((reason for reason, holds in reasons.items() if holds), None)
        return {"type": "LiveMigratable"} | ({"status": "False", "reason": reason} if reason else {"status": "True"})

    def _pods_of(self, vmi: Json) -> list[Json]:
        uid = vmi["metadata"]["uid"]
        return [pod for pod in self._pods.items() if pod["metadata"]["labels"].get("kubevirt.io/created-by") == uid]

    def _launch(self, vmi: Json, migration: Json | None = None) -> Json | None:
        """The launcher pod for a VMI's start or for one migration, made on the first call."""
        name, namespace = _key(vmi)
        purpose = (migration or vmi)["metadata"]["uid"]
        pod_name = f"virt-launcher-{name}-{purpose[:5]}"
        if purpose not in self._launched:
            labels = {"kubevirt.io": "virt-launcher", "kubevirt.io/created-by": vmi["metadata"]["uid"]}
            labels |= {"kubevirt.io/migrationJobUID": purpose} if migration else {}
            metadata = {
                "name": pod_name,
                "namespace": namespace,
                "labels": vmi["metadata"].get("labels", {}) | labels,
                "annotations": vmi["metadata"].get("annotations", {}) | {"kubevirt.io/domain": name},
                "ownerReferences": _owned_by(vmi),
            }
            spec = _pod_spec(vmi, migration)
            if migration:
                self._ask_for_the_sources_cpu(vmi, spec["nodeSelector"])
            self.api.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
            self._launched.add(purpose)
        return self._pods.get(pod_name, namespace)

    def _ask_for_the_sources_cpu(self, vmi: Json, selector: Json) -> None:
        """Unlike the real one, it lets a host-model guest leave a node that does not name its model."""
        node = vmi["status"]["nodeName"]
        labels = (self.api.get(f"/api/v1/nodes/{node}") or {}).get("metadata", {}).get("labels", {})
        if _cpu_model(vmi) == "host-model":
            pods = (pod for pod in self._pods_of(vmi) if pod["spec"].get("nodeName") == node and is_true(pod))
            asked = [key for pod in pods for key in pod["spec"].get("nodeSelector", ())]
            kept = [key for key in asked if key.startswith((CPU_FEATURE, MIGRATION_MODEL))]
            own = [key for key in labels if key.startswith((HOST_MODEL, HOST_FEATURE))]
            first = [key.replace(HOST_MODEL, MIGRATION_MODEL).replace(HOST_FEATURE, CPU_FEATURE) for key in own]
            selector |= dict.fromkeys(kept or first, "true")
        if not any(key.startswith(CPU_VENDOR) for key in selector):
            selector |= {key: "true" for key in labels if key.startswith(CPU_VENDOR)}

    def _migration(self, migration: Json) -> None:
        metadata = migration["metadata"]
        uid, vmi = metadata["uid"], self.vmis.get(migration["spec"]["vmiName"], metadata["namespace"])
        if phase(migration) in ENDED:
            if metadata.get("finalizers"):
                self._patch(migration, {"metadata": {"finalizers": None}})
        elif not vmi or phase(vmi) != "Running" or "deletionTimestamp" in (metadata | vmi["metadata"]):
            self._end(migration, vmi, "Failed")
        elif uid not in self._flying:
            source = vmi["status"]["nodeName"]
            room = len(self._flying) < PER_CLUSTER and list(self._flying.values()).count(source) < PER_NODE
            labels = [pod["metadata"]["labels"]["kubevirt.io"] for pod in self._pods_of(vmi) if phase(pod) not in ENDED]
            # No target is made while an earlier migration's pod is still there.
            if room and labels.count("virt-launcher") < 2:
                self._patch(migration, {"metadata": {"finalizers": [FINALIZER]}})
                if self._make_target(migration, vmi):
                    self._flying[uid] = source
                    self.most_migrations_at_once = max(self.most_migrations_at_once, len(self._flying))
            elif not phase(migration):
                self._patch(migration, {"status": {"phase": "Pending"}}, "/status")
        else:
            self._fly(migration, vmi, self._flying[uid])

    def _make_target(self, migration: Json, vmi: Json) -> bool:
        """A refused pod leaves the migration Pending. Only a quota's refusal gets a condition, which has no message."""
        try:
            self._launch(vmi, migration)
        except ApiFailure as refusal:
            if refusal.code != 403:
                raise
            quota = {"conditions": [{"type": "migrationRejectedByResourceQuota", "status": "True"}]}
            status = {"phase": "Pending"} | (quota if "exceeded quota" in str(refusal) else {})
            if migration.get("status") != status:
                self._patch(migration, {"status": status}, "/status")
            return False
        return True

    def _fly(self, migration: Json, vmi: Json, source: str) -> None:
        uid, behaviour = migration["metadata"]["uid"], vmi["metadata"].get("annotations", {}).get("lab/migration")
        target = self._launch(vmi, migration)
        if target and "nodeName" not in target["spec"] and self.elapsed((uid, "node"), self.unschedulable_seconds):
            self._end(migration, vmi, "Failed")
            return
        stage = "Running" if target and is_true(target) else "Scheduling"
        done = stage == "Running" and self.elapsed(uid, self.migration_seconds) and behaviour != "stalls"
        if not done:
            if phase(migration) != stage:
                self._patch(migration, {"status": {"phase": stage, "conditions": None}}, "/status")
            return
        node = target["spec"]["nodeName"]
        state = {"migrationUid": uid, "sourceNode": source, "targetNode": node, "completed": True, "failed": False}
        if behaviour == "fails":
            state |= {"failed": True, "failureReason": "Live migration failed: the connection was reset"}
            self.api.patch(path_to(vmi), {"status": {"migrationState": state}})
            self._end(migration, vmi, "Failed")
            return
        if vmi["status"]["nodeName"] == source:
            moved = {"nodeName": node, "migrationState": state, "evacuationNodeName": None}
            self._patch(vmi, {"metadata": {"labels": {"kubevirt.io/nodeName": node}}, "status": moved})
            self._note(vmi, "migrated", node)
            return
        for pod in self._pods_of(vmi):
            if pod["spec"].get("nodeName") == source and pod["metadata"]["labels"]["kubevirt.io"] == "hotplug-disk":
                self.api.delete(path_to(pod))
            elif pod["spec"].get("nodeName") == source:
                self._end_compute(pod)
        self._end(migration, vmi, "Succeeded")

    def _end_compute(self, pod: Json) -> None:
        compute, *sidecars = (
            {"name": container["name"], "image": container["image"], "imageID": "", "restartCount": 0}
            for container in pod["spec"]["containers"]
        )
        states = [compute | {"ready": False, "state": {"terminated": {"exitCode": 0, "reason": "Completed"}}}]
        states += [sidecar | {"ready": True, "state": {"running": {}}} for sidecar in sidecars]
        over = {} if sidecars else {"phase": "Succeeded", "conditions": []}
        self.api.patch(path_to(pod) + "/status", {"status": {"containerStatuses": states[::-1], **over}})

    def _end(self, migration: Json, vmi: Json | None, outcome: str) -> None:
        metadata = migration["metadata"]
        name = f"virt-launcher-{migration['spec']['vmiName']}-{metadata['uid'][:5]}"
        target = self._pods.get(name, metadata["namespace"])
        if target and (not vmi or vmi.get("status", {}).get("nodeName") != target["spec"].get("nodeName")):
            self.api.delete(path_to(target))
        self._patch(migration, {"status": {"phase": outcome}}, "/status")
        self._flying.pop(metadata["uid"], None)
        self.wake()


def _cpu_model(vmi: Json) -> str:
    return vmi["spec"]["domain"].get("cpu", {}).get("model", "host-model")


def _claims(vmi: Json) -> list[str]:
    volumes = vmi["spec"].get("volumes", ())
    names = [
        v.get("persistentVolumeClaim", {}).get("claimName") or v.get("dataVolume", {}).get("name") for v in volumes
    ]
    return list(filter(None, names))


def _pod_spec(vmi: Json, migration: Json | None) -> Json:
    requests = vmi["spec"]["domain"].get("resources", {}).get("requests", {})
    disks = [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in _claims(vmi)]
    spec: dict[str, Any] = {
        "restartPolicy": "Never",
        "containers": [{"name": "compute", "image": "virt-launcher", "resources": {"requests": requests}}],
        "volumes": [{"name": "private", "emptyDir": {}}, *disks],
        **{
            key: copy.deepcopy(vmi["spec"][key])
            for key in ("nodeSelector", "affinity", "tolerations", "schedulerName")
            if key in vmi["spec"]
        },
    }
    _ask_for_its_cpu(vmi, spec)
    if "lab/sidecar" in vmi["metadata"].get("annotations", {}):
        spec["containers"].append({"name": "hook-sidecar-0", "image": "hook"})
    if migration:
        # The VM's own key wins.
        spec["nodeSelector"] = migration["spec"].get("addedNodeSelector", {}) | spec.get("nodeSelector", {})
        itself = {"matchLabels": {"kubevirt.io/created-by": vmi["metadata"]["uid"]}}
        apart = spec.setdefault("affinity", {}).setdefault("podAntiAffinity", {})
        terms = apart.setdefault("requiredDuringSchedulingIgnoredDuringExecution", [])
        terms.append({"topologyKey": "kubernetes.io/hostname", "labelSelector": itself})
    return spec


def _ask_for_its_cpu(vmi: Json, spec: Json) -> None:
    model, features = _cpu_model(vmi), vmi["spec"]["domain"].get("cpu", {}).get("features", ())
    wanted = [CPU_FEATURE + item["name"] for item in features if item.get("policy", "require") == "require"]
    wanted += [] if model in ("host-model", "host-passthrough") else [CPU_MODEL + model]
    spec["nodeSelector"] = spec.get("nodeSelector", {}) | dict.fromkeys(wanted, "true")
    shunned = [CPU_FEATURE + item["name"] for item in features if item.get("policy") == "forbid"]
    for key in shunned + ([OBSOLETE_MODEL] if model == "host-model" else []):
        affinity = spec.setdefault("affinity", {}).setdefault("nodeAffinity", {})
        required = affinity.setdefault("requiredDuringSchedulingIgnoredDuringExecution", {"nodeSelectorTerms": [{}]})
        for term in required["nodeSelectorTerms"]:
            term.setdefault("matchExpressions", []).append({"key": key, "operator": "DoesNotExist"})
