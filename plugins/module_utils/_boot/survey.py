"""How a host boots, and whether a boot can be tried on it."""

from __future__ import annotations

import hashlib
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from .._core import records
from .._patching import reboot_signs
from .._patching.boot_files import TRIAL_FILE
from .._patching.ledger_file import QUICK
from .._patching.reboot_signs import Kernels
from .._patching.shell import Shell, part
from .._patching.survey import unless_controller
from .._power.lockdown.identity import BOOT_ID
from . import deadline, grub, systemd_boot
from .menu import FOLDER, BootEntry, Loader, Menu, without_ours
from .trial import Trial, TrialStage, decode, stage_of

LOADERS: dict[str, Loader] = {systemd_boot.NAME: systemd_boot, grub.NAME: grub}
_SCRIPT = (
    # Those systems keep their old deployment by themselves.
    "[ ! -e /run/ostree-booted ] || finish\nroot=\n"
    + reboot_signs.SCRIPT
    + part("boot_id", f"cat {BOOT_ID}")
    + part("command_line", "cat /proc/cmdline")
    + part("root", '[ "$(id -u)" = 0 ]')
    + part("systemd", "[ -d /run/systemd/system ]")
    + f"[ ! -e {TRIAL_FILE} ] || {{ {part('trial', f'cat {TRIAL_FILE}')}}}\n"
    + "".join(loader.SCRIPT for loader in LOADERS.values())
    + 'if [ -n "$boot$grub" ]; then\n'
    + part("files", 'stat -L -c "%s %Z %n" /boot/* ${boot:+"$boot"/* "$boot"/*/* "$boot"/*/*/*} 2>/dev/null')
    + part("room", 'stat -f -c "%a %S %T" "${boot:-$grub}"')
    # initramfs-tools replaces an initramfs by a rename, so that a hard link keeps the old one. dracut overwrites it.
    + part("renames", "command -v update-initramfs && ! command -v dracut")
    + "fi\n"
)
# Beside the copies, an install needs room for a new kernel, and for building an initramfs anew.
_ROOM_FACTOR = 3


class BootFile(NamedTuple):
    size: int
    changed_at: int


@dataclass(frozen=True)
class Boot:
    id: str
    began_at: int
    # Without the arguments of a trial.
    command_line: str
    kernels: Kernels
    menu: Menu
    files: Mapping[str, BootFile]
    free_bytes: int
    can_link_initramfs: bool
    trial: Trial | None
    stage: TrialStage
    # The fingerprint of the menu's default. It is taken only where there is a trial's record.
    default: str

    @property
    def known(self) -> BootEntry | None:
        """The entry of the running kernel, if all its files are there."""
        entry = self.menu.entry_of(self.kernels.running)
        return entry if entry and all(path in self.files for path in self.menu.files_of(entry)) else None

    @property
    def known_files(self) -> list[str]:
        return self.menu.files_of(self.known) if self.known else []

    @property
    def has_room_for_copies(self) -> bool:
        return self.free_bytes >= _ROOM_FACTOR * sum(self.files[path].size for path in self.known_files)

    @property
    def obstacle(self) -> str:
        """Why there would be no way back from a new kernel."""
        if self.menu.obstacle:
            return self.menu.obstacle
        if self.menu.default is None:
            return f"the default entry of {self.menu.loader} does not start Linux directly"
        if self.trial and self.trial.pinned_in:
            return ""
        if self.known is None:
            return f"{self.menu.loader} has no whole entry for the running kernel, {self.kernels.running}"
        can_link = self.can_link_initramfs and self.free_bytes >= _ROOM_FACTOR * self.files[self.known_files[0]].size
        return "" if self.has_room_for_copies or can_link else "its boot partition has no room for a copy of its kernel"


def look(shell: Shell) -> Boot | None:
    """None for the controller itself, and for an image based system. Raises Silent."""
    parts = shell.ask(unless_controller() + _SCRIPT, min(QUICK, shell.run.timeout))
    if "boot_id" not in parts:
        return None
    trial = decode(parts["trial"].text, shell.label) if "trial" in parts else None
    if trial and not (trial.loader in LOADERS and trial.folder.endswith(f"/{FOLDER}")):
        raise records.unreadable(f"{TRIAL_FILE} on {shell.label}", "it names no boot loader's folder")
    menus = (loader.read(parts, trial.users_default if trial else "") for loader in LOADERS.values())
    menu = next(filter(None, menus), Menu(obstacle="it was started by neither GRUB nor systemd-boot"))
    if parts["root"].code:
        menu = Menu(obstacle="the run is not root there")
    elif parts["systemd"].code and not menu.obstacle:
        menu = Menu(obstacle="it does not run systemd, whose timer would end a boot that goes wrong")
    listed = re.findall(r"^(\d+) (\d+) (.+)$", parts["files"].text, re.M) if "files" in parts else []
    room = re.match(r"(\d+) (\d+) (.*)", parts["room"].text) if "room" in parts else None
    boot_id, command_line = parts["boot_id"].text.strip(), parts["command_line"].text.strip()
    default = fingerprint(shell, menu, menu.default) if trial and menu.default else ""
    is_trial_boot = trial is not None and deadline.is_trial(command_line, trial.token)
    kernels = reboot_signs.kernels_of(parts)
    return Boot(
        id=boot_id,
        began_at=reboot_signs.booted_at(parts),
        command_line=without_ours(command_line),
        kernels=kernels,
        menu=menu,
        files={path: BootFile(int(size), int(moment)) for size, moment, path in listed},
        free_bytes=int(room[1]) * int(room[2]) if room else 0,
        can_link_initramfs=room is not None and room[3] != "msdos" and parts["renames"].code == 0,
        trial=trial,
        stage=stage_of(trial, boot_id, kernels.running, is_trial_boot, menu.is_armed, default),
        default=default,
    )


def fingerprint(shell: Shell, menu: Menu, entry: BootEntry) -> str:
    """The same for entries that start the same files with the same arguments."""
    sums = shell.ask(part("sums", f"cksum {shlex.join(menu.files_of(entry))}"))["sums"].text
    return hashlib.sha256(f"{sums} {entry.options.split()}".encode()).hexdigest()[:16]
