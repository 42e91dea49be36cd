"""One process may work on hundreds of sites, in a thread or two each. Waiting must not then use up its one core."""

from __future__ import annotations

import sys
import threading

# Up to this many threads, every interval is as it is written.
_FEW = 100
_SWITCH = sys.getswitchinterval()


def spaced(seconds: float, few: int = _FEW) -> float:
    """An interval that each thread repeats, stretched so that all together repeat it no more often than `few` do."""
    return seconds * max(1.0, threading.active_count() / few)


def ease_switching() -> None:
    """A thread that waits for the interpreter wakes once in every switch interval, only to find it taken."""
    sys.setswitchinterval(spaced(_SWITCH, few=20))
