"""The order of a fleet's sites, so that no work reaches a second site before it has passed at one. Pure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from . import schedule as schedules
from .schedule import Schedule, Site
from .state import DONE, NOT_STARTED


@dataclass(frozen=True)
class Fleet:
    """The variables that order the sites, as they were typed, and the prefix of their names."""

    prefix: str
    canaries: list[str]
    batches: list[str]
    # None sets no limit.
    max_failures: str | None


@dataclass(frozen=True)
class Candidate:
    site: Site
    # What its hosts are to get, such as each package's new version. Empty if it is to get nothing in this run.
    work: frozenset[str] = frozenset()
    # It has work, and is paused, or has been refused or deferred.
    held_up: bool = False
    # Earlier work has begun on one of its hosts, and has not passed.
    suspect: bool = False
    # The outcome of its first host in the newest report, or `done` if that is any host's.
    last: str = ""


def schedule_of(candidates: Sequence[Candidate], fleet: Fleet) -> Schedule:
    """Sites with unproven work go first, then the canaries, then the batches, and last those that cannot work now."""
    prefix, total = fleet.prefix, len(candidates)
    by_name = {one.site.name: one for one in candidates}
    count, named = canaries_in(fleet, {one.site.name: one.site.hosts for one in candidates})

    suspects = [one for one in candidates if one.suspect]
    able = [one for one in candidates if one.work and not (one.held_up or one.suspect)]
    chosen = [by_name[name] for name in named if by_name[name].work or by_name[name].held_up]
    chosen = [one for one in chosen if not one.suspect]
    wants_canaries = bool(count or named)
    retrials = _trials([one for one in suspects if not one.held_up], [], [], 0) if wants_canaries else []
    trials = _trials(able, suspects, chosen, count) if wants_canaries else []
    canaries = {one.site.name for batch in trials for one in batch}
    canaries |= _earlier_canaries(candidates, count, named) if wants_canaries else set()
    retried = [one for batch in retrials for one in batch]
    stuck = [one for one in suspects if one.held_up or not one.work]
    first = [stuck, *retrials, [one for one in suspects if one not in retried and one not in stuck]]

    rest = [one.site.name for one in able if one.site.name not in canaries]
    sized = schedules.batches_of(rest, total, fleet.batches, f"{prefix}batches")
    batches = [*first, *trials, *([by_name[name] for name in batch] for batch in sized)]
    placed = {one.site.name for batch in batches for one in batch}
    batches.append([one for one in candidates if one.site.name not in placed])

    numbers = _numbered(candidates) if wants_canaries else {}
    budget = fleet.max_failures
    return Schedule(
        [
            replace(
                one.site,
                batch=number,
                canary=one.site.name in canaries,
                named=one in chosen,
                suspect=one.suspect,
                work=sorted({numbers[item] for item in one.work if item in numbers}),
            )
            for number, batch in enumerate(filter(None, batches))
            for one in batch
        ],
        None if budget is None else schedules.amount(budget, total, f"{prefix}max_failures"),
    )


def canaries_in(fleet: Fleet, sites: Mapping[str, Sequence[str]]) -> tuple[int, list[str]]:
    """How many are to be picked, or else the names of their sites. `sites` has the hosts of each."""
    site_of = {host: name for name, hosts in sites.items() for host in hosts}
    given = [name if name in sites else site_of.get(name.strip(), name) for name in fleet.canaries]
    return schedules.canaries_of(list(sites), given, f"{fleet.prefix}canaries")


def _earlier_canaries(candidates: Sequence[Candidate], count: int, named: list[str]) -> set[str]:
    """The suspects that went first. One of them that fails again stops the rollout, whatever the budget."""
    others = {one.last for one in candidates if not one.suspect}
    went_alone = NOT_STARTED in others and DONE not in others
    leading = {*named, *[one.site.name for one in candidates if one.work or one.suspect][:count]}
    return {one.site.name for one in candidates if one.suspect and (went_alone or one.site.name in leading)}


def _trials(
    able: list[Candidate], suspects: list[Candidate], named: list[Candidate], count: int
) -> list[list[Candidate]]:
    """The canaries that were asked for, and then one site at a time for all the work that those do not get."""
    tried = {item for one in (*suspects, *named) for item in one.work}
    others = [one for one in able if one not in named]
    picked: list[Candidate] = []
    wanted = max(0, count - len(suspects))
    while others:
        best = max(others, key=lambda one: len(one.work - tried))
        if best.work <= tried and len(picked) >= wanted:
            break
        picked.append(best)
        others.remove(best)
        tried |= best.work
    return [[*named, *picked[:wanted]], *([one] for one in picked[wanted:])]


def _numbered(candidates: Sequence[Candidate]) -> dict[str, int]:
    """Items that go to the same sites share a number, which keeps the schedule of a large fleet small."""
    sites_of: dict[str, list[int]] = {}
    for index, one in enumerate(candidates):
        for item in one.work:
            sites_of.setdefault(item, []).append(index)
    kinds: dict[tuple[int, ...], int] = {}
    return {item: kinds.setdefault(tuple(sites), len(kinds)) for item, sites in sites_of.items()}
