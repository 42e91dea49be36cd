"""Stopping what would write after the flush: services, and the containers of pods."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from .identity import LockdownError

USUAL_SERVICES = ("kubelet", "rke2-server", "rke2-agent", "k3s", "k3s-agent", "microshift", "rancher-system-agent")


class _Process(NamedTuple):
    parent: int
    group: str
    name: str


def running_services(named: list[str] | None) -> list[str]:
    if not (shutil.which("systemctl") and os.path.isdir("/run/systemd/system")):
        if named:
            raise LockdownError("The host does not run systemd. Stop the services in a task, and leave services out.")
        return []
    names = list(dict.fromkeys(USUAL_SERVICES if named is None else named))
    if odd := [name for name in names if not name.strip() or set(name) & set("*?[")]:
        raise LockdownError(f"{odd[0]!r} is not the name of one service. Name each in full.")
    states = _systemctl(["show", "--property=LoadState,ActiveState", "--", *names], 30).split("\n\n") if names else []
    state_of = {name: states[index].split() for index, name in enumerate(names)}
    if named and (unknown := [name for name in names if "LoadState=not-found" in state_of[name]]):
        raise LockdownError(f"The host has no service {', '.join(unknown)}. Check the names in services.")
    return [name for name in names if not {"ActiveState=inactive", "ActiveState=failed"} & set(state_of[name])]


def stop_services(names: list[str], timeout: float) -> None:
    if names:
        _systemctl(["stop", "--", *names], timeout)


def start_services(names: list[str]) -> None:
    if names:
        _systemctl(["start", "--no-block", "--", *names], 60)


def count_containers() -> int:
    return len({process.group for process in _pod_processes().values()})


def stop_containers(grace: float) -> None:
    """By cgroup, which works with any runtime, and after RKE2 or k3s has taken its own runtime down with it."""
    processes = _pod_processes()
    for pid, process in processes.items():
        # As a runtime does, ask only a container's first process, and leave it to end the others.
        if process.parent not in processes or processes[process.parent].group != process.group:
            _signal(pid, signal.SIGTERM)
    deadline = time.monotonic() + grace
    while left := _pod_processes():
        if time.monotonic() > deadline + 15:
            names = ", ".join(sorted({process.name for process in left.values()})[:8])
            raise LockdownError(f"Some processes of containers cannot be ended: {names}. Check the host's storage.")
        for pid in left if time.monotonic() > deadline else ():
            _signal(pid, signal.SIGKILL)
        time.sleep(0.2)


def _pod_processes() -> dict[int, _Process]:
    own = Path("/proc/self/cgroup").read_text()
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            group = (folder / "cgroup").read_text(errors="replace")
            # CRI-O's monitors sit among the pods, and end with their containers.
            if "/kubepods" not in group or group == own or "crio-conmon" in group:
                continue
            name, fields = (folder / "stat").read_text(errors="replace").partition("(")[2].rsplit(")", 1)
            state, parent = fields.split()[:2]
            if state != "Z":
                found[int(folder.name)] = _Process(int(parent), group, name)
    return found


def _signal(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


def _systemctl(arguments: list[str], timeout: float) -> str:
    command = ["systemctl", *arguments]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        raise LockdownError(f"{' '.join(command)} did not end within {timeout:.0f} s. Raise timeout.") from None
    if done.returncode:
        raise LockdownError(f"{' '.join(command)} failed: {done.stderr.strip()} See the host's journal.")
    return done.stdout
