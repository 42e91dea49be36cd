"""Keeps ansible-playbook from succeeding when a play ended in the middle of the user's tasks.

After `meta: end_play` in a play of the user's, Ansible runs no task of ours that could fail, and exits with 0.
"""

from __future__ import annotations

import functools
import os
import sys
from pathlib import Path
from typing import Any, NoReturn

from ansible.utils.display import Display

from ...module_utils._core.data import listing
from ...module_utils._rollout.board import Board
from ...module_utils._rollout.seen import UNFINISHED

_HOSTS_FAILED = 2
_watched: dict[Path, set[str]] = {}


def watch(board: Path, host: str) -> None:
    """Call it in the playbook's own process."""
    if not _watched:
        sys.exit = functools.partial(_exit, sys.exit, os.getpid())
    _watched.setdefault(board, set()).add(host)


def _exit(leave: Any, playbook: int, code: Any = None) -> NoReturn:
    if not code and os.getpid() == playbook and (hosts := _cut_off()):
        Display().error(
            f"The play ended during the tasks of {listing(hosts)}, so the maintenance is not finished. Remove what "
            "ended it, such as meta: end_play, and run it again. Or run the restore playbook."
        )
        code = _HOSTS_FAILED
    raise leave(code)


def _cut_off() -> list[str]:
    found = []
    for path, hosts in _watched.items():
        board = Board(path)
        found += [host for host in sorted(hosts) if board.seen(host).away or board.seen(host).outcome == UNFINISHED]
    return found
