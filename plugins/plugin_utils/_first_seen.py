"""What the tasks of one playbook run must agree on, though each has a process of its own."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os

from ansible import constants


def first_seen(subject: str, value: str) -> str:
    """Kept in the folder that Ansible makes for the run. A link is made whole or not at all, so forks cannot race."""
    name = hashlib.sha256(os.fsencode(subject)).hexdigest()
    link = os.path.join(constants.DEFAULT_LOCAL_TMP, f"edgeops-{name}")  # type: ignore[attr-defined]
    with contextlib.suppress(OSError):
        os.symlink(json.dumps(value), link)
    # A full disk must not stop work on a node that is half drained.
    with contextlib.suppress(OSError):
        return str(json.loads(os.readlink(link)))
    return value
