"""The next step from where the cluster is to where it should be."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto

from .._core.data import dig, listing
from .._core.errors import Finding
from .request import Request
from .status import LABEL, REBOOTING, Phase, Reading


class Goal(StrEnum):
    PREPARED = "prepared"
    UPGRADED = "upgraded"
    FINALIZED = "finalized"
    ABORTED = "aborted"
    ROLLED_BACK = "rolled_back"
    # Not states of the module: no Upgrade waits before the pivot, and beyond that, no reboot is under way.
    DISARMED = "disarmed"
    RESTORED = "restored"


class Verb(Enum):
    DONE = auto()
    WAIT = auto()
    REQUEST = auto()
    # The request cannot be met from here.
    REFUSE = auto()
    # The agent has failed.
    FAIL = auto()


@dataclass(frozen=True, slots=True)
class Step:
    verb: Verb
    # What is waited for, or why a stage is requested.
    text: str = ""
    stage: str = ""
    finding: Finding | None = None


DONE = Step(Verb.DONE)
# Where Idle is an abort, and where it is a finalize.
ABORTABLE = frozenset(
    {Phase.PREPARING, Phase.PREP_FAILED, Phase.PREPARED}
    | {Phase.BEFORE_PIVOT, Phase.FAILED_BEFORE_PIVOT, Phase.AUTO_ROLLED_BACK}
)
FINALIZABLE = frozenset({Phase.UPGRADED, Phase.ROLLED_BACK})
REVERSIBLE = frozenset({Phase.AFTER_PIVOT, Phase.FAILED_AFTER_PIVOT, Phase.UPGRADED})
# The attempt is over, the old release runs, and Idle makes room for another.
RETRYABLE = frozenset({Phase.PREP_FAILED, Phase.FAILED_BEFORE_PIVOT, Phase.AUTO_ROLLED_BACK, Phase.ROLLED_BACK})
CLEANUP_FAILED = frozenset({Phase.ABORT_FAILED, Phase.FINALIZE_FAILED})

_AGAIN = "Fix the cause, then run again with retry, or return to Idle with state aborted."
_BY_HAND = "Clean up on the node as the Lifecycle Agent's manual says, then run again with manual_cleanup_done."
_FAILURES = {
    Phase.PREP_FAILED: ("Prep failed", f"A failed job's log in the agent's namespace says more. {_AGAIN}"),
    Phase.FAILED_BEFORE_PIVOT: ("The upgrade failed before the pivot, and the node did not reboot", _AGAIN),
    Phase.AUTO_ROLLED_BACK: ("The upgrade failed, and the node went back to its old release by itself", _AGAIN),
    Phase.FAILED_AFTER_PIVOT: (
        "The upgrade failed after the pivot",
        "Go back with state rolled_back. Unless it is switched off, the init monitor will also do that by itself.",
    ),
    Phase.ROLLED_BACK: (
        "This upgrade was rolled back",
        "Run again with retry to start over, or return to Idle with state finalized.",
    ),
    Phase.ROLLBACK_FAILED: ("The rollback failed", "The agent allows no further stage. Recover the node by hand."),
    Phase.ABORT_FAILED: ("The abort could not clean up", _BY_HAND),
    Phase.FINALIZE_FAILED: ("The finalize could not clean up", _BY_HAND),
}
_EXPECTED = {
    Phase.PREPARING: Phase.PREPARED,
    Phase.BEFORE_PIVOT: Phase.UPGRADED,
    Phase.AFTER_PIVOT: Phase.UPGRADED,
    Phase.ROLLING_BACK: Phase.ROLLED_BACK,
    "Prep": Phase.PREPARED,
    "Upgrade": Phase.UPGRADED,
    "Rollback": Phase.ROLLED_BACK,
}


def next_step(goal: Goal, now: Reading, request: Request, *, retry: bool = False, returning: bool = False) -> Step:
    """`returning`: a rollback is known to be under way, so an Upgrade before the pivot is the old etcd's leftover."""
    if goal in (Goal.DISARMED, Goal.RESTORED):
        return _to_safety(goal, now)
    if not now.fresh and not (goal is Goal.ABORTED and now.armed):
        return _wait(now)
    if now.phase in ABORTABLE | FINALIZABLE | REVERSIBLE | REBOOTING and request.names_another_seed(now.spec):
        return _another_seed(now)
    if returning and now.phase is Phase.BEFORE_PIVOT:
        step = _wait(now)
    elif goal is Goal.ROLLED_BACK:
        step = _to_old_release(now, request)
    elif goal in (Goal.ABORTED, Goal.FINALIZED):
        step = _to_idle(goal, now)
    else:
        step = _forward(goal, now, request, retry)
    if now.rejection and (step.verb is Verb.WAIT or step.stage == now.stage):
        remedy = f"Someone asked for it out of turn. The valid next stages are: {listing(now.next_stages) or 'none'}."
        return _refuse("invalid_transition", f"The agent rejected stage {now.stage}: {now.rejection}.", remedy)
    return step


def expected_after(step: Step, now: Reading) -> Reading:
    """Where the step leads if all goes well, for check mode."""
    phase = _EXPECTED.get(step.stage or now.phase, Phase.IDLE)
    obj = {**now.obj, "spec": {**now.spec, "stage": step.stage or now.stage}}
    running = now.seed_version if phase is Phase.UPGRADED else now.running
    return replace(now, obj=obj, phase=phase, running=running, fresh=True, rejection="")


def failure(now: Reading) -> Step:
    what, remedy = _FAILURES[now.phase]
    return Step(Verb.FAIL, finding=Finding(now.phase.value, LABEL, f"{what}: {now.message.rstrip('.')}.", remedy))


def _forward(goal: Goal, now: Reading, request: Request, retry: bool) -> Step:
    if now.phase is Phase.IDLE:
        seed = request.spec_over(now.spec)["seedImageRef"]
        if seed.get("version") == now.running:
            return DONE
        if not (seed.get("image") and seed.get("version")):
            return _refuse("no_seed", "No seed is named, or only half of one.", "Give seed_image and seed_version.")
        return Step(Verb.REQUEST, f"to go from {now.running} to {seed['version']}", "Prep")
    if retry and now.phase in RETRYABLE:
        return Step(Verb.REQUEST, f"to try again after: {now.message}", "Idle")
    if now.phase in _FAILURES:
        return failure(now)
    if now.phase in (Phase.PREPARING, Phase.PREPARED) and (fixed := request.too_late(now.spec, now.annotations)):
        remedy = "Leave those options out, or start over after state aborted."
        return _refuse("fixed_by_prep", f"Prep has begun with other values of {listing(fixed)}.", remedy)
    if now.phase is Phase.PREPARED:
        return DONE if goal is Goal.PREPARED else Step(Verb.REQUEST, f"to boot {now.seed_version}", "Upgrade")
    if now.phase is Phase.UPGRADED and now.running != now.seed_version:
        return _wrong_release(now)
    past_prep = goal is Goal.PREPARED and now.phase in (Phase.BEFORE_PIVOT, Phase.AFTER_PIVOT)
    return DONE if past_prep or now.phase is Phase.UPGRADED else _wait(now)


def _to_idle(goal: Goal, now: Reading) -> Step:
    aborts = now.phase in ABORTABLE | {Phase.ABORTING, Phase.ABORT_FAILED}
    finalizes = now.phase in FINALIZABLE | {Phase.FINALIZING, Phase.FINALIZE_FAILED}
    if now.phase is Phase.IDLE:
        return DONE
    if aborts and goal is Goal.FINALIZED:
        remedy = "Finish it with state upgraded, or give it up with state aborted."
        return _refuse("would_abort", f"No upgrade has completed ({now.phase}), so Idle would abort it.", remedy)
    if finalizes and goal is Goal.ABORTED:
        message = f"It is past aborting ({now.phase}), so Idle would finalize it and delete the other release."
        return _refuse("would_finalize", message, "Ask for state finalized, or for rolled_back while that is valid.")
    if now.phase in (*CLEANUP_FAILED, Phase.ROLLBACK_FAILED):
        return failure(now)
    if now.phase in (Phase.ABORTING, Phase.FINALIZING):
        return _wait(now)
    if not (aborts or finalizes):
        remedy = "Ask for state upgraded to finish it, or for state rolled_back."
        return _refuse("past_pivot", f"The node has pivoted and not finished ({now.phase}).", remedy)
    if now.phase is Phase.UPGRADED and now.running != now.seed_version:
        return _wrong_release(now)
    return Step(Verb.REQUEST, f"to {'abort' if aborts else 'finalize'}, from {now.phase}", "Idle")


def _to_old_release(now: Reading, request: Request) -> Step:
    if now.phase in REVERSIBLE:
        return Step(Verb.REQUEST, f"to leave {now.seed_version}", "Rollback")
    if now.phase in (Phase.ROLLED_BACK, Phase.AUTO_ROLLED_BACK):
        return DONE
    if now.phase is Phase.ROLLING_BACK:
        return _wait(now)
    if now.phase in (*CLEANUP_FAILED, Phase.ROLLBACK_FAILED):
        return failure(now)
    if now.phase in ABORTABLE:
        return _refuse("before_pivot", f"The node has not pivoted ({now.phase}).", "Ask for state aborted.")
    if request.seed.get("version", now.seed_version) not in ("", now.running):
        return DONE if now.phase is Phase.IDLE else _wait(now)
    message = f"No upgrade is open ({now.phase}), so there is no release to go back to from {now.running}."
    return _refuse("nothing_to_roll_back", message, "Roll back before finalizing.")


def _to_safety(goal: Goal, now: Reading) -> Step:
    if now.armed:
        return Step(Verb.REQUEST, "to abort an Upgrade that would reboot the node unattended", "Idle")
    busy = now.phase is Phase.ABORTING or (goal is Goal.RESTORED and now.phase in REBOOTING)
    return _wait(now) if busy or not now.fresh else DONE


def _another_seed(now: Reading) -> Step:
    seed = f"{dig(now.spec, 'seedImageRef', 'image', default='no image')} ({now.seed_version or 'no version'})"
    way = "aborted" if now.phase in ABORTABLE else "finalized, once it has completed,"
    remedy = f"Name that seed to continue, or end it with state {way} and no seed options."
    return _refuse("another_seed", f"An upgrade to another seed is open: {seed}, {now.phase}.", remedy)


def _wrong_release(now: Reading) -> Step:
    message = f"The agent reports an upgrade to {now.seed_version}, but ClusterVersion shows {now.running}."
    return _refuse("wrong_release", message, "Look at ClusterVersion, and go back with state rolled_back if necessary.")


def _wait(now: Reading) -> Step:
    if not now.fresh:
        return Step(Verb.WAIT, f"the Lifecycle Agent to report on stage {now.stage}")
    return Step(Verb.WAIT, f"stage {now.stage} ({now.phase}): {now.message}")


def _refuse(code: str, message: str, remedy: str) -> Step:
    return Step(Verb.REFUSE, finding=Finding(code, LABEL, message, remedy))
