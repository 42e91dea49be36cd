"""What the hosts' records, the scenario and the calendar say together. Nothing here reads the product's word."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from .evidence import Did, Event, HostFacts, Night
from .scenario import NightPlan, Scenario

Version = tuple[str, int]
DAY = 86400
# The product counts an age from its record of the first pass, which comes a little after the host's own.
_DOUBT = 120


@dataclass
class HostHistory:
    # Each package's version, and when it was installed.
    running: dict[str, tuple[int, float]]
    # Its latest test has failed.
    is_failing: bool = False
    # Only in runs that were killed, perhaps before they heard of it.
    fails_unheard: bool = False
    # No test has passed since its latest install.
    is_untested: bool = False
    # Its latest install was of an older version.
    went_back: bool = False
    # For each newest version that it lacks, the start of the first night on which it answered without it.
    lacking_since: dict[Version, float] = field(default_factory=dict)


class History:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.nights: list[Night] = []
        self.hosts = {
            name: HostHistory(dict.fromkeys(site.packages, (1, 0.0))) for site in scenario.sites for name in site.hosts
        }
        self.newest = {package: 1 for site in scenario.sites for package in site.packages}
        self.published: dict[Version, Night] = {}
        self.bad: set[Version] = set()
        # The sites that have ever had each version, and when each got it.
        self.reached: dict[Version, dict[str, float]] = defaultdict(dict)
        # When a host first passed its tests with it, at the age of min_age or more.
        self.proved: dict[Version, float] = {(package, 1): 0.0 for package in self.newest}
        # Those of them that the product cannot take for too young, or that it has let past the canaries.
        self._beyond_doubt = set(self.proved)
        self.taken_back: set[Version] = set()
        # The packages of which an unproved version was on a host that failed its tests tonight.
        self.failed_tonight: set[str] = set()
        # For each package, the sites that ran an unproved version of it at any time tonight.
        self.on_trial: dict[str, set[str]] = {}

    @property
    def night(self) -> Night:
        return self.nights[-1]

    @property
    def plan(self) -> NightPlan:
        return self.scenario.nights[self.night.number - 1]

    def add(self, night: Night) -> None:
        self.nights.append(night)
        for release in self.plan.releases:
            self.newest[release.package] = release.version
            self.published[release.package, release.version] = night
            self.bad |= {(release.package, release.version)} if release.is_bad else set()
        self.failed_tonight, self.on_trial = set(), defaultdict(set)
        self._note_trials()
        for name, facts in night.hosts.items():
            for event in facts.events:
                self._follow(name, event)
            lacks = set(self.lacks(name).items())
            since = self.hosts[name].lacking_since
            seen = {} if self.is_offline(name) else dict.fromkeys(lacks, night.began)
            self.hosts[name].lacking_since = seen | {version: since[version] for version in lacks & set(since)}
        self._note_trials()

    def site(self, host: str) -> str:
        return self.scenario.site_of(host).name

    def facts(self, host: str) -> HostFacts:
        return self.night.hosts[host]

    def is_offline(self, host: str) -> bool:
        return self.site(host) in self.plan.offline

    def is_closed(self, host: str) -> bool:
        return self.site(host) in self.plan.closed

    def has_peoples_cordon(self, host: str) -> bool:
        """On any node of its site."""
        return bool(self.night.cordoned & set(self.scenario.site_of(host).hosts))

    def lacks(self, host: str) -> dict[str, int]:
        """The newest version of each package of which it has an older one."""
        return {name: self.newest[name] for name, has in self.facts(host).versions.items() if has < self.newest[name]}

    def did(self, host: str, *kinds: Did) -> list[Event]:
        return [event for event in self.facts(host).events if event.did in kinds]

    def is_unproven(self, host: str) -> bool:
        return self.hosts[host].is_failing or self.hosts[host].is_untested

    def is_left_cordoned(self, host: str) -> bool:
        return self.facts(host).cordoned and host not in self.night.cordoned

    def _note_trials(self) -> None:
        for name in self.hosts:
            for package in self._unproved_on(name):
                self.on_trial[package].add(self.site(name))

    def _unproved_on(self, host: str) -> set[str]:
        running = self.hosts[host].running
        return {package for package, (version, _) in running.items() if (package, version) not in self._beyond_doubt}

    def _follow(self, name: str, event: Event) -> None:
        host = self.hosts[name]
        if event.did is Did.INSTALL:
            host.is_untested, host.went_back = True, event.new < event.old
            if event.new != event.old:
                host.running[event.package] = event.new, event.time
            self.reached[event.package, event.new].setdefault(self.site(name), event.time)
            version = event.package, event.new
            if version in self.proved and len(self.reached[version]) > self.scenario.policy.most_canaries:
                self._beyond_doubt.add(version)
            if event.new < event.old:
                self.taken_back.add((event.package, event.old))
        elif event.did is Did.FAIL:
            host.fails_unheard = self.night.maintain.killed and (host.fails_unheard or not host.is_failing)
            host.is_failing = True
            self.failed_tonight |= self._unproved_on(name)
        elif event.did is Did.PASS:
            host.is_failing = host.fails_unheard = host.is_untested = False
            for package, (version, since) in host.running.items():
                spare = event.time - since - self.scenario.policy.min_age_days * DAY
                if spare >= _DOUBT:
                    self._beyond_doubt.add((package, version))
                if spare >= 0:
                    earlier = self.proved.get((package, version), event.time)
                    self.proved[package, version] = min(earlier, event.time)
