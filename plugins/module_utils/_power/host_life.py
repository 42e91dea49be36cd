"""What a host's own connection shows of a machine that is not back."""

from __future__ import annotations

import contextlib

from .._core.errors import TimedOut
from .._core.run import Run
from .host import boot_of
from .host_access import Host, Silent, refuses_login
from .lockdown.identity import identity
from .rescue_rules import Life

_SYSTEM_STATES = {"stopping": Life.STOPPING, "running": Life.RUNNING, "degraded": Life.RUNNING}


def life_of(host: Host, old_boot: str) -> Life:
    """Without an `old_boot`, any boot counts as new."""
    try:
        boot = boot_of(host)
    except Silent as error:
        return Life.REFUSES if refuses_login(error) else Life.SILENT
    if boot.id == identity()["boot_id"]:
        # A local connection says nothing of the machine.
        return Life.UNKNOWN
    if boot.id != old_boot:
        return Life.NEW_BOOT
    with contextlib.suppress(Silent):
        said = host.shell("systemctl show --property=SystemState").output
        return next((life for state, life in _SYSTEM_STATES.items() if f"SystemState={state}" in said), Life.OLD_BOOT)
    return Life.OLD_BOOT


def await_answer(host: Host, patience: float, run: Run) -> bool:
    def pending() -> list[str]:
        return [f"{host.label} to answer after its reboot"] if life_of(host, "") in (Life.SILENT, Life.REFUSES) else []

    try:
        run.wait(pending, timeout=patience, poll=2.0)
    except TimedOut:
        return False
    return True
