"""systemd-boot, whose default and one-shot entry are EFI variables."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from shlex import quote

from .._patching.shell import Parts, part
from . import bls, files
from .menu import FOLDER, KNOWN, TRIAL, BootEntry, Menu, copied_initrds, copy_name

NAME = "systemd-boot"
_VARIABLES = "/sys/firmware/efi/efivars"


def _variable(name: str) -> str:
    """Shell text that prints it. Four bytes of attributes come before its UTF-16."""
    # Given the file itself, tail would seek, which efivarfs refuses.
    return f'cat {_VARIABLES}/{name}-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f 2>/dev/null | tail -c +5 | tr -d "\\000"'


SCRIPT = (
    f"if {_variable('LoaderInfo')} | grep -q ^systemd-boot; then\n"
    "esp=$(bootctl --print-esp-path 2>/dev/null); boot=$(bootctl --print-boot-path 2>/dev/null)\n"
    + part("sd_root", 'echo "$boot"')
    + part("sd_entries", bls.listing('"$boot"'))
    + part("sd_config", 'cat "$esp/loader/loader.conf"')
    + part("sd_images", 'ls "$esp"/EFI/Linux/*.efi "$boot"/EFI/Linux/*.efi 2>/dev/null')
    + part("sd_default", _variable("LoaderEntryDefault"))
    + part("sd_once", _variable("LoaderEntryOneShot"))
    + part("sd_last", _variable("LoaderEntryLastBooted"))
    + part("sd_writable", f"[ -w {_VARIABLES} ]")
    + "fi\n"
)


def read(parts: Parts, users_default: str) -> Menu | None:
    """`users_default` is what the variable held before it named our entry."""
    if "sd_root" not in parts:
        return None
    root, variable, once = (parts[name].text.strip() for name in ("sd_root", "sd_default", "sd_once"))
    users_default = users_default if variable == f"{KNOWN}.conf" else variable
    configured = re.findall(r"^\s*default\s+(\S+)", parts["sd_config"].text, re.M)
    pattern = users_default or "".join(configured[-1:])
    entry_files = bls.read(parts["sd_entries"].text)
    return Menu(
        loader=NAME,
        folder=f"{root}/{FOLDER}",
        root=root,
        entries=tuple(file.entry for file in entry_files if file.entry),
        default=_chosen(entry_files, parts["sd_last"].text.strip() if pattern == "@saved" else pattern),
        is_armed=once == f"{TRIAL}.conf",
        users_default=users_default,
        obstacle=_obstacle(parts, root, once),
    )


def _chosen(entry_files: Sequence[bls.EntryFile], pattern: str) -> BootEntry | None:
    """A default that matches nothing is the first entry. One that the loader makes up itself does not start Linux."""
    if pattern.startswith("auto-"):
        return None
    patterns = (pattern.lower(), f"{pattern.lower()}.conf")
    named = [file for file in entry_files if any(fnmatchcase(f"{file.id.lower()}.conf", one) for one in patterns)]
    return next((file.entry for file in (*named, *entry_files)), None)


def _obstacle(parts: Parts, root: str, once: str) -> str:
    if not root:
        return "bootctl does not find the boot partition"
    if parts["sd_writable"].code:
        return "its EFI variables cannot be written"
    if parts["sd_images"].text.strip():
        return "it has unified kernel images, whose arguments cannot be changed for one boot"
    return "bootctl set-oneshot has chosen the next boot already" if once not in ("", f"{TRIAL}.conf") else ""


def add_known(menu: Menu, known: BootEntry, command_line: str) -> str:
    # The loader puts those in front by itself.
    options = re.sub(r"^(initrd=\S+\s*)+", "", command_line)
    copy = BootEntry(f"/{FOLDER}/{copy_name(0)}", tuple(copied_initrds(known, f"/{FOLDER}")), options, known.setup)
    return _put(menu.folder, KNOWN, f"Linux {known.release}, known to work", copy)


def remove_known(folder: str) -> str:
    return files.remove(_path(folder, KNOWN))


def pin(folder: str) -> str:
    return f'[ "$({_variable("LoaderEntryDefault")})" = {KNOWN}.conf ] || bootctl set-default {KNOWN}.conf\n'


def arm(menu: Menu, entry: BootEntry) -> str:
    written = _put(menu.folder, TRIAL, f"Linux {entry.release}, on trial", entry)
    return f"{written}{files.FLUSH}bootctl set-oneshot {TRIAL}.conf\n"


def disarm(folder: str) -> str:
    return _put_back("LoaderEntryOneShot", TRIAL, "set-oneshot", "") + files.remove(_path(folder, TRIAL))


def unpin(folder: str, users_default: str) -> str:
    return _put_back("LoaderEntryDefault", KNOWN, "set-default", users_default)


def _put_back(variable: str, ours: str, verb: str, value: str) -> str:
    return f'[ "$({_variable(variable)})" != {ours}.conf ] || bootctl {verb} {quote(value)}\n'


def _put(folder: str, name: str, title: str, entry: BootEntry) -> str:
    initrds = (f"initrd {path}" for path in entry.initrds)
    lines = [f"title {title}", f"linux {entry.kernel}", *initrds, f"options {entry.options}", *entry.setup]
    return files.put(_path(folder, name), "".join(f"{line}\n" for line in lines))


def _path(folder: str, name: str) -> str:
    return f"{posixpath.dirname(folder)}/loader/entries/{name}.conf"
