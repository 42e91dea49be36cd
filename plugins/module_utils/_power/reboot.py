"""A whole reboot in one task: both halves, joined on the controller."""

from __future__ import annotations

import time

from .._core.data import Json
from .._core.errors import Cancelled, MaintenanceError
from .._core.run import Run
from . import host as hosts
from .control import Control
from .host_access import Host


def reboot(host: Host, options: Json, run: Run) -> Json:
    run.result.update(boot_id=None, confirmed=False, evidence=[], reset_type=None)
    control = Control(options, run)
    if (expected := control.check()).uses_host:
        hosts.check(host, expected, options, run)
    ticket = control.begin()
    before = hosts.Before()
    if ticket.uses_host:
        try:
            before = hosts.prepare(host, ticket, options, run, still_due=lambda: control.still_due(ticket))
        except Cancelled:
            raise
        except MaintenanceError as error:
            raise control.withdrawn(ticket, error) from None
    if ticket.reset and not ticket.in_band:
        control.reset(ticket, before.locked_until - time.time() if before.locked_until else None)
    if options["node"]:
        return control.prove(ticket)
    if run.check_mode:
        return {}
    proof = hosts.await_boot(host, ticket, before, run, control.glance)
    return proof | {"evidence": proof["evidence"] + control.bmc_evidence()}
