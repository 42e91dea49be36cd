"""What one step of a reboot tells the next. It holds no text, which a short password could mask in part."""

from __future__ import annotations

from dataclasses import dataclass, fields

from .._core.data import Json
from .._core.errors import MaintenanceError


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
    forced: bool = False
    disable_power_off: bool = True


def ticket_from(given: Json | None) -> Ticket:
    if not given or {name: type(value) for name, value in given.items()} != {
        item.name: type(item.default) for item in fields(Ticket)
    }:
        raise MaintenanceError("This step needs the ticket that an earlier step of reboot_step returned, unchanged.")
    return Ticket(**given)
