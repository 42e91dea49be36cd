"""Where apt's versions come from, and which of them are security fixes."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

_SOURCE = re.compile(r"^ *-?\d+ (.+ Packages)\n +release (.*)$", re.M)
_TABLE = re.compile(r"^(\S+):\n.*\n  Candidate: (\S+)\n.*\n((?: .*\n?)*)", re.M)
_VERSION = re.compile(r"^ (\*\*\*|   ) (\S+) -?\d+(.*)\n?((?:      .*\n?)*)", re.M)
_PLACE = re.compile(r"^ +(-?\d+) (.+)$", re.M)
_RELEASE_FIELD = re.compile(r"^(\S+_)(?:In)?Release:(\w+): *(.*)$", re.M)


@dataclass(frozen=True)
class Suite:
    origin: str = ""
    label: str = ""
    name: str = ""
    codename: str = ""

    def is_security(self, release: str) -> bool:
        """`release` is the host's codename, if it has one."""
        is_named = self.name.endswith("-security") or self.codename.endswith("-security")
        return (is_named or self.label == "Debian-Security") and self._serves(release)

    def is_debian_stable(self, release: str) -> bool:
        """Its point releases have the fixes that get no advisory. unattended-upgrades takes them by default."""
        return self.origin == "Debian" and bool(re.fullmatch("(old)*stable", self.name)) and self._serves(release)

    def _serves(self, release: str) -> bool:
        """A suite that was left over from an earlier release has no fixes for this one."""
        if not release or self.origin not in ("Debian", "Ubuntu"):
            return True
        return self.codename.partition("-")[0] == release


class Version(NamedTuple):
    number: str
    suites: list[Suite]
    # The highest of its sources, whatever is pinned for this one package.
    priority: int
    is_phased: bool


@dataclass(frozen=True)
class Update:
    """The versions of a package above the installed one, with the newest first."""

    name: str
    # Those above the one that apt has chosen.
    passed_over: list[Version]
    # The one that apt has chosen, and those below it, which it includes. Empty if it has chosen none.
    included: list[Version]
    # Of the sources of the version that apt has chosen, which may be the installed one.
    priority: int


def read_sources(policy: str) -> dict[str, Suite]:
    """From `apt-cache policy` without a package."""
    sources = {}
    for source, release in _SOURCE.findall(policy):
        fields = dict(re.findall(r"(?:^|,)(\w)=([^,]*)", release))
        sources[source] = Suite(*(fields.get(key, "") for key in "olan"))
    return sources


def read_releases(fields: str, targets: str) -> list[Suite]:
    """From grep's lines of the Release files. One counts only while the host is set up to fetch packages from it."""
    releases: dict[str, dict[str, str]] = {}
    for prefix, key, value in _RELEASE_FIELD.findall(fields):
        releases.setdefault(prefix, {})[key] = value.strip()
    return [
        Suite(*(release.get(key, "") for key in ("Origin", "Label", "Suite", "Codename")))
        for prefix, release in releases.items()
        if prefix in targets
    ]


def read_updates(tables: str, sources: Mapping[str, Suite]) -> list[Update]:
    """From `apt-cache policy` with packages."""
    updates = []
    for name, candidate, table in _TABLE.findall(tables):
        rows = _VERSION.findall(table)
        marks = [mark for mark, *_ in rows]
        if "***" not in marks:
            continue
        installed = marks.index("***")
        versions = [_version(number, note, places, sources) for _mark, number, note, places in rows[: installed + 1]]
        chosen = next((place for place, one in enumerate(versions) if one.number == candidate), installed)
        updates.append(Update(name, versions[:chosen], versions[chosen:installed], versions[chosen].priority))
    return updates


def _version(number: str, note: str, places: str, sources: Mapping[str, Suite]) -> Version:
    found = _PLACE.findall(places)
    suites = [sources.get(source, Suite()) for _priority, source in found if source.endswith(" Packages")]
    return Version(number, suites, max((int(priority) for priority, _source in found), default=0), "phased" in note)
