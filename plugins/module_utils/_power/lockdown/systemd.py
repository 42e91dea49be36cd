"""Asking systemd about units, and stopping and starting them."""

from __future__ import annotations

import os
import shutil

from .commands import run


def is_running() -> bool:
    return bool(shutil.which("systemctl")) and os.path.isdir("/run/systemd/system")


def is_stopping() -> bool:
    """Whether the system has begun to shut down."""
    return "SystemState=stopping" in run(["systemctl", "show", "--property=SystemState", "--"], 30)


def states_of(names: list[str]) -> dict[str, set[str]]:
    """Each unit's LoadState and ActiveState, as in ActiveState=failed."""
    if not names:
        return {}
    shown = run(["systemctl", "show", "--property=LoadState,ActiveState", "--", *names], 30).split("\n\n")
    return {name: set(shown[index].split()) for index, name in enumerate(names)}


def stop(names: list[str], timeout: float) -> None:
    if names:
        run(["systemctl", "stop", "--", *names], timeout)


def start(names: list[str]) -> None:
    if names:
        run(["systemctl", "start", "--no-block", "--", *names], 60)
