"""What is installed, and how two such lists differ."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from .._core.data import Json

# Every package manager prints its list in this shape: name, version, state, and when it was installed or 0.
_ROW = re.compile(r"^(\S+)\t(\S+)\t([a-z-]+)\t(\d+)$", re.M)
_ABSENT = ("not-installed", "config-files")
_Segment = tuple[int, int, str]
# A sort key for a version: its epoch, its upstream version and its release.
VersionKey = tuple[int, list[_Segment], list[_Segment]]


class Change(NamedTuple):
    """`old` is None for a package that is added, and `new` for one that is removed."""

    name: str
    old: str | None
    new: str | None


@dataclass(frozen=True)
class Inventory:
    # An RPM host keeps several kernels under one name.
    versions: Mapping[str, frozenset[str]] = field(default_factory=dict)
    half_installed: frozenset[str] = frozenset()
    installed_at: Mapping[str, int] = field(default_factory=dict)

    def newest(self, name: str) -> str | None:
        return max(self.versions.get(name, ()), key=version_order, default=None)

    def has(self, name: str, version: str) -> bool:
        return version in self.versions.get(name, ())

    def is_older(self, name: str, version: str) -> bool:
        """Whether this RPM is installed, and only below `version`."""
        return name in self.versions and max(map(rpm_order, self.versions[name])) < rpm_order(version)


def read_inventory(text: str) -> Inventory:
    versions: dict[str, frozenset[str]] = {}
    installed_at: dict[str, int] = {}
    rows = [row for row in _ROW.findall(text) if row[2] not in _ABSENT]
    for name, version, _state, moment in rows:
        versions[name] = versions.get(name, frozenset()) | {without_zero_epoch(version)}
        installed_at[name] = max(installed_at.get(name, 0), int(moment))
    return Inventory(versions, frozenset(row[0] for row in rows if row[2] != "installed"), installed_at)


def differences(before: Inventory, after: Inventory) -> list[Change]:
    changes = [Change(name, before.newest(name), None) for name in before.versions if name not in after.versions]
    for name, versions in after.versions.items():
        if added := versions - before.versions.get(name, frozenset()):
            changes.append(Change(name, before.newest(name), max(added, key=version_order)))
    return sorted(changes, key=lambda change: change.name)


def rows(changes: Iterable[Change]) -> list[Json]:
    return [change._asdict() for change in changes]


def without_zero_epoch(version: str) -> str:
    return version.removeprefix("0:")


def rpm_order(version: str) -> VersionKey:
    """A sort key for EPOCH:VERSION-RELEASE, by rpm's rules."""
    epoch, _, rest = version.rpartition(":")
    upstream, _, release = rest.partition("-")
    return int(epoch) if epoch.isdigit() else 0, _segments(upstream), _segments(release)


def _segments(text: str) -> list[_Segment]:
    """From low to high: a tilde, the end, a caret, letters, a number."""
    segments = []
    for run in re.findall("[0-9]+|[A-Za-z]+|[~^]", text):
        rank = 4 if run.isdigit() else {"~": 0, "^": 2}.get(run, 3)
        segments.append((rank, int(run), "") if run.isdigit() else (rank, 0, run))
    return [*segments, (1, 0, "")]


def deb_order(version: str) -> VersionKey:
    """A sort key for EPOCH:VERSION-REVISION, by dpkg's rules."""
    epoch, _, rest = version.partition(":") if re.match(r"\d+:", version) else ("0", "", version)
    upstream, _, revision = rest.rpartition("-") if "-" in rest else (rest, "", "")
    return int(epoch), _deb_segments(upstream), _deb_segments(revision)


def _deb_segments(text: str) -> list[_Segment]:
    """Text and numbers take turns. In text, from low to high: a tilde, the end, letters, the other signs."""
    segments: list[_Segment] = []
    for letters, digits in re.findall(r"(\D*)(\d*)", text or "0"):
        segments += [(0 if sign == "~" else 2 if sign.isalpha() else 3, 0, sign) for sign in letters]
        segments.append((1, int(digits or 0), ""))
    return segments


def version_order(version: str) -> list[tuple[int, str]]:
    """Enough to order one host's kernels: numbers by their value, and above letters, as RPM has it."""
    return [(int(run), "") if run.isdigit() else (-1, run) for run in re.findall("[0-9]+|[A-Za-z]+", version)]
