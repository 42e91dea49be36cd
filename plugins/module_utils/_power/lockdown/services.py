"""The services that a lockdown stops: those that the user names, or else the kubelet and its agents."""

from __future__ import annotations

import contextlib
from pathlib import Path

from . import systemd
from .identity import LockdownError

USUAL_SERVICES = ("kubelet", "rke2-server", "rke2-agent", "k3s", "k3s-agent", "microshift", "rancher-system-agent")
# The programs that are a kubelet, or have one built in. kubelite is MicroK8s's.
_KUBELETS = ("kubelet", "k3s", "k3s-server", "k3s-agent", "microshift", "kubelite")


def running_services(named: list[str] | None) -> list[str]:
    if not systemd.is_running():
        if named:
            raise LockdownError("The host does not run systemd. Stop the services in a task, and leave services out.")
        return []
    names = list(dict.fromkeys(USUAL_SERVICES if named is None else named))
    if odd := [name for name in names if not name.strip() or set(name) & set("*?[")]:
        raise LockdownError(f"{odd[0]!r} is not the name of one service. Name each in full.")
    states = systemd.states_of(names)
    if named and (unknown := [name for name in names if "LoadState=not-found" in states[name]]):
        raise LockdownError(f"The host has no service {', '.join(unknown)}. Check the names in services.")
    running = [name for name in names if not {"ActiveState=inactive", "ActiveState=failed"} & states[name]]
    if named is None:
        running += sorted(_kubelet_services() - {"", *running})
    return running


def leaves_a_kubelet(stopped: list[str]) -> bool:
    return bool(_kubelet_services() - {name.removesuffix(".service") for name in stopped})


def service_of(cgroups: str) -> str:
    """The service that a process runs in, from its cgroup file. Empty in a container or a login session."""
    paths = dict(line.split(":", 2)[1:] for line in cgroups.splitlines())
    path = paths.get("name=systemd") or paths.get("", "")
    unit = next((part for part in path.split("/") if part and not part.endswith(".slice")), "")
    return unit.removesuffix(".service") if unit.endswith(".service") else ""


def _kubelet_services() -> set[str]:
    """The service of each kubelet that runs. It is empty for one that has none of its own."""
    ours = service_of(Path("/proc/self/cgroup").read_text())
    found = set()
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (folder / "comm").read_text(errors="replace").strip() not in _KUBELETS:
                continue
            if "/kubepods" not in (cgroups := (folder / "cgroup").read_text(errors="replace")):
                service = service_of(cgroups)
                found.add("" if service == ours else service)
    return found
