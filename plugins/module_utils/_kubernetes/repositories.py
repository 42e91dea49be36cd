"""The edits that move a host's repositories, pins and version locks to the new version. Pure."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from .._patching.inventory import version_order
from .version_rules import Version

_OF_KUBERNETES = re.compile(r"kube|k8s|rke2|k3s", re.I)
# CRI-O's repositories are called so too, and have a version of their own.
_OF_ANOTHER = re.compile(r"cri-?o\b", re.I)
# Up to its host, an address has a login or an IP address, and no version.
_ADDRESS = re.compile(r"(?:[a-z+]+://[^/\s]*|file:)(\S*)")
_DISABLED = re.compile(r"^\s*enabled\s*[=:]\s*(0|no|false)\s*$", re.I | re.M)
# What begins an entry of a file, by the end of its name. Any other file has one on each line.
_STARTS = {".repo": r"\[", ".toml": r"\[\[packages\]\]", ".sources": r"\s*$"}


class Edit(NamedTuple):
    """It names a place, so that no login in the file has to be sent back to the host."""

    path: str
    # Both count from 1. `nth` is which of the line's `old` is meant.
    line: int
    nth: int
    old: str
    new: str


class Move(NamedTuple):
    """A package, with its versions as its manager writes them."""

    name: str
    old: str
    new: str


def version_for(target: Version, offered: Iterable[str]) -> str | None:
    """The last build of it. RPM has 1.34.3~rke2r1-0.el9 for v1.34.3+rke2r1."""
    wanted = _tokens(target.text.removeprefix("v"))
    return max((one for one in offered if _tokens(_upstream(one)) == wanted), key=version_order, default=None)


def switched(files: Mapping[str, str], old: Version, new: Version) -> list[Edit]:
    """None if a repository of the new minor version is there already, or if no address names the old one."""
    entries = [
        (path, lines)
        for path, text in files.items()
        for lines in _entries(text, next((start for end, start in _STARTS.items() if path.endswith(end)), ""))
        if _is_ours("\n".join([path, *lines.values()]))
    ]

    def edits(old: Version) -> Iterator[Edit]:
        for path, lines in entries:
            for number, line in lines.items():
                spans = [found.span(1) for found in _ADDRESS.finditer(line)]
                for joint in "._-":
                    then, now = _minor(old, joint), _minor(new, joint)
                    for at in _places(line, then):
                        if any(start <= at < end for start, end in spans):
                            yield _edit(path, number, line, at, then, now)

    return [] if any(edits(new)) else list(edits(old))


def relocked(files: Mapping[str, str], moves: Iterable[Move]) -> list[Edit]:
    """A pin or a lock of one of these packages holds it at the new version, as exactly as it held the old one."""
    edits: dict[tuple[str, int, int], Edit] = {}
    for move in moves:
        for path, text in files.items():
            start = _STARTS[".toml"] if path.endswith(".toml") else r"\s*$" if "/preferences" in path else ""
            for lines in _entries(text, start):
                if any(_names(line, move.name) for line in lines.values()):
                    for number, line in lines.items():
                        for at, then, now in _versions_in(line, move):
                            edits.setdefault((path, number, at), _edit(path, number, line, at, then, now))
    return [edit for edit in edits.values() if edit.old != edit.new]


def without_locks_of(locks: str, names: Iterable[str]) -> str:
    """zypper's file of locks, with only those of other packages."""
    names = list(names)

    def is_ours(lock: str) -> bool:
        patterns = re.findall(r"^solvable_name:\s*(\S+)", lock, re.M)
        return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)

    return "\n\n".join(lock for lock in re.split(r"\n\s*\n", locks) if not is_ours(lock))


def sed_scripts(edits: Iterable[Edit]) -> dict[str, str]:
    """For each file, as a shell's word. A line is edited from its end, so that the count of the others stays."""
    scripts: dict[str, list[str]] = {}
    for edit in sorted(edits, reverse=True):
        pattern = re.sub(r"[.^]", r"\\\g<0>", edit.old)
        scripts.setdefault(edit.path, []).append(f"{edit.line}s/{pattern}/{edit.new}/{edit.nth}")
    return {path: shlex.quote(";".join(commands)) for path, commands in scripts.items()}


def _entries(text: str, start: str) -> list[dict[int, str]]:
    """Each has its lines by their numbers, without the comments."""
    entries: list[dict[int, str]] = [{}]
    for number, line in enumerate(text.split("\n"), 1):
        if re.match(start, line):
            entries.append({})
        if not line.lstrip().startswith("#"):
            entries[-1][number] = line
    return entries


def _is_ours(entry: str) -> bool:
    is_another = any(_OF_ANOTHER.search(path) for path in _ADDRESS.findall(entry))
    return bool(_OF_KUBERNETES.search(entry)) and not (is_another or _DISABLED.search(entry))


def _names(line: str, package: str) -> bool:
    """As apt's Package field, dnf 5's name, or a line of dnf 4's list does. There, ! bans a version."""
    if field := re.match(r"(?:Package:|name\s*=)(.*)", line):
        return any(fnmatchcase(package, word.strip("\"'")) for word in field[1].split())
    listed = re.match(r"(?:\d+:)?([\w*+.-]+?)-\d", line)
    return bool(listed and fnmatchcase(package, listed[1]))


def _versions_in(line: str, move: Move) -> Iterator[tuple[int, str, str]]:
    """Where the old version stands, in its most exact form: whole, without its build, or as a minor version."""

    def forms(version: str) -> list[str]:
        numbers = re.findall(r"\d+", upstream := _upstream(version))
        return [version.rpartition(":")[2], upstream, ".".join(numbers[:3]), ".".join(numbers[:2])]

    for then, now in zip(forms(move.old), forms(move.new), strict=True):
        if places := _places(line, then):
            yield from ((at, then, now) for at in places)
            return


def _places(line: str, text: str) -> list[int]:
    return [found.start() for found in re.finditer(rf"(?<![0-9])(?<![0-9]\.){re.escape(text)}(?![0-9]|\.[0-9])", line)]


def _edit(path: str, number: int, line: str, at: int, old: str, new: str) -> Edit:
    return Edit(path, number, line.count(old, 0, at) + 1, old, new)


def _minor(version: Version, joint: str) -> str:
    return joint.join(map(str, version.release[:2]))


def _upstream(version: str) -> str:
    return version.rpartition(":")[2].rsplit("-", 1)[0]


def _tokens(version: str) -> list[str]:
    return re.findall(r"[0-9]+|[a-z]+", version)
