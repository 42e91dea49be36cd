"""Stopping the containers of pods."""

from __future__ import annotations

import contextlib
import os
import signal
import time
from pathlib import Path
from typing import NamedTuple

from .identity import LockdownError


class Process(NamedTuple):
    parent: int
    group: str
    name: str
    # Its PID namespace, and whether it is number 1 there.
    namespace: str
    is_init: bool


def count_containers() -> int:
    return len({process.group for process in _pod_processes().values()})


def stop_containers(grace: float, pods: set[str] | None = None) -> None:
    """Stops the containers of the pods with these uids, or of all pods.

    It goes by cgroup, which works with any runtime, and after RKE2 or k3s has taken its own runtime down with it.
    """
    asked: set[str] = set()
    deadline = time.monotonic() + grace
    while left := {pid: process for pid, process in _pod_processes().items() if _is_in(process, pods)}:
        # Each container is asked once. What it starts in order to stop is left to finish.
        due = [pid for pid in ready_to_stop(left) if left[pid].group not in asked]
        asked.update(left[pid].group for pid in due)
        for pid in due:
            _signal(pid, signal.SIGTERM)
        if time.monotonic() > deadline + 15:
            names = ", ".join(sorted({process.name for process in left.values()})[:8])
            raise LockdownError(f"Some processes of containers cannot be ended: {names}. Check the host's storage.")
        for pid in left if time.monotonic() > deadline else ():
            _signal(pid, signal.SIGKILL)
        time.sleep(0.2)


def ready_to_stop(processes: dict[int, Process]) -> list[int]:
    """As a runtime does, ask only a container's first process, and leave it to end the others.

    The kernel kills all of a PID namespace when its init ends. So a sandbox that shares its own goes last.
    """
    groups_in: dict[str, set[str]] = {}
    for process in processes.values():
        groups_in.setdefault(process.namespace, set()).add(process.group)
    return [
        pid
        for pid, process in processes.items()
        if (process.parent not in processes or processes[process.parent].group != process.group)
        and not (process.is_init and len(groups_in[process.namespace]) > 1)
    ]


def _is_in(process: Process, pods: set[str] | None) -> bool:
    # systemd's cgroups have underscores for the dashes of a uid.
    return pods is None or any(f"pod{uid}" in process.group.replace("_", "-") for uid in pods)


def _pod_processes() -> dict[int, Process]:
    own = Path("/proc/self/cgroup").read_text()
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            group = (folder / "cgroup").read_text(errors="replace")
            # CRI-O's monitors sit among the pods, and end with their containers.
            if "/kubepods" not in group or group == own or "crio-conmon" in group:
                continue
            lines = (folder / "status").read_text(errors="replace").split("\n")
            status = {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}
            if not status["State"].startswith("Z"):
                is_init = status.get("NSpid", "").endswith("\t1")
                process = Process(int(status["PPid"]), group, status["Name"], _pid_namespace(folder), is_init)
                found[int(folder.name)] = process
    return found


def _pid_namespace(folder: Path) -> str:
    """A process that is ending has none, and must still be waited for."""
    try:
        return os.readlink(folder / "ns/pid")
    except OSError:
        return ""


def _signal(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)
