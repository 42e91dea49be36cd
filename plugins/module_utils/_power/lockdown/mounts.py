"""The host's mounts."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple


class Mount(NamedTuple):
    number: int
    # As major:minor. All mounts of one file system have the same.
    device: str
    path: str
    kind: str
    # Both are said of the file system, and not of this one mount.
    writable: bool
    on_disk: bool


def present_mounts() -> list[Mount]:
    """In the order in which they were mounted."""
    table = os.fsdecode(Path("/proc/self/mountinfo").read_bytes())
    return parse_mounts(table, Path("/proc/filesystems").read_text())


def parse_mounts(mountinfo: str, filesystems: str) -> list[Mount]:
    disk_kinds = {line.strip() for line in filesystems.splitlines() if not line.startswith("nodev")}
    mounts = []
    for line in filter(None, mountinfo.split("\n")):
        fields = line.split(" ")
        kind, _, options = fields[fields.index("-", 6) + 1 :][:3]
        path = re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), fields[4])
        mounts.append(Mount(int(fields[0]), fields[2], path, kind, options.startswith("rw"), kind in disk_kinds))
    return mounts
