"""Processes on a namespace's host that look like those of pods and services.

The namespace has no cgroups of its own, so a process is only shown as being in one.
"""

from __future__ import annotations

import shlex

from .host import Host

_DATABASE, _STORAGE = "0a1b2c3d-0000-4000-8000-000000000001", "0a1b2c3d-0000-4000-8000-000000000002"
VOLUME = f"/var/lib/kubelet/pods/{_DATABASE}/volumes/kubernetes.io~csi/pvc-1/mount"
# What the two add to the host's record if the storage outlives its user.
CLEAN_END = ["database saved", "storage ended with 0 mounts"]


def start_program(host: Host, name: str, group: str, on_term: str = ":") -> None:
    script = f"trap {shlex.quote(f'{on_term}; exit')} TERM; echo started; sleep 3600 & wait"
    host.run(f"""
        ln -s /bin/sh /run/{name}
        /run/{name} -c {shlex.quote(script)} > /run/{name}.log 2>&1 &
        echo 0::{group} > /run/{name}.cgroup
        mount --bind /run/{name}.cgroup /proc/$!/cgroup
        until [ -s /run/{name}.log ]; do sleep 0.1; done
    """)


def start_database_on_served_storage(host: Host) -> None:
    """A pod that takes a second to save its data, and the pod that serves its volume, which ends at once."""
    record = host.folder / "record"
    host.run(f"mkdir -p {VOLUME}; mount -t ramfs volume {VOLUME}")
    for name, uid, on_term in (
        ("database", _DATABASE, f"sleep 1; echo database saved >> {record}"),
        ("storage", _STORAGE, f"echo storage ended with $(grep -c {_DATABASE} /proc/mounts) mounts >> {record}"),
    ):
        start_program(host, name, f"/kubepods.slice/kubepods-pod{uid.replace('-', '_')}.slice/{name}.scope", on_term)
