"""Removes a cluster's processes, cgroups and folder when its owner has ended, in whatever way.

Mounts and links need no care: each is in a namespace that ends with its last process.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import secrets
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from ..programs import CACHE, CHECKOUT
from .cgroups import Cgroup

RUNNING = CACHE / "running-clusters"


@contextlib.contextmanager
def workspace() -> Iterator[tuple[Path, Cgroup]]:
    """A new folder and a new cgroup. It first removes those whose janitor was killed together with their owner."""
    RUNNING.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = RUNNING / f"edgeops-cluster-{secrets.token_hex(4)}"
    command = [sys.executable, "-m", __name__, folder]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    # In a session of its own, so that what is sent to the owner's process group does not reach it.
    with subprocess.Popen(command, cwd=CHECKOUT / "tests", start_new_session=True, **pipes) as janitor:
        if not janitor.stdout.readline():
            raise RuntimeError(f"{folder} or its cgroups could not be made")
        yield folder, cgroup_of(folder)
    if janitor.returncode:
        raise RuntimeError(f"{folder} or its cgroups could not be removed")


def cgroup_of(folder: Path) -> Cgroup:
    return Cgroup(tuple(map(Path, (folder / "cgroups").read_text().splitlines())))


def _serve(folder: Path) -> None:
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    turn = _lock(folder.parent, fcntl.LOCK_EX)
    for other in folder.parent.iterdir():
        with contextlib.suppress(BlockingIOError, FileNotFoundError):
            _lock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _remove(other)
    folder.mkdir()
    _lock(folder, fcntl.LOCK_EX)
    os.close(turn)
    try:
        cgroup = Cgroup.below_ours(folder.name)
        (folder / "cgroups").write_text("".join(f"{group}\n" for group in cgroup.folders))
        cgroup.create()
        print("ready", flush=True)
        sys.stdin.read()
    finally:
        _remove(folder)


def _lock(folder: Path, kind: int) -> int:
    descriptor = os.open(folder, os.O_RDONLY)
    fcntl.flock(descriptor, kind)
    return descriptor


def _remove(folder: Path) -> None:
    if (folder / "cgroups").exists():
        cgroup_of(folder).remove()
    shutil.rmtree(folder)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
