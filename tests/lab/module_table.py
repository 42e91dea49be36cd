"""A task for every module, in an order in which all can be run, and the world that they run in."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml

from . import manifests
from .api import Json, path_of
from .kytos import Kytos, metro
from .redfish import RedfishBmc
from .redfish_updates import UpdateService, image
from .single_node import NEW, SingleNode
from .site import Site

# These never run as a real module elsewhere: they work on the controller, or from it on the host's own connection.
ON_THE_CONTROLLER = {
    "lockdown",
    "reboot",
    "report",
    "rollout",
}
# These are no modules of their own, but go through the module `operation`.
CARRIED = {"site_info", "node_progress", "firmware_step", "reboot_step", "window_step", "ibu_restore"}
_CLASSES = path_of("storage.k8s.io/v1", "StorageClass")
_KYTOS_TOKEN = "lab-kytos-token"
_JOIN_TOKEN = "lab-join-token"
_JOIN_PASSWORD = "$6$lab$join-password-hash"


@dataclass(frozen=True)
class Step:
    module: str
    arguments: Json
    changes: bool = True
    fails: bool = False


class World:
    def __init__(self, site: Site, sno: SingleNode, folder: Path) -> None:
        self.site, self.sno, self.folder = site, sno, folder

    @contextlib.contextmanager
    def afresh(self) -> Iterator[list[Step]]:
        site = self.site
        self.sno.reset()
        site.reset()
        site.two_and_a_witness()
        site.add_node("worker")
        site.add(manifests.vm("router", "Migrate"), on="node-a")
        ntp = manifests.workload("DaemonSet", "ntp")
        # Otherwise its new tolerations replace its pods, while the next tasks list them.
        ntp["spec"]["updateStrategy"] = {"type": "OnDelete"}
        site.add(ntp)
        default = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
        longhorn = {"provisioner": "driver.longhorn.io", "metadata": default}
        site.add(manifests.manifest("storage.k8s.io/v1", "StorageClass", "longhorn", None, **longhorn))
        self.folder.mkdir()
        self.bmc = RedfishBmc(site.plane.authority)
        UpdateService(self.bmc)
        (self.folder / "bios.bin").write_bytes(image("BIOS", "2.0"))
        try:
            with Kytos() as self.kytos:
                yield self._steps(metro.build(self.kytos))
        finally:
            self.bmc.stop()
            site.api.delete(_CLASSES)
            shutil.rmtree(self.folder)

    def secrets(self) -> list[str]:
        tokens = [plane.tokens["operator"] for plane in (self.site.plane, self.sno.plane)]
        return [*tokens, self.bmc.options["password"], "stale-secret", _KYTOS_TOKEN, _JOIN_TOKEN, _JOIN_PASSWORD]

    def writes(self) -> list[object]:
        posts = [request for request in self.bmc.requests if request[0] != "GET"]
        return [*self.site.plane.writes(), *self.sno.plane.writes(), *posts, *self.kytos.writes()]

    def _steps(self, window: Json) -> list[Step]:
        plane, bmc = self.site.plane, self.bmc.options
        cluster = {"kubeconfig": yaml.safe_load(Path(plane.kubeconfig).read_text())}
        token = {"host": plane.url, "api_key": plane.tokens["operator"], "ca_cert": str(plane.authority.cert)}
        sno = {"kubeconfig": Path(self.sno.kubeconfig).read_text()}
        seed = {"seed_image": f"registry.invalid/seed:{NEW}", "seed_version": NEW, "check_seed": False}
        store = {"store": str(self.folder / "store")}
        window = window | store | {"kytos_token": _KYTOS_TOKEN}
        later = {"start": "2099-01-03T10:00Z", "duration": "2h"}
        join = {"dest": str(self.folder / "join.yaml"), "server_url": "https://site.invalid", "hostname": "witness"}
        install = {"device": "/dev/sda", "management_interface": {"interfaces": [{"name": "eno1"}], "method": "dhcp"}}
        bios = {"component": "BIOS", "version": "2.0", "image": str(self.folder / "bios.bin"), "settle": 0.2}
        ready = {"api_version": "v1", "kind": "Node", "name": "node-a", "condition": "Ready"}
        return [
            Step("site_info", cluster, changes=False),
            Step("quorum_info", token, changes=False),
            Step("status_info", cluster, changes=False),
            Step("health_info", cluster | {"checks": [ready], "node": "node-a"}, changes=False),
            Step("kubernetes_version", cluster | {"version": "v1.34.3"}, changes=False),
            Step("node_maintenance_info", token | {"name": "node-a"}, changes=False),
            Step("impact_info", cluster | {"nodes": ["node-a"]}, changes=False),
            Step("witness_plan", cluster | {"name": "witness"}, changes=False),
            Step("witness_storage", cluster),
            Step("witness_tolerations", cluster | {"daemonsets": ["default/ntp"]}),
            Step("witness_policy", cluster | {"state": "absent"}, changes=False),
            Step("witness_join_config", join | {"token": _JOIN_TOKEN, "password": _JOIN_PASSWORD, "install": install}),
            Step("node_role", cluster | {"name": "witness", "role": "witness"}, changes=False),
            Step("node_removal", cluster | {"name": "worker"}),
            Step("node_maintenance", token | {"name": "node-a", "id": "CHG-1"}),
            Step("node_progress", cluster | {"name": "node-b", "id": "CHG-1", "done": "x"}, changes=False),
            Step("site_pause", cluster | {"reason": "storm", "by": "operator"}),
            Step("vm_strategy", cluster | {"name": "router", "namespace": "default", "strategy": "Shutdown"}),
            Step("bmc_info", bmc, changes=False),
            Step("bmc_power", bmc | {"state": "rebooted", "settle": 0}),
            Step("firmware_step", {"step": "check", "bmc": bmc, "firmware": [bios], "node": "node-a"} | cluster, False),
            Step("bmc_firmware", bmc | bios),
            Step("bmc_steps", bmc | {"steps": [{"action": "boot_once", "device": "cdrom"}]}),
            Step("reboot_step", {"step": "check", "bmc": bmc, "lockdown": False, "node": "node-a"} | cluster, False),
            Step("window", window | later | {"name": "later"}),
            Step("window_info", store | {"at": "2099-01-03T11:00Z"}, changes=False),
            Step("window_step", {"window": window, "step": "open", "visitor": "node-a"}),
            Step("ibu_info", sno | seed, changes=False),
            Step("ibu", sno | seed | {"state": "prepared"}),
            Step("ibu_restore", sno, changes=False),
            Step("node_maintenance", cluster | {"name": "mistyped"}, changes=False, fails=True),
            Step("quorum_info", token | {"api_key": "stale-secret"}, changes=False, fails=True),
            Step("bmc_info", bmc | {"password": "stale-secret"}, changes=False, fails=True),
            Step("reboot_step", {"step": "check", "bmc": [bmc["password"]]}, False, True),
            Step("bmc_power", bmc | {"state": "mistyped"}, changes=False, fails=True),
        ]
