"""A boot loader's menu, in the same terms for every loader."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Protocol

from .._patching.shell import Parts

# The name of our folder beside the loader's files, and of the two entries that we add.
FOLDER, KNOWN, TRIAL = "edgeops-trial", "edgeops-known", "edgeops-trial"
# Our kernel arguments stand between these two, so that they can be found where an installer has copied them.
FIRST_ARGUMENT, LAST_ARGUMENT = "edgeops.trial=", "edgeops.trial.end"
OUR_ARGUMENTS = r" *edgeops\.trial=.* edgeops\.trial\.end"
_RELEASE = re.compile(r"/(?:vmlinu[xz]|Image)-([^/]+?)(?:\.efi\.signed)?$|/([^/]+)/linux$")


@dataclass(frozen=True)
class BootEntry:
    """Paths and options are as the loader reads them."""

    kernel: str
    initrds: tuple[str, ...] = ()
    options: str = ""
    # The loader's own lines that must come with it, such as the search for its disk.
    setup: tuple[str, ...] = ()
    # GRUB has commands such as linuxefi and initrd16.
    suffix: str = ""

    @property
    def release(self) -> str:
        found = _RELEASE.search(self.kernel)
        return (found[1] or found[2]) if found else ""


@dataclass(frozen=True)
class Menu:
    """As it is without our entries."""

    loader: str = ""
    # Where our files go, and the mount point from which the entries' paths begin.
    folder: str = ""
    root: str = ""
    entries: tuple[BootEntry, ...] = ()
    default: BootEntry | None = None
    # Whether the next boot starts our trial.
    is_armed: bool = False
    # A setting of the user's that our default displaces.
    users_default: str = ""
    # Why no boot can be tried safely.
    obstacle: str = ""

    def entry_of(self, release: str) -> BootEntry | None:
        return next((entry for entry in (self.default, *self.entries) if entry and entry.release == release), None)

    def files_of(self, entry: BootEntry) -> list[str]:
        """The image first. A variable in the place of an initramfs is left to the loader."""
        paths = (re.sub(r"^\(.*?\)", "", path) for path in (entry.kernel, *entry.initrds) if not path.startswith("$"))
        return [f"{self.root.rstrip('/')}/{path.lstrip('/')}" for path in paths]


class Loader(Protocol):
    """Each function but `read` returns shell text that is safe to run again."""

    NAME: str
    SCRIPT: str

    def read(self, parts: Parts, users_default: str) -> Menu | None:
        """None if the host was not started by this loader."""

    def add_known(self, menu: Menu, known: BootEntry, command_line: str) -> str:
        """The entry for the copies in our folder."""

    def remove_known(self, folder: str) -> str: ...

    def pin(self, folder: str) -> str:
        """Makes that entry the default."""

    def unpin(self, folder: str, users_default: str) -> str: ...

    def arm(self, menu: Menu, entry: BootEntry) -> str:
        """Has the next boot, and only that, start the entry."""

    def disarm(self, folder: str) -> str: ...


def without_ours(options: str) -> str:
    return re.sub(OUR_ARGUMENTS, "", options).strip()


def copy_name(number: int) -> str:
    """In our folder, of that one of `Menu.files_of`."""
    return f"initrd{number}" if number else "vmlinuz"


def copied_initrds(entry: BootEntry, folder: str) -> list[str]:
    numbers = iter(range(1, len(entry.initrds) + 1))
    return [path if path.startswith("$") else f"{folder}/{copy_name(next(numbers))}" for path in entry.initrds]
