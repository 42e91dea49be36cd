"""What the steps need to know of a package manager."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from .inventory import Change, Inventory
from .shell import Part, Parts, Shell

# Names, each with the version on offer, or None if the offer is to replace it.
Wanted = Mapping[str, str | None]

RPM_INVENTORY = r'--nodigest --nosignature -qa --qf "%{NAME}\t%{EVR}\tinstalled\t%{INSTALLTIME}\n"'


def live_pid_file(*files: str) -> str:
    """A shell command that prints the first of these whose process runs."""
    return (
        f"for file in {' '.join(files)}; do pid=$(tr -dc 0-9 2>/dev/null <$file); "
        '[ -z "$pid" ] || [ ! -d /proc/$pid ] || { echo "$file is held by process $pid"; break; }; done'
    )


@dataclass(frozen=True)
class Transaction:
    """What the package manager says that it would do."""

    incoming: Mapping[str, str] = field(default_factory=dict)
    outgoing: frozenset[str] = frozenset()
    # Bytes more on disk, unless the download itself tests that.
    growth: int = 0
    # Bytes to download, unless the package manager itself tests that they fit.
    download: int = 0

    def changes(self, inventory: Inventory) -> list[Change]:
        ends = dict.fromkeys(self.outgoing & inventory.versions.keys()) | dict(self.incoming)
        return [
            Change(name, inventory.newest(name), new)
            for name, new in sorted(ends.items())
            if not (new and inventory.has(name, new))
        ]


class Fixes(NamedTuple):
    names: frozenset[str]
    # False if no repository of the host marks security updates at all.
    are_marked: bool


class Manager(ABC):
    """Its texts are shell commands."""

    name: ClassVar[str]
    # True on a host that uses it. The first manager for which it is true is taken.
    is_used: ClassVar[str]
    # Sets $root, under which the system of the next boot lies.
    next_root: ClassVar[str] = "root="
    # Prints the lock, if another program has it.
    lock: ClassVar[str]
    inventory: ClassVar[str]
    # Where its downloads go.
    cache: ClassVar[str]
    # Finishes what an interrupted install left half done.
    repair: ClassVar[str] = "true"
    may_remove: ClassVar[bool] = True
    good_codes: ClassVar[tuple[int, ...]] = (0,)
    # Patterns of the packages whose update usually asks for a reboot.
    rebooting: ClassVar[tuple[str, ...]]
    # Patterns of those that may leave no flag file, and so go by when they were installed.
    unflagged: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def survey(self, refresh: bool) -> str:
        """Parts, among them `offers`: the simulation of a full update."""

    def trouble(self, parts: Parts) -> Part | None:
        """The first of this manager's parts that failed."""
        return next((parts[name] for name in ("refresh", "offers") if name in parts and parts[name].code), None)

    def is_interrupted(self, parts: Parts) -> bool:
        return False

    @abstractmethod
    def transaction(self, simulation: str) -> Transaction: ...

    def nameable(self, offers: list[Change]) -> Wanted:
        """Those to name in a command. The rest come as their dependencies."""
        return {change.name: change.new for change in offers if change.old}

    @abstractmethod
    def security_fixes(self, shell: Shell, wanted: Wanted) -> Fixes: ...

    @abstractmethod
    def simulate(self, wanted: Wanted) -> str: ...

    @abstractmethod
    def download(self, wanted: Wanted) -> str: ...

    @abstractmethod
    def install(self, wanted: Wanted) -> str: ...
