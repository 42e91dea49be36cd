"""Counts a run's writes to every system, and ends the run at one of them."""

from __future__ import annotations

import json
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from .proxy import Answer, Call, Forward

BEFORE, AFTER = "before", "after"
EVENT = "cluster POST events"
BEAT = "edgeops.maintenance/beat"


@dataclass(frozen=True)
class Cut:
    """At the `number`th write with this label that takes effect. Refused tries, whose count varies, are left out."""

    moment: str
    label: str
    number: int = 1

    def __str__(self) -> str:
        return f"{self.moment} {self.label} {self.number}"


class Cutter:
    """A meddler. Writes pass one at a time, and nothing at all passes once the run is cut."""

    def __init__(self, cut: Cut | None = None, kill: Callable[[], None] = lambda: None) -> None:
        self.writes: Counter[str] = Counter()
        self.has_cut = False
        self._cut = cut
        self._kill = kill
        self._one_at_a_time = threading.Lock()

    def __call__(self, call: Call, forward: Forward) -> Answer | None:
        # How many Events tell of the steps depends on their pace, and no run reads one.
        if not call.writes or _is_a_sign_of_life(call) or call.label == EVENT:
            return self._pass(call, forward)
        with self._one_at_a_time:
            if call.system == "store":
                return self._on_disk(call)
            if self._ends(BEFORE, call):
                return None
            answer = forward(call)
            return None if answer and answer.status < 300 and self._ends(AFTER, call) else answer

    def _pass(self, call: Call, forward: Forward) -> Answer | None:
        return None if self.has_cut else forward(call)

    def _on_disk(self, call: Call) -> Answer | None:
        return None if self._ends(call.target.partition("?")[2], call) else Answer(204)

    def _ends(self, moment: str, call: Call) -> bool:
        if not self.has_cut:
            self.has_cut = self._cut == Cut(moment, call.label, self.writes[call.label] + 1)
            self.writes[call.label] += moment == AFTER
            if self.has_cut:
                self._kill()
        return self.has_cut


class Once(Cutter):
    """Does something else at the cut, and lets the run go on."""

    def _ends(self, moment: str, call: Call) -> bool:
        super()._ends(moment, call)
        return False

    def _pass(self, call: Call, forward: Forward) -> Answer | None:
        return forward(call)


class LosesOneReply(Once):
    """The write at the cut takes effect, its connection drops, and the run lives on."""

    def _ends(self, moment: str, call: Call) -> bool:
        had_cut = self.has_cut
        super()._ends(moment, call)
        return self.has_cut and not had_cut


def _is_a_sign_of_life(call: Call) -> bool:
    """A Lease's renewal, or a hold's beat. By a timer, so only a slow run does it. It changes nothing but the time."""
    return call.method == "PATCH" and is_a_sign_of_life(json.loads(call.body or "{}"))


def is_a_sign_of_life(patch: object) -> bool:
    if not isinstance(patch, dict):
        return False
    beats = patch.get("metadata", {}).get("annotations", {})
    return (beats.keys() == {BEAT} and bool(beats[BEAT])) or (patch.get("spec") or {}).keys() == {"renewTime"}
