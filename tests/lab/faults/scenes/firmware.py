"""A node's firmware: the BMC's own, which needs the BMC restarted, and a BIOS that waits for the node's reset."""

from __future__ import annotations

import json
from dataclasses import replace

from ...redfish_updates import BLUEFIELD, Images, UpdateService
from ...site import Site
from ..proxy import Call
from .base import unless
from .nodes import NODE, STATE, Reboot

UPDATE = "bmc POST UpdateService/Actions/UpdateService.SimpleUpdate"
BMC_RESET = "bmc POST Managers/1/Actions/Manager.Reset"
PARTS = ["BMC", "BIOS"]


class Firmware(Reboot):
    def __init__(self, site: Site) -> None:
        super().__init__(site, {}, pods=0)
        self.service, images = UpdateService(self.bmc, replace(BLUEFIELD, insists_on=())), Images()
        self.callback(images.stop)
        self.variables["maintain_firmware"] = [images.entry(part) for part in PARTS]

    def in_doubt(self) -> bool:
        """Whether the Node holds the intent of a request that the BMC has not received."""
        flashed = [flash.part for flash in self.service.flashes]
        return any(
            (entry["state"] == "sending" and entry["component"] not in flashed)
            or (entry["state"] == "bmc_restarted" and not self.service.bmc_resets)
            for entry in json.loads(self.marks().get(STATE, "{}")).get("firmware", {}).values()
        )

    def faults(self, finished: bool) -> list[str]:
        versions, restarts = [self.service.versions[part] for part in PARTS], self.service.bmc_resets
        flashed = [flash.part for flash in self.service.flashes]
        return [
            *super().faults(finished),
            *unless(len(flashed) == len(set(flashed)), f"the BMC received the images {flashed}"),
            *unless(len(restarts) <= 1, f"the BMC itself received {restarts}"),
            *unless(not finished or versions == ["2.0", "2.0"], f"the firmware is at {versions}"),
        ]

    def too_early(self, call: Call) -> list[str]:
        cordoned = call.label != UPDATE or self.site.node(NODE)["spec"].get("unschedulable")
        return unless(cordoned, "an image was sent while the node was in service")
