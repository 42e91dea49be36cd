"""Which versions each host may have: those that are proved and, for a canary, new ones. Pure.

A canary keeps a version until that has come of age. If it took each newer one, none would ever be proved.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from ..._core.data import listing
from ..._patching.ledger import Trial
from ..._patching.trials import Version
from .ring import FAILED, LEFT, WENT_BACK, Member, Ring, version_of


@dataclass(frozen=True)
class Allowance:
    versions: frozenset[Version] = frozenset()
    # By package: why the version on offer is not among them.
    reasons: Mapping[str, str] = field(default_factory=dict)


def untried(ring: Ring) -> dict[str, frozenset[Version]]:
    """By host: what it is offered that needs a canary."""
    known = {*map(version_of, ring.under_way), *ring.failed}
    proved = {age: ring.proved(age) for age in ring.ages}
    offers = {name: one.offered - known - proved[ring.members[name].min_age] for name, one in ring.standings.items()}
    return {name: versions for name, versions in offers.items() if versions and ring.members[name].wants_work}


def allowances(ring: Ring, canaries: int) -> dict[str, Allowance]:
    """`canaries` is how many sites may get a version that no named canary is offered."""
    given = _given(ring, canaries)
    first = {version_of(row): ring.site_of(row) or row.host for row in ring.trials if row.ended == WENT_BACK}
    first |= {version: site for site in reversed(given) for version in given[site]}
    on_trial: dict[str, list[Trial]] = defaultdict(list)
    for row in ring.under_way:
        on_trial[ring.site_of(row)].append(row)
    failing = {member.site for member in ring.members.values() if member.has_failed}
    proved, explain, found = {age: ring.proved(age) for age in ring.ages}, _Reasons(ring, first), {}
    for name, standing in ring.standings.items():
        member = ring.members[name]
        held = {} if member.site in failing else {row.name: row for row in on_trial[member.site]}
        versions = proved[member.min_age] | set(map(version_of, on_trial[member.site]))
        versions |= {version for version in given.get(member.site, ()) if version[0] not in held}
        versions -= ring.failed.keys()
        lacking = standing.offered - versions
        found[name] = Allowance(frozenset(versions), {one[0]: explain.of(one, member, held) for one in lacking})
    return found


def allowance_unasked(rings: Sequence[Ring], member: Member) -> Allowance | None:
    """For a node that is out of service, whose kind is that of its peers. None lets a failed canary have any fix."""
    rows = (row for ring in rings for row in ring.trials if row.host == member.name)
    own = {version_of(row) for row in rows if row.ended in ("", FAILED)}
    is_alone = all(other.site == member.site for ring in rings for other in ring.members.values())
    if member.has_failed and (own or member.is_named or is_alone):
        return None
    near = [ring for ring in rings if any(ring.members[name].site == member.site for name in ring.standings)]
    return Allowance(frozenset(own.union(*(ring.proved(member.min_age) for ring in near))))


def _awaited_canaries(ring: Ring) -> tuple[dict[str, str], list[str]]:
    """By package, a silent host that has a version of it on trial. And the named canaries that are silent.

    That version may be why the host is silent, so no second site tries the package.
    """
    unsettled = (*ring.under_way, *(row for row in ring.trials if row.ended == FAILED))
    named = [name for name, member in ring.members.items() if member.is_named and ring.is_silent(name)]
    return {row.name: row.host for row in unsettled if ring.is_silent(row.host) and row.host in ring.inventory}, named


def _given(ring: Ring, canaries: int) -> dict[str, set[Version]]:
    """By site, the versions that it may begin to try."""
    given: dict[str, set[Version]] = defaultdict(set)
    for name, standing in ring.standings.items():
        if (member := ring.members[name]).is_named and member.wants_work:
            given[member.site] |= standing.offered
        elif member.has_failed:
            # It stops the rollout, so no other site could try the fix.
            failed = {package for package, _number in standing.failed}
            given[member.site] |= {version for version in standing.offered if version[0] in failed}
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
    missed = {ring.site_of(row) for row in ring.trials if row.ended == LEFT and version_of(row) in wanting}
    tried = {ring.site_of(row) for row in ring.trials if row.proved}

    def fitness(site: str) -> tuple[bool, bool, bool, bool, int]:
        return (
            site in trying and site not in ring.silent_sites,
            site in able,
            site not in missed,
            site in tried,
            len(offers[site]),
        )

    # A version that is tried again stays with the sites that have had it, or each attempt would take it further.
    taken: dict[Version, set[str]] = defaultdict(set)
    for row in (row for row in ring.trials if row.ended == WENT_BACK):
        taken[version_of(row)].add(ring.site_of(row))
    for site in sorted(offers, key=fitness, reverse=True):
        for version in (
            version for version in offers[site] if site in taken[version] or len(taken[version]) < canaries
        ):
            given[site].add(version)
            taken[version].add(site)
    return given


class _Reasons:
    """Why a host may not have a version, in words that follow "It lacks NAME VERSION:"."""

    def __init__(self, ring: Ring, first: Mapping[Version, str]) -> None:
        self._ring, self._first = ring, first
        self._stuck, self._silent = _awaited_canaries(ring)
        self._trials = {version_of(row): row for row in sorted(ring.under_way, key=lambda row: -row.since)}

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
