"""Whether a host needs a reboot."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from .._core.data import listing
from .._core.errors import Finding, MaintenanceError
from .inventory import Inventory, version_order
from .manager import Manager
from .shell import Part, Parts, part

SCRIPT = (
    part("running", "uname -r")
    + part("booted", 'sed -n "s/^btime //p" /proc/stat')
    # The time of the inode, as a package gives its files the time of their build.
    + part("kernels", 'stat -L -c "%Z %n" $root/boot/vmlinuz-* $root/boot/Image-* $root/usr/lib/modules/*/vmlinuz')
    + part("flags", "ls /run/reboot-required /run/reboot-needed 2>/dev/null")
    + part("askers", "sort -u /run/reboot-required.pkgs 2>/dev/null")
)
_IMAGE = re.compile(r"^(\d+) \S*/(?:boot/(?:vmlinuz|Image)-(\S+)|modules/([^/\s]+)/vmlinuz)$", re.M)
_FLAVOUR = re.compile(r"(-[a-z][a-z0-9_]*)*(\+[a-z0-9]+)?$")


class Kernels(NamedTuple):
    running: str
    # Of the running kernel's flavour, with the time of its install. The running one if the host shows none.
    newest: str
    installed_at: int


def users_check(command: str) -> str:
    return part("users_check", f"sh -c {shlex.quote(command)}")


def read_kernels(running: str, images: str) -> Kernels:
    found = [(release or folder, int(moment)) for moment, release, folder in _IMAGE.findall(images)]
    alike = [(release, moment) for release, moment in found if _flavour(release) == _flavour(running)]
    return Kernels(running, *max([(running, 0), *alike], key=lambda one: (version_order(one[0]), one[1])))


def kernels_of(parts: Parts) -> Kernels:
    return read_kernels(parts["running"].text.strip(), parts["kernels"].text)


def reason_to_reboot(label: str, parts: Parts, manager: Manager | None, inventory: Inventory) -> str:
    """Empty if there is none. Every sign ends with the boot, so that no host is rebooted night after night."""
    if "users_check" in parts:
        return _users_reason(label, parts["users_check"])
    kernels, booted = kernels_of(parts), _booted(parts)
    if kernels.installed_at > booted:
        if kernels.newest == kernels.running:
            return f"kernel {kernels.running} was updated after the boot"
        return f"kernel {kernels.newest} is installed, and {kernels.running} is running"
    if flags := parts["flags"].text.split():
        askers = listing(parts["askers"].text.split())
        return f"{flags[0]} exists" + (f", for {askers}" if askers else "")
    recent = (name for name, moment in inventory.installed_at.items() if moment > booted)
    since = matching(recent, manager.unflagged if manager else ())
    return f"updated after the boot: {listing(since)}" if since else ""


def matching(names: Iterable[str], patterns: Sequence[str]) -> list[str]:
    return sorted(name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns))


def kernel_cautions(label: str, parts: Parts) -> list[Finding]:
    kernels = kernels_of(parts)
    if kernels.newest == kernels.running or kernels.installed_at > _booted(parts):
        return []
    message = f"It booted kernel {kernels.running} although {kernels.newest} was installed, so a reboot would not help."
    return [Finding("older_kernel_booted", label, message, "Check the default entry of its boot loader.")]


def _booted(parts: Parts) -> int:
    return int(parts["booted"].text.strip() or 0)


def _flavour(release: str) -> str:
    found = _FLAVOUR.search(release)
    return found[0] if found else ""


def _users_reason(label: str, answer: Part) -> str:
    if answer.code > 1:
        raise MaintenanceError(
            f"maintain_reboot_check exited with {answer.code} on {label}: {answer.text.strip()[-300:] or 'no output'}. "
            "It must exit with 0 if a reboot is needed, and with 1 if not."
        )
    return "" if answer.code else "maintain_reboot_check exited with 0"
