"""What the engine asks of the process that it runs in."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from typing import Protocol

from .._core.data import Json
from .._power.rescue_rules import Restart
from .audit import HostAudit, LastKnown


class Stage(IntEnum):
    """No host enters a stage until all have left the one before. Ansible runs the user's files stage by stage."""

    LOOK = auto()
    # The canaries' checks, for maintain_packages_min_age.
    TRIAL = auto()
    DOWNLOAD = auto()
    WORK = auto()
    CLOSE = auto()


# A host with one of these files needs a task of its own in that stage.
FILES_OF = {
    Stage.LOOK: {"check_tasks"},
    Stage.TRIAL: {"test_tasks", "verify_tasks"},
    Stage.DOWNLOAD: {"stage_tasks"},
    Stage.WORK: {"tasks", "switch_tasks", "test_tasks", "verify_tasks", "check_tasks"},
    Stage.CLOSE: {"window_test_tasks"},
}


class Place(Enum):
    """Where an operation runs. The first two are the controller, unless the host has a bastion for them."""

    SITE = auto()
    UPGRADED_CLUSTER = auto()
    HOST = auto()
    HOST_AS_ROOT = auto()


@dataclass(frozen=True)
class Request:
    """One step of a host, as the call of an operation. The operation's own argument spec checks the options."""

    step: str
    operation: str
    options: Mapping[str, object]
    place: Place = Place.SITE
    # What its time counts for in the report.
    phase: str = ""
    # From the first such step on, a failure is evidence against the change.
    is_work: bool = False
    # A blocker in such a step leaves the host untouched.
    is_gate: bool = False
    # It runs in check mode, whatever the run's mode is.
    is_rehearsal: bool = False


@dataclass(frozen=True)
class TasksResult:
    """How one of the user's files has ended."""

    failure: str = ""
    # Ansible has dropped the host, or will run no more tasks of this stage.
    is_lost: bool = False
    is_unreachable: bool = False
    # The fact maintain_needed.
    needed: bool | None = None
    # Why that fact cannot be read, which matters only to maintain_check_tasks.
    bad_answer: str = ""


@dataclass(frozen=True)
class Message:
    """For the receivers of maintain_notify."""

    title: str
    body: str
    kind: str = "info"
    is_last: bool = False


class Tasks(Protocol):
    """Ansible's side of the run."""

    # Set when any of the answers below may have changed.
    news: threading.Event

    def enter(self, stage: Stage) -> None:
        """Ends the earlier stages, and returns once the playbook has come to this one."""

    def run(self, host: str, file: str, path: str) -> TasksResult: ...

    def release(self, host: str) -> None:
        """The host needs no more tasks in this stage."""

    def is_ready(self, host: str) -> bool:
        """Whether Ansible has come to the host's tasks, so that its node would not wait for them while drained."""

    def is_lost(self, host: str) -> bool: ...

    def have_ended(self) -> bool:
        """Whether Ansible has given up the playbook. What is in hand is finished, and nothing more is begun."""


class Runtime(Protocol):
    check_mode: bool

    def perform(
        self,
        host: str,
        request: Request,
        say: Callable[[str], None],
        on_action: Callable[[Json], None],
        is_over: Callable[[], bool],
    ) -> Json:
        """The operation's result, as a module would return it."""

    def task_digests(self, host: str) -> dict[str, str]:
        """Of the host's task files, as they are now."""

    def journal(self, host: str, site: str, result: Json | None = None, **entry: object) -> None:
        """Adds the report's part of an operation's `result`, and `entry` whole."""

    def stored_restart(self, host: str) -> Restart | None:
        """What an earlier run has stored. Raises MaintenanceError."""

    def store_restart(self, host: str, restart: Restart | None) -> None:
        """Unlike the journal, it raises MaintenanceError unless the record is on the disk."""

    def earlier_audit(self) -> dict[str, LastKnown]:
        """Each host's fixes, when an audit last listed them."""

    def keep_audit(self, rows: list[HostAudit]) -> None:
        """For the end of the run, which prints and writes it."""

    def update_report(self) -> None:
        """Cheap, unless a host has begun or ended."""

    def notify(self, message: Message) -> None: ...

    def say(self, text: str) -> None: ...

    def is_cancelled(self) -> bool: ...
