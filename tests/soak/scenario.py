"""What happens to a fleet, night by night. It follows from the seed alone."""

from __future__ import annotations

import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum

HOUR = 3600
# On every host. LIBRARY's name tells of its reboot, and STREAM has spells with a new version every night.
APP, LIBRARY, STREAM = "app", "libc6", "tzdata"
# Only at some sites.
RARE = "modem"
COMMON = (APP, LIBRARY, STREAM)
CLUSTER = "cluster"
_ZONES = ("UTC", "Europe/Berlin", "America/Chicago", "Asia/Kolkata")


class Moment(StrEnum):
    """What a host or the cluster has just begun when a run is killed."""

    INSTALL = "install"
    REBOOT = "reboot"
    TEST = "test"
    CORDON = "cordon"
    DOWNGRADE = "downgrade"


# A kill waits for its moment, and a fleet without maintain_rollback never has a downgrade.
_SEEDED_MOMENTS = (Moment.INSTALL, Moment.REBOOT, Moment.TEST, Moment.CORDON)


@dataclass(frozen=True)
class Kill:
    moment: Moment
    # Otherwise only ansible-playbook is killed.
    with_coordinator: bool = True
    # So many hosts have that moment first.
    after: int = 0


@dataclass(frozen=True)
class Release:
    """A security fix. Every package begins at version 1."""

    package: str
    version: int
    # A bad one fails the tests on a host that has had it for so many seconds.
    fails_after: int | None = None
    # The mirror drops the package's older versions.
    drops_older: bool = False
    # Its name does not tell so, and a node is drained only after the install.
    surprise_reboot: bool = False

    @property
    def is_bad(self) -> bool:
        return self.fails_after is not None


@dataclass(frozen=True)
class SitePlan:
    name: str
    hosts: tuple[str, ...]
    packages: tuple[str, ...] = COMMON
    zone: str = "UTC"

    @property
    def is_cluster(self) -> bool:
        return self.name == CLUSTER


@dataclass
class NightPlan:
    releases: list[Release] = field(default_factory=list)
    # Sites.
    offline: set[str] = field(default_factory=set)
    closed: set[str] = field(default_factory=set)
    # What people have done: (host, package), and nodes.
    held: set[tuple[str, str]] = field(default_factory=set)
    cordoned: set[str] = field(default_factory=set)
    # It waits for the first run, from this night on, that has its moment.
    kill: Kill | None = None


@dataclass(frozen=True)
class Policy:
    # A number, or the names of sites.
    canaries: int | tuple[str, ...] = 1
    rollback: bool = False
    min_age_days: int = 3

    @property
    def most_canaries(self) -> int:
        return self.canaries if isinstance(self.canaries, int) else len(self.canaries)

    @property
    def bound(self) -> int:
        """The manual's promise, in nights on which the work is possible."""
        return 2 * self.min_age_days + 2


@dataclass(frozen=True)
class Scenario:
    policy: Policy
    sites: tuple[SitePlan, ...]
    nights: tuple[NightPlan, ...]

    def site_of(self, host: str) -> SitePlan:
        return next(site for site in self.sites if host in site.hosts)

    def releases(self, until: int) -> list[tuple[int, Release]]:
        """Each with its night, up to and including this one. Nights count from 1."""
        return [(number, new) for number, night in enumerate(self.nights[:until], 1) for new in night.releases]


# Any three seeds in a row have all of these.
POLICIES = (Policy(2, rollback=True), Policy(1), Policy((CLUSTER,), rollback=True))


def seeded(seed: int, nights: int, sites: int = 12) -> Scenario:
    """A shorter soak is the beginning of a longer one with the same seed."""
    policy = POLICIES[seed % len(POLICIES)]
    fleet = _sites(random.Random(f"{seed} sites"), sites)
    plans = tuple(NightPlan() for _ in range(nights))
    for package in (*COMMON, RARE):
        versions = _releases(random.Random(f"{seed} {package}"), package, policy)
        for plan, release in zip(plans, versions, strict=False):
            plan.releases += [release] if release else []
    for site in fleet:
        _add_troubles(f"{seed} {site.name}", site, plans)
    chance = random.Random(f"{seed} kills")
    for plan in plans:
        if chance.random() < 0.1:
            moment = chance.choice(_SEEDED_MOMENTS)
            plan.kill = Kill(moment, chance.random() < 0.6, 0 if moment is Moment.CORDON else chance.choice((0, 0, 3)))
    return Scenario(policy, fleet, plans)


def _sites(chance: random.Random, count: int) -> tuple[SitePlan, ...]:
    """A cluster of two nodes, a pair of plain hosts, and single ones. Three of those have RARE."""
    singles = [f"shop{number:02}" for number in range(1, count - 1)]
    rare = chance.sample(singles, min(3, len(singles)))
    hosts = {CLUSTER: ("node-a", "node-b"), "depot": ("depot-a", "depot-b")} | {s: (f"{s}-a",) for s in singles}
    sites = [
        SitePlan(name, own, (*COMMON, RARE) if name in rare else COMMON, chance.choice(_ZONES))
        for name, own in hosts.items()
    ]
    chance.shuffle(sites)
    return tuple(sites)


def _releases(chance: random.Random, package: str, policy: Policy) -> Iterator[Release | None]:
    """One item for each night. A bad version is followed by another within four nights."""
    # What fails only after min_age is beyond what a canary can show.
    delays = [0, *(hours * HOUR for hours in (20, 44) if hours < 24 * policy.min_age_days)]
    version, in_a_row, deck = 1, 0, []
    yield from [None] * chance.randrange(8)
    while True:
        version += 1
        # Dealt from a deck, so that 90 nights have every kind of fault.
        deck = deck or chance.sample([*delays, *[None] * 6], len(delays) + 6)
        fails_after = None if package == STREAM else deck.pop()
        is_bad = fails_after is not None
        surprise = package == APP and not is_bad and chance.random() < 0.25
        yield Release(package, version, fails_after, chance.random() < 0.6, surprise)
        if package == STREAM:
            in_a_row = (in_a_row + 1) % 12
            gap = 0 if in_a_row else 30
        else:
            gap = chance.randrange(1, 4) if is_bad else chance.randrange(2, 22)
        yield from [None] * gap


def _add_troubles(seed: str, site: SitePlan, plans: tuple[NightPlan, ...]) -> None:
    def spells(what: str, rate: float, longest: int) -> Iterator[NightPlan]:
        chance, left = random.Random(f"{seed} {what}"), 0
        for plan in plans:
            if not left and chance.random() < rate:
                left = chance.randint(1, longest)
            if left:
                left -= 1
                yield plan

    for plan in spells("offline", 0.025, 5):
        plan.offline.add(site.name)
    for plan in spells("closed", 0.06, 2):
        plan.closed.add(site.name)
    for host in site.hosts:
        for package in site.packages:
            for plan in spells(f"{host} {package}", 0.003, 8):
                plan.held.add((host, package))
        for plan in spells(f"{host} cordoned", 0.035, 3) if site.is_cluster else ():
            plan.cordoned.add(host)
