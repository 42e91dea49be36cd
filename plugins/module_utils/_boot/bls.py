"""The entries of the Boot Loader Specification, which systemd-boot and the RHEL family's GRUB read."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .._patching.inventory import version_order
from .menu import KNOWN, OUR_ARGUMENTS, TRIAL, BootEntry, without_ours

# An installer that has no /etc/kernel/cmdline gives a new entry the arguments of the boot that runs.
STRIP_OURS = f"""
for file in /boot/loader/entries/*.conf /boot/efi/loader/entries/*.conf /efi/loader/entries/*.conf; do
  ! grep -qs '{OUR_ARGUMENTS}' "$file" || sed -i 's/{OUR_ARGUMENTS}//' "$file"
done
"""
_HEADER = re.compile(r"^@file .*/(.+?)(?:\+(\d+)(?:-\d+)?)?\.conf$", re.M)
_LINE = re.compile(r"^[ \t]*([a-z_-]+)[ \t]+(.*?)[ \t\r]*$", re.M)


@dataclass(frozen=True)
class EntryFile:
    # The file's name, without its boot counter and its ending.
    id: str
    has_used_its_tries: bool
    lines: tuple[tuple[str, str], ...]

    def value(self, key: str) -> str:
        return " ".join(value for name, value in self.lines if name == key)

    @property
    def entry(self) -> BootEntry | None:
        """None unless it starts Linux."""
        if not (kernel := self.value("linux")):
            return None
        setup = tuple(f"{key} {value}" for key, value in self.lines if key.startswith("devicetree"))
        return BootEntry(kernel, tuple(self.value("initrd").split()), without_ours(self.value("options")), setup)


def listing(folder: str) -> str:
    """Shell text that prints what `read` takes."""
    shown = 'echo "@file $file"; cat "$file"; echo'
    return f'for file in {folder}/loader/entries/*.conf; do [ ! -f "$file" ] || {{ {shown}; }}; done'


def read(text: str) -> list[EntryFile]:
    """In the order of the menu, without ours."""
    pieces = _HEADER.split(text)[1:]
    files = [
        EntryFile(name, tries == "0", tuple(_LINE.findall(body)))
        for name, tries, body in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True)
        if name not in (KNOWN, TRIAL)
    ]
    files.sort(key=lambda file: version_order(file.id), reverse=True)
    # Only entries that have a sort key are ordered by what they hold.
    keyed = [file for file in files if file.value("sort-key")]
    keyed.sort(key=lambda file: version_order(file.value("version")), reverse=True)
    keyed.sort(key=lambda file: (file.value("sort-key"), file.value("machine-id")))
    files = [*keyed, *(file for file in files if file not in keyed)]
    return sorted(files, key=lambda file: file.has_used_its_tries)
