"""What keeping old packages, and putting them back, needs to know of a package manager."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from .inventory import Change
from .job import FOLDER
from .manager import Transaction
from .shell import Parts, words

KEPT = f"{FOLDER}/kept"
# Where a package is put together, before it gets its own folder.
WORK = f"{KEPT}/.work"
CACHE, DISK, MIRROR = "cache", "disk", "mirror"
# Names, each with its installed version.
Installed = Mapping[str, str]
# `split` takes NAME=VERSION apart, and `folder_name` then prints what folder_of returns.
SPLIT = """split() { name=${1%%=*}; version=${1#*=}; }
folder_name() { printf %s_%s "$name" "$version" | tr -c "A-Za-z0-9.-" _; }
"""
# `keep` makes the files in $new the kept ones, unless they exceed $limit kB.
FUNCTIONS = f"""
{SPLIT}new={WORK}/new
afresh() {{ rm -rf {WORK}; mkdir -p $new; }}
keep() {{
    folder={KEPT}/$(folder_name)
    [ ! -e $folder ] && [ "$(du -sk {KEPT} | cut -f1)" -le $limit ] && sync $new/* && mv $new $folder
}}
"""


def folder_of(name: str, version: str) -> str:
    """Under KEPT. A package manager reads other characters in a file's path as a version or a repository."""
    return re.sub(r"[^A-Za-z0-9.-]", "_", f"{name}_{version}")


def pairs(versions: Iterable[tuple[str, str]]) -> str:
    return words(f"{name}={version}" for name, version in versions)


def files_of(changes: Iterable[Change], suffix: str) -> str:
    """Of the versions that come, for a command that runs in KEPT."""
    return " ".join(f"./{folder_of(name, new)}/*.{suffix}" for name, _old, new in changes if new)


class Keeper(ABC):
    """Its texts are shell commands, which may use FUNCTIONS. A Change here leads from now to the old state."""

    # Patterns of the packages that their vendor does not support downgrading.
    one_way: ClassVar[tuple[str, ...]] = ()
    # Prints NAME=VERSION of the packages that own the running kernel's files.
    kernel_owners: ClassVar[str]

    @abstractmethod
    def find(self, packages: Installed) -> str:
        """Prints "found NAME KILOBYTES SOURCE" for each that can be had. It writes nothing."""

    @abstractmethod
    def keep(self, by_source: Mapping[str, Installed], with_new: bool) -> str:
        """`with_new` allows it to keep the downloaded updates too, for when those are replaced in their turn."""

    @abstractmethod
    def simulate(self, changes: Sequence[Change]) -> str:
        """The parts that `transaction` reads."""

    @abstractmethod
    def transaction(self, changes: Sequence[Change], parts: Parts) -> Transaction | str:
        """What the package manager would do, or its complaint."""

    @abstractmethod
    def put_back(self, changes: Sequence[Change]) -> str:
        """It asks no mirror."""
