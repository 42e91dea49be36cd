"""Telling the controller from a host.

This whole package runs on hosts: it keeps to Python 3.9 and the standard library, so it cannot import the core.
"""

from __future__ import annotations

import os
from pathlib import Path

BOOT_ID = "/proc/sys/kernel/random/boot_id"


class LockdownError(Exception):
    """Fails the task with this message."""


def identity() -> dict[str, str]:
    """Empty texts on a system that is not Linux."""
    try:
        return {"boot_id": Path(BOOT_ID).read_text().strip(), "network": os.readlink("/proc/self/ns/net")}
    except OSError:
        return {"boot_id": "", "network": ""}


def is_controller(controller: dict[str, str]) -> bool:
    """Whether the controller's network is ours, or hangs off ours, as that of a pod on this node does."""
    ours = identity()
    if ours["boot_id"] != controller["boot_id"]:
        return False
    try:
        machine = os.readlink("/proc/1/ns/net")
    except OSError:
        machine = ""
    return ours["network"] in (controller["network"], machine)
