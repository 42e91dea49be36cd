"""What the steps need to know of a package manager."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from .inventory import Change, Inventory, VersionKey, rpm_order
from .offers import Offers, Order
from .shell import Part, Parts, part, words

RPM_INVENTORY = r'--nodigest --nosignature -qa --qf "%{NAME}\t%{EVR}\tinstalled\t%{INSTALLTIME}\n"'
# rpm's own lock, which every program takes that installs through it.
RPM_LOCKS = ("/var/lib/rpm/.rpm.lock", "/usr/lib/sysimage/rpm/.rpm.lock")


def live_pid_file(*files: str) -> str:
    """A shell command that prints the first of these whose process runs. It has a line "N" or "pid = N"."""
    return (
        f"for file in {' '.join(files)}; do "
        'pid=$(grep -saxE -m1 "(pid *=)? *[0-9]+ *" $file | tr -dc 0-9); '
        '[ -z "$pid" ] || [ ! -d /proc/$pid ] || { echo "$file is held by process $pid"; break; }; done'
    )


def locked_file(*files: str) -> str:
    """A shell command that prints the first of these that is locked for writing. flock cannot test such a lock."""
    return (
        f"for file in {' '.join(files)}; do [ -e $file ] || continue; "
        # On btrfs, stat gives another device than /proc/locks has.
        'device=$(printf %02x:%02x $(findmnt -no MAJ:MIN -T $file | tail -n 1 | tr : " ")); '
        '! grep -q " WRITE .* $device:$(stat -Lc %i $file) " /proc/locks || { echo "$file is locked"; break; }; done'
    )


def kept_part(name: str, command: str) -> str:
    """A part whose output later parts can read in the variable of its name."""
    return f"{name}=$( ( {command}\n) 2>&1 </dev/null); code=$?\n" + part(name, f'printf %s "${name}"; exit $code')


@dataclass(frozen=True)
class Transaction:
    """What the package manager says that it would do."""

    incoming: Mapping[str, str] = field(default_factory=dict)
    outgoing: frozenset[str] = frozenset()
    # Bytes more on disk, unless the download itself tests that.
    growth: int = 0
    # Bytes to download, unless the package manager itself tests that they fit.
    download: int = 0
    # Those that replace no version of their own name, as an RPM kernel does not.
    beside: frozenset[str] = frozenset()
    # The names and versions that go to make way for those, as dnf keeps only so many kernels.
    displaced: frozenset[tuple[str, str]] = frozenset()

    def changes(self, inventory: Inventory) -> list[Change]:
        ends = dict.fromkeys(self.outgoing & inventory.versions.keys()) | dict(self.incoming)
        return [
            Change(name, inventory.newest(name), new)
            for name, new in sorted(ends.items())
            if not (new and inventory.has(name, new))
        ]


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
    # True on a host where it can install although /usr is mounted read-only.
    gets_past_read_only: ClassVar[str] = "false"
    may_remove: ClassVar[bool] = True
    # Whether it can install a package from a file of ours.
    takes_files: ClassVar[bool] = True
    # The parts of its survey that must not fail.
    required: ClassVar[tuple[str, ...]]
    good_codes: ClassVar[tuple[int, ...]] = (0,)
    # Patterns of the packages whose update usually asks for a reboot.
    rebooting: ClassVar[tuple[str, ...]]
    # Patterns of those that may leave no flag file, and so go by when they were installed.
    unflagged: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def survey(self, refresh: bool, security: bool) -> str:
        """All the parts that `offers` reads, so that a host with nothing to install is asked only once."""

    @abstractmethod
    def offers(self, parts: Parts, inventory: Inventory, security: bool) -> Offers: ...

    def trouble(self, parts: Parts) -> Part | None:
        """The first of this manager's parts that failed."""
        return next((parts[name] for name in self.required if name in parts and parts[name].code), None)

    def is_interrupted(self, parts: Parts) -> bool:
        return False

    @abstractmethod
    def files_of(self, names: str) -> str:
        """Prints the paths of these installed packages."""

    @abstractmethod
    def version_order(self, version: str) -> VersionKey: ...

    @abstractmethod
    def offered(self, versions: Collection[tuple[str, str]]) -> str:
        """Defines `is_offered`, which says whether a repository has $name in $version, for any of these."""

    @abstractmethod
    def weigh(self, versions: Collection[tuple[str, str]]) -> str:
        """Prints the bytes of each file of these that a Transaction's `download` does not count."""

    @abstractmethod
    def gather(self) -> str:
        """After a download, puts the files of $name in $version into the current folder."""

    @abstractmethod
    def transaction(self, simulation: str) -> Transaction: ...

    @abstractmethod
    def simulate(self, order: Order) -> str: ...

    @abstractmethod
    def download(self, order: Order) -> str: ...

    @abstractmethod
    def install(self, order: Order) -> str: ...


class RpmManager(Manager):
    """It counts a package as installed although a script of it failed."""

    inventory = f"rpm {RPM_INVENTORY}"

    def files_of(self, names: str) -> str:
        return f"rpm --nodigest --nosignature -ql {names}"

    def version_order(self, version: str) -> VersionKey:
        return rpm_order(version)

    def weigh(self, versions: Collection[tuple[str, str]]) -> str:
        files = words(f"{name}-{version.rpartition(':')[2]}" for name, version in versions)
        return rf'for file in {files}; do find {self.cache} -name "$file.*.rpm" -printf "%s\n"; done'

    def gather(self) -> str:
        return f'files=$(find {self.cache} -name "$name-${{version#*:}}.*.rpm"); ln $files . || cp $files .'

    @abstractmethod
    def reinstall(self, installed: Mapping[str, str]) -> str:
        """Runs the scripts of these versions again."""
