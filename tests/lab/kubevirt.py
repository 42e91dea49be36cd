"""A stand-in for KubeVirt's controllers: VMs, their instances, launcher pods and migrations."""

from __future__ import annotations

import contextlib
import copy
import json
import time
import zlib
from collections.abc import Iterator

from .api import Api, ApiFailure, Json, path_of, path_to
from .controller import Controller
from .crds import short_crd, upstream_crd
from .kubelet import is_true
from .virt_launcher import claims_of, for_the_sources_cpu, launcher_spec

VERSION = "kubevirt.io/v1"
KINDS = {"VirtualMachine": True, "VirtualMachineInstance": False, "VirtualMachineInstanceMigration": True}
INSTANCETYPES = "instancetype.kubevirt.io/v1beta1"
CLUSTER_INSTANCETYPE = "VirtualMachineClusterInstancetype"
FINALIZER = "kubevirt.io/lab"
ENDED = ("Succeeded", "Failed")
PER_CLUSTER, PER_NODE = 5, 2
FINISHED_KEPT = 5
DRAIN_TAINT = {"key": "kubevirt.io/drain", "effect": "NoSchedule"}
EVACUATION = "kubevirt.io/evacuationMigration"
FAILURE = "Live migration failed: the connection was reset"
# What reaches a running guest when its VM's template changes.
_LIVE = ("nodeSelector", "affinity", "tolerations")


def definitions(upstream: bool) -> list[Json]:
    others = [
        short_crd(VERSION, "KubeVirt"),
        short_crd(INSTANCETYPES, "VirtualMachineInstancetype"),
        short_crd(INSTANCETYPES, CLUSTER_INSTANCETYPE, namespaced=False),
    ]
    if not upstream:
        return others + [short_crd(VERSION, kind, status=status) for kind, status in KINDS.items()]
    crds = [upstream_crd(f"kubevirt.io_{kind.lower()}s") for kind in KINDS]
    for crd, status in zip(crds, KINDS.values(), strict=True):
        for version in crd["spec"]["versions"] if status else ():
            version["subresources"] = {"status": {}}
    return others + crds


def instancetype_of(api: Api, vm: Json) -> Json | None:
    """The spec of the VM's instance type. Empty if it has none, and None if that does not exist."""
    if not (named := vm["spec"].get("instancetype")):
        return {}
    kind = named.get("kind", CLUSTER_INSTANCETYPE)
    namespace = None if kind.lower() == CLUSTER_INSTANCETYPE.lower() else vm["metadata"]["namespace"]
    found = api.get(path_of(INSTANCETYPES, kind, named["name"], namespace))
    return found and found["spec"]


def is_draining(node: Json | None) -> bool:
    return any(DRAIN_TAINT.items() <= taint.items() for taint in (node or {"spec": {}})["spec"].get("taints", ()))


def configuration_in(installations: list[Json]) -> Json:
    return next((found["spec"].get("configuration", {}) for found in installations), {})


def eviction_strategy(vmi: Json, configuration: Json) -> str:
    return vmi["spec"].get("evictionStrategy") or configuration.get("evictionStrategy", "None")


def behaviour_of(vmi: Json) -> str | None:
    return vmi["metadata"].get("annotations", {}).get("lab/migration")


def run_strategy(vm: Json) -> str:
    return vm["spec"].get("runStrategy") or ("Always" if vm["spec"].get("running") else "Halted")


def phase(obj: Json) -> str:
    return obj.get("status", {}).get("phase", "")


def _key(obj: Json) -> tuple[str, str]:
    return obj["metadata"]["name"], obj["metadata"]["namespace"]


def _owned_by(owner: Json) -> list[Json]:
    identity = {"name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"]}
    return [{"apiVersion": VERSION, "kind": owner["kind"], "controller": True, **identity}]


class Guests(Controller):
    """What befalls the guests on their nodes. A VMI's annotation lab/migration may be `stalls` or `fails`."""

    def __init__(self, api: Api) -> None:
        super().__init__(api)
        # (time, VM, "started" / "stopped" / "migrated" / "killed", node)
        self.history: list[tuple[float, str, str, str]] = []
        Guests.forget(self)
        self.vmis = self.mirror(f"/apis/{VERSION}/virtualmachineinstances")
        self.migrations = self.mirror(f"/apis/{VERSION}/virtualmachineinstancemigrations")
        self._pods = self.mirror("/api/v1/pods?labelSelector=kubevirt.io")
        self._claims = self.mirror("/api/v1/persistentvolumeclaims")

    def events(self, vm: str | None = None) -> list[str]:
        return [event for _, name, event, _ in self.history if vm in (None, name)]

    def forget(self) -> None:
        self.history.clear()
        self.most_migrations_at_once = 0
        self.migration_seconds, self.abort_seconds = 0.1, 0.05

    def _note(self, vmi: Json, event: str, node: str) -> None:
        self.history.append((time.time(), vmi["metadata"]["name"], event, node))

    def _migratable(self, vmi: Json) -> Json:
        devices = vmi["spec"]["domain"].get("devices", {})
        modes = [
            (self._claims.get(claim, vmi["metadata"]["namespace"]) or {}).get("spec", {}).get("accessModes", ())
            for claim in claims_of(vmi)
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

    def _end_compute(self, pod: Json) -> None:
        compute, *sidecars = (
            {"name": container["name"], "image": container["image"], "imageID": "", "restartCount": 0}
            for container in pod["spec"]["containers"]
        )
        states = [compute | {"ready": False, "state": {"terminated": {"exitCode": 0, "reason": "Completed"}}}]
        states += [sidecar | {"ready": True, "state": {"running": {}}} for sidecar in sidecars]
        over = {} if sidecars else {"phase": "Succeeded", "conditions": []}
        self.api.patch(path_to(pod) + "/status", {"status": {"containerStatuses": states[::-1], **over}})


class KubeVirt(Guests):
    """With a VMI's annotation lab/sidecar, a container outlives the guest."""

    def __init__(self, api: Api) -> None:
        super().__init__(api)
        # After this, a target pod that has no node is deleted, and its migration fails.
        self.unschedulable_seconds = 300
        self.vms = self.mirror(f"/apis/{VERSION}/virtualmachines")
        self._installations = self.mirror(f"/apis/{VERSION}/kubevirts")
        self._nodes = self.mirror("/api/v1/nodes")
        self._written: set[tuple[str, str]] = set()
        self._launched: set[str] = set()
        self._flying: dict[str, str] = {}
        # For each VM, the generation of its spec that its VMI has been given.
        self._rolled_out: dict[str, int] = {}

    def power_off(self, name: str, namespace: str = "default") -> None:
        """The guest shuts itself down. Its VMI keeps the node's label, and stays if it runs `Once` or is `Manual`."""
        with self.lock:
            vmi = self.api.patch(path_to(self.vmis.get(name, namespace)), {"status": {"phase": "Succeeded"}})
            for pod in self._pods_of(vmi):
                self._end_compute(pod)

    def reconcile(self) -> None:
        # The real queue has no order that a client could count on. This one is arbitrary, and the same in each run.
        migrations = sorted(self.migrations.items(), key=lambda m: zlib.crc32(m["spec"]["vmiName"].encode()))
        active = {m["metadata"]["uid"] for m in migrations if phase(m) not in ENDED}
        self._flying = {uid: node for uid, node in self._flying.items() if uid in active}
        steps = [(self.vms.items(), self._vm), (self.vmis.items(), self._vmi), (migrations, self._migration)]
        for objects, step in steps:
            for obj in objects:
                # What we have just written is judged again once the mirror shows it.
                if (obj["metadata"]["uid"], obj["metadata"]["resourceVersion"]) not in self._written:
                    with self.attempt():
                        step(obj)

    @property
    def _configuration(self) -> Json:
        return configuration_in(self._installations.items())

    def _patch(self, obj: Json, patch: Json, subresource: str = "") -> None:
        version = obj["metadata"]["resourceVersion"]
        metadata = {**patch.get("metadata", {}), "resourceVersion": version}
        if (
            self.api.patch(path_to(obj) + subresource, patch | {"metadata": metadata})["metadata"]["resourceVersion"]
            != version
        ):
            self._written.add((obj["metadata"]["uid"], version))

    @contextlib.contextmanager
    def _refusal_told(self, obj: Json, condition: str, status: str, subresource: str = "") -> Iterator[None]:
        """What the cluster forbids for this object goes into its condition, and is tried again."""
        try:
            yield
        except ApiFailure as refusal:
            if refusal.code == 403:
                message = json.loads(str(refusal).partition(": ")[2])["message"]
                conditions = [{"type": condition, "status": status, "reason": "FailedCreate", "message": message}]
                if obj.get("status", {}).get("conditions") != conditions:
                    self._patch(obj, {"status": {"conditions": conditions}}, subresource)
            raise

    def _vm(self, vm: Json) -> None:
        strategy, status, vmi = run_strategy(vm), vm.get("status", {}), self.vmis.get(*_key(vm))
        asked = bool(status.get("stateChangeRequests"))
        wanted = {"runStrategy": strategy, "ready": bool(vmi and phase(vmi) == "Running"), "stateChangeRequests": None}
        if vmi is None:
            wanted["conditions"] = None
            changed = strategy == "RerunOnFailure" and status.get("runStrategy") != strategy
            if strategy in ("Always", "Once") or changed or (asked and strategy != "Halted"):
                with self._refusal_told(vm, "Failure", "True", "/status"):
                    self._start(vm)
        elif "deletionTimestamp" not in vmi["metadata"]:
            reruns = phase(vmi) in ENDED and strategy in ("Always", "RerunOnFailure")
            again = reruns and (strategy, phase(vmi)) != ("RerunOnFailure", "Succeeded")
            if strategy == "Halted" or reruns:
                self.api.delete(path_to(vmi), preconditions={"uid": vmi["metadata"]["uid"]})
            elif self._rolled_out.get(vm["metadata"]["uid"]) != vm["metadata"]["generation"]:
                wanted |= self._roll_out(vm, vmi)
            if again:
                wanted["stateChangeRequests"] = [{"action": "Start"}]
        elif asked and strategy != "Halted":
            del wanted["stateChangeRequests"]
        if any(status.get(name) != value for name, value in wanted.items()):
            self._patch(vm, {"status": wanted}, "/status")

    def _roll_out(self, vm: Json, vmi: Json) -> Json:
        """Gives the guest what may change while it runs, or else returns the status that says so."""
        spec, status = self._template(vm)["spec"], {}
        changes = {key: spec.get(key) for key in _LIVE if spec.get(key) != vmi["spec"].get(key)}
        if changes and self._configuration.get("vmRolloutStrategy") == "Stage":
            status = {"conditions": [{"type": "RestartRequired", "status": "True"}]}
            if vm.get("status", {}).get("conditions") != status["conditions"]:
                return status
        elif changes:
            patch = [{"op": "add", "path": f"/spec/{key}", "value": value} for key, value in changes.items() if value]
            patch += [
                {"op": "remove", "path": f"/spec/{key}"} for key in changes if not spec.get(key) and key in vmi["spec"]
            ]
            self.api.call("PATCH", path_to(vmi), patch, "application/json-patch+json")
        self._rolled_out[vm["metadata"]["uid"]] = vm["metadata"]["generation"]
        return status

    def _template(self, vm: Json) -> Json:
        template = copy.deepcopy(vm["spec"]["template"])
        if instancetype := instancetype_of(self.api, vm):
            spec, domain = template["spec"], template["spec"]["domain"]
            spec |= {key: instancetype[key] for key in ("nodeSelector", "schedulerName") if key in instancetype}
            domain["resources"] = {"requests": {"memory": instancetype["memory"]["guest"]}}
            if "model" in instancetype["cpu"]:
                domain["cpu"] = {"model": instancetype["cpu"]["model"]}
        return template

    def _start(self, vm: Json) -> None:
        template, (name, namespace) = self._template(vm), _key(vm)
        template["spec"]["evictionStrategy"] = eviction_strategy(template, self._configuration)
        metadata = template.get("metadata", {}) | {"name": name, "namespace": namespace}
        metadata |= {"ownerReferences": _owned_by(vm), "finalizers": [FINALIZER]}
        vmi = {"apiVersion": VERSION, "kind": "VirtualMachineInstance", "metadata": metadata, "spec": template["spec"]}
        if not self.api.get(path_to(vmi)):
            self.api.create(vmi | {"status": {"phase": "Pending"}})
            self._rolled_out[vm["metadata"]["uid"]] = vm["metadata"]["generation"]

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
        elif phase(vmi) in ("", "Pending"):
            with self._refusal_told(vmi, "Synchronized", "False"):
                self._launch(vmi)
                self._patch(vmi, {"status": {"phase": "Scheduling", "conditions": None}})
        elif phase(vmi) == "Scheduling" and launchers and is_true(launchers[0]):
            node = launchers[0]["spec"]["nodeName"]
            scheduled = {"phase": "Scheduled", "nodeName": node}
            self._patch(vmi, {"metadata": {"labels": {"kubevirt.io/nodeName": node}}, "status": scheduled})
        elif phase(vmi) == "Scheduled":
            conditions = [{"type": "Ready", "status": "True"}, self._migratable(vmi)]
            self._patch(vmi, {"status": {"phase": "Running", "conditions": conditions}})
            self._note(vmi, "started", status["nodeName"])

    def _keep_running(self, vmi: Json, launchers: list[Json]) -> None:
        node = vmi["status"]["nodeName"]
        marked = vmi["status"].get("evacuationNodeName") == node or is_draining(self._nodes.get(node))
        if not any(phase(pod) == "Running" and "deletionTimestamp" not in pod["metadata"] for pod in launchers):
            self._patch(vmi, {"status": {"phase": "Failed"}})
            self._note(vmi, "killed", node)
        elif marked and all(phase(m) in ENDED for m in self._migrations_of(vmi)) and not self._has_second_launcher(vmi):
            migrates = eviction_strategy(vmi, self._configuration).startswith("Live") and is_true(vmi, "LiveMigratable")
            # The mirror may still show a mark that has just been cancelled.
            if migrates and self.api.get(path_to(vmi)) == vmi:
                metadata = {
                    "name": f"kubevirt-evacuation-{time.monotonic_ns()}",
                    "namespace": vmi["metadata"]["namespace"],
                    "annotations": {EVACUATION: node},
                }
                kind = {"apiVersion": VERSION, "kind": "VirtualMachineInstanceMigration"}
                try:
                    self.api.create(kind | {"metadata": metadata, "spec": {"vmiName": vmi["metadata"]["name"]}})
                except ApiFailure as refusal:
                    # The mirror does not show the one that was just made.
                    if "in-flight migration" not in str(refusal):
                        raise

    def _migrations_of(self, vmi: Json) -> list[Json]:
        return [m for m in self.migrations.items() if (m["spec"]["vmiName"], m["metadata"]["namespace"]) == _key(vmi)]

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
            spec = launcher_spec(vmi, migration)
            if migration:
                spec["nodeSelector"] = self._target_selector(vmi, spec["nodeSelector"])
            self.api.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
            self._launched.add(purpose)
        return self._pods.get(pod_name, namespace)

    def _target_selector(self, vmi: Json, selector: Json) -> Json:
        node = vmi["status"]["nodeName"]
        labels = (self.api.get(f"/api/v1/nodes/{node}") or {}).get("metadata", {}).get("labels", {})
        sources = (pod for pod in self._pods_of(vmi) if pod["spec"].get("nodeName") == node and is_true(pod))
        asked = {key: value for pod in sources for key, value in pod["spec"].get("nodeSelector", {}).items()}
        return for_the_sources_cpu(vmi, selector, asked, labels)

    def _migration(self, migration: Json) -> None:
        metadata = migration["metadata"]
        uid, vmi = metadata["uid"], self.vmis.get(migration["spec"]["vmiName"], metadata["namespace"])
        if phase(migration) in ENDED:
            if metadata.get("finalizers"):
                self._patch(migration, {"metadata": {"finalizers": None}})
            elif not vmi or self._is_surplus(migration, vmi):
                self.api.delete(path_to(migration), preconditions={"uid": uid})
        elif not vmi or phase(vmi) != "Running" or "deletionTimestamp" in vmi["metadata"]:
            self._end(migration, vmi, "Failed")
        elif "deletionTimestamp" in metadata and vmi["status"].get("migrationState", {}).get("migrationUid") != uid:
            self._abort(migration, vmi)
        elif uid not in self._flying:
            source = vmi["status"]["nodeName"]
            room = len(self._flying) < PER_CLUSTER and list(self._flying.values()).count(source) < PER_NODE
            if room and not self._has_second_launcher(vmi) and not self._backs_off(migration, vmi):
                self._patch(migration, {"metadata": {"finalizers": [FINALIZER]}})
                if self._make_target(migration, vmi):
                    self._flying[uid] = source
                    self.most_migrations_at_once = max(self.most_migrations_at_once, len(self._flying))
            elif not phase(migration):
                self._patch(migration, {"status": {"phase": "Pending"}}, "/status")
        else:
            self._fly(migration, vmi, self._flying[uid])

    def _has_second_launcher(self, vmi: Json) -> bool:
        """An earlier migration's, which holds up the next."""
        labels = [pod["metadata"]["labels"]["kubevirt.io"] for pod in self._pods_of(vmi) if phase(pod) not in ENDED]
        return labels.count("virt-launcher") > 1

    def _backs_off(self, migration: Json, vmi: Json) -> bool:
        """An evacuation waits 20 seconds after one that failed, and twice as long after each further one."""
        evacuations = [m for m in self._migrations_of(vmi) if EVACUATION in m["metadata"].get("annotations", ())]
        failed = sum(phase(m) == "Failed" and "deletionTimestamp" not in m["metadata"] for m in evacuations)
        if not failed or migration not in evacuations:
            return False
        return not self.elapsed((migration["metadata"]["uid"], "back-off"), 10 * 2**failed)

    def _is_surplus(self, migration: Json, vmi: Json) -> bool:
        def age(other: Json) -> tuple[str, int]:
            return other["metadata"]["creationTimestamp"], int(other["metadata"]["resourceVersion"])

        return sum(phase(m) in ENDED and age(m) > age(migration) for m in self._migrations_of(vmi)) >= FINISHED_KEPT

    def _abort(self, migration: Json, vmi: Json) -> None:
        """One that is copying its guest runs on until the node has called that off."""
        if phase(migration) != "Running" or self.elapsed((migration["metadata"]["uid"], "abort"), self.abort_seconds):
            self._end(migration, vmi, "Failed")
        elif not is_true(migration, "migrationAbortRequested"):
            aborting = {"conditions": [{"type": "migrationAbortRequested", "status": "True"}]}
            self._patch(migration, {"status": aborting}, "/status")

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
        uid, behaviour = migration["metadata"]["uid"], behaviour_of(vmi)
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
            state |= {"failed": True, "failureReason": FAILURE}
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

    def _end(self, migration: Json, vmi: Json | None, outcome: str) -> None:
        metadata = migration["metadata"]
        name = f"virt-launcher-{migration['spec']['vmiName']}-{metadata['uid'][:5]}"
        target = self._pods.get(name, metadata["namespace"])
        if target and (not vmi or vmi.get("status", {}).get("nodeName") != target["spec"].get("nodeName")):
            self.api.delete(path_to(target))
        self._patch(migration, {"status": {"phase": outcome}}, "/status")
        self._flying.pop(metadata["uid"], None)
        self.wake()
