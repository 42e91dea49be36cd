"""Digests of the user's files that are the same on every controller."""

from __future__ import annotations

import codecs
import functools
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from .._user_files import LARGEST_TEXT

# What editors, Python and ansible-galaxy leave behind.
_LITTER = re.compile(r"__pycache__|\.git|\.galaxy_install_info|\.DS_Store|.*~|\..*\.sw[a-p]|#.*#")


class Contents:
    """As they were when they were first asked for."""

    def __init__(self) -> None:
        self.below = functools.cache(lambda folder: list(_below(folder, ())))
        # The stamp is taken first, so that it is outdated by an edit in between.
        self.state = functools.cache(lambda path: (stamp_of(path), digest_of(path)))


def stamp_of(path: Path) -> str:
    """Far cheaper than the digest, and different after every write."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def digest_of(path: Path) -> str:
    """Of a file's content or a folder's names. It is empty for what is missing or cannot be read."""
    try:
        if path.is_dir():
            return hashlib.sha256(os.fsencode("\0".join(_names_in(path)))).hexdigest()
        if not path.is_file():
            return ""
        if path.stat().st_size <= LARGEST_TEXT:
            return hashlib.sha256(normalized(path.read_bytes())).hexdigest()
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


def normalized(content: bytes) -> bytes:
    """A text without what editors and checkouts differ in: a byte order mark, line ends, and final newlines."""
    if b"\0" in content:
        return content
    return content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n").rstrip(b"\n")


def _names_in(folder: Path) -> list[str]:
    return sorted(name for name in os.listdir(folder) if not _LITTER.fullmatch(name))


def _below(path: Path, around: tuple[Path, ...]) -> Iterator[Path]:
    """The path itself, and all that is in it. A link may lead back to a folder `around` it."""
    yield path
    if path.is_dir() and os.access(path, os.R_OK) and (real := path.resolve()) not in around:
        for name in _names_in(path):
            yield from _below(path / name, (*around, real))
