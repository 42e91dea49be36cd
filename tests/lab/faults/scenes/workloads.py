"""The VMs and the pod on a node that is to be emptied, and what may become of them."""

from __future__ import annotations

from collections.abc import Mapping

from ... import harvester, manifests
from ...kubelet import is_true
from ...kubevirt import ENDED, VERSION, phase
from ...site import Site
from .base import Scene, unless

HOME, AWAY, OFF = "on its node", "on another node", "off"
PARKED = "parked"


class Occupied(Scene):
    """`fates` says where a finished job leaves the VMs of each strategy, if not on another node.

    The node is the cluster's only one at first, so that everything lands there.
    """

    run_strategy = "Always"

    def __init__(
        self, site: Site, node: str, role: str, vms: Mapping[str, str], pods: int, fates: Mapping[str, str]
    ) -> None:
        super().__init__(site.plane, node)
        self.site, self.vms, self._pods = site, dict(vms), pods
        self._fates = {"Shutdown": OFF, **fates}
        site.add_node(node, role)
        shop = [manifests.workload("StatefulSet", "shop", pods), manifests.budget("shop", maxUnavailable=1)]
        parked = manifests.vm(PARKED, "ShutdownAndRestartAfterDisable", "Halted")
        site.add(parked, *(manifests.vm(name, strategy) for name, strategy in vms.items()), *(shop if pods else ()))
        self._migration_seconds = site.kubevirt.migration_seconds

    def stall(self, stalled: bool) -> None:
        self.site.kubevirt.migration_seconds = 3600 if stalled else self._migration_seconds
        self.site.kubevirt.wake()

    def faults(self, finished: bool) -> list[str]:
        migrations = self.site.api.list(f"/apis/{VERSION}/virtualmachineinstancemigrations")
        live = [m for m in migrations if phase(m) not in ENDED and "deletionTimestamp" not in m["metadata"]]
        return [
            *super().faults(finished),
            *unless("killed" not in self.site.kubevirt.events(), "a guest was killed"),
            *unless(finished or not live, "a migration is left running"),
            *unless(self.site.vm(PARKED)["spec"]["runStrategy"] == "Halted", "a VM that was off is switched on"),
            *(f"{name} {fault}" for name in self.vms for fault in self._vm_faults(name, finished)),
        ]

    def unsettled(self, finished: bool) -> list[str]:
        shop = [pod for pod in self.site.pods() if pod["metadata"]["labels"].get("app") == "shop"]
        hosts = [pod["spec"]["nodeName"] for pod in shop if is_true(pod) and "deletionTimestamp" not in pod["metadata"]]
        places = {name: self._place_of(name) for name in self.vms}
        return [
            *unless(len(hosts) == self._pods, "a pod does not run"),
            *unless(not finished or self.node not in hosts, "a pod never left the node"),
            *(f"{name} is {place}" for name, place in places.items() if place not in self._places(name, finished)),
        ]

    def _most_migrations(self) -> int:
        return 1

    def _place_of(self, name: str) -> str:
        return {None: OFF, self.node: HOME}.get(self.site.host_of(name), AWAY)

    def _places(self, name: str, finished: bool) -> tuple[str, ...]:
        if finished:
            return (self._fates.get(self.vms[name], AWAY),)
        # Its owner has asked that it stay off once it is stopped.
        stays_off = self.vms[name] == "Shutdown" and self.site.vm(name)["spec"]["runStrategy"] == "Halted"
        return (OFF,) if stays_off else (HOME, AWAY)

    def _vm_faults(self, name: str, finished: bool) -> list[str]:
        vm, events = self.site.vm(name), self.site.kubevirt.events(name)
        marks = vm["metadata"].get("annotations", {}).keys() - {harvester.RUN_STRATEGY}
        wanted = "Halted" if OFF in self._places(name, finished) else self.run_strategy
        return [
            *unless(vm["spec"]["runStrategy"] == wanted, f"is left {vm['spec']['runStrategy']}"),
            *unless(events.count("stopped") <= self.rounds * (self.vms[name] != "Migrate"), f"was {events}"),
            *unless(events.count("migrated") <= self._most_migrations(), f"was {events}"),
            *unless(not marks, f"is left with {marks}"),
            *unless("nodeSelector" not in vm["spec"]["template"]["spec"], "is left tied to a node"),
        ]
