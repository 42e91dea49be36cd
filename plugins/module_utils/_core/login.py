"""Who runs this process, for the records. It is what the environment says, and so no proof."""

from __future__ import annotations

import contextlib
import getpass
import os
import re
from pathlib import Path


def login() -> str:
    """The person behind sudo, or the account with the systemd unit that has started it."""
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        # A container's user often has no name.
        user = str(os.getuid())
    # A person comes first, as a terminal may itself be a service.
    if (person := os.environ.get("SUDO_USER") or os.environ.get("DOAS_USER")) and person != user:
        return f"{person} (as {user})"
    return f"{user} ({unit})" if (unit := _unit()) else user


def _unit() -> str:
    """systemd names the timer from version 252 on."""
    if unit := os.environ.get("TRIGGER_UNIT"):
        return unit
    with contextlib.suppress(OSError):
        if os.environ.get("INVOCATION_ID") and not os.environ.get("TERM"):
            found = re.search(r"/([^/\n]+\.service)$", Path("/proc/self/cgroup").read_text(), re.M)
            return found[1] if found else ""
    return ""
