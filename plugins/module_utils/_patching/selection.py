"""Which of the offered updates to install, and all that they bring with them."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from .._core.data import listing
from .._core.errors import Finding, Refused
from . import bans, exact
from .bans import Ban
from .failures import Busy, failure
from .holds import is_held, why_held
from .inventory import Change
from .manager import Transaction
from .offers import Behind, Exact, Offers, Order
from .shell import Shell, part
from .survey import PackageSurvey

_UNSOLVABLE = re.compile(r"unmet dependencies|Unable to correct problems|Held packages were changed|\bProblem\b")

# What apt and libsolv name as the missing dependency.
_MISSING = re.compile(r"(?:Depends:|nothing provides|requires) '?([^\s'(]+)")


@dataclass(frozen=True)
class Limit:
    """The only versions that may come. None in the place of a version is a removal."""

    versions: frozenset[tuple[str, str | None]]
    # Why another may not. It goes before "it", or after "which".
    fate: str


@dataclass(frozen=True)
class Rules:
    """What keeps a version off the host."""

    exclude: Sequence[str] = ()
    taken_back: Sequence[Ban] = ()
    limits: Sequence[Limit] = ()

    @functools.cached_property
    def banned(self) -> dict[tuple[str, str | None], Ban]:
        return bans.in_force(self.taken_back, self.exclude)

    def obstacle(self, name: str, version: str | None) -> str:
        """Empty if the package may go to this version."""
        if held := why_held(name, self.exclude, version):
            return held
        if ban := self.banned.get((name, version)):
            return bans.reason(ban, self.taken_back)
        return next((f"{limit.fate} it" for limit in self.limits if (name, version) not in limit.versions), "")

    def obstacle_among(self, changes: Sequence[Change]) -> str:
        """Why an update that brings these with it cannot be done."""
        if held := [f"{name} {new or 'removed'}" for name, _old, new in changes if is_held(name, self.exclude, new)]:
            return f"it needs {listing(held)}, which is held"
        if needed := [self.banned[name, new] for name, _old, new in changes if (name, new) in self.banned]:
            return f"it needs {listing(f'{ban.name} {ban.version}' for ban in needed)}, which {needed[0].fate}"
        for limit in self.limits:
            if beyond := [
                f"{name} {new or 'removed'}" for name, _, new in changes if (name, new) not in limit.versions
            ]:
                return f"it needs {listing(beyond)}, which {limit.fate}"
        return ""


@dataclass(frozen=True)
class Selection:
    order: Order = field(default_factory=Order)
    changes: list[Change] = field(default_factory=list)
    transaction: Transaction = field(default_factory=Transaction)
    behind: list[Behind] = field(default_factory=list)
    # The versions that the limits allow in the place of the one on offer, and that cannot be had.
    gone: list[tuple[str, str]] = field(default_factory=list)


def select(shell: Shell, survey: PackageSurvey, packages: str, rules: Rules) -> Selection:
    """Asks the host nothing if it is offered only what is held. Raises Refused."""
    if not survey.offers.has_source:
        raise Refused("update packages", [_no_source(shell.label, packages)])
    offered = survey.offers.wanted
    obstacles = {name: reason for name, version in offered.items() if (reason := rules.obstacle(name, version))}
    listed = {(name, version) for limit in rules.limits for name, version in limit.versions if version}
    others = exact.worth_having(survey, [one for one in listed if offered.get(one[0]) != one[1]])
    others = [one for one in others if not rules.obstacle(*one) and (one[0] in obstacles or one[0] not in offered)]
    found = functools.cache(lambda: exact.find(shell, survey, others))
    instead = {name: found()[name] for name, _version in others if name in obstacles and name in found()}
    simulations: dict[tuple[str, ...], tuple[Order, Transaction | str]] = {}

    def simulated(names: Sequence[str]) -> tuple[Order, Transaction | str]:
        if (key := tuple(names)) not in simulations:
            newest = {name: offered[name] for name in names if name not in instead}
            order = Order(newest, tuple(instead[name] for name in names if name in instead))
            simulations[key] = _resolve(shell, survey, order, rules, found)
        return simulations[key]

    def is_allowed(names: list[str]) -> bool:
        # A name is left out only after it was the one addition to an allowed list, so its last obstacle is its own.
        if isinstance(outcome := simulated(names)[1], str):
            obstacles[names[-1]] = outcome
        return isinstance(outcome, Transaction)

    gone = [one for one in others if one[0] in obstacles and one[0] not in instead]
    names = largest_allowed([name for name in offered if name in instead or name not in obstacles], is_allowed)
    order, transaction = simulated(names) if names or survey.damaged else (Order(), Transaction())
    if isinstance(transaction, str):
        raise failure(shell.label, "plan the updates", f"The interrupted install cannot be finished: {transaction}.")
    changes = transaction.changes(survey.inventory)
    return Selection(order, changes, transaction, left_behind(survey.offers, changes, obstacles), gone)


def left_behind(offers: Offers, changes: list[Change], obstacles: Mapping[str, str]) -> list[Behind]:
    """One row for each package that `changes` leaves short of what was asked for, and then what we cannot know."""
    changed = {change.name: change.new for change in changes}
    packages = {
        name: Behind(name, version or "", obstacles.get(name, "the package manager leaves it out"))
        for name, version in offers.wanted.items()
        if name not in changed or (name in obstacles and changed[name] != version)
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


def _resolve(
    shell: Shell, survey: PackageSurvey, order: Order, rules: Rules, others: Callable[[], Mapping[str, Exact]]
) -> tuple[Order, Transaction | str]:
    """The order, with each dependency by its number whose newest version may not come. And its transaction, or the
    reason why it cannot be done or would touch what must stay."""
    answer = shell.ask(part("simulation", survey.manager.simulate(order)))["simulation"]
    if answer.code:
        error = failure(shell.label, "plan the updates", answer.text)
        if isinstance(error, Busy) or not _UNSOLVABLE.search(answer.text):
            raise error
    transaction = Transaction() if answer.code else survey.manager.transaction(answer.text)
    changes = transaction.changes(survey.inventory)
    astray = {name for name, _old, new in changes if rules.obstacle(name, new)} | set(_MISSING.findall(answer.text))
    if astray and (more := sorted((astray & others().keys()) - set(order.names))):
        wider = replace(order, exact=(*order.exact, *(others()[name] for name in more)))
        return _resolve(shell, survey, wider, rules, others)
    if answer.code:
        return order, "it has a conflict, or a dependency that is missing or held"
    if obstacle := rules.obstacle_among(changes):
        return order, obstacle
    if transaction.outgoing and not survey.manager.may_remove:
        return order, f"it conflicts with {listing(sorted(transaction.outgoing))}, which would be removed"
    return order, transaction
