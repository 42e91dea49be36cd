"""GRUB, with generated entries as on Debian and Ubuntu, or with entry files as on the RHEL family.

One line at the end of custom.cfg, which GRUB reads last, leads to our folder. So update-grub is never needed, cannot
undo it, and no setting of the user's is touched.
"""

from __future__ import annotations

import posixpath
import re
import shlex
from shlex import quote

from .._patching.shell import Parts, part
from . import bls, files, grub_config
from .menu import FOLDER, KNOWN, TRIAL, BootEntry, Menu, copied_initrds, copy_name

NAME = "GRUB"
# RHEL 8 keeps the whole configuration on the EFI partition. Other systems have only a pointer there.
SCRIPT = (
    "grub=; efi=; [ ! -d /sys/firmware/efi ] || efi='/boot/efi/EFI/*'\n"
    'for folder in /boot/grub /boot/grub2 $efi; do ! grep -qs custom.cfg "$folder/grub.cfg" || grub=$folder; done\n'
    'if [ -n "$grub" ]; then\n'
    + part("grub", 'echo "$grub"')
    + part("grub_config", 'cat "$grub/grub.cfg"')
    + part("grub_custom", 'cat "$grub/custom.cfg" 2>/dev/null')
    + part("grub_environment", 'grep -v "^#" "$grub/grubenv"')
    + part("grub_entries", bls.listing("/boot"))
    + part("grub_root", "findmnt -no TARGET -T /boot | tail -n 1")
    + part("grub_type", 'findmnt -no FSTYPE -T "$grub" | tail -n 1')
    + part("grub_device", 'readlink -e /sys/dev/block/$(findmnt -rno MAJ:MIN -T "$grub" | tail -n 1)')
    + part("grub_armed", f'cd "$grub/{FOLDER}" && [ -e trial.cfg ] && grep -q =armed env')
    + "fi\n"
)
_WRITABLE = ("ext2", "ext3", "ext4", "xfs", "vfat")
_HOOK = (
    f'set edgeops_folder="$config_directory/{FOLDER}"; '
    'if [ -f "$edgeops_folder/known.cfg" ]; then source "$edgeops_folder/known.cfg"; fi'
)
# $boot_once is a one-shot boot that someone else has asked for.
_KNOWN = """function edgeops_known {{
{setup}
{load}
}}
menuentry {title} --id {name} --unrestricted {{
edgeops_known
}}
if [ "$boot_once" != true ]; then
  set default={name}
  if [ -f "$edgeops_folder/trial.cfg" ]; then source "$edgeops_folder/trial.cfg"; fi
fi
"""
# Where GRUB cannot load an entry it waits at its menu for ever, so this one goes on to the old kernel by itself.
# Once an image is loaded it has to reboot for that, as a second `linux` loses its arguments.
# The entry is chosen only once GRUB has noted that it was, so it cannot be started twice.
_TRIAL = """menuentry {title} --id {name} --unrestricted {{
{setup}
if {linux}; then if {initrd}; then boot; fi; reboot; fi
edgeops_known
}}
load_env -f "$edgeops_folder/env" edgeops_trial
if [ "$edgeops_trial" = armed ]; then
  set edgeops_trial=used
  if save_env -f "$edgeops_folder/env" edgeops_trial; then set default={name}; fi
fi
"""
_ARMED = "# GRUB Environment Block\nedgeops_trial=armed\n".ljust(1024, "#")
# Our line follows a newline of its own, so that the user's file can be given back byte for byte.
_ADD_HOOK = """
custom=$(readlink -f {custom}); new=$custom{unfinished}; rm -f "$new"
if ! grep -qsxF {hook} "$custom"; then
  if [ -e "$custom" ]; then cp -p "$custom" "$new"; echo >> "$new"; fi
  echo {hook} >> "$new"; sync "$new"; mv -f "$new" "$custom"
fi
"""
_REMOVE_HOOK = """
custom=$(readlink -f {custom}); new=$custom{unfinished}; rm -f "$new"
if [ "$(head -n 1 "$custom" 2>/dev/null)" = {hook} ] && [ "$(wc -c < "$custom")" -eq {size} ]; then
  rm "$custom"
elif grep -qsxF {hook} "$custom"; then
  cp -p "$custom" "$new"
  if [ "$(tail -n 1 "$custom")" = {hook} ]; then head -c -$(({size} + 1)) "$custom"
  else grep -avxF {hook} "$custom"; fi > "$new"
  sync "$new"; mv -f "$new" "$custom"
fi
"""


def read(parts: Parts, users_default: str) -> Menu | None:
    # Other loaders leave that out, and a grub.cfg may be left over from an earlier one.
    if "grub" not in parts or "BOOT_IMAGE=" not in parts["command_line"].text:
        return None
    config, custom = parts["grub_config"].text, parts["grub_custom"].text
    environment = dict(re.findall(r"^(\w+)=(.*)$", parts["grub_environment"].text, re.M))
    items = grub_config.items_of(f"{config}\n{custom}", bls.read(parts["grub_entries"].text))
    return Menu(
        loader=NAME,
        folder=f"{parts['grub'].text.strip()}/{FOLDER}",
        root=parts["grub_root"].text.strip(),
        entries=tuple(grub_config.entries_of(items)),
        default=grub_config.chosen(items, grub_config.default_of(config, custom, environment)),
        is_armed=parts["grub_armed"].code == 0,
        obstacle=_obstacle(parts, environment.get("next_entry", "")),
    )


def _obstacle(parts: Parts, next_entry: str) -> str:
    if (kind := parts["grub_type"].text.strip()) not in _WRITABLE:
        return f"GRUB cannot write its environment on {kind or 'that file system'}"
    if parts["grub_device"].code or "/virtual/block/" in parts["grub_device"].text:
        return "GRUB cannot write its environment on LVM, software RAID or an encrypted disk"
    if re.search(r"check_signatures=['\"]?enforce", parts["grub_config"].text):
        return "GRUB reads only signed files"
    return "grub-reboot has chosen the next boot already" if next_entry else ""


def add_known(menu: Menu, known: BootEntry, command_line: str) -> str:
    # The old BOOT_IMAGE stays among the arguments, as the FIPS check looks for the image's checksum beside it.
    try:
        options = shlex.join(shlex.split(command_line))
    except ValueError:
        options = known.options
    load = [f"linux{known.suffix} $edgeops_folder/{copy_name(0)} {options}"]
    if known.initrds:
        load.append(f"initrd{known.suffix} {' '.join(copied_initrds(known, '$edgeops_folder'))}")
    title = quote(f"Linux {known.release}, known to work")
    text = _KNOWN.format(setup="\n".join(known.setup), load="\n".join(load), title=title, name=KNOWN)
    return files.put(f"{menu.folder}/known.cfg", text)


def remove_known(folder: str) -> str:
    return files.remove(f"{folder}/known.cfg")


def pin(folder: str) -> str:
    return _in_custom(_ADD_HOOK, folder)


def arm(menu: Menu, entry: BootEntry) -> str:
    text = _TRIAL.format(
        title=quote(f"Linux {entry.release}, on trial"),
        name=TRIAL,
        setup="\n".join(entry.setup),
        linux=f"linux{entry.suffix} {entry.kernel} {entry.options}",
        initrd=f"initrd{entry.suffix} {' '.join(entry.initrds)}" if entry.initrds else "true",
    )
    return files.put(f"{menu.folder}/env", _ARMED) + files.put(f"{menu.folder}/trial.cfg", text)


def disarm(folder: str) -> str:
    return files.remove(f"{folder}/trial.cfg")


def unpin(folder: str, users_default: str) -> str:
    return _in_custom(_REMOVE_HOOK, folder)


def _in_custom(script: str, folder: str) -> str:
    custom = quote(f"{posixpath.dirname(folder)}/custom.cfg")
    return script.format(custom=custom, hook=quote(_HOOK), size=len(_HOOK) + 1, unfinished=files.UNFINISHED)
