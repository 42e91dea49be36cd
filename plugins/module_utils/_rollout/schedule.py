"""Who may go when: canaries, batches and the failure budget across sites, and the waves within one. Pure."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from .._core.data import listing, nearest
from .._core.errors import MaintenanceError
from .state import DEFERRED, NOT_STARTED, TROUBLES

MOST_SITES = 100_000
_AMOUNT = re.compile(r"\s*([0-9]{1,9})\s*(%?)\s*")


@dataclass(frozen=True)
class Site:
    name: str
    hosts: list[str]
    # The hosts that have work to do.
    waves: list[list[str]] = field(default_factory=list)
    batch: int = 0
    canary: bool = False
    # A canary that the user has named, for which no other site can stand in.
    named: bool = False
    # Earlier work has begun at it, and has not passed.
    suspect: bool = False
    # What it is to get, as numbers that mean the same for all sites. Empty where no canaries are wanted.
    work: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Schedule:
    # In the order of their batches.
    sites: list[Site]
    # None sets no limit.
    budget: int | None = None


@dataclass(frozen=True)
class Turn:
    """With neither an outcome nor anyone to wait for, the host may go."""

    after: Sequence[str] = ()
    # Those that it waits for are of its own site, and may go.
    is_next: bool = False
    outcome: str = ""
    message: str = ""


class _Standing(Enum):
    UNDER_WAY = auto()
    PASSED = auto()
    # Only work that has begun is evidence against the change.
    FAILED = auto()
    # It was refused, unreachable or deferred, and so has shown nothing.
    ABSENT = auto()


def turns(
    schedule: Schedule, outcomes: Mapping[str, str], started: Collection[str], worked: Collection[str]
) -> dict[str, Turn]:
    """For each host that has no outcome yet. `started` have had their turn, and the work of `worked` has begun."""
    found: dict[str, Turn] = {}
    canaries = [site.name for site in schedule.sites if site.canary]
    failed: list[str] = []
    absent: list[str] = []
    unfinished: list[str] = []
    tried: set[int] = set()
    for batch in _batches(schedule.sites):
        standings = [_standing(site, outcomes, worked) for site in batch]
        # Those that try out work in this batch, in the place of a canary that has not done it.
        trying: list[Site] = []
        for site, standing in zip(batch, standings, strict=True):
            if standing is _Standing.FAILED:
                failed.append(site.name)
                canaries += [] if site.suspect or tried.issuperset(site.work) else [site.name]
        stop = reason_to_stop(failed, canaries, schedule.budget)
        for site, standing in zip(batch, standings, strict=True):
            untried = set(site.work) - tried
            ahead = [other for other in trying if untried.intersection(other.work)]
            if any(host in started for host in site.hosts):
                gate = Turn()
            elif stop:
                gate = Turn(outcome=NOT_STARTED, message=stop)
            elif absent:
                gate = _deferred(f"A canary has to go first, and has not done the work: {listing(absent)}.")
            elif unfinished:
                gate = Turn(after=list(unfinished))
            elif ahead and not (site.canary or site.suspect):
                gate = _behind(ahead)
            else:
                gate = Turn()
            found |= _turns_within(site, outcomes, gate)
            if standing is _Standing.PASSED:
                tried.update(site.work)
            elif standing is _Standing.UNDER_WAY and untried and not (gate.outcome or gate.after):
                trying.append(site)
        for site, standing in zip(batch, standings, strict=True):
            if not all(outcomes[host] for host in site.hosts):
                unfinished.append(site.name)
            elif standing is _Standing.ABSENT and site.named:
                absent.append(site.name)
    return found


def _standing(site: Site, outcomes: Mapping[str, str], worked: Collection[str]) -> _Standing:
    troubled = [host for host in site.hosts if outcomes[host] in TROUBLES]
    if any(host in worked for host in troubled) or (troubled and site.suspect):
        return _Standing.FAILED
    if not all(outcomes[host] for host in site.hosts):
        return _Standing.UNDER_WAY
    if troubled or any(outcomes[host] in (DEFERRED, NOT_STARTED) for host in site.hosts):
        return _Standing.ABSENT
    return _Standing.PASSED


def _behind(trying: Sequence[Site]) -> Turn:
    """A batch's second wave gets its forks after all its first waves, so nobody in the batch can wait for it."""
    names = [site.name for site in trying]
    if all(len(site.waves) <= 1 for site in trying):
        return Turn(after=names)
    return _deferred(f"No canary has done the work, so it is tried at {listing(names)} alone.")


def _deferred(why: str) -> Turn:
    return Turn(outcome=DEFERRED, message=why)


def _batches(sites: Sequence[Site]) -> list[list[Site]]:
    batches: dict[int, list[Site]] = {}
    for site in sites:
        batches.setdefault(site.batch, []).append(site)
    return list(batches.values())


def _turns_within(site: Site, outcomes: Mapping[str, str], turn: Turn) -> dict[str, Turn]:
    if troubled := [host for host in site.hosts if outcomes[host] in TROUBLES]:
        turn = Turn(outcome=NOT_STARTED, message=f"Its site stopped at {listing(troubled)}.")
    found: dict[str, Turn] = {}
    for wave in site.waves:
        pending = [host for host in wave if not outcomes[host]]
        found |= dict.fromkeys(pending, turn)
        if pending and not turn.outcome:
            turn = Turn(after=pending, is_next=not turn.after)
    return found


def amount(value: str, total: int, option: str) -> int:
    """A count, or a percentage of the fleet rounded down."""
    match = _AMOUNT.fullmatch(str(value))
    if not match or (match[2] and int(match[1]) > 100):
        raise MaintenanceError(f"{option} has {str(value)[:80]!r}. Give a whole number, or a percentage such as 10%.")
    return total * int(match[1]) // 100 if match[2] else int(match[1])


def canaries_of(sites: Sequence[str], canaries: Sequence[str], option: str = "canaries") -> tuple[int, list[str]]:
    """How many are to be picked, or else their names."""
    names, known = list(dict.fromkeys(name.strip() for name in canaries)), set(sites)
    if len(names) == 1 and names[0] not in known and _AMOUNT.fullmatch(names[0]):
        return max(amount(names[0], len(sites), option), 1) if amount(names[0], 100, option) else 0, []
    if unknown := next((name for name in names if name not in known), None):
        hint = listing(nearest(unknown, sites))
        raise MaintenanceError(f"The canary {unknown!r} is not in this rollout. The nearest names are: {hint}.")
    return 0, [name for name in names if name]


def batches_of(sites: Sequence[str], total: int, sizes: Sequence[str], option: str = "batches") -> list[list[str]]:
    """A percentage is one of `total`. The last size repeats."""
    if total > MOST_SITES:
        raise MaintenanceError(f"The rollout has {total} clusters. Split it into parts of {MOST_SITES}.")
    if not sizes or not all(amount(size, 100, option) for size in sizes):
        raise MaintenanceError(f"{option} is empty, or has a size of 0. Give growing sizes, such as [5, 25, 50].")
    counts = [max(1, amount(size, total, option)) for size in sizes]
    batches: list[list[str]] = []
    start = 0
    while start < len(sites):
        batches.append(list(sites[start : start + counts[min(len(batches), len(counts) - 1)]]))
        start += len(batches[-1])
    return batches


def reason_to_stop(failed: Sequence[str], canaries: Sequence[str], budget: int | None) -> str:
    failures = sorted(set(failed))
    if dead := sorted(set(canaries).intersection(failures)):
        return f"The rollout stopped, as a canary failed: {listing(dead)}."
    if budget is not None and len(failures) > budget:
        return f"The rollout stopped, with {len(failures)} failed and {budget} allowed: {listing(failures)}."
    return ""
