"""Which of the offered updates to install, and all that they bring with them."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from .._core.data import Json, listing
from .._core.errors import Finding, Refused
from . import bans
from .bans import Ban
from .failures import Busy, failure
from .holds import is_held, why_held
from .inventory import Change
from .manager import Transaction
from .offers import Behind, Offers, Wanted
from .shell import Shell, part
from .survey import PackageSurvey

_UNSOLVABLE = re.compile(r"unmet dependencies|Unable to correct problems|Held packages were changed|\bProblem\b")


@dataclass(frozen=True)
class Selection:
    wanted: Wanted
    changes: list[Change]
    transaction: Transaction
    behind: list[Behind]


def select(
    shell: Shell, survey: PackageSurvey, packages: str, exclude: Sequence[str], taken_back: Sequence[Ban] = ()
) -> Selection:
    """Asks the host nothing if it is offered only what is held. Raises Refused."""
    if not survey.offers.has_source:
        raise Refused("update packages", [_no_source(shell.label, packages)])
    offered = survey.offers.wanted
    banned = bans.in_force(taken_back, exclude)
    obstacles = {one[0]: bans.reason(banned[one], taken_back) for one in offered.items() if one in banned}
    obstacles |= {name: reason for name, version in offered.items() if (reason := why_held(name, exclude, version))}
    simulations: dict[tuple[str, ...], Transaction | str] = {}

    def simulated(names: Sequence[str]) -> Transaction | str:
        if (key := tuple(names)) not in simulations:
            simulations[key] = _simulate(shell, survey, {name: offered[name] for name in names}, exclude, banned)
        return simulations[key]

    def is_allowed(names: list[str]) -> bool:
        # A name is left out only after it was the one addition to an allowed list, so its last obstacle is its own.
        if isinstance(outcome := simulated(names), str):
            obstacles[names[-1]] = outcome
        return isinstance(outcome, Transaction)

    names = largest_allowed([name for name in offered if name not in obstacles], is_allowed)
    transaction = simulated(names) if names or survey.damaged else Transaction()
    if isinstance(transaction, str):
        raise failure(shell.label, "plan the updates", f"The interrupted install cannot be finished: {transaction}.")
    changes = transaction.changes(survey.inventory)
    behind = left_behind(survey.offers, changes, obstacles)
    return Selection({name: offered[name] for name in names}, changes, transaction, behind)


def left_behind(offers: Offers, changes: list[Change], obstacles: Mapping[str, str]) -> list[Behind]:
    """One row for each package that `changes` leaves short of what was asked for, and then what we cannot know."""
    changed = {change.name: change.new for change in changes}
    packages = {
        name: Behind(name, version or "", obstacles.get(name, "the package manager leaves it out"))
        for name, version in offers.wanted.items()
        if name not in changed
    }
    packages |= {row.name: row for row in offers.withheld if changed.get(row.name) != row.version}
    behind = [packages[name] for name in sorted(packages)]
    for repository, names in sorted(offers.unmarked.items()):
        if unknown := sorted(set(names) - changed.keys() - packages.keys()):
            reason = f"it offers updates of {listing(unknown)}, and has no advisories to say which are security fixes"
            behind.append(Behind(repository, "", reason))
    return behind + offers.gaps


def _no_source(label: str, packages: str) -> Finding:
    if packages == "security":
        message = "None of its repositories marks security fixes for its release, so it would never get one."
        remedy = "Add the distribution's security repository. If there is none, set maintain_packages to all."
    else:
        message = "It has no enabled repository, and so gets no fixes."
        remedy = "Add the distribution's repositories on the host."
    return Finding("no_security_source", label, message, remedy)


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


def _simulate(
    shell: Shell,
    survey: PackageSurvey,
    wanted: Wanted,
    exclude: Sequence[str],
    banned: Mapping[tuple[str, str | None], Ban],
) -> Transaction | str:
    """The transaction, or the reason why it cannot be done or would touch what must stay."""
    answer = shell.ask(part("simulation", survey.manager.simulate(wanted)))["simulation"]
    if answer.code:
        error = failure(shell.label, "plan the updates", answer.text)
        if isinstance(error, Busy) or not _UNSOLVABLE.search(answer.text):
            raise error
        return "it has a conflict, or a dependency that is missing or held"
    transaction = survey.manager.transaction(answer.text)
    changes = transaction.changes(survey.inventory)
    if held := [f"{name} {new or 'removed'}" for name, _old, new in changes if is_held(name, exclude, new)]:
        return f"it needs {listing(held)}, which is held"
    if needed := [banned[name, new] for name, _old, new in changes if (name, new) in banned]:
        return f"it needs {listing(f'{ban.name} {ban.version}' for ban in needed)}, which {needed[0].fate}"
    if transaction.outgoing and not survey.manager.may_remove:
        return f"it conflicts with {listing(sorted(transaction.outgoing))}, which would be removed"
    return transaction
