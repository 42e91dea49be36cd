"""Getting everything that was written onto the disks."""

from __future__ import annotations

import fcntl
import os
import threading
from pathlib import Path

from .identity import LockdownError

_FLUSH_BUFFERS = 0x1261


def block_devices() -> list[str]:
    """Those with a medium, other than RAM disks, whose content the flush would discard on an old kernel."""
    return [
        "/dev/" + folder.name.replace("!", "/")
        for folder in sorted(Path("/sys/block").glob("*"))
        if not folder.name.startswith(("ram", "zram")) and _flag(folder / "size") and not _flag(folder / "hidden")
    ]


def is_local(device: str) -> bool:
    """Whether it is hardware of this machine. A pod may be what serves any other, as by iSCSI, RBD or NBD."""
    place = os.path.realpath("/sys/block/" + device.removeprefix("/dev/").replace("/", "!"))
    return not any(part in place for part in ("/virtual/", "/session", "/rbd"))


def flush(devices: list[str], timeout: float) -> dict[str, str]:
    """The answer maps what could not be flushed to the reason."""
    troubles: dict[str, str] = {}
    worker = threading.Thread(target=_flush, args=(devices, troubles), daemon=True)
    worker.start()
    worker.join(timeout)
    if worker.is_alive():
        raise LockdownError(
            f"The disks were not flushed within {timeout:.0f} s. Look for a network mount that hangs, or raise timeout."
        )
    return troubles


def _flush(devices: list[str], troubles: dict[str, str]) -> None:
    os.sync()
    try:
        Path("/proc/sys/vm/drop_caches").write_text("3\n")
    except OSError as error:
        troubles["the page cache"] = str(error.strerror)
    # What a loop device or a network disk has just flushed may be dirty again one layer down.
    os.sync()
    for device in devices:
        try:
            descriptor = os.open(device, os.O_RDONLY | os.O_NONBLOCK)
            try:
                fcntl.ioctl(descriptor, _FLUSH_BUFFERS)
                # This also empties the drive's own cache.
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            troubles[device] = str(error.strerror)


def _flag(path: Path) -> bool:
    try:
        return path.read_text().strip() != "0"
    except OSError:
        return False
