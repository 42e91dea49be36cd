"""A stand-in for virt-api, behind the real API server: KubeVirt's admission webhooks and its subresources."""

from __future__ import annotations

from .api import Json, path_of, path_to
from .control_plane import ControlPlane
from .kubelet import is_true
from .kubevirt import (
    ENDED,
    VERSION,
    configuration_in,
    eviction_strategy,
    instancetype_of,
    is_draining,
    phase,
    run_strategy,
)
from .processes import until
from .web import Reply, Request, WebServer
from .webhooks import Denial, Webhook

SUBRESOURCES = "/apis/subresources.kubevirt.io/v1"


class VirtApi:
    def __init__(self, plane: ControlPlane) -> None:
        self._api = plane.api
        self._server = WebServer(self._subresource, plane.serving)
        self._webhooks = [
            Webhook(plane, "virt-launcher-eviction-interceptor.kubevirt.io", "", "pods/eviction", self._eviction),
            Webhook(plane, "virtualmachine-validator.kubevirt.io", "kubevirt.io", "virtualmachines", self._vm),
            Webhook(
                plane,
                "migration-create-validator.kubevirt.io",
                "kubevirt.io",
                "virtualmachineinstancemigrations",
                self._migration,
            ),
        ]
        service = {"name": "virt-api", "namespace": "default"}
        local = {"type": "ExternalName", "externalName": "localhost"}
        self._api.apply({"apiVersion": "v1", "kind": "Service", "metadata": service, "spec": local})
        spec = {
            "group": "subresources.kubevirt.io",
            "version": "v1",
            "service": service | {"port": self._server.server_port},
            "insecureSkipTLSVerify": True,
            "groupPriorityMinimum": 1000,
            "versionPriority": 15,
        }
        kind = {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService"}
        self._api.apply(kind | {"metadata": {"name": "v1.subresources.kubevirt.io"}, "spec": spec})
        until(lambda: self._api.answers(SUBRESOURCES), "KubeVirt's subresources")

    def stop(self) -> None:
        for server in (self._server, *self._webhooks):
            server.stop()

    def _vmi(self, name: str, namespace: str) -> Json | None:
        return self._api.get(path_of(VERSION, "VirtualMachineInstance", name, namespace))

    def _eviction(self, request: Json) -> Denial | None:
        if not request["name"].startswith(("virt-launcher-", "hp-volume-")):
            return None
        pod = self._api.get(path_of("v1", "Pod", request["name"], request["namespace"]))
        if not pod or phase(pod) in ENDED:
            return None
        if pod["metadata"]["labels"].get("kubevirt.io") == "hotplug-disk":
            return Denial(429, "cannot evict a hotplug pod")
        vmi = self._vmi(pod["metadata"]["annotations"]["kubevirt.io/domain"], request["namespace"])
        configuration = configuration_in(self._api.list(path_of(VERSION, "KubeVirt")))
        strategy = eviction_strategy(vmi, configuration) if vmi else "None"
        if strategy == "None" or (strategy == "LiveMigrateIfPossible" and not is_true(vmi, "LiveMigratable")):
            return None
        name = vmi["metadata"]["name"]
        if strategy == "LiveMigrate" and not is_true(vmi, "LiveMigratable"):
            return Denial(429, f"VMI {name} is configured with an eviction strategy but is not live-migratable")
        triggered = f'Eviction triggered evacuation of VMI "{request["namespace"]}/{name}"'
        if vmi["status"].get("evacuationNodeName"):
            return Denial(429, f"Evacuation in progress: {triggered}")
        if pod["spec"]["nodeName"] != vmi["status"].get("nodeName"):
            return Denial(429, "Eviction request for target Pod")
        if not request.get("dryRun"):
            self._api.patch(path_to(vmi), {"status": {"evacuationNodeName": pod["spec"]["nodeName"]}})
        return Denial(429, triggered)

    def _vm(self, request: Json) -> Denial | None:
        if len(request["object"]["spec"].keys() & {"running", "runStrategy"}) != 1:
            return Denial(422, "exactly one of running and runStrategy must be given")
        instancetype = instancetype_of(self._api, request["object"])
        if instancetype is None and request["operation"] == "CREATE":
            return Denial(422, "Failure to find instancetype")
        if instancetype and (conflicts := _conflicts(request["object"]["spec"]["template"]["spec"], instancetype)):
            fields = ", ".join(f"spec.template.spec.{field}" for field in conflicts)
            return Denial(422, f"VM field(s) {fields} conflicts with selected instance type")
        return None

    def _migration(self, request: Json) -> Denial | None:
        if request["operation"] != "CREATE":
            return None
        name, namespace = request["object"]["spec"]["vmiName"], request["namespace"]
        vmi = self._vmi(name, namespace)
        if not vmi or phase(vmi) in ENDED:
            return Denial(400, f"the VMI {namespace}/{name} does not exist or has finished")
        if not is_true(vmi, "LiveMigratable"):
            return Denial(400, "cannot migrate the VMI")
        others = self._api.list(path_of(VERSION, "VirtualMachineInstanceMigration", None, namespace))
        if any(other["spec"]["vmiName"] == name and phase(other) not in ENDED for other in others):
            return Denial(400, "in-flight migration detected")
        return None

    def _subresource(self, request: Request) -> Reply:
        if request.path == SUBRESOURCES:
            listed = {"groupVersion": SUBRESOURCES.removeprefix("/apis/"), "resources": []}
            return Reply(200, {"kind": "APIResourceList", "apiVersion": "v1", **listed})
        # These routes declare no response type, and go-restful then serves only a client that takes any.
        if "*/*" not in request.headers.get("Accept", "*/*") and request.method == "PUT":
            return Reply(406, b"406: Not Acceptable\n\nAvailable representations: ", {"Content-Type": "text/plain"})
        match request.method, request.path.removeprefix(SUBRESOURCES).split("/"):
            case "PUT", ["", "namespaces", namespace, "virtualmachines", name, "start"]:
                return self._start(name, namespace)
            case "PUT", ["", "namespaces", namespace, "virtualmachineinstances", name, "evacuate", "cancel"]:
                return self._cancel_evacuation(name, namespace, request.json()["evacuationNodeName"])
        return Reply(404)

    def _cancel_evacuation(self, name: str, namespace: str, node: str) -> Reply:
        if not (vmi := self._vmi(name, namespace)):
            return Reply(404)
        marked = vmi["status"].get("evacuationNodeName")
        host = self._api.get(f"/api/v1/nodes/{marked or vmi['status']['nodeName']}")
        if is_draining(host):
            message = f'Node "{host["metadata"]["name"]}" has NodeDrainTaintKey "kubevirt.io/drain:NoSchedule"'
            return Reply(400, {"kind": "Status", "code": 400, "message": message})
        if not host or marked not in (None, node):
            return Reply(500, {"kind": "Status", "code": 500, "message": "Internal error occurred"})
        self._api.patch(path_to(vmi), {"status": {"evacuationNodeName": None}})
        return Reply(200)

    def _start(self, name: str, namespace: str) -> Reply:
        vm, vmi = self._api.get(path_of(VERSION, "VirtualMachine", name, namespace)), self._vmi(name, namespace)
        if not vm:
            return Reply(404)
        asked = vm.get("status", {}).get("stateChangeRequests")
        if (vmi and phase(vmi) not in ENDED) or asked or run_strategy(vm) in ("Always", "Once"):
            return Reply(409, {"kind": "Status", "code": 409, "message": "the VM is already running or starting"})
        if run_strategy(vm) == "Halted":
            self._api.patch(
                path_to(vm), {"spec": {"running": True} if "running" in vm["spec"] else {"runStrategy": "Always"}}
            )
        else:
            self._api.patch(path_to(vm) + "/status", {"status": {"stateChangeRequests": [{"action": "Start"}]}})
        return Reply(202)


def _conflicts(spec: Json, instancetype: Json) -> list[str]:
    """Any selector conflicts with the instance type's, even one with other keys."""
    requests = spec["domain"].get("resources", {}).get("requests", {})
    conflicts = [f"domain.resources.requests.{name}" for name in ("cpu", "memory") if name in requests]
    return conflicts + [key for key in ("nodeSelector", "schedulerName") if key in spec and key in instancetype]
