"""Small but whole maintenances, with every server behind a proxy, and what the servers must show afterwards."""

from __future__ import annotations

import contextlib
import functools
import json
from pathlib import Path

from .. import harvester, manifests, openshift
from ..alertmanager import Alertmanager
from ..api import Json
from ..control_plane import ControlPlane
from ..demo_site import VMS
from ..hub import Hub
from ..ibu_status import Status
from ..kubelet import is_true
from ..kytos import Kytos
from ..pki import Authority
from ..playbooks import Outcome
from ..processes import until
from ..redfish import RedfishBmc
from ..single_node import NEW, OLD, SingleNode
from ..site import Site
from ..upgrade_driver import IMAGE
from .cutter import Cutter
from .proxy import Meddler, Proxy
from .runners import Runner

NODE, CHANGE = "node-a", "CHG-1"
FINISHED, STATE = "edgeops.maintenance/finished", "edgeops.maintenance/state"
STORE_NAMESPACE = "edgeops-maintenance"
# The labels of two writes that many tests aim at.
NODE_PATCH, RESET = f"cluster PATCH nodes/{NODE}", "bmc POST Systems/1/Actions/ComputerSystem.Reset"


class Scene(contextlib.ExitStack):
    """`faults` names what the servers' records show to be wrong, once the job is `finished` or else undone."""

    def __init__(self, plane: ControlPlane, node: str) -> None:
        super().__init__()
        self.plane = plane
        self.proxies: dict[str, Proxy] = {}
        self.env: dict[str, str] = {}
        self._meddler: Meddler = Cutter()
        self.variables: Json = {
            "maintain_kubeconfig": self._kubeconfig("cluster", plane),
            "maintain_node": node,
            "maintain_id": CHANGE,
            "maintain_action": "none",
            "maintain_timeout": 120,
        }

    def play(self, runner: Runner, playbook: str, meddler: Meddler | None = None, **more: object) -> Outcome:
        self._meddler = meddler or Cutter()
        try:
            return runner.run(playbook, self.variables | more, self.env)
        finally:
            self.proxies["cluster"].break_watches()

    def faults(self, finished: bool) -> list[str]:
        return [f"the lock {lease['metadata']['name']} is left" for lease in self.locks()]

    def judge(self, finished: bool, patience: float = 30) -> list[str]:
        """After a restore, the controllers may still be starting what it asked for."""
        with contextlib.suppress(TimeoutError):
            return until(lambda: not self.faults(finished), "a sound site", patience) and []
        return self.faults(finished)

    def locks(self) -> list[Json]:
        leases = self.plane.api.list("/apis/coordination.k8s.io/v1/leases")
        return [lease for lease in leases if lease["metadata"]["name"].startswith("edgeops")]

    def reset_in_doubt(self) -> bool:
        """Whether the Node holds the intent to reset, though the BMC has received none."""
        return False

    def _behind_proxy(self, system: str, url: str, authority: Authority | None = None) -> str:
        self.proxies[system] = proxy = Proxy(system, url, lambda *call: self._meddler(*call), authority)
        self.callback(proxy.stop)
        return proxy.url

    def _kubeconfig(self, system: str, plane: ControlPlane) -> str:
        return plane.kubeconfig_for("operator", self._behind_proxy(system, plane.url, plane.authority))


class Drain(Scene):
    """Two nodes and a witness. On one are the VMs, and a pod under a budget."""

    def __init__(self, site: Site, vms: dict[str, str], pods: int = 1) -> None:
        super().__init__(site.plane, NODE)
        self.site, self.vms, self._pods = site, dict(vms), pods
        site.kubelet.boot_seconds = 0.2
        site.add_node(NODE, "management")
        shop = [manifests.workload("StatefulSet", "shop", pods), manifests.budget("shop", maxUnavailable=1)]
        site.add(*(manifests.vm(name, strategy) for name, strategy in vms.items()), *(shop if pods else ()))
        site.add_node("node-b", "management")
        site.add_node("witness", "witness")

    def faults(self, finished: bool) -> list[str]:
        node = self.site.node(NODE)
        marks = node["metadata"].get("annotations", {})
        events = self.site.kubevirt.events
        running = [pod for pod in self.site.pods() if pod["metadata"]["labels"].get("app") == "shop" and is_true(pod)]
        return [
            *super().faults(finished),
            *_unless(not node["spec"], f"the node is left with {node['spec']}"),
            *_unless(marks.keys() <= {FINISHED}, f"the node is left with {marks}"),
            *_unless(not finished or CHANGE in marks.get(FINISHED, ""), "the change is not recorded as finished"),
            *_unless(len(running) == self._pods, "a pod does not run"),
            *_unless("killed" not in events(), "a guest was killed"),
            *(f"{name} {fault}" for name in self.vms for fault in self._vm_faults(name, finished)),
        ]

    def _vm_faults(self, name: str, finished: bool) -> list[str]:
        strategy, vm, host = self.vms[name], self.site.vm(name), self.site.host_of(name)
        events = self.site.kubevirt.events(name)
        marks = vm["metadata"].get("annotations", {}).keys() - {harvester.RUN_STRATEGY}
        homes = {"Shutdown": None, "ShutdownAndRestartAfterDisable": NODE}
        # Its owner has asked that it stay off once it is stopped.
        stays_off = strategy == "Shutdown" and "stopped" in events
        return [
            *_unless(stays_off or (host and vm["spec"]["runStrategy"] == "Always"), "is left off"),
            *_unless(not finished or host == homes.get(strategy, "node-b"), f"ended on {host}"),
            *_unless(events.count("stopped") <= (strategy != "Migrate"), f"was {events}"),
            *_unless(events.count("migrated") <= 1, f"was {events}"),
            *_unless(not marks, f"is left with {marks}"),
            *_unless("nodeSelector" not in vm["spec"]["template"]["spec"], "is left tied to a node"),
        ]


class Reboot(Drain):
    """A VM of each strategy, and a reset through the BMC."""

    def __init__(self, site: Site) -> None:
        super().__init__(site, VMS)
        self.bmc = RedfishBmc(site.plane.authority, on_reset=functools.partial(site.kubelet.reboot, NODE))
        self.callback(self.bmc.stop)
        address = self._behind_proxy("bmc", self.bmc.url, site.plane.authority)
        self.variables |= {
            "maintain_action": "reboot",
            "maintain_lockdown": False,
            "maintain_bmc": self.bmc.options | {"address": address},
        }

    def reset_in_doubt(self) -> bool:
        record = json.loads(self.site.node(NODE)["metadata"].get("annotations", {}).get(STATE, "{}"))
        return bool(record.get("reboot")) and not self.bmc.resets

    def faults(self, finished: bool) -> list[str]:
        allowed = [["ForceRestart"]] if finished else [[], ["ForceRestart"]]
        return [
            *super().faults(finished),
            *_unless(self.bmc.resets in allowed, f"the BMC received {self.bmc.resets}"),
            *_unless(is_true(self.site.node(NODE)), "the node is not Ready"),
        ]


class Harvester(Drain):
    """Harvester's controller evicts the pod."""

    def __init__(self, site: Site) -> None:
        super().__init__(site, {"camera-gpu": VMS["camera-gpu"]})
        site.plane.install_crds([harvester.DEFINITION])
        self.controller = harvester.HarvesterDrain(site.api).start()
        self.callback(self.controller.stop)

    def faults(self, finished: bool) -> list[str]:
        return [*super().faults(finished), *_unless(not self.controller.refused, "Harvester refused a request")]


class Silenced(Drain):
    """An empty node inside a window that is kept in the cluster, with a silence."""

    def __init__(self, site: Site, alertmanager: Alertmanager) -> None:
        super().__init__(site, {}, pods=0)
        self.alertmanager = alertmanager
        alertmanager.reset()
        site.api.delete(f"/api/v1/namespaces/{STORE_NAMESPACE}/configmaps")
        site.api.delete(f"/apis/coordination.k8s.io/v1/namespaces/{STORE_NAMESPACE}/leases")
        self.window = self.variables["maintain_window"] = {
            "name": "uplink",
            "start": "now",
            "duration": "2h",
            "timezone": "UTC",
            "nodes": [NODE],
            "alertmanager_url": self._behind_proxy("alertmanager", alertmanager.url),
            "silence_labels": {"nodes": ["node"], "links": ["link"], "interfaces": [], "switches": []},
        }

    def records(self) -> dict[str, str]:
        stored = self.site.api.list(f"/api/v1/namespaces/{STORE_NAMESPACE}/configmaps")
        return {item["metadata"]["name"]: item["data"]["record.json"] for item in stored}

    def faults(self, finished: bool) -> list[str]:
        phases = {name: json.loads(text).get("phase") for name, text in self.records().items()}
        return [
            *super().faults(finished),
            *_unless(not self.alertmanager.silences(), "a silence is left"),
            *_unless(set(phases.values()) <= {"ended"} and (phases or not finished), f"the store holds {phases}"),
        ]


class Circuits(Silenced):
    """The window is kept in a folder, and takes a link too: one circuit is moved, and one is disabled."""

    def __init__(self, site: Site, alertmanager: Alertmanager, store: Path) -> None:
        super().__init__(site, alertmanager)
        self.store = store
        self.kytos = kytos = self.enter_context(Kytos())
        direct, *detour = (kytos.network.link(*pair) for pair in ("az", "ab", "bz"))
        kytos.add_circuit("moved", "a", "z", primary=[direct], backup=detour)
        kytos.add_circuit("disabled", "a", "z", primary=[direct], metadata={"flexible_backup_path": False})
        self._setups_before = self._setups()
        self.window |= {
            "store": str(store),
            "links": [direct],
            "kytos_url": self._behind_proxy("kytos", kytos.url),
            "confirm_outage": ["disabled"],
        }
        tap = self._behind_proxy("store", "")
        self.env = {"LAB_STORE": str(store), "LAB_STORE_PORT": tap.rpartition(":")[2]}

    def records(self) -> dict[str, str]:
        return {file.name: file.read_text() for file in self.store.glob("*.json")}

    def faults(self, finished: bool) -> list[str]:
        return [
            *super().faults(finished),
            *_unless(self._setups() == self._setups_before, f"the circuits are left as {self._setups()}"),
            *_unless(not self.kytos.maintenance.windows, "a window is left in Kytos"),
            *_unless(not self.kytos.caught, f"the link went down under {self.kytos.caught}"),
        ]

    def _setups(self) -> str:
        keys = ("name", "enabled", "active", "primary_path", "backup_path", "dynamic_backup_path", "metadata")
        return json.dumps([{key: circuit[key] for key in keys} for circuit in self.kytos.eline.live()])


class Upgrade(Scene):
    """A single-node cluster under a hub."""

    def __init__(self, sno: SingleNode, hub: Hub) -> None:
        super().__init__(sno.plane, openshift.NODE)
        self.sno, self.hub = sno, hub
        sno.reset()
        sno.agent.script.step_seconds = 0.1
        hub.manage(openshift.NODE)
        self.variables |= {
            "maintain_action": "upgrade",
            "maintain_seed_image": IMAGE,
            "maintain_seed_version": NEW,
            "upgrade_check_seed": False,
            "upgrade_hub_kubeconfig": self._kubeconfig("hub", hub),
        }

    def faults(self, finished: bool) -> list[str]:
        ibu, started, reboots = self.sno.ibu(), self.sno.agent.started, self.sno.reboots
        if not ibu or "status" not in ibu:
            return ["the agent has no status"]
        status, marks = Status(ibu), self.hub.annotations(openshift.NODE)
        armed = ibu["spec"]["stage"] == "Upgrade" and not status.holds("UpgradeCompleted")
        done = started == ["Prep", "Upgrade", "Finalizing"] and status.holds("Idle")
        return [
            *super().faults(finished),
            *_unless(not marks, f"the hub is left with {marks}"),
            *_unless(not armed, "an Upgrade is left armed"),
            *_unless((reboots, self.sno.release()) in [(0, OLD), (1, NEW)], f"it rebooted {reboots} times"),
            *_unless(len(set(started)) == len(started) and (done or not finished), f"the agent ran {started}"),
        ]


def _unless(sound: object, fault: str) -> list[str]:
    return [] if sound else [fault]
