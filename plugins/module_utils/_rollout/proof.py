"""The checks that judge a host's work, and what follows where an earlier run's have not passed. Pure."""

from __future__ import annotations

from enum import StrEnum, auto

from .._nodes.records.finished import PARK
from .._nodes.records.unproven import Unproven, kind_of
from .spec import PACKAGES, HostSpec
from .state import HostState


class Check(StrEnum):
    """In the order in which they pass. The names are stored on Nodes and in ledgers."""

    # The work itself has ended.
    WORK = auto()
    # The host runs what was installed, and asks for no further reboot.
    PROOF = auto()
    TESTS = auto()
    CHECK_TASKS = auto()
    VERIFY = auto()
    HEALTH = auto()


_VARIABLE_OF = {
    Check.PROOF: "maintain_packages",
    Check.TESTS: "maintain_test_tasks",
    Check.CHECK_TASKS: "maintain_check_tasks",
    Check.VERIFY: "maintain_verify_tasks",
    Check.HEALTH: "maintain_health or maintain_soak",
}


def checks_of(spec: HostSpec) -> list[Check]:
    """Empty if nothing judges the work. An image based upgrade keeps its own record."""
    returns = PARK not in spec.asked
    wanted = {
        Check.PROOF: spec.asks_host,
        Check.TESTS: "test_tasks" in spec.files,
        Check.CHECK_TASKS: "check_tasks" in spec.files,
        Check.VERIFY: returns and "verify_tasks" in spec.files,
        Check.HEALTH: returns and (spec.checks_health or spec.soaks),
    }
    checks = [check for check, is_wanted in wanted.items() if is_wanted]
    return [Check.WORK, *checks] if checks and spec.action != "upgrade" else []


def checks_from(first: Check, spec: HostSpec) -> list[Check]:
    """What is still to pass once `first` has failed."""
    order = list(Check)
    return [check for check in checks_of(spec) if order.index(check) >= order.index(first)]


def passed_on_the_way_back(spec: HostSpec) -> list[Check]:
    """All but the user's own tests that this run has not been given."""
    return [check for check in Check if check not in (Check.TESTS, Check.VERIFY) or check in checks_of(spec)]


def owed(spec: HostSpec, state: HostState) -> Unproven | None:
    """The host's unproven work, if it is this change's concern. That of packages is every patch day's."""
    if not (unproven := state.unproven) or not checks_of(spec):
        return None
    if unproven.has_packages:
        return unproven if spec.asks_host else None
    return unproven if kind_of(unproven.work) in ("", spec.kind) else None


def is_remembered(spec: HostSpec, state: HostState) -> bool:
    """Whether this run keeps the host's record of unproven work. That of others' packages is left to their runs."""
    others = state.unproven is not None and state.unproven.has_packages and not spec.asks_host
    return bool(checks_of(spec)) and not others and (state.has_cluster or state.answered)


def only_checks_are_due(spec: HostSpec, state: HostState) -> bool:
    """The same work has ended on the host, and maintain_check_tasks do not ask for it again."""
    unproven = owed(spec, state)
    if not unproven or unproven.work != spec.fingerprint or Check.WORK in unproven.checks:
        return False
    if state.pending.get("packages"):
        return False
    # A node that is out is not asked before its turn. They run after its other checks.
    return state.wanted is False or (state.node.change is not None and "check_tasks" in spec.files)


def has_failed_with_its_packages(spec: HostSpec, state: HostState) -> bool:
    """It has had all of this work, a check has failed since, and nothing newer is on offer."""
    unproven = owed(spec, state)
    if not unproven or unproven.work != spec.fingerprint or Check.WORK in unproven.checks:
        return False
    return unproven.failed and unproven.has_packages and not state.pending.get("packages")


def _described(unproven: Unproven) -> str:
    if not unproven.id:
        return unproven.why
    if unproven.failed:
        return f"The change {unproven.id} failed on it: {unproven.why}"
    return f"The change {unproven.id} began on it, and its checks never ended."


def doubt_about(spec: HostSpec, state: HostState) -> str:
    """Why a host is a suspect."""
    unproven = owed(spec, state)
    return _described(unproven) if unproven else "Its work had begun in an earlier run, and has not passed."


def dead_end(spec: HostSpec, state: HostState) -> str:
    """Why this run cannot prove the host's earlier work. Empty if it can, or if there is none."""
    # Work that is taken back owes no check. What stays of it still does, afterwards.
    begun = state.going_back if PACKAGES in spec.asked else None
    goes_back = spec.takes_back or (begun and not begun["in_vain"])
    if goes_back or not (unproven := owed(spec, state)):
        return ""
    # A check that was never reached has shown nothing, so only the user's own are insisted on.
    needed = [check for check in unproven.checks if check in (Check.TESTS, Check.VERIFY)]
    if unproven.failed:
        needed = [*unproven.checks[:1], *needed]
    if missing := [_VARIABLE_OF[Check(c)] for c in needed if c in _VARIABLE_OF and c not in checks_of(spec)]:
        return f"{_described(unproven)} It has failed until that check passes. Run again with {missing[0]}."
    in_vain = unproven.failed and needed[:1] == [Check.CHECK_TASKS] and unproven.work == spec.fingerprint
    if in_vain and state.wanted:
        return f"{_described(unproven)} The same work is not repeated. Correct maintain_check_tasks or maintain_tasks."
    return ""
