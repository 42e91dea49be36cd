"""A whole reboot in one task: both halves, joined on the controller."""

from __future__ import annotations

import time

from .._core.data import Json
from .._core.errors import Cancelled, MaintenanceError
from .._core.run import Run
from . import host as hosts
from .control import Control
from .host_access import Host
from .order import BEFORE_THE_RESET, Part, parts_of


def reboot(host: Host, options: Json, run: Run) -> Json:
    run.result.update(boot_id=None, confirmed=False, evidence=[], reset_type=None)
    control = Control(options, run)
    if (expected := control.check()).uses_host:
        hosts.check(host, expected, options, run)
    ticket, before, proof = control.begin(), hosts.Before(), {}
    for part in parts_of(ticket, has_node=bool(options["node"])):
        try:
            if part is Part.PREPARE_HOST:
                before = hosts.prepare(host, ticket, options, run, still_due=lambda: control.still_due(ticket))
            elif part is Part.RESET:
                proof = control.finish(ticket, before.locked_until - time.time() if before.locked_until else None)
            elif not run.check_mode:
                proof = hosts.await_boot(host, ticket, before, run, control.glance)
                proof["evidence"] += control.bmc_evidence()
        except MaintenanceError as error:
            if part in BEFORE_THE_RESET and not isinstance(error, Cancelled):
                raise control.withdrawn(ticket, error) from None
            raise
    return proof
