"""Whether the updates fit on the disk. apt and zypper find that out only half way through the install."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

from .._core.errors import Finding
from .selection import Selection
from .shell import Parts, part

SCRIPT = (
    part("free_usr", "df -Pk /usr/")
    + part("free_boot", "df -Pk /boot/")
    + part("boot_files", 'du -Lk /boot/*"$(uname -r)"*')
)
_KERNELS = ("linux-image-[0-9]*", "kernel-core", "kernel-default", "kernel-default-base", "kernel-rt")
# A package's new files lie beside its old ones for a moment.
_MARGIN = 32 * 1000**2


def lack_of_room(label: str, selection: Selection, parts: Parts) -> list[Finding]:
    needs = {"usr": selection.growth + _MARGIN}
    if any(change.new and fnmatchcase(change.name, kernel) for change in selection.changes for kernel in _KERNELS):
        # A new kernel and its initrd are about as large as the running ones.
        needs["boot"] = 1024 * sum(map(int, re.findall(r"^(\d+)\s", parts["boot_files"].text, re.M)))
    blockers = []
    for folder, need in needs.items():
        found = re.search(r"\s(\d+)\s+\d+%\s", parts[f"free_{folder}"].text)
        if found and (free := 1024 * int(found[1])) < need:
            message = f"The updates need {need / 1e6:.0f} MB in /{folder}, and {free / 1e6:.0f} MB are free."
            remedy = "Free some space on the host, for example by removing old kernels and logs."
            blockers.append(Finding("disk_full", label, message, remedy))
    return blockers
