"""Keeping the file systems as the flush left them: frozen, or read-only where they cannot freeze."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import threading
from collections.abc import Callable
from pathlib import Path

from .commands import run
from .identity import LockdownError
from .mounts import Mount, present_mounts

# For all of them. The controller waits longer than this for the host to fall silent.
PATIENCE = 20.0
_FREEZE, _THAW = 0xC0045877, 0xC0045878
# The kernel gives its first PID namespace this fixed number.
_FIRST_PID_NAMESPACE = "pid:[4026531836]"
# Other machines have these mounted too, and a freeze could stop them all.
_CLUSTERED = ("gfs2", "ocfs2")
_LOOP_DEVICE = "7:"


def file_systems() -> list[Mount]:
    """One mount of each file system to freeze. A container has none, as they belong to the machine under it."""
    if os.readlink("/proc/self/ns/pid") != _FIRST_PID_NAMESPACE:
        return []
    return in_freezing_order(present_mounts(), _is_visible)


def in_freezing_order(mounts: list[Mount], is_visible: Callable[[Mount], bool]) -> list[Mount]:
    """The last to be mounted comes first, since its freeze may have to write to one that it is stored on."""
    first: dict[str, Mount] = {}
    for mount in mounts:
        wanted = mount.on_disk and mount.writable and mount.kind not in _CLUSTERED
        if wanted and mount.device not in first and is_visible(mount):
            first[mount.device] = mount
    latest_first = list(reversed(first.values()))
    return sorted(latest_first, key=lambda mount: (not mount.device.startswith(_LOOP_DEVICE), mount.path == "/"))


class Freezer:
    """Between `freeze` and `thaw`, its process must write no file and log nothing, or it would wait for itself."""

    def __init__(self) -> None:
        self._undo: list[Callable[[], object]] = []
        self._worker: threading.Thread | None = None
        self._given_up = False
        self._trouble = ""

    def freeze(self, mounts: list[Mount]) -> None:
        """Freezes all of them, or none and raises."""
        # In a thread, as a freeze on a dead device never returns.
        self._worker = threading.Thread(target=self._freeze_each, args=(mounts,))
        self._worker.start()
        self._worker.join(PATIENCE)
        if self._worker.is_alive() or self._trouble:
            self._given_up, trouble = True, self._trouble
            self.thaw()
            raise LockdownError(f"{trouble} Stop what writes there, or unmount it, or reboot the host in-band.")

    def thaw(self) -> None:
        """Any thread may call it."""
        with contextlib.suppress(IndexError):
            while True:
                # Such as one that was unmounted or thawed by hand. The others must still come back.
                with contextlib.suppress(OSError, LockdownError):
                    self._undo.pop()()

    def wait(self) -> None:
        """To be called before the process ends, so that a freeze that succeeds too late is still undone."""
        if self._worker:
            self._worker.join()

    def _freeze_each(self, mounts: list[Mount]) -> None:
        for mount in mounts:
            self._trouble = f"The file system at {mount.path} did not freeze within {PATIENCE:.0f} s."
            try:
                self._hold(mount)
            except (OSError, LockdownError) as error:
                self._trouble = f"The file system at {mount.path} can be neither frozen nor made read-only. {error}"
                return
            if self._given_up:
                self.thaw()
                return
        self._trouble = ""

    def _hold(self, mount: Mount) -> None:
        try:
            _control(mount.path, _FREEZE)
        except OSError as error:
            # Someone else has frozen it, and thaws it too.
            if error.errno == errno.EBUSY:
                return
            if error.errno != errno.EOPNOTSUPP:
                raise
            run(["mount", "-o", "remount,ro", mount.path], PATIENCE)
            self._undo.append(lambda: run(["mount", "-o", "remount,rw", mount.path], PATIENCE))
        else:
            self._undo.append(lambda: _control(mount.path, _THAW))


def _control(path: str, request: int) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        fcntl.ioctl(descriptor, request, 0)
    finally:
        os.close(descriptor)


def _is_visible(mount: Mount) -> bool:
    """Whether its path leads to it, and not to something that was mounted over it."""
    try:
        descriptor = os.open(mount.path, os.O_PATH)
    except OSError:
        return False
    try:
        return f"mnt_id:\t{mount.number}\n" in Path(f"/proc/self/fdinfo/{descriptor}").read_text()
    finally:
        os.close(descriptor)
