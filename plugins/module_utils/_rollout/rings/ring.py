"""The trials of maintain_packages_min_age, pooled from what the hosts say, and what they have proved. Pure."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

from ..._patching.inventory import VersionKey
from ..._patching.ledger import Trial
from ..._patching.survey import MANAGERS
from ..._patching.trials import Standing, Version

# Why a trial has ended. A canary has left a version if it has moved on, or never got it.
LEFT, WENT_BACK, FAILED = "left", "went_back", "failed"


@dataclass(frozen=True)
class Member:
    name: str
    site: str
    min_age: int
    # None if it has not said.
    standing: Standing | None = None
    is_named: bool = False
    # Its window is open, and its site is not paused.
    may_work: bool = True
    # False if maintain_check_tasks leave it alone.
    wants_work: bool = True
    # It has work whose checks have not passed. And whether one of them has failed.
    is_unproven: bool = False
    has_failed: bool = False


@dataclass(frozen=True)
class Ring:
    """The hosts of one kind, and the trials that they know of. What ran on one kind proves nothing for another."""

    standings: Mapping[str, Standing]
    # All hosts of the run, of any kind.
    members: Mapping[str, Member]
    # The names of all hosts, also of those that are not in the run.
    inventory: Collection[str]
    trials: Sequence[Trial] = ()

    @cached_property
    def ages(self) -> list[int]:
        return sorted({self.members[name].min_age for name in self.standings})

    @cached_property
    def failed(self) -> dict[Version, str]:
        """Each with a host on which it has."""
        return {version_of(row): row.host for row in self.trials if row.ended == FAILED}

    @cached_property
    def under_way(self) -> list[Trial]:
        proved = self.proved(self.ages[-1])
        return [row for row in self.trials if not (row.ended or version_of(row) in proved)]

    def proved(self, age: int) -> set[Version]:
        return {version_of(row) for row in self.trials if row.proved >= age} - self.failed.keys()

    def site_of(self, row: Trial) -> str:
        return self.members[row.host].site if row.host in self.members else ""

    def is_silent(self, host: str) -> bool:
        return host not in self.members or self.members[host].standing is None

    @cached_property
    def silent_sites(self) -> set[str]:
        return {member.site for member in self.members.values() if member.standing is None}

    def is_running(self, row: Trial) -> bool:
        return row.host in self.standings and bool(self.standings[row.host].running.get(version_of(row)))

    def having(self, trials: Iterable[Trial]) -> Ring:
        """With these in the place of those for the same version and host."""
        merged = {row[:3]: row for row in (*self.trials, *trials)}
        return replace(self, trials=sorted(merged.values()))


def rings_of(members: Sequence[Member], inventory: Collection[str], now: int) -> list[Ring]:
    """A canary's own word counts where it has given one. Of one that has left the inventory, only results count."""
    by_name = {member.name: member for member in members}
    kinds: dict[str, dict[str, Standing]] = defaultdict(dict)
    for member in members:
        if member.standing:
            kinds[member.standing.kind][member.name] = member.standing
    rings = []
    for standings in kinds.values():
        told = [row._replace(host=row.host or name) for name, standing in standings.items() for row in standing.trials]
        told = [row for row in told if row.host in inventory or row.proved or row.ended == FAILED]
        told = [row if row.host in inventory or row.ended else row._replace(ended=LEFT) for row in told]
        told.sort(key=lambda row: (row.since, row.ended == FAILED, row.proved, row.ended, row.runs))
        latest = Ring(standings, by_name, inventory).having(told)
        ring = latest.having(_as_it_stands(row, by_name.get(row.host), now) for row in latest.trials)
        rings.append(ring.having(_untold(ring, now)))
    return rings


def to_check(ring: Ring) -> dict[str, list[Version]]:
    """The canaries whose checks must still pass, each with the versions on trial that it has."""
    found: dict[str, list[Version]] = defaultdict(list)
    for row in ring.under_way:
        has_it = row.host in ring.standings and version_of(row) in ring.standings[row.host].running
        if has_it and not ring.members[row.host].is_unproven:
            found[row.host].append(version_of(row))
    return found


def with_proofs(ring: Ring, passed: Collection[str], now: int) -> Ring:
    """A site vouches for a version only if all its hosts answer, and those that have it have `passed`."""
    doubts = {(ring.site_of(row), version_of(row)) for row in ring.under_way if row.host not in passed}
    running = (row for row in ring.under_way if ring.is_running(row) and ring.site_of(row) not in ring.silent_sites)
    sound = (row for row in running if (ring.site_of(row), version_of(row)) not in doubts)
    # By the ages that are asked for, so that a night with no news writes no ledger.
    return ring.having(
        row._replace(proved=max([row.proved, *(age for age in ring.ages if age <= now - row.since)])) for row in sound
    )


def with_new_trials(ring: Ring, coming: Mapping[str, Collection[Version]], now: int) -> Ring:
    """`coming` is what each host is about to install."""
    begun, proved = {row[:3] for row in ring.trials if not row.ended}, ring.proved(ring.ages[0])
    return ring.having(
        Trial(*version, name, now)
        for name in ring.standings
        for version in coming.get(name, ())
        if version not in proved and (*version, name) not in begun
    )


def is_of_use(standing: Standing, version: Version) -> bool:
    """Whether the host lacks it, and is offered it or a newer one."""
    name, number = version
    if version in standing.offered:
        return True
    return name in standing.outdated and order_of(standing, standing.outdated[name]) < order_of(standing, number)


def _as_it_stands(row: Trial, canary: Member | None, now: int) -> Trial:
    if not (canary and canary.standing):
        return row
    if version_of(row) in canary.standing.failed:
        return row if row.ended == FAILED else Trial(*row[:3], now, ended=FAILED)
    if (since := canary.standing.running.get(version_of(row))) is None:
        # A run that was cut off may not have come to it yet.
        if canary.is_unproven and not row.ended:
            return row
        has_had_it = row.ended == WENT_BACK or version_of(row) in canary.standing.had
        return row._replace(ended=WENT_BACK if has_had_it else LEFT)
    if row.ended:
        return Trial(*row[:3], max(since or now, row.since + 1), runs=bool(since))
    return row if row.proved else row._replace(since=max(since, row.since), runs=row.runs or bool(since))


def _untold(ring: Ring, now: int) -> Iterator[Trial]:
    """What has failed or runs on a host that no ring gave it to, if another host could get it."""
    known = {version_of(row) for row in ring.trials if row.proved or row.ended in ("", FAILED)}
    longest: dict[Version, Trial] = {}
    for name, standing in sorted(ring.standings.items(), key=lambda item: not ring.members[item[0]].is_named):
        for version in standing.failed - ring.failed.keys():
            longest[version] = Trial(*version, name, now, ended=FAILED)
        for version in standing.running.keys() - known:
            since = standing.running[version]
            row, other = Trial(*version, name, since or now, runs=bool(since)), longest.get(version)
            if not other or (not other.ended and row.since < other.since):
                longest[version] = row
    return (row for version, row in longest.items() if any(is_of_use(one, version) for one in ring.standings.values()))


def version_of(row: Trial) -> Version:
    return row.name, row.version


def order_of(standing: Standing, version: str) -> VersionKey:
    return _cached_order(standing.manager, version)


@cache
def _cached_order(manager: str, version: str) -> VersionKey:
    return MANAGERS[manager].version_order(version)
