"""What every sort of health check has in common: it can be asked at any time, and answers from what it has seen."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Protocol

from .._core.bounded import bounded, in_background
from .._core.errors import Finding, MaintenanceError
from .._core.run import Run

REQUEST_TIMEOUT = 10.0
_LOST_IN_A_ROW = 3
_PAUSE = 1.0


@dataclass(frozen=True, slots=True)
class Symptom:
    finding: Finding
    # The truth is not known just now. That is not health, and not yet a relapse.
    doubtful: bool = False


class Probe(Protocol):
    def symptoms(self, since: float) -> list[Symptom]:
        """What was last seen before the monotonic time `since` no longer counts as health."""


class Lost(MaintenanceError):
    """A request got no answer that says anything about health."""


def finding_of(error: MaintenanceError, code: str, subject: str) -> Finding:
    """The last sentence of an error is its remedy."""
    message, _, remedy = str(error).rpartition(". ")
    return Finding(code, subject, f"{message}.", remedy) if message else Finding(code, subject, remedy, "Run it again.")


class Polled:
    """Asks again and again in the background, so that a slow server delays no other check."""

    def __init__(self, subject: str, ask: Callable[[], list[Finding]], run: Run) -> None:
        self._subject, self._ask, self._run = subject, ask, run
        self._lost = 0
        self._symptoms: list[Symptom] = []
        # When the question that was last answered was asked, and when its answer came.
        self._asked_at = self._answered_at = -1.0
        self._asking: tuple[float, Future[list[Finding]]] | None = self._start()

    def symptoms(self, since: float) -> list[Symptom]:
        # The first answer is waited for, so that even the shortest timeout can say what is wrong.
        if self._asking and (self._asking[1].done() or self._asked_at < 0):
            self._take(*self._asking)
        outdated = self._asked_at < since and not self._symptoms
        if not self._asking and (outdated or time.monotonic() - self._answered_at >= _PAUSE):
            self._asking = self._start()
        if outdated:
            return [Symptom(Finding("answer_due", self._subject, "Its last answer is due.", "Run it again."), True)]
        return self._symptoms

    def _start(self) -> tuple[float, Future[list[Finding]]]:
        overdue = Lost("It gave no answer in time. Check the server, the network and any proxy.")
        began, answer = time.monotonic(), in_background(lambda: bounded(self._run, self._ask, REQUEST_TIMEOUT, overdue))
        answer.add_done_callback(lambda _: self._run.wake())
        return began, answer

    def _take(self, asked_at: float, answer: Future[list[Finding]]) -> None:
        try:
            self._symptoms, self._lost = [Symptom(finding) for finding in answer.result()], 0
        except Lost as error:
            self._lost += 1
            finding = finding_of(error, "no_answer", self._subject)
            self._symptoms = [Symptom(finding, doubtful=self._lost < _LOST_IN_A_ROW)]
        self._asking, self._asked_at, self._answered_at = None, asked_at, time.monotonic()
