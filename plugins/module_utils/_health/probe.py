"""What every sort of health check has in common: it can be asked at any time, and answers from what it has seen."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Protocol

from .._core.bounded import bounded, in_background
from .._core.errors import Finding, MaintenanceError
from .._core.run import Run

REPAIR = "Repair it, or correct the check."
REQUEST_TIMEOUT = 10.0
# A soak fails when this many of its last `_REMEMBERED` requests were lost, in a row or not.
_MOST_LOST, _REMEMBERED = 3, 60
# After a lost request, a soak needs this many answers in a row before it ends.
_ANSWERS_AFTER_A_LOSS = 5
_PAUSE = 1.0


@dataclass(frozen=True, slots=True)
class Symptom:
    finding: Finding
    # The truth is not known just now. That is not health, and not yet a relapse.
    doubtful: bool = False


@dataclass(frozen=True, slots=True)
class Soak:
    """On the monotonic clock."""

    began: float
    ends: float


class Probe(Protocol):
    def symptoms(self, soak: Soak | None) -> list[Symptom]:
        """Once a soak's time is up, only an answer that is newer than its end counts as health."""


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
        # For each of the last requests, when it was sent and whether it was lost.
        self._requests: deque[tuple[float, bool]] = deque(maxlen=_REMEMBERED)
        self._findings: list[Finding] = []
        self._answered_at = -math.inf
        self._asking: tuple[float, Future[list[Finding]]] | None = self._start()

    def symptoms(self, soak: Soak | None) -> list[Symptom]:
        # The first answer is waited for, so that even the shortest timeout can say what is wrong.
        if self._asking and (self._asking[1].done() or not self._requests):
            self._take(*self._asking)
        asked_at, was_lost = self._requests[-1]
        now = time.monotonic()
        outdated = soak is not None and asked_at < soak.ends <= now and not self._findings
        if not self._asking and (outdated or now - self._answered_at >= _PAUSE):
            self._asking = self._start()
        if soak is None or (self._findings and not was_lost):
            return [Symptom(finding) for finding in self._findings]
        losses = [lost for sent, lost in self._requests if sent >= soak.began]
        if was_lost and sum(losses) >= _MOST_LOST:
            count = f" That is {sum(losses)} of the last {len(losses)} requests."
            return [Symptom(replace(finding, message=finding.message + count)) for finding in self._findings]
        if was_lost:
            return [Symptom(finding, doubtful=True) for finding in self._findings]
        if outdated or any(losses[-_ANSWERS_AFTER_A_LOSS:]):
            due = Finding("answer_due", self._subject, "A fresh answer is due.", "Run it again.")
            return [Symptom(due, doubtful=True)]
        return []

    def _start(self) -> tuple[float, Future[list[Finding]]]:
        overdue = Lost("It gave no answer in time. Check the server, the network and any proxy.")
        began, answer = time.monotonic(), in_background(lambda: bounded(self._run, self._ask, REQUEST_TIMEOUT, overdue))
        answer.add_done_callback(lambda _: self._run.wake())
        return began, answer

    def _take(self, asked_at: float, answer: Future[list[Finding]]) -> None:
        try:
            self._findings, lost = answer.result(), False
        except Lost as error:
            self._findings, lost = [finding_of(error, "no_answer", self._subject)], True
        self._requests.append((asked_at, lost))
        self._asking, self._answered_at = None, time.monotonic()
