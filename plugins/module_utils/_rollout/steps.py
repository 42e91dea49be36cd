"""The order of the workflow, for every playbook: what a host does next. Pure."""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum, StrEnum, auto

from .._nodes.records.finished import TESTS
from .._power.order import BEFORE_THE_RESET, parts_of
from .._power.ticket import Ticket
from .outline import ACTION, TASKS, Outline
from .seen import REFUSED, UNFINISHED, Progress, Seen


class Stage(IntEnum):
    """No host enters a stage until all have left the one before."""

    LOCATE = auto()
    CHECK = auto()
    OPEN = auto()
    WORK = auto()
    CLOSE = auto()


class Step(StrEnum):
    LOCATE = auto()

    JUDGE_VARIABLES = auto()
    FIND_NODE = auto()
    SURVEY = auto()
    AWAIT_SURVEY = auto()
    CHECK_BMC = auto()
    CHECK_HOST = auto()
    CHECK_UPGRADE = auto()

    OPEN_WINDOW = auto()

    AWAIT_TURN = auto()
    SHOW_LIFE = auto()
    KEEP_WINDOW = auto()
    REHEARSE = auto()
    HEED_WINDOW = auto()
    ADMIT = auto()
    TASKS = auto()
    RECORD_TASKS = auto()
    INTEND = auto()
    PREPARE_HOST = auto()
    SWITCH_TASKS = auto()
    RESET = auto()
    PROVE_ON_HOST = auto()
    UPGRADE = auto()
    RECORD_ACTION = auto()
    TEST_TASKS = auto()
    RECORD_TESTS = auto()
    FINALIZE = auto()
    GIVE_BACK = auto()
    DISARM = auto()
    POWER_ON = auto()
    UNDO = auto()
    END = auto()
    WITHDRAW = auto()
    ROLL_BACK = auto()
    RECORD_FAILURE = auto()

    RELEASE_FOR_TESTS = auto()
    WINDOW_TEST_TASKS = auto()
    CLOSE_WINDOW = auto()
    LOOK_FOR_LIVE_RUNS = auto()
    END_WINDOW = auto()

    @property
    def stage(self) -> Stage:
        return _STAGES[self]

    @property
    def calls_nothing(self) -> bool:
        """The run answers it from what it knows of its hosts."""
        return self in (Step.JUDGE_VARIABLES, Step.AWAIT_SURVEY, Step.AWAIT_TURN, Step.END, Step.LOOK_FOR_LIVE_RUNS)


_FIRSTS = (Step.LOCATE, Step.JUDGE_VARIABLES, Step.OPEN_WINDOW, Step.AWAIT_TURN, Step.RELEASE_FOR_TESTS)
_STAGES = {step: Stage(sum(first in [*Step][: number + 1] for first in _FIRSTS)) for number, step in enumerate(Step)}
# Each is named as the variable of its file is.
USERS_TASKS = (Step.TASKS, Step.SWITCH_TASKS, Step.TEST_TASKS, Step.WINDOW_TEST_TASKS)
ON_THE_HOST = (Step.CHECK_HOST, Step.PREPARE_HOST, Step.PROVE_ON_HOST)
OF_AN_UPGRADE = (
    *(Step.CHECK_UPGRADE, Step.REHEARSE, Step.HEED_WINDOW),
    *(Step.UPGRADE, Step.FINALIZE, Step.ROLL_BACK, Step.DISARM),
)


def next_step(change: Outline, record: Progress, seen: Seen) -> Step | None:
    return next((step for step in _route(change, record, seen) if step not in seen.taken), None)


def drains(change: Outline, seen: Seen) -> bool:
    return seen.has_cluster and change.action != "upgrade"


def _route(change: Outline, record: Progress, seen: Seen) -> Iterator[Step]:
    """Each step is chosen only once those before it are taken, so it may depend on what they found."""
    if seen.failed_at:
        yield from _make_safe(change, seen)
    elif not seen.outcome:
        yield from _look(change, seen)
        if change.preset == "restore":
            yield from _undo(change, seen)
        elif change.preset != "preview":
            yield from [Step.OPEN_WINDOW] * change.opens_window
            yield from _take_turn(change, record, seen)
        yield Step.END
    if change.opens_window:
        yield from _close(change, seen)


def _look(change: Outline, seen: Seen) -> Iterator[Step]:
    # A cluster that is to be upgraded is its own site, and may be rebooting since an earlier run.
    if change.action != "upgrade" or change.preset in ("preview", "restore"):
        yield Step.LOCATE
    yield Step.JUDGE_VARIABLES
    if seen.surveys:
        yield from [Step.FIND_NODE] * (seen.has_cluster and not drains(change, seen))
        yield Step.SURVEY
    if not change.checks:
        return
    if change.action == "upgrade":
        yield Step.CHECK_UPGRADE
    elif change.action == "reboot":
        yield Step.AWAIT_SURVEY
        if not seen.finished:
            yield Step.CHECK_BMC
            yield from [Step.CHECK_HOST] * seen.checks_host


def _take_turn(change: Outline, record: Progress, seen: Seen) -> Iterator[Step]:
    yield Step.AWAIT_TURN
    yield from [Step.SHOW_LIFE] * drains(change, seen)
    yield from [Step.KEEP_WINDOW] * change.opens_window
    if change.heeds_window:
        yield from (Step.REHEARSE, Step.HEED_WINDOW)
        # An earlier run may have left a reboot armed.
        yield from [Step.DISARM] * bool(seen.deferral)
    # A node that an earlier run began is finished whatever the time.
    if seen.deferral and not seen.begun:
        return
    if not drains(change, seen):
        yield from _work(change, record, seen)
        return
    yield Step.ADMIT
    if record.status == "drained":
        yield from _work(change, record, seen)
    if record.status in ("drained", "leaving"):
        yield Step.GIVE_BACK


def _work(change: Outline, record: Progress, seen: Seen) -> Iterator[Step]:
    due, recorded = set(change.work) - set(record.done), drains(change, seen)
    if TASKS in due:
        yield Step.TASKS
        yield from [Step.RECORD_TASKS] * recorded
    if change.action == "upgrade":
        yield Step.UPGRADE
        if TESTS in due and change.upgrade_reboots and seen.upgrade == "upgraded":
            yield Step.TEST_TASKS
            yield from [Step.FINALIZE] * change.finalizes
        return
    if ACTION in due:
        yield from _reboot(change, seen)
        yield from [Step.RECORD_ACTION] * recorded
    if TESTS in due:
        yield Step.TEST_TASKS
        yield from [Step.RECORD_TESTS] * recorded


def _reboot(change: Outline, seen: Seen) -> Iterator[Step]:
    yield Step.INTEND
    switches, rebooted = Step.SWITCH_TASKS in change.files, bool(seen.before.get("rebooted"))
    yield from map(Step, parts_of(Ticket(**seen.ticket), seen.has_cluster, switches, rebooted))


def _undo(change: Outline, seen: Seen) -> Iterator[Step]:
    if seen.has_cluster:
        yield from (Step.DISARM, Step.SHOW_LIFE, *[Step.POWER_ON] * change.may_power_off)
        # Should that run die just now, its record must stay, as nothing else says that the machine may be off.
        yield from [Step.UNDO] * (seen.record.status != "held")


def _make_safe(change: Outline, seen: Seen) -> Iterator[Step]:
    """A host that has left the play has no task to do this in."""
    if seen.outcome == UNFINISHED or Step(seen.failed_at).stage is not Stage.WORK:
        return
    if seen.failed_at in BEFORE_THE_RESET:
        yield Step.WITHDRAW
    if seen.failed_at == Step.TEST_TASKS and change.action == "upgrade" and change.rolls_back:
        yield Step.ROLL_BACK
    if seen.outcome != REFUSED and (Step.ADMIT in seen.taken or Step.UNDO in seen.taken):
        yield Step.RECORD_FAILURE


def _close(change: Outline, seen: Seen) -> Iterator[Step]:
    if seen.outcome == UNFINISHED:
        return
    if change.preset == "restore":
        yield Step.LOOK_FOR_LIVE_RUNS
        yield from [Step.END_WINDOW] * (not seen.live_run)
        return
    if "window_test_tasks" in change.files:
        yield Step.RELEASE_FOR_TESTS
        yield from [Step.WINDOW_TEST_TASKS] * seen.testing
    yield Step.CLOSE_WINDOW
