"""Whether a host needs a reboot, and whether one would help."""

from __future__ import annotations

import hashlib
import json
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from .._core.data import listing
from .._core.errors import MaintenanceError
from . import image_based, replaced_files
from .inventory import Inventory, read_inventory, version_order
from .manager import RPM_INVENTORY, Manager
from .shell import Part, Parts, part

# The kernels. Every survey has them.
SCRIPT = (
    part("running", "uname -r")
    + part("booted", 'sed -n "s/^btime //p" /proc/stat 2>/dev/null')
    # The time of the inode, as a package gives its files the time of their build.
    + part("kernels", 'stat -L -c "%Z %n" $root/boot/vmlinuz-* $root/boot/Image-* $root/usr/lib/modules/*/vmlinuz')
)
_OTHER_SIGNS = (
    part("flags", "ls /run/reboot-required /run/reboot-needed 2>/dev/null")
    + part("askers", "sort -u /run/reboot-required.pkgs 2>/dev/null")
    + part("running_inventory", f'[ -z "$root" ] || rpm {RPM_INVENTORY}')
    + image_based.STAGED
    + replaced_files.SCRIPT
)
_IMAGE = re.compile(r"^(\d+) \S*/(?:boot/(?:vmlinuz|Image)-(\S+)|modules/([^/\s]+)/vmlinuz)$", re.M)
_NO_KERNEL = re.compile(r"^0-rescue-|\.(old|bak|sig|signed|hmac|dpkg-\w+)$")
_FLAVOUR = re.compile(r"(-[a-z][a-z0-9_]*)*(-\d+k)?(\+[a-z0-9-]+)?$")
# From Debian 13 on, this is in the place of the ABI's number, and differs between kernels of one flavour.
_DEBIAN_BUILD = re.compile(r"\+(deb\d+|bpo)[^-]*")
# The RHEL family has these in the middle of the release.
_VARIANT = re.compile(r"\.(rt)\d+\.|\.el\d+(uek)\b|\.(elrepo|debug)\b")
_USERS = "maintain_reboot_check"


class Kernels(NamedTuple):
    running: str
    # Of the running kernel's flavour, with the time of its install. The running one if the host shows none.
    newest: str
    installed_at: int


class Sign(NamedTuple):
    # The same for as long as the cause is the same.
    key: str
    reason: str
    # It shows that the host runs what an update has replaced. The others only ask for a reboot.
    is_proof: bool = False


@dataclass(frozen=True)
class Signs:
    """Those that say yes."""

    of_the_system: list[Sign]
    # The key of the user's command, if there is one. It replaces the system's signs.
    users_key: str = ""
    users_answer: bool = False

    @property
    def deciding(self) -> list[Sign]:
        if not self.users_key:
            return self.of_the_system
        return [Sign(self.users_key, f"{_USERS} exited with 0")] if self.users_answer else []

    @property
    def overruled(self) -> list[Sign]:
        return [sign for sign in self.of_the_system if sign.is_proof and self.users_key and not self.users_answer]

    def reason(self, futile: Sequence[str]) -> str:
        """Why to reboot now, or nothing."""
        return next((sign.reason for sign in self.deciding if sign.key not in futile), "")

    def lasting(self, futile: Sequence[str]) -> tuple[str, ...]:
        """Those of `futile` that have not been seen to say no. A command that was not run has said nothing."""
        yes = {sign.key for sign in (*self.of_the_system, *self.deciding)}
        return tuple(key for key in futile if key in yes or (key.startswith(_USERS) and key != self.users_key))


def script(users_command: str | None) -> str:
    """What `read_signs` needs beyond a survey."""
    return _OTHER_SIGNS + (part("users_check", f"sh -c {shlex.quote(users_command)}") if users_command else "")


def read_signs(
    label: str, parts: Parts, manager: Manager | None, inventory: Inventory, users_command: str | None, now: int
) -> Signs:
    """`now` is on the host's clock. A time after it shows only that the clock is behind, as it may be after a boot."""
    signs, kernels, booted = [], kernels_of(parts), booted_at(parts)
    if kernels.installed_at > booted and (kernels.newest != kernels.running or kernels.installed_at <= now):
        reason = f"kernel {kernels.newest} is installed, and {kernels.running} is running"
        if kernels.newest == kernels.running:
            reason = f"kernel {kernels.running} was updated after the boot"
        signs.append(Sign(_key("kernel", kernels.newest, kernels.installed_at), reason, is_proof=True))
    if staged := parts["staged"].text.split():
        signs.append(Sign("staged", f"a new deployment is staged ({staged[0]} exists)", is_proof=True))
    if flags := parts["flags"].text.split():
        askers = parts["askers"].text.split()
        reason = f"{flags[0]} exists, for {listing(askers)}" if askers else f"{flags[0]} exists"
        signs.append(Sign(_key("flag", *flags, *askers), reason))
    if running_inventory(parts, inventory).versions != inventory.versions:
        key = _key("snapshot", *sorted((name, sorted(versions)) for name, versions in inventory.versions.items()))
        signs.append(Sign(key, "its default snapshot has other packages than the one that runs", is_proof=True))
    recent = (name for name, moment in inventory.installed_at.items() if booted < moment <= now)
    if since := matching(recent, manager.unflagged if manager else ()):
        key = _key("updated", *((name, inventory.newest(name)) for name in since))
        signs.append(Sign(key, f"updated after the boot: {listing(since)}"))
    if (replaced := replaced_files.in_use(parts)).files:
        reason = f"replaced files are still in use, by {listing(replaced.programs)}: {listing(replaced.files, 4)}"
        signs.append(Sign(_key("replaced", *replaced.files), reason, is_proof=True))
    if not users_command:
        return Signs(signs)
    return Signs(signs, _key(_USERS, users_command), _says_yes(label, parts["users_check"]))


def kernel_images(listed: str) -> list[tuple[str, int]]:
    """Each release, with the time of its install."""
    found = [(release or folder, int(moment)) for moment, release, folder in _IMAGE.findall(listed)]
    return [(release, moment) for release, moment in found if not _NO_KERNEL.search(release)]


def read_kernels(running: str, images: str) -> Kernels:
    alike = [(release, moment) for release, moment in kernel_images(images) if _flavour(release) == _flavour(running)]
    return Kernels(running, *max([(running, 0), *alike], key=lambda one: (version_order(one[0]), one[1])))


def kernels_of(parts: Parts) -> Kernels:
    return read_kernels(parts["running"].text.strip(), parts["kernels"].text)


def passed_over(parts: Parts) -> str:
    """The newest kernel, if it was there at the boot and the host started an older one."""
    kernels = kernels_of(parts)
    return kernels.newest if kernels.newest != kernels.running and kernels.installed_at <= booted_at(parts) else ""


def running_inventory(parts: Parts, of_next_boot: Inventory) -> Inventory:
    """The two differ only on a transactional host."""
    running = read_inventory(parts["running_inventory"].text)
    return running if running.versions and of_next_boot.versions else of_next_boot


def booted_at(parts: Parts) -> int:
    return int(parts["booted"].text.strip() or 0)


def matching(names: Iterable[str], patterns: Sequence[str]) -> list[str]:
    return sorted(name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns))


def _key(kind: str, *cause: object) -> str:
    return f"{kind}:{hashlib.sha256(json.dumps(cause).encode()).hexdigest()[:16]}"


def _flavour(release: str) -> str:
    found = _FLAVOUR.search(_DEBIAN_BUILD.sub("", release))
    variants = "".join(f"+{''.join(names)}" for names in _VARIANT.findall(release))
    return variants + (found[0] if found else "")


def _says_yes(label: str, answer: Part) -> bool:
    if answer.code > 1:
        raise MaintenanceError(
            f"{_USERS} exited with {answer.code} on {label}. It must exit with 0 if a reboot is needed, and with 1 "
            "if not. Run it on the host to see why."
        )
    return answer.code == 0
