"""The order of the workflow, for every playbook: what a host does next. Pure."""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum, StrEnum, auto

from .._nodes.records.finished import TESTS
from .._power.order import BEFORE_THE_RESET, parts_of
from .._power.ticket import Ticket
from . import proof
from .change import ERRANDS, TASK_FILES
from .needs import is_half_done, is_out, is_resumed, is_stale, lacks_version, skips_tasks
from .outline import FIRMWARE, NEEDS_REBOOT, PACKAGES, PARK, REBOOT_IF_NEEDED, TASKS, Outline
from .proof import Check
from .seen import DEFERRED, REFUSED, UNFINISHED, UNREACHABLE, Progress, Seen


class Stage(IntEnum):
    """No host enters a stage until all have left the one before."""

    LOCATE = auto()
    ASK = auto()
    CHECK = auto()
    DOWNLOAD = auto()
    OPEN = auto()
    WORK = auto()
    CLOSE = auto()


class Step(StrEnum):
    LOCATE = auto()

    JUDGE_VARIABLES = auto()
    RECALL = auto()
    CHECK_TASKS = auto()
    FIND_UPDATES = auto()
    FIND_FIRMWARE = auto()
    JUDGE_NEED = auto()

    FIND_NODE = auto()
    CHECK_VERSION = auto()
    SURVEY = auto()
    SURVEY_HEALTH = auto()
    STATUS = auto()
    SET_PAUSE = auto()
    AWAIT_SURVEY = auto()
    CHECK_BMC = auto()
    CHECK_HOST = auto()
    CHECK_UPGRADE = auto()
    LOOK_AT_PAUSE = auto()
    LOOK_AT_WINDOW = auto()

    STAGE_PACKAGES = auto()
    STAGE_FIRMWARE = auto()
    STAGE_TASKS = auto()

    OPEN_WINDOW = auto()

    AWAIT_TURN = auto()
    SHOW_LIFE = auto()
    KEEP_WINDOW = auto()
    REHEARSE = auto()
    HEED_WINDOW = auto()
    HEED_PAUSE = auto()
    HEED_PLAN = auto()
    CHECK_HEALTH = auto()
    HEED_LATE_PAUSE = auto()
    ADMIT = auto()
    REOPEN = auto()
    OWE = auto()
    INSTALL = auto()
    RECORD_PACKAGES = auto()
    SEND_FIRMWARE = auto()
    TASKS = auto()
    RECORD_TASKS = auto()
    DECIDE_REBOOT = auto()
    RECORD_DECISION = auto()
    CHECK_BOOT = auto()
    INTEND = auto()
    PREPARE_HOST = auto()
    SWITCH_TASKS = auto()
    RESET = auto()
    PROVE_ON_HOST = auto()
    UPGRADE = auto()
    RECORD_ACTION = auto()
    PROVE_FIRMWARE = auto()
    RECORD_FIRMWARE = auto()
    PROVE_VERSION = auto()
    PROVE_UPDATES = auto()
    TEST_TASKS = auto()
    RECORD_TESTS = auto()
    RECHECK = auto()
    FINALIZE = auto()
    PARK = auto()
    UNCORDON = auto()
    VERIFY_TASKS = auto()
    SOAK = auto()
    SETTLE = auto()
    GIVE_BACK = auto()
    DISARM = auto()
    AWAIT_INSTALL = auto()
    POWER_ON = auto()
    UNDO = auto()
    END = auto()
    WITHDRAW = auto()
    ROLL_BACK = auto()
    NOTE_FAILURE = auto()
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
        return self in _CALL_NOTHING


_CALL_NOTHING = (
    *(Step.JUDGE_VARIABLES, Step.JUDGE_NEED, Step.AWAIT_SURVEY, Step.AWAIT_TURN),
    *(Step.HEED_PLAN, Step.END, Step.LOOK_FOR_LIVE_RUNS),
)
_FIRSTS = (
    *(Step.LOCATE, Step.JUDGE_VARIABLES, Step.FIND_NODE, Step.STAGE_PACKAGES),
    *(Step.OPEN_WINDOW, Step.AWAIT_TURN, Step.RELEASE_FOR_TESTS),
)
_STAGES = {step: Stage(sum(first in [*Step][: number + 1] for first in _FIRSTS)) for number, step in enumerate(Step)}
# The user's file for each step that runs one, by its variable's name without the prefix.
FILE_OF = {Step(name): name for name in TASK_FILES} | {Step.RECHECK: "check_tasks"}
USERS_TASKS = tuple(FILE_OF)
_ON_THE_HOST = (
    *(Step.RECALL, Step.FIND_UPDATES, Step.STAGE_PACKAGES, Step.INSTALL, Step.DECIDE_REBOOT, Step.PROVE_UPDATES),
    *(Step.CHECK_HOST, Step.CHECK_BOOT, Step.PREPARE_HOST, Step.PROVE_ON_HOST, Step.AWAIT_INSTALL),
)
# These keep the record of unproven work.
REMEMBER = (Step.OWE, Step.SETTLE, Step.NOTE_FAILURE)
CHECK_OF = {
    Step.PROVE_UPDATES: Check.PROOF,
    Step.TEST_TASKS: Check.TESTS,
    Step.RECHECK: Check.CHECK_TASKS,
    Step.VERIFY_TASKS: Check.VERIFY,
    Step.SOAK: Check.HEALTH,
}
# From the first of these on, a failure is evidence against the change.
THE_WORK = (
    *(Step.INSTALL, Step.SEND_FIRMWARE, Step.TASKS, Step.DECIDE_REBOOT, Step.CHECK_BOOT, Step.INTEND, Step.UPGRADE),
    *(*CHECK_OF, Step.PARK, Step.UNCORDON, Step.GIVE_BACK),
)
_OF_AN_UPGRADE = (
    *(Step.CHECK_UPGRADE, Step.REHEARSE, Step.HEED_WINDOW),
    *(Step.UPGRADE, Step.FINALIZE, Step.ROLL_BACK, Step.DISARM),
)


def next_step(change: Outline, record: Progress, seen: Seen) -> Step | None:
    return next((step for step in _route(change, record, seen) if step not in seen.taken), None)


def drains(change: Outline, seen: Seen) -> bool:
    return seen.has_cluster and change.action != "upgrade"


def uncordons_first(change: Outline) -> bool:
    """Whether the node keeps its place once it is back in service, as its work is proven only then."""
    return bool(proof.checks_of(change))


def is_on_the_host(step: Step, change: Outline) -> bool:
    return step in _ON_THE_HOST or (step in REMEMBER and change.uses_ledger)


def recalls(change: Outline, seen: Seen) -> bool:
    """Whether a host without a cluster is asked for its ledger and its kubelet, as nothing else would ask it."""
    if seen.has_cluster or change.asks_host or change.action == "upgrade":
        return False
    if change.checks:
        has_questions = not change.standalone or bool(proof.checks_of(change))
        return has_questions and (change.reboots or any(name != "window_test_tasks" for name in change.files))
    return change.preset == "preview" and "check_tasks" in change.files


def is_with_the_upgrade(step: Step | None, change: Outline) -> bool:
    """Whether it talks to the cluster that is upgraded, and so goes by the upgrade's bastion."""
    around = (Step.LOOK_AT_PAUSE, Step.HEED_PAUSE, Step.CHECK_HEALTH, Step.HEED_LATE_PAUSE, Step.SOAK)
    return step in _OF_AN_UPGRADE or (step in around and change.action == "upgrade")


def _route(change: Outline, record: Progress, seen: Seen) -> Iterator[Step]:
    """Each step is chosen only once those before it are taken, so it may depend on what they found."""
    if seen.failed_at:
        yield from _make_safe(change, seen)
    elif not seen.outcome:
        # A cluster that is to be upgraded is its own site, and may be rebooting since an earlier run.
        yield from [Step.LOCATE] * (change.action != "upgrade" or change.preset in ("preview", "restore"))
        yield Step.JUDGE_VARIABLES
        if change.preset in ERRANDS:
            yield from [Step.STATUS if change.preset == "status" else Step.SET_PAUSE] * seen.surveys
        elif change.preset == "restore":
            yield from _undo(change, seen)
        else:
            yield from _ask(change, seen)
            yield from _look(change, seen)
        if change.preset in ("maintain", "upgrade"):
            yield from _look_at_the_time(change, seen)
            yield from _download(change, seen)
            if change.opens_window and (is_resumed(seen) or not seen.paused_at_first):
                yield Step.OPEN_WINDOW
            yield from _take_turn(change, record, seen)
        yield Step.END
    if change.opens_window:
        yield from _close(change, seen)


def _ask(change: Outline, seen: Seen) -> Iterator[Step]:
    if not is_out(seen):
        if recalls(change, seen):
            yield Step.RECALL
        if Step.CHECK_TASKS in change.files:
            yield Step.CHECK_TASKS
        # A host that is left alone must still say whether earlier work has failed on it, and then gets the fix.
        if change.asks_host and seen.wanted is False:
            yield Step.RECALL
        if change.asks_host and (seen.wanted is not False or proof.owed(change, seen)):
            yield Step.FIND_UPDATES
        if FIRMWARE in change.asked and seen.wanted is not False:
            yield Step.FIND_FIRMWARE
    yield Step.JUDGE_NEED


def _look(change: Outline, seen: Seen) -> Iterator[Step]:
    if seen.surveys:
        yield from [Step.FIND_NODE] * (seen.has_cluster and not drains(change, seen))
        yield from [Step.CHECK_VERSION] * bool(change.version)
        yield Step.SURVEY
    # What an earlier run left half done explains a site that is unwell, and must be finished all the same.
    half_done = seen.node.get("site_is_begun") or is_half_done(seen) or change.action == "upgrade"
    if change.checks_health and not (half_done or seen.finished) and (seen.surveys or not seen.has_cluster):
        yield Step.SURVEY_HEALTH
    if not change.checks:
        return
    if change.action == "upgrade":
        yield Step.CHECK_UPGRADE
    elif change.reboots:
        yield Step.AWAIT_SURVEY
        if not seen.finished:
            yield Step.CHECK_BMC
            yield from [Step.CHECK_HOST] * seen.checks_host


def _look_at_the_time(change: Outline, seen: Seen) -> Iterator[Step]:
    """Whether its site may work now, which decides whether it can be a canary, and whether its window opens."""
    if seen.surveys or (change.opens_window and change.action == "upgrade" and not _goes_back(change)):
        yield Step.LOOK_AT_PAUSE
    if change.opens_window:
        yield Step.LOOK_AT_WINDOW


def _download(change: Outline, seen: Seen) -> Iterator[Step]:
    if not (is_out(seen) or proof.only_checks_are_due(change, seen)):
        yield from [Step.STAGE_PACKAGES] * (PACKAGES in change.asked)
        yield from [Step.STAGE_FIRMWARE] * (FIRMWARE in change.asked)
        yield from [Step.STAGE_TASKS] * (Step.STAGE_TASKS in change.files and not skips_tasks(change, seen))


def _take_turn(change: Outline, record: Progress, seen: Seen) -> Iterator[Step]:
    yield Step.AWAIT_TURN
    yield from [Step.SHOW_LIFE] * drains(change, seen)
    if seen.paused_at_first and not is_resumed(seen):
        yield Step.HEED_PAUSE
        if record.status == DEFERRED:
            return
    if change.opens_window:
        yield from (Step.OPEN_WINDOW, Step.KEEP_WINDOW)
    yield from [Step.REHEARSE] * (change.heeds_window or (change.action == "upgrade" and change.checks_health))
    if change.heeds_window:
        yield Step.HEED_WINDOW
        # An earlier run may have left a reboot armed.
        yield from [Step.DISARM] * bool(seen.deferral)
    # A node that an earlier run began is finished whatever the time, the pause or the site's health.
    if seen.deferral and not seen.begun:
        return
    # Nor do those stand in the way of taking an upgrade back.
    if not (is_resumed(seen) or _goes_back(change)):
        # An admission heeds a pause by itself. But a site may be paused because it is unwell.
        if change.action == "upgrade" or seen.paused or (seen.has_cluster and change.checks_health):
            yield Step.HEED_PAUSE
        if record.status == DEFERRED:
            return
        yield from [Step.CHECK_HEALTH] * (change.checks_health and not (seen.pivoted or is_half_done(seen)))
        yield from [Step.HEED_LATE_PAUSE] * (change.checks_health and change.action == "upgrade")
    if change.plan or change.files:
        yield Step.HEED_PLAN
    if not drains(change, seen):
        yield from _work(change, record, seen)
        if change.action != "upgrade" or (change.upgrade_reboots and seen.upgrade != "deferred"):
            yield from _watch(change)
        yield from _remember(Step.SETTLE, change, seen)
        return
    yield Step.ADMIT
    if record.status not in ("drained", "leaving"):
        return
    if is_out(seen) and change.uses_ledger and not _may_be_rebooting(change, record):
        yield Step.RECALL
    if _may_have_newer_updates(change, record, seen):
        yield Step.FIND_UPDATES
    if is_stale(change, seen):
        yield Step.REOPEN
    if record.status == "drained":
        yield from _work(change, record, seen)
    if record.status == "drained" and PARK in change.asked:
        yield from (*_remember(Step.SETTLE, change, seen), Step.PARK)
        return
    if uncordons_first(change):
        yield from (Step.UNCORDON, *_watch(change))
    yield from (*_remember(Step.SETTLE, change, seen), Step.GIVE_BACK)


def _goes_back(change: Outline) -> bool:
    return change.asked.get("state") in ("aborted", "rolled_back")


def _may_be_rebooting(change: Outline, record: Progress) -> bool:
    return change.action_part not in record.done and (change.action == "reboot" or NEEDS_REBOOT in record.done)


def _may_have_newer_updates(change: Outline, record: Progress, seen: Seen) -> bool:
    """A node that has failed a check may have been offered the fix since."""
    return PACKAGES in record.done and bool(seen.node.get("failed")) and not _may_be_rebooting(change, record)


def _remember(step: Step, change: Outline, seen: Seen) -> Iterator[Step]:
    if proof.is_remembered(change, seen):
        yield step


def _work(change: Outline, record: Progress, seen: Seen) -> Iterator[Step]:
    due = set(change.work) - set(record.done)
    if proof.only_checks_are_due(change, seen):
        due &= {TESTS}
    # A node that has done a step has its record already, and may be rebooting.
    elif not (is_out(seen) and record.done):
        yield from _remember(Step.OWE, change, seen)

    def recorded(step: Step) -> list[Step]:
        return [step] * drains(change, seen)

    if PACKAGES in due:
        # Only this refreshes the package lists, and a node that something else had taken out was not asked.
        yield from [Step.FIND_UPDATES] * (is_out(seen) and not is_resumed(seen))
        yield from (Step.INSTALL, *recorded(Step.RECORD_PACKAGES))
    yield from [Step.SEND_FIRMWARE] * (FIRMWARE in due)
    # Tasks that have not brought the version, even with the reboot, are run again.
    if TASKS in due or (lacks_version(change, seen) and change.action_part not in due):
        if not skips_tasks(change, seen):
            # A node that was out when the run began has had no downloads from it.
            yield from [Step.STAGE_TASKS] * (Step.STAGE_TASKS in change.files)
            yield Step.TASKS
        yield from recorded(Step.RECORD_TASKS)
    if change.action == "upgrade":
        yield Step.UPGRADE
        if TESTS in due and change.upgrade_reboots and seen.upgrade == "upgraded":
            yield Step.TEST_TASKS
            yield from [Step.FINALIZE] * change.finalizes
        return
    if change.action_part in due:
        undecided = change.action == REBOOT_IF_NEEDED and NEEDS_REBOOT not in record.done
        yield from [Step.DECIDE_REBOOT] * (undecided and not seen.needs_reboot)
        if seen.needs_reboot or not undecided:
            yield from recorded(Step.RECORD_DECISION) * undecided
            yield from _reboot(change, seen)
        yield from recorded(Step.RECORD_ACTION)
    if FIRMWARE in due:
        yield from (Step.PROVE_FIRMWARE, *recorded(Step.RECORD_FIRMWARE))
    yield from [Step.PROVE_VERSION] * bool(change.version)
    if change.asks_host:
        yield Step.PROVE_UPDATES
    if TESTS in due:
        yield from (Step.TEST_TASKS, *recorded(Step.RECORD_TESTS))
    if Step.CHECK_TASKS in change.files and seen.wanted is not False:
        yield Step.RECHECK


def _watch(change: Outline) -> Iterator[Step]:
    yield from [Step.VERIFY_TASKS] * (Step.VERIFY_TASKS in change.files)
    yield from [Step.SOAK] * (change.checks_health or change.soaks)


def _reboot(change: Outline, seen: Seen) -> Iterator[Step]:
    # The decision to reboot has looked at that already.
    if Step.DECIDE_REBOOT not in seen.taken and (change.asks_host or seen.checks_host):
        yield Step.CHECK_BOOT
    yield Step.INTEND
    switches, rebooted = Step.SWITCH_TASKS in change.files, bool(seen.before.get("rebooted"))
    yield from map(Step, parts_of(Ticket(**seen.ticket), seen.has_cluster, switches, rebooted))


def _undo(change: Outline, seen: Seen) -> Iterator[Step]:
    if seen.has_cluster:
        yield Step.DISARM
        if seen.record.status == "held":
            return
        if PACKAGES in change.asked:
            yield Step.AWAIT_INSTALL
        yield from (Step.SHOW_LIFE, *[Step.POWER_ON] * change.may_power_off)
        # Should that run die just now, its record must stay, as nothing else says that the machine may be off.
        yield from [Step.UNDO] * (seen.record.status != "held")


def _make_safe(change: Outline, seen: Seen) -> Iterator[Step]:
    """A host that has left the play has no task to do this in."""
    if seen.outcome == UNFINISHED or Step(seen.failed_at).stage is Stage.CLOSE:
        return
    if seen.failed_at in BEFORE_THE_RESET:
        yield Step.WITHDRAW
    if seen.failed_at == Step.TEST_TASKS and change.action == "upgrade" and change.rolls_back:
        yield Step.ROLL_BACK
    has_record = Step.OWE in seen.taken or (seen.worked and (is_out(seen) or seen.unproven))
    if has_record and seen.failed_at != Step.OWE and Step.SETTLE not in seen.taken:
        yield from _remember(Step.NOTE_FAILURE, change, seen)
    if seen.outcome != REFUSED and (Step.ADMIT in seen.taken or Step.UNDO in seen.taken):
        yield Step.RECORD_FAILURE


def _close(change: Outline, seen: Seen) -> Iterator[Step]:
    if seen.outcome == UNFINISHED or (seen.outcome == UNREACHABLE and Step.OPEN_WINDOW not in seen.taken):
        return
    if change.preset == "restore":
        yield Step.LOOK_FOR_LIVE_RUNS
        yield from [Step.END_WINDOW] * (not seen.live_run)
        return
    if "window_test_tasks" in change.files:
        yield Step.RELEASE_FOR_TESTS
        yield from [Step.WINDOW_TEST_TASKS] * seen.testing
    yield Step.CLOSE_WINDOW
