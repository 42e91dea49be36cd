"""Downloading the versions that a canary tries, as the mirror may drop them before the trial ends."""

from __future__ import annotations

from collections.abc import Iterable

from . import job, room
from .exact import AHEAD
from .keeper import SPLIT, folder_of, pairs
from .manager import Manager
from .selection import Selection
from .shell import Shell, part, words

_NEW = f"{AHEAD}/.new"


def fetch(shell: Shell, manager: Manager, selection: Selection, have: Iterable[str]) -> None:
    """`have` are the folders that are there already."""
    there = set(have)
    missing = [(name, new) for name, _old, new in selection.changes if new and folder_of(name, new) not in there]
    if not (missing and manager.takes_files):
        return
    room.for_a_download_ahead(shell, manager, selection, missing, AHEAD)
    gather = f"rm -rf {_NEW}; mkdir -p {_NEW}; (cd {_NEW} && {{ {manager.gather()}; }})"
    each = f"split $one; {gather} && sync {_NEW}/* && mv {_NEW} {AHEAD}/$(folder_name) || {{ rm -rf {_NEW}; exit 1; }}"
    command = f"{SPLIT}{manager.download(selection.order)} || exit\nfor one in {pairs(missing)}; do {each}; done"
    job.run_job(shell, command, "download the versions that are on trial", (0,))


def discard(shell: Shell, folders: Iterable[str]) -> None:
    if names := words(sorted(folders)):
        shell.ask(part("discarded", f"cd {AHEAD} && rm -rf -- {names}"))
