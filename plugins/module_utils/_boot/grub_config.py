"""Which entries a grub.cfg has, and which of them GRUB starts. Pure."""

from __future__ import annotations

import itertools
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from .bls import EntryFile
from .menu import BootEntry, without_ours

_DEFAULT = re.compile(r"""^\s*(?:set\s+)?default=(["']?)(.*)\1\s*$""", re.M)
_LINUX = re.compile(r"linux(efi|16|)\s+(\S+)\s*(.*)")
_INITRD = re.compile(r"initrd(?:efi|16|)\s+(.*)")
_SETUP = re.compile(r"(load_video|insmod|search|devicetree|set\s+(root|gfxpayload))\b")
_ID_OPTIONS = ("--id", "$menuentry_id_option", "${menuentry_id_option}")


@dataclass
class Item:
    """A menu entry, or a submenu."""

    # Its title and its id.
    names: Sequence[str]
    entry: BootEntry | None = None
    items: list[Item] = field(default_factory=list)


def items_of(config: str, entry_files: Sequence[EntryFile]) -> list[Item]:
    return _block(iter(map(str.strip, config.splitlines())), entry_files)[0]


def entries_of(items: Sequence[Item]) -> Iterator[BootEntry]:
    for item in items:
        yield from [item.entry] if item.entry else entries_of(item.items)


def default_of(config: str, custom: str, environment: Mapping[str, str]) -> str:
    """Of the generated settings, the first is for a one-shot boot, and those after the second for a failed one."""
    generated = [value for _quote, value in _DEFAULT.findall(config) if "next_entry" not in value]
    values = [*generated[:1], *(value for _quote, value in _DEFAULT.findall(custom))]
    return re.sub(r"\$\{?(\w+)\}?", lambda found: environment.get(found[1], ""), values[-1] if values else "")


def chosen(items: Sequence[Item], default: str) -> BootEntry | None:
    """A default that matches nothing is the first item. None if that item does not start Linux."""
    name, *inner = (piece.replace(">>", ">") for piece in re.split("(?<!>)>(?!>)", default, maxsplit=1))
    named = (item for number, item in enumerate(items) if name in (str(number), *item.names))
    if (item := next(named, None)) is None:
        return chosen(items, "0") if items else None
    return chosen(item.items, "".join(inner)) if item.items else item.entry


def _block(lines: Iterator[str], entry_files: Sequence[EntryFile]) -> tuple[list[Item], list[str]]:
    """Its items and its own commands, up to the brace that closes it."""
    items, commands = [], []
    for line in itertools.takewhile(lambda line: line != "}", lines):
        if line.endswith("{") and not line.startswith("#"):
            inner, body = _block(lines, entry_files)
            if line.startswith(("menuentry ", "submenu ")):
                items.append(Item(_names(line), None if inner else _entry(body), inner))
        elif line == "blscfg":
            items += [Item((file.id, file.value("title")), file.entry) for file in entry_files]
        else:
            commands.append(line)
    return items, commands


def _names(line: str) -> list[str]:
    try:
        words = shlex.split(line)
    except ValueError:
        return []
    ids = [word for option, word in itertools.pairwise(words) if option in _ID_OPTIONS]
    return [words[1], *ids, *(word.removeprefix("--id=") for word in words if word.startswith("--id="))]


def _entry(commands: list[str]) -> BootEntry | None:
    """Ubuntu's cloud images have two ways to boot in one entry. The first has the initramfs."""
    if not (linux := next(filter(None, map(_LINUX.fullmatch, commands)), None)):
        return None
    initrd = next(filter(None, map(_INITRD.fullmatch, commands)), None)
    setup = tuple(dict.fromkeys(filter(_SETUP.match, commands)))
    return BootEntry(linux[2], tuple(initrd[1].split()) if initrd else (), without_ours(linux[3]), setup, linux[1])
