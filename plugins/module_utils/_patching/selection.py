"""Which of the offered updates to install, and all that they bring with them."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .._core.data import Json, listing
from .._core.errors import Finding
from .failures import Busy, failure
from .holds import is_held
from .inventory import Change
from .manager import Transaction, Wanted
from .shell import Shell, part
from .survey import PackageSurvey

_UNSOLVABLE = re.compile(r"unmet dependencies|Unable to correct problems|Held packages were changed|\bProblem\b")


@dataclass(frozen=True)
class Behind:
    """An update that was asked for and will not be installed, or a gap in what we can know of the updates."""

    name: str
    # The version on offer. Empty where the name is not a package's, but a repository's or the system's.
    version: str
    reason: str


@dataclass(frozen=True)
class Selection:
    wanted: Wanted
    changes: list[Change]
    transaction: Transaction
    cautions: list[Finding]
    behind: list[Behind]


def select(shell: Shell, survey: PackageSurvey, packages: str, exclude: Sequence[str]) -> Selection:
    """Asks the host nothing if it is offered only what is held."""
    manager, label, cautions = survey.manager, shell.label, []
    offered = manager.nameable(survey.offers)
    if packages == "security" and not all(is_held(name, exclude) for name in offered):
        fixes = manager.security_fixes(shell, offered)
        offered = {name: version for name, version in offered.items() if name in fixes.names}
        if not fixes.are_marked and not offered:
            message = f"{label} has updates, but none of its repositories marks security updates."
            remedy = "Add the distribution's security repository, or set maintain_packages to all."
            shell.run.warn(Finding("no_security_source", label, message, remedy))
    if held := [name for name in offered if is_held(name, exclude)]:
        remedy = (
            "Kubernetes and runtime packages are held, and so are those in maintain_packages_exclude. "
            f"To update one, add it to the end of that list with a ! in front, such as '!{held[0]}'."
        )
        cautions.append(Finding("packages_held", label, f"These have updates, and are held: {listing(held)}.", remedy))
    simulations: dict[tuple[str, ...], Transaction | None] = {}

    def allowed(names: Sequence[str]) -> Transaction | None:
        if (key := tuple(names)) not in simulations:
            simulations[key] = _simulate(shell, survey, {name: offered[name] for name in names}, exclude)
        return simulations[key]

    free = [name for name in offered if name not in held]
    names = largest_allowed(free, lambda some: allowed(some) is not None)
    transaction = allowed(names) if names or survey.damaged else Transaction()
    if transaction is None:
        raise failure(label, "plan the updates", "Its dependencies need a removal, or a package that is held.")
    changes = transaction.changes(survey.inventory)
    if left := sorted(set(free) - {change.name for change in changes}):
        message = f"These updates need a package that is held, or a removal, and are left out: {listing(left)}."
        cautions.append(Finding("packages_left_out", label, message, "Release the held package, or update by hand."))
    behind = [Behind(name, offered[name] or "", "it is held") for name in held]
    behind += [Behind(name, offered[name] or "", "it needs a held package, or a removal") for name in left]
    return Selection({name: offered[name] for name in names}, changes, transaction, cautions, behind)


def largest_allowed(names: list[str], is_allowed: Callable[[list[str]], bool], kept: Sequence[str] = ()) -> list[str]:
    """`kept`, and as many of `names` as can go with it. Halving finds the few that cannot in few round trips."""
    if not names:
        return list(kept)
    if is_allowed([*kept, *names]):
        return [*kept, *names]
    if len(names) == 1:
        return list(kept)
    middle = len(names) // 2
    return largest_allowed(names[middle:], is_allowed, largest_allowed(names[:middle], is_allowed, kept))


def unapproved(label: str, changes: list[Change], approved: list[Json] | None) -> list[Finding]:
    if approved is None:
        return []
    agreed = {(row["name"], row["new"] or None) for row in approved}
    if not (others := [change for change in changes if (change.name, change.new) not in agreed]):
        return []
    named = listing(f"{name} {new}" if new else f"the removal of {name}" for name, _old, new in others)
    message = f"The approved plan does not have {named}."
    return [Finding("packages_not_approved", label, message, "Run the preview again, and approve its plan.")]


def _simulate(shell: Shell, survey: PackageSurvey, wanted: Wanted, exclude: Sequence[str]) -> Transaction | None:
    """None if it cannot be done, or would touch what must stay."""
    answer = shell.ask(part("simulation", survey.manager.simulate(wanted)))["simulation"]
    if answer.code:
        error = failure(shell.label, "plan the updates", answer.text)
        if isinstance(error, Busy) or not _UNSOLVABLE.search(answer.text):
            raise error
        return None
    transaction = survey.manager.transaction(answer.text)
    touches_held = any(is_held(change.name, exclude) for change in transaction.changes(survey.inventory))
    return None if touches_held or (transaction.outgoing and not survey.manager.may_remove) else transaction
