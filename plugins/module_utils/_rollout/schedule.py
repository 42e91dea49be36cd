"""Who may go when: canaries, batches and the failure budget across sites, and the waves within one. Pure."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._core.data import listing, nearest
from .._core.errors import MaintenanceError
from .seen import DEFERRED, NOT_STARTED, TROUBLES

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


def turns(schedule: Schedule, outcomes: Mapping[str, str], started: Collection[str]) -> dict[str, Turn]:
    """For each host that has no outcome yet. `started` are the hosts that have had their turn."""
    found: dict[str, Turn] = {}
    canaries = [site.name for site in schedule.sites if site.canary]
    failed: list[str] = []
    deferred: list[str] = []
    unfinished: list[str] = []
    for batch in _batches(schedule.sites):
        going = {site.name for site in batch if any(host in started for host in site.hosts)}
        troubled = [site.name for site in batch if any(outcomes[host] in TROUBLES for host in site.hosts)]
        # A site that the plan refused counts once its batch is over, as it would had it failed in its turn.
        stop = reason_to_stop([*failed, *(name for name in troubled if name in going)], canaries, schedule.budget)
        if stop:
            gate = Turn(outcome=NOT_STARTED, message=stop)
        elif deferred:
            gate = Turn(outcome=DEFERRED, message=f"A canary has to go first, and was deferred: {listing(deferred)}.")
        else:
            gate = Turn(after=list(unfinished))
        for site in batch:
            found |= _turns_within(site, outcomes, Turn() if site.name in going else gate)
        failed += troubled
        deferred += [s.name for s in batch if s.canary and any(outcomes[host] == DEFERRED for host in s.hosts)]
        unfinished += [site.name for site in batch if not all(outcomes[host] for host in site.hosts)]
    return found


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


def amount(value: Any, total: int, option: str) -> int:
    """A count, or a percentage of the fleet rounded down."""
    match = _AMOUNT.fullmatch(str(value))
    if not match or (match[2] and int(match[1]) > 100):
        raise MaintenanceError(f"{option} has {str(value)[:80]!r}. Give a whole number, or a percentage such as 10%.")
    return total * int(match[1]) // 100 if match[2] else int(match[1])


def canaries_of(sites: Sequence[str], canaries: Sequence[str], option: str = "canaries") -> list[str]:
    """`canaries` is their names, or one amount, to be taken from the front."""
    names, known = list(dict.fromkeys(name.strip() for name in canaries)), set(sites)
    if len(names) == 1 and names[0] not in known and _AMOUNT.fullmatch(names[0]):
        count = amount(names[0], len(sites), option)
        return list(sites[: max(count, 1) if amount(names[0], 100, option) else 0])
    if unknown := next((name for name in names if name not in known), None):
        hint = listing(nearest(unknown, sites))
        raise MaintenanceError(f"The canary {unknown!r} is not in this rollout. The nearest names are: {hint}.")
    return [name for name in names if name]


def batches_of(
    sites: Sequence[str], canaries: Sequence[str], sizes: Sequence[Any], option: str = "batches"
) -> list[list[str]]:
    """The canaries first. The last size repeats."""
    if len(sites) > MOST_SITES:
        raise MaintenanceError(f"The rollout has {len(sites)} clusters. Split it into parts of {MOST_SITES}.")
    if not sizes or not all(amount(size, 100, option) for size in sizes):
        raise MaintenanceError(f"{option} is empty, or has a size of 0. Give growing sizes, such as [5, 25, 50].")
    counts = [max(1, amount(size, len(sites), option)) for size in sizes]
    first = set(canaries)
    rest = [site for site in dict.fromkeys(sites) if site not in first]
    batches: list[list[str]] = []
    start = 0
    while start < len(rest):
        batches.append(rest[start : start + counts[min(len(batches), len(counts) - 1)]])
        start += len(batches[-1])
    return [list(canaries), *batches] if canaries else batches


def reason_to_stop(failed: Sequence[str], canaries: Sequence[str], budget: int | None) -> str:
    failures = sorted(set(failed))
    if dead := sorted(set(canaries).intersection(failures)):
        return f"The rollout stopped, as a canary failed: {listing(dead)}."
    if budget is not None and len(failures) > budget:
        return f"The rollout stopped, with {len(failures)} failed and {budget} allowed: {listing(failures)}."
    return ""
