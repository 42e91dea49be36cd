"""What one step of a reboot tells the next. It holds no text, which a short password could mask in part."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, fields, replace

from .._core.data import Json
from .._core.errors import Finding, MaintenanceError


@dataclass(frozen=True, slots=True)
class Ticket:
    # False when the reset is, or may be, on its way already.
    reset: bool = False
    claim: int = 0
    in_band: bool = False
    lockdown: bool = False
    stop_containers: bool = False
    # Whether anything has to run on the host, and whether the reset goes ahead if the host does not answer.
    uses_host: bool = False
    host_may_be_silent: bool = False
    # A host that does not answer is taken to hang, and so gets a forced reset.
    force_if_silent: bool = False
    forced: bool = False
    graceful: bool = False
    # The API server, as this run reaches it, goes away with the lockdown.
    serves_api: bool = False
    disable_power_off: bool = True
    # The boot of the machine that talks to the BMC and the cluster.
    driven_from: int = 0

    def for_silent_host(self) -> Ticket:
        """What is left when the host has not answered: only its BMC can restart it."""
        return replace(self, in_band=False, lockdown=False, graceful=self.graceful and not self.force_if_silent)


def boot_number(boot_id: str) -> int:
    return int.from_bytes(hashlib.sha256(boot_id.encode()).digest()[:6])


def drives_itself(target: str) -> Finding:
    message = "The tasks that reach the BMC and the cluster run on it, and would end with its reboot."
    return Finding("drives_itself", target, message, "Run from another machine, or give this host another bastion.")


def ticket_from(given: Json | None) -> Ticket:
    if not given or {name: type(value) for name, value in given.items()} != {
        item.name: type(item.default) for item in fields(Ticket)
    }:
        raise MaintenanceError("This step needs the ticket that an earlier step of reboot_step returned, unchanged.")
    return Ticket(**given)
