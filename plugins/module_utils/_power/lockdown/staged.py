"""A staged ostree or bootc deployment. Its boot entry is written by a unit's stop action, which a reset skips."""

from __future__ import annotations

import os

from . import systemd
from .identity import LockdownError

_FINALIZERS = {
    "/run/ostree/staged-deployment": "ostree-finalize-staged.service",
    "/run/composefs/staged-deployment": "bootc-finalize-staged.service",
}


def finalizers() -> list[str]:
    """The units that must be stopped before a hard reset. Raises if a staged deployment has none that runs."""
    # A locked deployment is meant not to be booted, and a clean shutdown leaves it out too.
    units = [
        unit for file, unit in _FINALIZERS.items() if os.path.exists(file) and not os.path.exists(f"{file}-locked")
    ]
    states = systemd.states_of(units) if systemd.is_running() else {}
    if idle := [unit for unit in units if "ActiveState=active" not in states.get(unit, ())]:
        raise LockdownError(
            f"A hard reset would discard the host's staged deployment, as {idle[0]} is not active and so cannot "
            "finalize it. Start that unit, or stage the update again."
        )
    return units


def finalize(units: list[str], timeout: float) -> None:
    systemd.stop(units, timeout)
    # systemctl succeeds even if the stop action fails.
    if failed := [unit for unit, state in systemd.states_of(units).items() if "ActiveState=inactive" not in state]:
        raise LockdownError(
            f"The staged deployment could not be finalized, so the host would boot its old image. "
            f"See journalctl -u {failed[0]}, and stage the update again."
        )
