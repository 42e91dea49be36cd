"""The process that outlives the module: it freezes and silences the host after the reply, and undoes all in time."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import socket
import syslog
import threading
import time
from typing import NoReturn

from . import systemd
from .freezer import PATIENCE, Freezer, file_systems
from .identity import LockdownError
from .network import Cut, Network

# For the reply to reach the controller, counted from the module's exit.
GRACE = 2.0
_LOCK = "/run/edgeops-maintenance-lockdown.lock"
_REHEARSE, _PROCEED, _WORKED = b"?", b"!", b"ok"
_TICK = 1.0


class Guardian:
    """Armed when made. Unless `proceed` is called before the module ends, it starts the services again at once."""

    def __init__(self, cut: Cut, services: list[str], freezes: bool, undo_after: float, patience: float) -> None:
        lock = os.open(_LOCK, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LockdownError("The host is locked down already. Reset it, or wait until it comes back.") from None
        self._cut, self._services, self._undo_after = cut, services, undo_after
        self._freezes, self._freezer = freezes, Freezer()
        self._line, orders = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        if (child := os.fork()) == 0:
            self._detach(orders, patience)
        orders.close()
        os.close(lock)
        if os.waitpid(child, 0)[1]:
            raise LockdownError("The timer that undoes a lockdown could not be started. Check the host's memory.")

    def proceed(self) -> None:
        """Has the freeze tried out, and then orders it. The module could not reply from a frozen file system."""
        self._line.settimeout(2 * PATIENCE)
        try:
            self._line.send(_REHEARSE)
            if (answer := self._line.recv(2**16)) not in (_WORKED, b""):
                raise LockdownError(answer.decode())
            self._line.send(_PROCEED)
        except OSError:
            raise LockdownError("The timer that undoes a lockdown does not answer. See the host's journal.") from None
        # The guardian takes the line's end for the module's exit, so it must outlive this object.
        self._line.detach()

    def _detach(self, orders: socket.socket, patience: float) -> NoReturn:
        code = 1
        try:
            self._line.close()
            os.setsid()
            os.chdir("/")
            # While anything holds the module's output open, the reply does not end.
            nothing = os.open(os.devnull, os.O_RDWR)
            for stream in (0, 1, 2):
                os.dup2(nothing, stream)
            _leave_login_session()
            if os.fork() == 0:
                self._watch(orders, patience)
            code = 0
        except Exception as error:
            _log(f"failed: {error}")
        finally:
            os._exit(code)

    def _watch(self, orders: socket.socket, patience: float) -> None:
        # Nobody else would thaw the host.
        with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
            score.write("-1000")
        orders.settimeout(patience)
        try:
            if orders.recv(1) != _REHEARSE:
                return
            orders.send(self._rehearse())
            if orders.recv(1) == _PROCEED:
                select.select([orders], [], [], 30)
                time.sleep(GRACE)
                self._hold()
        finally:
            try:
                systemd.start(self._services)
            finally:
                self._freezer.wait()

    def _freeze(self) -> None:
        if self._freezes:
            self._freezer.freeze(file_systems())

    def _rehearse(self) -> bytes:
        try:
            self._freeze()
        except LockdownError as error:
            return str(error).encode(errors="replace")
        self._freezer.thaw()
        return _WORKED

    def _hold(self) -> None:
        network = Network(self._cut)
        _log(f"holding the host still for {self._undo_after:.0f} s, or until the reset")
        # Before the cut, so that the controller can take a silent host for a frozen one.
        self._freeze()
        try:
            network.silence()
            if self._freezes and systemd.is_running():
                threading.Thread(target=self._thaw_for_a_shutdown, daemon=True).start()
            until = time.monotonic() + self._undo_after
            while (left := until - time.monotonic()) > 0:
                time.sleep(min(left, _TICK))
                network.keep_silent()
        finally:
            # Side by side: a disk on the network thaws only with the links up, and the routes may take a while.
            thawing = threading.Thread(target=self._freezer.thaw)
            thawing.start()
            try:
                lost = network.restore()
            finally:
                thawing.join()
            _log("no reset came, so the host is back" + (f", but for {lost} routes" if lost else ""))

    def _thaw_for_a_shutdown(self) -> None:
        """A graceful restart may come in place of the reset, and services cannot stop on frozen file systems."""
        while True:
            time.sleep(2 * _TICK)
            with contextlib.suppress(OSError, LockdownError):
                if systemd.is_stopping():
                    return self._freezer.thaw()


def _leave_login_session() -> None:
    """logind may be set to kill what a session leaves behind."""
    for root in ("/sys/fs/cgroup", "/sys/fs/cgroup/systemd", "/sys/fs/cgroup/unified"):
        with contextlib.suppress(OSError), open(f"{root}/cgroup.procs", "r+") as members:
            members.write(str(os.getpid()))


def _log(message: str) -> None:
    syslog.syslog(syslog.LOG_WARNING, f"edgeops.maintenance lockdown: {message}")
