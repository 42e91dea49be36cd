"""Which versions each host may have under maintain_packages_min_age, from what the hosts say of their trials. Pure.

A canary keeps a version until that has come of age. If it took each newer one, none would ever be proved.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

from .._core.data import listing
from .._patching.inventory import VersionKey
from .._patching.keeper import folder_of
from .._patching.ledger import Trial
from .._patching.survey import MANAGERS
from .._patching.trials import Standing, Version

# Why a trial has ended. A canary has left a version if it has moved on, or never got it.
LEFT, FAILED = "left", "failed"
_VERSIONS_KEPT, _MOST_PROOFS = 3, 500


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
    # It has work whose checks have not passed. And whether one of them has failed.
    is_unproven: bool = False
    has_failed: bool = False


@dataclass(frozen=True)
class Allowance:
    versions: frozenset[Version] = frozenset()
    # By package: why the version on offer is not among them.
    reasons: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Ring:
    """The hosts of one kind, and the trials that they know of. What ran on one kind proves nothing for another."""

    standings: Mapping[str, Standing]
    # All hosts of the run, of any kind.
    members: Mapping[str, Member]
    trials: Sequence[Trial]

    @cached_property
    def ages(self) -> list[int]:
        return sorted({self.members[name].min_age for name in self.standings})

    @cached_property
    def failed(self) -> dict[Version, str]:
        """Each with a host on which it has."""
        return {_version(row): row.host for row in self.trials if row.ended == FAILED}

    @cached_property
    def under_way(self) -> list[Trial]:
        proved = self.proved(self.ages[-1])
        return [row for row in self.trials if not (row.ended or _version(row) in proved)]

    def proved(self, age: int) -> set[Version]:
        return {_version(row) for row in self.trials if row.proved >= age} - self.failed.keys()

    def site_of(self, row: Trial) -> str:
        return self.members[row.host].site if row.host in self.members else ""

    def is_silent(self, host: str) -> bool:
        return host not in self.members or self.members[host].standing is None

    def is_running(self, row: Trial) -> bool:
        return row.host in self.standings and bool(self.standings[row.host].running.get(_version(row)))

    def having(self, trials: Iterable[Trial]) -> Ring:
        """With these in the place of those for the same version and host."""
        merged = {row[:3]: row for row in (*self.trials, *trials)}
        return Ring(self.standings, self.members, sorted(merged.values()))


def rings_of(members: Sequence[Member], inventory: Collection[str], now: int) -> list[Ring]:
    """A canary's own word counts where it has given one. A trial on a host that has left the inventory is void."""
    by_name = {member.name: member for member in members}
    kinds: dict[str, dict[str, Standing]] = defaultdict(dict)
    for member in members:
        if member.standing:
            kinds[member.standing.kind][member.name] = member.standing
    rings = []
    for standings in kinds.values():
        told = [row._replace(host=row.host or name) for name, standing in standings.items() for row in standing.trials]
        told.sort(key=lambda row: (row.since, row.ended == FAILED, row.proved, row.ended))
        latest = Ring(standings, by_name, []).having(row for row in told if row.host in inventory or row.proved)
        ring = latest.having(_as_it_stands(row, by_name.get(row.host), now) for row in latest.trials)
        rings.append(ring.having(_untold(ring, now)))
    return rings


def to_check(ring: Ring) -> dict[str, list[Version]]:
    """The canaries whose checks must still pass, each with the versions on trial that it has."""
    found: dict[str, list[Version]] = defaultdict(list)
    for row in ring.under_way:
        has_it = row.host in ring.standings and _version(row) in ring.standings[row.host].running
        if has_it and not ring.members[row.host].is_unproven:
            found[row.host].append(_version(row))
    return found


def with_proofs(ring: Ring, passed: Collection[str], now: int) -> Ring:
    """A site vouches for a version only if all its hosts that have it have `passed` their checks."""
    doubts = {(ring.site_of(row), _version(row)) for row in ring.under_way if row.host not in passed}
    sound = (row for row in ring.under_way if ring.is_running(row) and (ring.site_of(row), _version(row)) not in doubts)
    # By the ages that are asked for, so that a night with no news writes no ledger.
    return ring.having(
        row._replace(proved=max([row.proved, *(age for age in ring.ages if age <= now - row.since)])) for row in sound
    )


def untried(ring: Ring) -> dict[str, frozenset[Version]]:
    """By host: what it is offered that needs a canary."""
    known = {*map(_version, ring.under_way), *ring.failed}
    proved = {age: ring.proved(age) for age in ring.ages}
    offers = {name: one.offered - known - proved[ring.members[name].min_age] for name, one in ring.standings.items()}
    return {name: versions for name, versions in offers.items() if versions}


def allowances(ring: Ring, canaries: int) -> dict[str, Allowance]:
    """`canaries` is how many sites may get a version that no named canary is offered."""
    given = _given(ring, canaries)
    first: dict[Version, str] = {version: site for site in reversed(given) for version in given[site]}
    on_trial: dict[str, list[Trial]] = defaultdict(list)
    for row in ring.under_way:
        on_trial[ring.site_of(row)].append(row)
    failing = {member.site for member in ring.members.values() if member.has_failed}
    proved, explain, found = {age: ring.proved(age) for age in ring.ages}, _Reasons(ring, first), {}
    for name, standing in ring.standings.items():
        member = ring.members[name]
        held = {} if member.site in failing else {row.name: row for row in on_trial[member.site]}
        versions = proved[member.min_age] | set(map(_version, on_trial[member.site]))
        versions |= {version for version in given.get(member.site, ()) if version[0] not in held}
        versions -= ring.failed.keys()
        lacking = standing.offered - versions
        found[name] = Allowance(frozenset(versions), {one[0]: explain.of(one, member, held) for one in lacking})
    return found


def allowance_unasked(rings: Sequence[Ring], member: Member) -> Allowance | None:
    """For a node that is out of service, whose kind is that of its peers. None lets a failed canary have any fix."""
    own = {_version(row) for ring in rings for row in ring.trials if row.host == member.name and row.ended != LEFT}
    is_alone = all(other.site == member.site for ring in rings for other in ring.members.values())
    if member.has_failed and (own or member.is_named or is_alone):
        return None
    near = [ring for ring in rings if any(ring.members[name].site == member.site for name in ring.standings)]
    return Allowance(frozenset(own.union(*(ring.proved(member.min_age) for ring in near))))


def is_of_use(standing: Standing, version: Version) -> bool:
    """Whether the host lacks it, and is offered it or a newer one."""
    name, number = version
    if version in standing.offered:
        return True
    return name in standing.outdated and _order(standing, standing.outdated[name]) < _order(standing, number)


def with_new_trials(ring: Ring, coming: Mapping[str, Collection[Version]], now: int) -> Ring:
    """`coming` is what each host is about to install."""
    begun, proved = {row[:3] for row in ring.trials if not row.ended}, ring.proved(ring.ages[0])
    return ring.having(
        Trial(*version, name, now)
        for name in ring.standings
        for version in coming.get(name, ())
        if version not in proved and (*version, name) not in begun
    )


def to_remember(ring: Ring, host: str) -> list[Trial]:
    """Its own trials, and those that it waits for, as their canaries may not answer on the next night."""
    standing = ring.standings[host]
    own = [row for row in ring.trials if row.host == host]
    proofs = sorted((row for row in own if row.proved), key=lambda row: row.since)[-_MOST_PROOFS:]
    rows = {*proofs, *(row for row in ring.under_way if row.host == host)}
    rows |= {row for row in ring.trials if is_of_use(standing, _version(row))}
    numbers: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        numbers[row.name] |= {row.version} if row.proved else set()
    newest = {name: sorted(some, key=lambda one: _order(standing, one)) for name, some in numbers.items()}
    rows = {row for row in rows if not row.proved or row.version in newest[row.name][-_VERSIONS_KEPT:]}
    # A dependency that the newest version no longer has, such as the image of an older kernel.
    together = {(row.host, row.since) for row in rows if row.host != host}
    ahead = [row for row in ring.trials if row.name not in numbers and folder_of(*_version(row)) in standing.ahead]
    rows |= {row for row in ahead if (row.host, row.since) in together}
    return sorted(row._replace(host="") if row.host == host else row for row in rows)


def to_download(standing: Standing, trials: Sequence[Trial]) -> list[Version]:
    """Nothing unless one is missing that is new to the host, or that its mirror is known to have."""
    awaited = {_version(row) for row in trials if row.host and row.ended != FAILED and (row.proved or not row.ended)}
    known = set(map(_version, standing.trials)) - standing.offered
    return sorted(awaited) if any(folder_of(*one) not in standing.ahead for one in awaited - known) else []


def _as_it_stands(row: Trial, canary: Member | None, now: int) -> Trial:
    if not (canary and canary.standing):
        return row
    if _version(row) in canary.standing.failed:
        return row if row.ended == FAILED else Trial(*row[:3], now, ended=FAILED)
    if (since := canary.standing.running.get(_version(row))) is None:
        # A run that was cut off may not have come to it yet.
        return row if canary.is_unproven and not row.ended else row._replace(ended=LEFT)
    if row.ended:
        return Trial(*row[:3], max(since or now, row.since + 1))
    return row if row.proved else row._replace(since=max(since, row.since))


def _untold(ring: Ring, now: int) -> Iterator[Trial]:
    """What has failed or runs on a host that no ring gave it to, if another host could get it."""
    known = {_version(row) for row in ring.trials if row.proved or row.ended != LEFT}
    longest: dict[Version, Trial] = {}
    for name, standing in sorted(ring.standings.items(), key=lambda item: not ring.members[item[0]].is_named):
        for version in standing.failed - ring.failed.keys():
            longest[version] = Trial(*version, name, now, ended=FAILED)
        for version in standing.running.keys() - known:
            row, other = Trial(*version, name, standing.running[version] or now), longest.get(version)
            if not other or (not other.ended and row.since < other.since):
                longest[version] = row
    return (row for version, row in longest.items() if any(is_of_use(one, version) for one in ring.standings.values()))


def _awaited_canaries(ring: Ring) -> tuple[dict[str, str], list[str]]:
    """By package, a silent host that has a version of it on trial. And the named canaries that are silent.

    That version may be why the host is silent, so no second site tries the package.
    """
    unsettled = (*ring.under_way, *(row for row in ring.trials if row.ended == FAILED))
    named = [name for name, member in ring.members.items() if member.is_named and ring.is_silent(name)]
    return {row.name: row.host for row in unsettled if ring.is_silent(row.host)}, named


def _given(ring: Ring, canaries: int) -> dict[str, set[Version]]:
    """By site, the versions that it may begin to try."""
    given: dict[str, set[Version]] = defaultdict(set)
    for name, standing in ring.standings.items():
        if ring.members[name].is_named:
            given[ring.members[name].site] |= standing.offered
    stuck, silent = _awaited_canaries(ring)
    covered = set().union(*given.values())
    offers: dict[str, set[Version]] = defaultdict(set)
    for name, versions in () if silent else untried(ring).items():
        offers[ring.members[name].site] |= {version for version in versions - covered if version[0] not in stuck}

    failing = {name for name, member in ring.members.items() if member.has_failed}
    trying = {ring.site_of(row) for row in ring.under_way}
    trying |= {ring.site_of(row) for row in ring.trials if row.ended == FAILED and row.host in failing}
    able = {member.site for member in ring.members.values() if member.may_work}
    wanting = set().union(*offers.values())
    missed = {ring.site_of(row) for row in ring.trials if row.ended == LEFT and _version(row) in wanting}
    tried = {ring.site_of(row) for row in ring.trials if row.proved}

    def fitness(site: str) -> tuple[bool, bool, bool, bool, int]:
        return site in trying, site in able, site not in missed, site in tried, len(offers[site])

    taken: dict[Version, int] = defaultdict(int)
    for site in sorted(offers, key=fitness, reverse=True):
        for version in (version for version in offers[site] if taken[version] < canaries):
            given[site].add(version)
            taken[version] += 1
    return given


class _Reasons:
    """Why a host may not have a version, in words that follow "It lacks NAME VERSION:"."""

    def __init__(self, ring: Ring, first: Mapping[Version, str]) -> None:
        self._ring, self._first = ring, first
        self._stuck, self._silent = _awaited_canaries(ring)
        self._trials = {_version(row): row for row in sorted(ring.under_way, key=lambda row: -row.since)}

    def of(self, version: Version, member: Member, held: Mapping[str, Trial]) -> str:
        ring, name = self._ring, version[0]
        if host := ring.failed.get(version):
            return f"it has failed on {host}"
        if row := held.get(name):
            return f"this canary keeps the version before it {self._until(row, ring.ages[-1])}"
        if name in self._stuck or (self._silent and version not in self._trials):
            silent = [self._stuck[name]] if name in self._stuck else self._silent
            return f"no canary has proved it, and the canary {listing(silent)} has not answered this run"
        if row := self._trials.get(version):
            return f"it is on trial on the canary {row.host} {self._until(row, member.min_age)}"
        first = f", and it goes to {self._first[version]} first" if version in self._first else ""
        return f"no canary has run it for maintain_packages_min_age{first}"

    def _until(self, row: Trial, age: int) -> str:
        if not self._ring.is_running(row):
            return "until it has run there, for which that host lacks a reboot or a passed check"
        return f"until its checks pass after {datetime.fromtimestamp(row.since + age, UTC):%Y-%m-%d %H:%M} UTC"


def _version(row: Trial) -> Version:
    return row.name, row.version


def _order(standing: Standing, version: str) -> VersionKey:
    return MANAGERS[standing.manager].version_order(version)
