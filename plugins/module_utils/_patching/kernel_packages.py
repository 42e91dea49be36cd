"""Which packages make up a kernel, by their names. Pure."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

_KERNEL = (
    *("linux-*", "proxmox-kernel-*", "proxmox-default-kernel", "proxmox-*headers*", "pve-kernel-*", "pve-headers*"),
    *("raspberrypi-kernel*", "kernel", "kernel-*", "kmod-*", "*-kmp-*"),
)
# These serve every installed kernel alike.
_SHARED = (
    *("linux-firmware*", "linux-base", "linux-libc-dev*", "linux-sysctl-defaults", "linux-sound-base", "linux-doc*"),
    *("linux-perf", "linux-cpupower", "linux-*tools-common", "linux-tools-host", "linux-system-roles", "*-helper"),
    *("kernel-firmware*", "kernel-tools*", "kernel-headers", "kernel-*macros", "kernel-doc*", "kmod-libs"),
)


def is_kernel(name: str) -> bool:
    """An image, its modules or headers, or a meta package that brings those."""
    plain = name.partition(":")[0]
    return any(fnmatchcase(plain, one) for one in _KERNEL) and not any(fnmatchcase(plain, one) for one in _SHARED)


def is_of_release(name: str, version: str, release: str) -> bool:
    """Whether the package belongs to the kernel that `uname -r` calls `release`."""
    if not is_kernel(name):
        return False
    number = re.sub(r"(-[a-z][a-z0-9_]*)*(-\d+k)?$", "", release)
    # dpkg has the number in the name. RPM has it in the version, and SUSE adds the count of its rebuilds.
    is_named = re.search(rf"-{re.escape(number)}($|[-:])", name)
    version = version.split(":")[-1]
    return bool(is_named) or release.startswith((f"{version}.", f"{version}+")) or number in _builds(version)


def _builds(version: str) -> tuple[str, str]:
    return version, version.rpartition(".")[0]
