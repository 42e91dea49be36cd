"""Where a coordinator's threads meet Ansible's tasks: the stages, the user's files, and the lines to print."""

from __future__ import annotations

import contextlib
import os
import socket
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from multiprocessing.connection import Connection
from pathlib import Path

from ...module_utils._core.bounded import in_background
from ...module_utils._rollout.rollout import Rollout
from ...module_utils._rollout.runtime import Stage, TasksResult
from .._journal import digest
from .channel import FOLDER, Line

# How often a waiting task looks whether another coordinator's host needs its fork.
_LOOK = 0.1
# Under the linear strategy, the hosts that get to their tasks within this many seconds run them together.
_TOGETHER = 2.0
# Hosts in step take a turn each. One that has missed this many is left out by a condition of the user's.
_MOST_ROOM = 5
# Each time that the calls have grown by this part, the role's includes nest one level deeper.
_NESTING = 8


@dataclass(frozen=True)
class Turn:
    """What a host's task does next."""

    # The user's file to run, if any.
    tasks: str = ""
    # For how many more calls the role must include tasks now, and how many there have been.
    includes: int = 0
    calls: int = 0
    asks_again: bool = False
    # Where the collection's modules among those tasks journal what they do.
    journal: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Forks:
    """How the play of a waiting task shares out its forks."""

    count: int
    # Under the linear strategy, no host's next task starts while one task waits.
    in_step: bool


@dataclass
class _Slot:
    """One host's dealings with Ansible."""

    # The file that it is to run, whether a task has taken that, and how it ended.
    file: str = ""
    path: str = ""
    due_at: float = 0.0
    # How often each other host's task has ended for the sake of that file.
    room_made: Counter[str] = field(default_factory=Counter)
    is_away: bool = False
    result: TasksResult | None = None
    is_ready: bool = False
    is_lost: bool = False
    is_unreachable: bool = False
    # The last stage in which it needs no more tasks.
    released: int = 0
    # By stage: its calls, and those for which the role has included tasks.
    calls: dict[Stage, int] = field(default_factory=lambda: defaultdict(int))
    included: dict[Stage, int] = field(default_factory=lambda: defaultdict(int))


class Exchange:
    """The engine calls the methods of `Tasks`. Tasks call the others, which answer None while they must wait."""

    rollout: Rollout
    # Takes the facts that the user's tasks have set on a host.
    on_facts: Callable[[str, dict[str, object]], None]
    journal_of: Callable[[str], dict[str, str]]

    def __init__(self) -> None:
        self.news = threading.Event()
        self.cancelled = threading.Event()
        self.cut_off: list[str] = []
        self._changed = threading.Condition()
        self._relay = threading.Lock()
        self._slots: dict[str, _Slot] = defaultdict(_Slot)
        self._lines: list[Line] = []
        # The stage that the engine has come to, and the one that the playbook has.
        self._reached, self._opened = Stage.LOOK, 0
        self._have_ended = False
        # A file for each host whose tasks are due. Under the free strategy, each host has a coordinator of its own.
        self._due = FOLDER / "edgeops-due"

    def enter(self, stage: Stage) -> None:
        with self._change():
            self._reached = stage
        with self._changed:
            self._changed.wait_for(lambda: self._opened >= stage or self._have_ended)

    def run(self, host: str, file: str, path: str) -> TasksResult:
        slot, marker = self._slots[host], self._due / f"{os.getpid()}-{digest(host)}"
        with self._change():
            slot.file, slot.path, slot.result = file, path, None
            slot.due_at, slot.room_made = time.monotonic(), Counter()
            _mark(marker)
        with self._changed:
            self._changed.wait_for(lambda: slot.result or self.is_lost(host))
            marker.unlink(missing_ok=True)
            slot.path, slot.is_away = "", False
            if not slot.result:
                self.cut_off.append(host)
            return slot.result or TasksResult(is_lost=True, is_unreachable=slot.is_unreachable)

    def release(self, host: str) -> None:
        with self._change():
            self._slots[host].released = self._reached

    def is_ready(self, host: str) -> bool:
        return self._slots[host].is_ready

    def is_lost(self, host: str) -> bool:
        return self._slots[host].is_lost or self._have_ended or self._opened > self._reached

    def have_ended(self) -> bool:
        return self._have_ended

    def send_display(self, method: str, *arguments: object, **options: object) -> None:
        """Ansible's Display calls this in place of printing."""
        with self._changed:
            self._lines.append(Line(method, arguments, options))
            self._changed.notify_all()

    def stop_answering(self) -> None:
        """No line may be on its way when the coordinator ends. From here on, tasks find all in the ending."""
        self._relay.acquire()

    def take_lines(self) -> list[Line]:
        with self._changed:
            lines, self._lines = self._lines, []
            return lines

    def arrive(self, host: str, stage: Stage, in_step: bool, result: TasksResult, facts: dict[str, object]) -> bool:
        """The host's task has begun. `result` is that of the file which it was last given."""
        slot = self._slots[host]
        self.end_tasks(host, result, facts)
        slot.calls[stage] += 1
        self._open(stage)
        if stage is Stage.WORK:
            # Hosts in step come one after the other, and none of them can go on before all have come.
            for name in next((hosts for hosts in self._rounds if in_step and host in hosts), [host]):
                self._slots[name].is_ready = True
            self.news.set()
        return True

    def end_tasks(self, host: str, result: TasksResult, facts: dict[str, object]) -> bool:
        if (slot := self._slots[host]).is_away and not slot.result:
            self.on_facts(host, facts)
            slot.result = result
            # The other stages have one file each.
            slot.released = slot.released if self._reached in (Stage.TRIAL, Stage.WORK) else self._reached
            self._changed.notify_all()
        return True

    def next_turn(self, host: str, stage: Stage, forks: Forks) -> Turn | None:
        slot, engine_host = self._slots[host], self.rollout.by_name[host]
        has_files = self.rollout.needs_tasks(engine_host, stage)
        if self._reached > stage or (slot.released >= stage if has_files else stage is not Stage.WORK):
            return Turn()
        if is_due := bool(slot.path and not (slot.is_away or slot.result)):
            slot.is_away = True
        elif slot.path or not self._must_make_room(host, forks):
            return None
        calls, includes = slot.calls[stage], 0
        if calls >= slot.included[stage]:
            includes = max(1, calls // _NESTING)
            slot.included[stage] = calls + includes
        asks_again = is_due and slot.file == "check_tasks" and stage is Stage.WORK
        journal = self.journal_of(engine_host.state.site_name)
        return Turn(slot.path if is_due else "", includes, calls, asks_again, journal)

    def rounds_of_work(self) -> list[list[str]] | None:
        """Waits for the plan and the downloads."""
        self._open(Stage.DOWNLOAD)
        return self._rounds if self._reached > Stage.DOWNLOAD else None

    def wait_for_end(self) -> None:
        """The playbook is past all stages. This has no answer but the end of the coordinator."""
        self._open(Stage.CLOSE + 1)

    def drop(self, hosts: dict[str, bool]) -> bool:
        """Ansible runs no more tasks for these hosts. Each has whether that is because it was unreachable."""
        with self._change():
            for host, is_unreachable in hosts.items():
                self._slots[host].is_lost, self._slots[host].is_unreachable = True, is_unreachable
        return True

    def abandon(self, cancel: bool = False) -> bool:
        """Ansible runs no more tasks for any host. With `cancel`, what is in hand is not finished either."""
        with self._change():
            if cancel:
                self.cancelled.set()
            self._have_ended = True
        return True

    def answer_tasks(self, listener: socket.socket) -> None:
        while True:
            in_background(partial(self._answer, Connection(listener.accept()[0].detach())))

    @cached_property
    def _rounds(self) -> list[list[str]]:
        return self.rollout.rounds()

    def _answer(self, connection: Connection) -> None:
        with connection, contextlib.suppress(OSError, EOFError):
            method, arguments, options = connection.recv()
            answer = None
            # A task that has been killed must not take the lines of those that live.
            while answer is None and not connection.poll():
                with self._changed:
                    if (answer := method(self, *arguments, **options)) is None and not self._lines:
                        self._changed.wait(_LOOK)
                        continue
                with self._relay:
                    connection.send((self.take_lines(), answer))

    def _open(self, stage: int) -> None:
        if stage > self._opened:
            with self._change():
                self._opened = stage

    def _must_make_room(self, host: str, forks: Forks) -> bool:
        """Whether some host's tasks are due, and cannot start until a waiting task ends."""
        if not forks.in_step:
            with contextlib.suppress(OSError):
                return bool(os.listdir(self._due)) and len(os.listdir(_WAITING)) >= forks.count
            return False
        due = [slot for slot in list(self._slots.values()) if slot.path and time.monotonic() - slot.due_at > _TOGETHER]
        for slot in due:
            slot.room_made[host] += 1
            if slot.room_made[host] > _MOST_ROOM:
                slot.is_lost = True
                self._changed.notify_all()
        return bool(due)

    @contextlib.contextmanager
    def _change(self) -> Iterator[None]:
        with self._changed:
            yield
            self._changed.notify_all()
        self.news.set()


_WAITING = FOLDER / "edgeops-waiting"


@contextlib.contextmanager
def counted_as_waiting() -> Iterator[None]:
    """For a task that holds a fork only to wait."""
    _mark(file := _WAITING / str(os.getpid()))
    try:
        yield
    finally:
        file.unlink(missing_ok=True)


def _mark(file: Path) -> None:
    # A full disk must not stop work on a node that is half drained.
    with contextlib.suppress(OSError):
        file.parent.mkdir(exist_ok=True)
        file.touch()
