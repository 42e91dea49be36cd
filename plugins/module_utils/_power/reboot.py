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
    ticket, before = control.begin(), hosts.Before()
    try:
        if ticket.uses_host:
            before = hosts.prepare(host, ticket, options, run, still_due=lambda: control.still_due(ticket))
    except Cancelled:
        raise
    except MaintenanceError as error:
        raise control.withdrawn(ticket, error) from None
    proof = control.finish(ticket, before.locked_until - time.time() if before.locked_until else None)
    if not (options["node"] or run.check_mode):
        proof = hosts.await_boot(host, ticket, before, run, control.glance)
        proof["evidence"] += control.bmc_evidence()
    return proof
