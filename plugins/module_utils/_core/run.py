"""One task's context: its deadline, its only wait loop, its progress lines and its action log."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from .crowd import spaced
from .data import Json, listing, timestamp
from .errors import Cancelled, Finding, MaintenanceError, TimedOut
from .masking import Masker

T = TypeVar("T")

_CANCEL_CHECK = 0.25
# News comes in bursts, and one look at a whole burst costs less than a look at each event.
_GATHER = 0.01
_QUIETEST = 1.0
# ansible-runner's idle_timeout ends a job that prints nothing.
_HEARTBEAT = 45.0


def _between_guards() -> float:
    """Every write is guarded too, so a longer time here only ends a wait later."""
    return spaced(_CANCEL_CHECK, few=25)


class Run:
    def __init__(
        self,
        timeout: float = 600,
        *,
        check_mode: bool = False,
        holder: str = "",
        say: Callable[[str], None] = lambda line: None,
        warn: Callable[[str], None] = lambda line: None,
        cancelled: Callable[[], bool] = lambda: False,
        on_action: Callable[[Json], None] = lambda action: None,
        first_seen: Callable[[str, str], str] | None = None,
        masker: Masker | None = None,
    ) -> None:
        self.check_mode = check_mode
        # The rollout on whose behalf this task acts. Empty for a task by itself.
        self.holder = holder
        self.timeout = timeout
        self.changed = False
        self.actions: list[Json] = []
        self.cautions: list[Finding] = []
        # What is known so far. It is returned on failure too.
        self.result: Json = {}
        # Unwound when the task ends.
        self.cleanup = ExitStack()
        # Gives the value first offered for a subject: in this task or, on the controller, in the whole playbook run.
        self.first_seen = first_seen or dict[str, str]().setdefault
        self._deadline = time.monotonic() + timeout
        self._say = say
        self._warn = warn
        self._cancelled = cancelled
        self._guards: list[Callable[[], object]] = []
        self._on_action = on_action
        self._masker = masker or Masker()
        self._news = threading.Event()
        self._before_pause: list[Callable[[], None]] = []
        # How to bring up to date each copy that the current look has read.
        self._consulted: set[Callable[[], bool]] = set()

    def hide(self, *secrets: object) -> None:
        """Keep these values out of everything that the task prints or returns."""
        self._masker.add(*secrets)

    def masked(self, value: Any) -> Any:
        return self._masker.masked(value)

    def say(self, line: str) -> None:
        self._say(self.masked(line))

    def warn(self, finding: Finding) -> None:
        """A caution that Ansible shows as a warning, for tasks whose result nobody may read."""
        if finding not in self.cautions:
            self.caution(finding)
            self._warn(self.masked(f"{finding.message} {finding.remedy}"))

    def caution(self, *findings: Finding) -> None:
        self.cautions = list(dict.fromkeys([*self.cautions, *findings]))

    def note(self, target: str, what: str, why: str, outcome: str = "done") -> None:
        """Log something that changed nothing, such as a proof or a skipped step."""
        action = self.masked({"time": timestamp(), "object": target, "what": what, "why": why, "outcome": outcome})
        self.actions.append(action)
        self._on_action(action)

    def did(self, target: str, what: str, why: str, outcome: str = "done") -> None:
        """Log a change that was made, or that check mode would make."""
        self.changed = True
        self.note(target, what, why, "planned" if self.check_mode else outcome)

    def do(self, target: str, what: str, why: str, write: Callable[[], T]) -> T | None:
        """Make a change and log it. Check mode only logs it."""
        if self.check_mode:
            self.did(target, what, why)
            return None
        self.guard()
        try:
            answer = write()
        except MaintenanceError as error:
            self.note(target, what, why, f"failed: {error}")
            raise
        self.did(target, what, why)
        return answer

    def remaining(self) -> float:
        return self._deadline - time.monotonic()

    def guard(self) -> None:
        """Called before every write and in every pause, as a worker outlives a cancelled job."""
        self.raise_if_cancelled()
        for check in list(self._guards):
            check()

    def raise_if_cancelled(self) -> None:
        if self._cancelled():
            raise Cancelled("The job was cancelled. Run it again to finish, or run the restore playbook.")

    @contextmanager
    def guarded_by(self, check: Callable[[], object]) -> Iterator[None]:
        """Adds to `guard` a check that raises."""
        self._guards.append(check)
        try:
            yield
        finally:
            self._guards.remove(check)

    @contextmanager
    def overtime(self, seconds: float) -> Iterator[None]:
        """Allow at least this long for making things safe, even past the deadline."""
        deadline = self._deadline
        self._deadline = max(deadline, time.monotonic() + seconds)
        try:
            yield
        finally:
            self._deadline = deadline

    @contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        """Allow at most this long, for what is of no use later."""
        deadline = self._deadline
        self._deadline = min(deadline, time.monotonic() + seconds)
        try:
            yield
        finally:
            self._deadline = deadline

    def wake(self) -> None:
        """Make `wait` look again now. Watches call this from their threads."""
        self._news.set()

    def consulted(self, refresh: Callable[[], bool]) -> None:
        """Tells `wait` that a watch's copy was read. `refresh` asks the server, and says if the copy was behind."""
        self._consulted.add(refresh)

    def before_pause(self, call: Callable[[], None]) -> None:
        """Calls it once, when `wait` next finds that there is something to wait for."""
        self._before_pause.append(call)

    def sleep(self, seconds: float) -> None:
        """Pause, but never past the deadline or a cancellation."""
        until = time.monotonic() + min(seconds, self.remaining())
        while (left := until - time.monotonic()) > 0:
            self.guard()
            time.sleep(min(left, _between_guards()))

    def wait(
        self,
        pending: Callable[[], Sequence[str]],
        *,
        timeout: float | None = None,
        poll: float = 1.0,
        remedy: str = "Run it again, with a longer timeout if it only needs more time.",
    ) -> None:
        """Return once `pending` names nothing more to wait for.

        It is called again whenever a watch has news, and every `poll` seconds for what has no watch.
        In a process with hundreds of threads, that is less often.
        """
        began = time.monotonic()
        deadline = self._deadline if timeout is None else min(self._deadline, began + timeout)
        shown: list[str] = []
        shown_at = began - _QUIETEST / 2
        while True:
            self.guard()
            self._news.clear()
            if not (left := self._look(pending)):
                return
            now = time.monotonic()
            if now >= deadline:
                lines = "".join(f"\n- {item}" for item in left)
                raise TimedOut(f"Timed out after {now - began:.0f} s, waiting for:{lines}\n{remedy}", waiting_for=left)
            if now - shown_at >= (_QUIETEST if left != shown else _HEARTBEAT):
                self.say(f"waiting for {listing(left, most=4)}")
                shown, shown_at = left, now
            due, self._before_pause = self._before_pause, []
            for call in due:
                call()
            until = min(deadline, now + spaced(poll))
            while (span := until - time.monotonic()) > 0 and not self._news.wait(min(span, _between_guards())):
                self.guard()
            time.sleep(_GATHER)

    def _look(self, pending: Callable[[], Sequence[str]]) -> list[str]:
        """What is left to wait for. A watch can die in silence, so "nothing" holds only once the server confirms it."""
        outer, self._consulted = self._consulted, set()
        try:
            if left := list(pending()):
                return left
            behind = [refresh() for refresh in list(self._consulted)]
            return list(pending()) if any(behind) else []
        finally:
            self._consulted = outer
