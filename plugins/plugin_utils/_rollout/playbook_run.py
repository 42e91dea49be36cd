"""The process of ansible-playbook, as its tasks see it: where its boards are, whether it lives, and whether it idles.

Ansible imports an action plugin before it forks the task, so this file is first read by that process itself.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import secrets
from pathlib import Path

from ansible import constants

from ...module_utils._core.errors import MaintenanceError
from ...module_utils._rollout.board import Board
from .._journal import digest

# Ansible makes it for the run, and removes it afterwards.
_FOLDER = Path(constants.DEFAULT_LOCAL_TMP)  # type: ignore[attr-defined]
_LATEST = _FOLDER / "edgeops-latest"
_JOINED = _FOLDER / "edgeops-joined"
_PLAYBOOK = os.getpid()
_busy: list[int] = []


def join(hosts: dict[int, str]) -> None:
    """By their places in the play. Only its own task shows that the user's `when` has not left a host out."""
    for host in hosts.values():
        _link(host, alone=False).unlink(missing_ok=True)
    with _JOINED.open("a", encoding="utf-8") as file:
        file.write("".join(json.dumps(entry) + "\n" for entry in hosts.items()))


def joined() -> list[str]:
    """In the play's order."""
    return _hosts_in(_JOINED) if _JOINED.exists() else []


def take_joined() -> list[str]:
    """Of the tasks that ask, one gets them all."""
    try:
        return _hosts_in(_JOINED.rename(_FOLDER / f"edgeops-taken-{secrets.token_hex(8)}"))
    except FileNotFoundError:
        return []


def new_board(hosts: list[str], alone: bool) -> Board:
    """A host that is `alone` may be so among its tasks in another run, whose board it must find again."""
    board = Board(_FOLDER / f"edgeops-board-{secrets.token_hex(8)}")
    for link in (*(_link(host, alone) for host in hosts), *[_LATEST] * (not alone)):
        link.unlink(missing_ok=True)
        with contextlib.suppress(FileExistsError):
            link.symlink_to(board.path)
    return board


def board_of(host: str, alone: bool) -> Board:
    if not (link := _link(host, alone)).exists():
        raise MaintenanceError("The run did not begin. The cause is in the task that reads the variables.")
    return Board(link.resolve())


def latest_board() -> Board | None:
    """For a play's hosts, which are chosen before any host's variables are."""
    return Board(_LATEST) if _LATEST.exists() else None


def forget_latest() -> None:
    _LATEST.unlink(missing_ok=True)


def has_ended(playbook: int) -> bool:
    try:
        os.kill(playbook, 0)
    except OSError:
        return True
    return not _FOLDER.exists()


def is_idle(waiting: bool) -> bool:
    """Whether no task of the playbook is at work. Each holds a shared lock, unless it says that it is `waiting`."""
    if not _busy:
        _mark_as_busy()
    try:
        fcntl.lockf(_busy[0], fcntl.LOCK_EX | fcntl.LOCK_NB if waiting else fcntl.LOCK_SH)
    except OSError:
        return False
    finally:
        if waiting:
            fcntl.lockf(_busy[0], fcntl.LOCK_UN)
    return waiting


def _hosts_in(file: Path) -> list[str]:
    return [host for _, host in sorted(map(json.loads, file.read_text(encoding="utf-8").splitlines()))]


def _link(host: str, alone: bool) -> Path:
    return _FOLDER / f"edgeops-{'alone' if alone else 'host'}-{digest(host)}"


def _mark_as_busy() -> None:
    _busy.append(os.open(_FOLDER / "edgeops-busy", os.O_RDWR | os.O_CREAT, 0o600))
    fcntl.lockf(_busy[0], fcntl.LOCK_SH)


def _after_a_fork() -> None:
    if os.getppid() == _PLAYBOOK:
        with contextlib.suppress(OSError):
            _mark_as_busy()


os.register_at_fork(after_in_child=_after_a_fork)
