"""What a host is offered, in the same terms for every package manager."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from .inventory import Inventory, rpm_order
from .shell import words

# Names, each with the version on offer, or None if the offer is to replace it.
Wanted = Mapping[str, str | None]


class Exact(NamedTuple):
    """A version that is asked for by its number, as the package manager would take another."""

    name: str
    version: str
    # A shell pattern for its files, where no repository has it any more.
    files: str
    # It comes as a dependency, and is not installed yet.
    is_added: bool


@dataclass(frozen=True)
class Order:
    """What the package manager is asked to install."""

    newest: Wanted = field(default_factory=dict)
    exact: tuple[Exact, ...] = ()

    @property
    def names(self) -> list[str]:
        return [*self.newest, *(one.name for one in self.exact)]

    @property
    def added(self) -> list[str]:
        return [one.name for one in self.exact if one.is_added]

    def arguments(self, joint: str, newest_by_number: bool = False) -> str:
        """For a shell. `joint` is what the package manager wants between a name and its version."""
        newest = (f"{name}{joint}{new}" if newest_by_number else name for name, new in self.newest.items())
        exact = (one.files or words([f"{one.name}{joint}{one.version}"]) for one in self.exact)
        return " ".join([words(newest), *exact])


@dataclass(frozen=True)
class Behind:
    """An update that was asked for and will not be installed, or a gap in what we can know of the updates."""

    name: str
    # The version on offer. Empty where the name is not a package's, but a repository's or the system's.
    version: str
    reason: str


@dataclass(frozen=True)
class Offers:
    """The updates that were asked for: the security fixes, or all."""

    # Those that the package manager would install. The rest of its transaction comes as their dependencies.
    wanted: Wanted
    # Those that it would not.
    withheld: list[Behind]
    # False if no repository of the host could ever offer such an update.
    has_source: bool
    # Repositories that do not say which of their updates are security fixes, each with those packages.
    unmarked: Mapping[str, list[str]] = field(default_factory=dict)
    # Why the host may lack fixes that none of its repositories shows.
    gaps: list[Behind] = field(default_factory=list)


class Available(NamedTuple):
    name: str
    version: str
    repository: str


def withheld_rpms(
    asked: Iterable[tuple[str, str]], wanted: Wanted, inventory: Inventory, why: Callable[[str, str], str]
) -> list[Behind]:
    """For each package, the newest version in `asked` that neither the host nor `wanted` reaches."""
    lacking = {}
    for name, version in sorted(asked, key=lambda one: rpm_order(one[1])):
        offered = wanted.get(name, "")
        is_covered = offered is None or (offered and rpm_order(offered) >= rpm_order(version))
        if inventory.is_older(name, version) and not is_covered:
            lacking[name] = version
    return [Behind(name, version, why(name, version)) for name, version in lacking.items()]


def unmarked_rpms(newer: list[Available], marked: Collection[str], inventory: Inventory) -> dict[str, list[str]]:
    """`marked` has the repositories with advisories. One of those may also have what another offers."""
    known = {(name, version) for name, version, repository in newer if repository in marked}
    unmarked: dict[str, list[str]] = {}
    for name, version, repository in dict.fromkeys(newer):
        if (name, version) not in known and inventory.is_older(name, version):
            unmarked.setdefault(repository, []).append(name)
    return unmarked


def solver_problem(output: str, name: str, version: str) -> str:
    """Why dnf or zypper cannot install it, or nothing if `output` does not say. Both print libsolv's sentences."""
    package = rf"(?<!\S){re.escape(name)}-(?:0:)?{re.escape(version)}\.\w+(?: from \S+)?"
    if missing := re.search(rf"nothing provides (.+) needed by (?:the to be installed )?{package}", output):
        return f"it needs {missing[1]}, which no repository has"
    if needed := re.search(rf"{package} requires (.+?), but", output):
        return f"it needs {needed[1]}, which cannot be installed"
    if conflict := re.search(rf"{package} conflicts with .+ provided by (?:the \w+ )?(\S+)", output):
        return f"it conflicts with {conflict[1]}"
    if conflict := re.search(rf"(\S+)(?: from \S+)? conflicts with .+ provided by .*{package}", output):
        return f"it conflicts with {conflict[1]}"
    return ""


def ended_support(system: str, support_end: str, today: date) -> list[Behind]:
    """`support_end` is SUPPORT_END of os-release: the first day without support."""
    try:
        end = date.fromisoformat(support_end)
    except ValueError:
        return []
    if today < end:
        return []
    return [Behind(system, "", f"its support ended on {end}, so it gets no more fixes")]
