"""The volumes of pods, which other pods of the same host may be serving."""

from __future__ import annotations

import re
from typing import NamedTuple

from .commands import run
from .identity import LockdownError
from .mounts import Mount, present_mounts

# Where the kubelet mounts a pod's file system, and its raw block device. Each has the pod's uid.
_FILE_SYSTEM = re.compile(r"/pods/([0-9a-f-]{32,36})/volumes/")
_RAW_DEVICE = re.compile(r"/volumeDevices/.*/([0-9a-f-]{36})$")
_OF_THE_KUBELET = re.compile(r"/pods/[0-9a-f-]{32,36}/volume(s|-subpaths)/|/plugins/kubernetes\.io/")
_IN_MEMORY = ("tmpfs", "hugetlbfs")


class Round(NamedTuple):
    """The pods that stop together, by uid, and the file systems that are then unmounted, by device."""

    pods: set[str]
    devices: set[str]


def plan_rounds(mounts: list[Mount]) -> list[Round]:
    """Orders the pods that have volumes so that none outlives its storage. The other pods stop after all of them.

    A file server may keep its data on a block volume, and a server of block volumes on a raw device.
    """
    shared, block, raw = (Round(set(), set()) for _ in range(3))
    for mount in mounts:
        if found := _RAW_DEVICE.search(mount.path):
            raw.pods.add(found[1])
        elif (found := _FILE_SYSTEM.search(mount.path)) and mount.kind not in _IN_MEMORY:
            turn = block if mount.on_disk else shared
            turn.pods.add(found[1])
            turn.devices.add(mount.device)
    return [turn for turn in (shared, block, raw) if turn.pods]


def unmount(devices: set[str], timeout: float) -> None:
    """Removes the kubelet's mounts of these file systems. When it starts, it mounts them again, as after a boot."""
    # Read anew each time, as one unmount also removes the copies that the kernel has propagated.
    while paths := [m.path for m in present_mounts() if m.device in devices and _OF_THE_KUBELET.search(m.path)]:
        try:
            run(["umount", paths[-1]], timeout)
        except LockdownError as error:
            raise LockdownError(
                f"A pod's volume could not be unmounted, so its storage is left running. {error}"
            ) from None
