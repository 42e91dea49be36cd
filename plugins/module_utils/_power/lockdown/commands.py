"""Running the host's programs."""

from __future__ import annotations

import subprocess

from .identity import LockdownError


def run(command: list[str], timeout: float) -> str:
    """Returns its output, and raises if it fails."""
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        raise LockdownError(f"{' '.join(command)} did not end within {timeout:.0f} s. Raise timeout.") from None
    if done.returncode:
        raise LockdownError(f"{' '.join(command)} failed: {done.stderr.strip()} See the host's journal.")
    return done.stdout
