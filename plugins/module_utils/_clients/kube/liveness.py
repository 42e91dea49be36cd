"""The one rule for whether another run lives: it keeps changing a heartbeat, and we keep asking for it."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from ..._core.crowd import spaced
from ..._core.run import Run

POLL = 0.5
# Answers that are further apart than this show a link or a server that stalled, perhaps for the holder too.
_LONGEST_GAP = 5.0


class SilenceTimer:
    """For how long a heartbeat has stood still, on our own clock, while the cluster kept answering."""

    def __init__(self) -> None:
        self._heartbeat: object = None
        self._since = self._answered_at = -math.inf

    def observe(self, heartbeat: object) -> float:
        """Takes the heartbeat from an answer that has just come, never from a watch. Gives the seconds of silence."""
        now = time.monotonic()
        if heartbeat != self._heartbeat or now - self._answered_at > spaced(_LONGEST_GAP):
            self._heartbeat, self._since = heartbeat, now
        self._answered_at = now
        return now - self._since


def shows_life(run: Run, who: str, first: object, read: Callable[[], object], term: float) -> bool:
    """Whether `read` gives another heartbeat than `first` before that has stood still for `term` seconds."""
    timer, heartbeat = SilenceTimer(), first

    def undecided() -> list[str]:
        nonlocal heartbeat
        heartbeat = read()
        if heartbeat != first or timer.observe(heartbeat) > term:
            return []
        return [f"{who} to show whether it still lives"]

    with run.overtime(3 * term):
        run.wait(undecided, poll=POLL, remedy="The cluster answers too seldom to tell. Run it again.")
    return heartbeat != first
