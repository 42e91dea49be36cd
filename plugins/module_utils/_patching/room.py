"""Whether the updates fit on the disk. apt and zypper find that out only half way through the install."""

from __future__ import annotations

import math
import re
from collections.abc import Collection
from fnmatch import fnmatchcase

from .._core.errors import Finding, MaintenanceError
from .failures import FREE_SPACE
from .job import TOKEN
from .manager import Manager
from .selection import Selection
from .shell import Parts, Shell, part

SCRIPT = (
    part("free_usr", "df -Pk /usr/")
    + part("free_boot", "df -Pk /boot/")
    + part("boot_files", 'du -Llks /boot/*"$(uname -r)"*')
    + part("all_boot_files", "du -Llks /boot/*-*")
)
_KERNELS = (
    *("linux-image-[0-9]*", "linux-image-unsigned-*", "kernel-default", "kernel-default-base", "kernel-rt"),
    *("kernel-core", "kernel-uek-core", "kernel-rt-core", "kernel-64k-core"),
)
# A package's new files lie beside its old ones for a moment.
_MARGIN = 32 * 1000**2


def need_of(selection: Selection) -> int:
    """The bytes that the install takes in /usr."""
    return selection.transaction.growth + _MARGIN


def free_bytes(df: str, unknown: int) -> int:
    return min((1024 * int(blocks) for blocks in re.findall(r"\s(\d+)\s+\d+%\s", df)), default=unknown)


def is_made_by(freed: int, df: str, selection: Selection, parts: Parts) -> bool:
    """Whether /usr lacks room for the install, and has it once `freed` bytes are deleted on the disk of `df`."""
    usr, need = parts["free_usr"].text, need_of(selection)
    is_one_disk = usr.split()[-6:-4] == df.split()[-6:-4]
    return is_one_disk and need - freed <= free_bytes(usr, need) < need


def for_the_install(label: str, selection: Selection, parts: Parts) -> list[Finding]:
    blockers = _lack(label, "/usr", need_of(selection), parts["free_usr"].text)
    if any(change.new and fnmatchcase(change.name, kernel) for change in selection.changes for kernel in _KERNELS):
        # A new kernel and its initrd are about as large as the running ones.
        need = _size_of("", parts["boot_files"].text)
        # dnf removes the oldest kernel before the script runs that writes the new one's initrd.
        going = {version.rpartition(":")[2] for name, version in selection.transaction.displaced if name in _KERNELS}
        freed = sum(_size_of(f"-{version}.", parts["all_boot_files"].text) for version in going)
        blockers += _lack(label, "/boot", need - freed, parts["free_boot"].text)
    return blockers


def for_the_download(shell: Shell, manager: Manager, selection: Selection) -> list[Finding]:
    """To explain a download that failed: on a full disk, dnf blames the checksum and zypper names no cause."""
    arrived = rf'find {manager.cache} -type f -cnewer {TOKEN} -printf "%s\n"'
    parts = shell.ask(part("free", f"df -Pk {manager.cache}") + part("arrived", arrived))
    need = selection.transaction.download - _sum_of(parts["arrived"].text)
    return _lack(shell.label, "/var/cache", need, parts["free"].text)


def for_a_download_ahead(
    shell: Shell, manager: Manager, selection: Selection, versions: Collection[tuple[str, str]], folder: str
) -> None:
    """Raises unless it leaves half of the free room: the files stay in `folder` for days, while the host serves."""
    disks = part("cache", _df(manager.cache)) + part("lib", _df(folder))
    parts = shell.ask(disks + part("sizes", manager.weigh(versions)))
    need = selection.transaction.download + _sum_of(parts["sizes"].text)
    for name in ("cache", "lib"):
        if (free := free_bytes(parts[name].text, 2 * need)) < 2 * need:
            raise MaintenanceError(
                f"The versions that are on trial take {math.ceil(need / 1e6)} MB, which is more than half of the "
                f"{free // 10**6} MB that are free in /var/{name}. {FREE_SPACE}"
            )


def _df(pattern: str) -> str:
    """Of its nearest parent, while the folder does not exist."""
    return f'at="{pattern}"; until df -Pk $at 2>/dev/null || [ "$at" = / ]; do at=$(dirname "$at"); done'


def _sum_of(lines: str) -> int:
    return sum(map(int, re.findall(r"^\d+$", lines, re.M)))


def _size_of(part_of_name: str, du: str) -> int:
    """In bytes. The image for kdump is left out, as a kernel boots without it."""
    files = re.findall(r"^(\d+)\s+(.*)$", du, re.M)
    return 1024 * sum(int(size) for size, path in files if part_of_name in path and "kdump" not in path)


def _lack(label: str, folder: str, need: int, df: str) -> list[Finding]:
    if (free := free_bytes(df, need)) >= need:
        return []
    message = f"The updates need {math.ceil(need / 1e6)} MB in {folder}, and {free // 10**6} MB are free."
    return [Finding("disk_full", label, message, FREE_SPACE)]
