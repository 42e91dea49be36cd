"""The process that outlives the module: it takes the links down after the reply, and undoes all if no reset comes."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import syslog
import time
from typing import NoReturn

from .identity import LockdownError
from .network import Cut, Network
from .writers import start_services

# For the reply to reach the controller, counted from the module's exit.
GRACE = 2.0
_LOCK = "/run/edgeops-maintenance-lockdown.lock"


class Guardian:
    """Armed when made. Unless `proceed` is called before the module ends, it starts the services again at once."""

    def __init__(self, cut: Cut, services: list[str], undo_after: float, patience: float) -> None:
        lock = os.open(_LOCK, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LockdownError("The host is locked down already. Reset it, or wait until it comes back.") from None
        self._cut, self._services, self._undo_after = cut, services, undo_after
        orders, self._orders = os.pipe()
        if (child := os.fork()) == 0:
            self._detach(orders, patience)
        os.close(orders)
        os.close(lock)
        if os.waitpid(child, 0)[1]:
            raise LockdownError("The timer that undoes a lockdown could not be started. Check the host's memory.")

    def proceed(self) -> None:
        try:
            os.write(self._orders, b"!")
        except BrokenPipeError:
            raise LockdownError("The timer that undoes a lockdown has ended, so the links stay up.") from None

    def _detach(self, orders: int, patience: float) -> NoReturn:
        code = 1
        try:
            os.close(self._orders)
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

    def _watch(self, orders: int, patience: float) -> None:
        try:
            if select.select([orders], [], [], patience)[0] and os.read(orders, 1):
                select.select([orders], [], [], 30)
                time.sleep(GRACE)
                self._hold()
        finally:
            start_services(self._services)

    def _hold(self) -> None:
        network = Network()
        _log(f"silencing the network for {self._undo_after:.0f} s, or until the reset")
        try:
            network.silence(self._cut)
            time.sleep(self._undo_after)
        finally:
            lost = network.restore()
            _log("no reset came, so the network is back" + (f", but for {lost} routes" if lost else ""))


def _leave_login_session() -> None:
    """logind may be set to kill what a session leaves behind."""
    for root in ("/sys/fs/cgroup", "/sys/fs/cgroup/systemd", "/sys/fs/cgroup/unified"):
        with contextlib.suppress(OSError), open(f"{root}/cgroup.procs", "r+") as members:
            members.write(str(os.getpid()))


def _log(message: str) -> None:
    syslog.syslog(syslog.LOG_WARNING, f"edgeops.maintenance lockdown: {message}")
