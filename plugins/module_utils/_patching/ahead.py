"""Downloading the versions that a canary tries, as the mirror may drop them before the trial ends."""

from __future__ import annotations

import shlex
from collections.abc import Iterable

from . import job
from .exact import AHEAD
from .keeper import folder_of
from .manager import Manager
from .selection import Selection
from .shell import Shell, part, words

_NEW = f"{AHEAD}/.new"


def fetch(shell: Shell, manager: Manager, selection: Selection, have: Iterable[str]) -> None:
    """`have` are the folders that are there already."""
    coming = {folder_of(name, new): (name, new) for name, _old, new in selection.changes if new}
    if not (missing := sorted(coming.keys() - set(have))) or not manager.takes_files:
        return
    lines = [f"{manager.download(selection.order)} || exit"]
    for folder in missing:
        gather = f"rm -rf {_NEW}; mkdir -p {_NEW}; (cd {_NEW} && {manager.gather(*coming[folder])})"
        lines.append(f"{gather} && sync {_NEW}/* && mv {_NEW} {AHEAD}/{shlex.quote(folder)} || exit")
    job.run_job(shell, "\n".join(lines), "download the versions that are on trial", (0,))


def discard(shell: Shell, folders: Iterable[str]) -> None:
    if names := words(sorted(folders)):
        shell.ask(part("discarded", f"cd {AHEAD} && rm -rf -- {names}"))
