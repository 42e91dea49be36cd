"""A node's maintenance: the drain by either driver, and the reset by either protocol."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path

from ... import harvester, stock_tools
from ...api import Json, path_to
from ...demo_site import VMS
from ...kubelet import NOT_READY, UNREACHABLE, is_true
from ...redfish import RedfishBmc
from ...site import Site
from ...web import Reply, Request, WebServer
from ..ipmi_front import IpmiFront
from ..proxy import Call
from .base import CHANGE, unless
from .workloads import HOME, Occupied

NODE = "node-a"
FINISHED, STATE = "edgeops.maintenance/finished", "edgeops.maintenance/state"
UNPROVEN = "edgeops.maintenance/unproven"
# The labels of the writes that many tests aim at.
NODE_PATCH, RESET = f"cluster PATCH nodes/{NODE}", "bmc POST Systems/1/Actions/ComputerSystem.Reset"
IPMI_RESET = "bmc POST chassis/hard-reset"


class Drain(Occupied):
    """Two nodes and a witness. On one are the VMs, and a pod under a budget."""

    def __init__(self, site: Site, vms: Mapping[str, str], pods: int = 1) -> None:
        super().__init__(site, NODE, "management", vms, pods, {"ShutdownAndRestartAfterDisable": HOME})
        site.add_node("node-b", "management")
        site.add_node("witness", "witness")

    def marks(self) -> Json:
        return self.site.node(NODE)["metadata"].get("annotations", {})

    def faults(self, finished: bool) -> list[str]:
        return [*super().faults(finished), *self._faults_of_the_node(finished)]

    def _may_stay(self, finished: bool) -> set[str]:
        return {FINISHED}

    def _faults_of_the_node(self, finished: bool) -> list[str]:
        spec, marks = self.site.node(NODE)["spec"], self.marks()
        return [
            *unless(spec in ({}, {"taints": [UNREACHABLE]}, {"taints": [NOT_READY]}), f"the node is left with {spec}"),
            *unless(marks.keys() <= self._may_stay(finished), f"the node is left with {marks}"),
            *unless(not finished or CHANGE in marks.get(FINISHED, ""), "the change is not recorded as finished"),
        ]

    def unsettled(self, finished: bool) -> list[str]:
        """Restore does not wait for a node that is booting."""
        node = self.site.node(NODE)
        return [*super().unsettled(finished), *unless(is_true(node) and not node["spec"], "the node is not back")]


class Harvester(Drain):
    """Harvester's controller evicts the pod."""

    def __init__(self, site: Site) -> None:
        super().__init__(site, {"camera-gpu": VMS["camera-gpu"]})
        site.plane.install_crds([harvester.DEFINITION])
        self.controller = harvester.HarvesterDrain(site.api).start()
        self.callback(self.controller.stop)

    def faults(self, finished: bool) -> list[str]:
        return [*super().faults(finished), *unless(not self.controller.refused, "Harvester refused a request")]


class Manual(Drain):
    """A VM that boots only when it is asked to."""

    def __init__(self, site: Site) -> None:
        super().__init__(site, {"camera-gpu": VMS["camera-gpu"]}, pods=0)
        self.run_strategy = "Manual"
        site.api.patch(path_to(site.vm("camera-gpu")), {"spec": {"runStrategy": self.run_strategy}})


class Returned(Drain):
    """A VM that migrates back, and a node that is then watched before its maintenance ends."""

    def __init__(self, site: Site) -> None:
        super().__init__(site, {"router": "Migrate"}, pods=0)
        self._fates["Migrate"] = HOME
        self.variables |= {"maintain_return_vms": True, "maintain_soak": 1}

    def stall(self, stalled: bool) -> None:
        """Restore waits for the way back."""

    def _most_migrations(self) -> int:
        return 2 * self.rounds

    def _may_stay(self, finished: bool) -> set[str]:
        """Restore does not stand in for the soak, so the next run must still know that it is owed."""
        return {FINISHED} if finished else {FINISHED, UNPROVEN}

    def faults(self, finished: bool) -> list[str]:
        tied = self.site.vmi("router")["spec"].get("nodeSelector")
        return [*super().faults(finished), *unless(not tied, "the instance is left tied to a node")]


class Parked(Drain):
    """An empty node that a finished job leaves out of service."""

    def __init__(self, site: Site) -> None:
        super().__init__(site, {}, pods=0)
        self.variables["maintain_park"] = True

    def _faults_of_the_node(self, finished: bool) -> list[str]:
        if not finished:
            return super()._faults_of_the_node(finished)
        record = json.loads(self.marks().get(STATE, "{}"))
        return [
            *unless(self.site.node(NODE)["spec"].get("unschedulable"), "the node is in service"),
            *unless(record.get("parked"), f"the node is left with {record}"),
            # A killed restore leaves its name, which maintain has no cause to touch.
            *unless(self.rounds > 1 or not record.get("holder"), "a run still holds the node"),
        ]

    def unsettled(self, finished: bool) -> list[str]:
        return [] if finished else super().unsettled(finished)


class Kured(Drain):
    """An empty node, in a cluster where kured must be kept from rebooting another."""

    def __init__(self, site: Site) -> None:
        super().__init__(site, {}, pods=0)
        site.add(stock_tools.kured())

    def faults(self, finished: bool) -> list[str]:
        return [*super().faults(finished), *unless(self._lock() is None, "kured's lock is left")]

    def too_early(self, call: Call) -> list[str]:
        locked = stock_tools.acquired(self._lock(), "node-b") is None
        if call.label == NODE_PATCH and call.spec.get("unschedulable"):
            return unless(locked, "the node was cordoned while kured could reboot another")
        gives_back = locked and call.label == "cluster PATCH daemonsets/kured"
        return unless(not (gives_back and self.site.node(NODE)["spec"]), "kured got its lock before the node was back")

    def _lock(self) -> str | None:
        return self.site.api.get(stock_tools.KURED)["metadata"].get("annotations", {}).get(stock_tools.LOCK)


class Reset(Drain, ABC):
    """`reset` is what the BMC's record calls the requests of the one reset that it may get."""

    reset: tuple[str, ...]

    @abstractmethod
    def received(self) -> list[str]: ...

    def reset_in_doubt(self) -> bool:
        return bool(json.loads(self.marks().get(STATE, "{}")).get("reboot")) and not self.received()

    def faults(self, finished: bool) -> list[str]:
        received, allowed = self.received(), [[*self.reset] * times for times in range(self.rounds + 1)]
        return [
            *super().faults(finished),
            *unless(received in allowed, f"the BMC received {received}"),
            *unless(received or FINISHED not in self.marks(), "the change is recorded as finished without a reset"),
        ]

    def _reboot(self) -> None:
        self._note_if_in_service()
        self.site.kubelet.reboot(NODE)

    def _note_if_in_service(self) -> None:
        if node := self.site.node(NODE):
            emptied = node["spec"].get("unschedulable") and not self.site.pods(on=NODE)
            self._breaches += unless(emptied, "the node was reset while it was in service")

    def _through(self, bmc: Json) -> None:
        self.site.kubelet.boot_seconds = 0.2
        self.variables |= {"maintain_action": "reboot", "maintain_bmc": bmc}
        self.variables |= {"maintain_restart": "force", "maintain_lockdown": False}


class Reboot(Reset):
    """A VM of each strategy, and a reset over Redfish."""

    reset = ("ForceRestart",)

    def __init__(self, site: Site, vms: Mapping[str, str] = VMS, pods: int = 1) -> None:
        super().__init__(site, vms, pods)
        self.bmc = RedfishBmc(site.plane.authority, on_reset=self._reboot)
        self.callback(self.bmc.stop)
        self._through(self.bmc.options | {"address": self._behind_proxy("bmc", self.bmc.url, site.plane.authority)})

    def received(self) -> list[str]:
        return self.bmc.resets


class PowerCycle(Reboot):
    """An empty node that may be powered off, which makes its reset two requests."""

    reset = ("ForceOff", "On")

    def __init__(self, site: Site) -> None:
        super().__init__(site, {}, pods=0)
        self.variables["maintain_disable_power_off"] = False
        self.bmc.on_reset = lambda: site.kubelet.boot(NODE)
        self.bmc.misbehave("POST", self._follow_the_power, times=2 * len(self.reset))

    def faults(self, finished: bool) -> list[str]:
        return [*super().faults(finished), *unless(self.bmc.system["PowerState"] == "On", "the machine is left off")]

    def _follow_the_power(self, request: Request, handle: Callable[[], Reply]) -> Reply:
        reply = handle()
        if self.bmc.system["PowerState"] == "Off":
            self._note_if_in_service()
            self.site.kubelet.halt(NODE)
        return reply


class Rescue(Reboot):
    """An empty node whose shutdown hangs, until it is reset."""

    reset = ("GracefulRestart", "ForceRestart")

    def __init__(self, site: Site) -> None:
        super().__init__(site, {}, pods=0)
        self.variables |= {"maintain_restart": "graceful", "maintain_boot_timeout": 2}
        self.bmc.on_reset = self._hang_or_boot

    def rescue_in_doubt(self) -> bool:
        """Whether the Node says that the rescue is used, though the BMC has not received it."""
        return bool(json.loads(self.marks().get(STATE, "{}")).get("rescued")) and "ForceRestart" not in self.received()

    def _hang_or_boot(self) -> None:
        self._note_if_in_service()
        (self.site.kubelet.boot if self.received()[-1] == "ForceRestart" else self.site.kubelet.halt)(NODE)


class Ipmi(Reset):
    """An empty node, and a reset over IPMI."""

    reset = ("hard-reset",)

    def __init__(self, site: Site, folder: Path) -> None:
        super().__init__(site, {}, pods=0)
        self._received: list[str] = []
        chassis = WebServer(self._control)
        self.callback(chassis.stop)
        front = IpmiFront(folder, self._behind_proxy("bmc", chassis.url))
        self.callback(front.stop)
        self._through(front.options)

    def received(self) -> list[str]:
        return self._received

    def _control(self, request: Request) -> Reply:
        self._received.append(request.path.rpartition("/")[2])
        self._reboot()
        return Reply(204)
