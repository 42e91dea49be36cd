"""One IPMI login, one request and one logout, in a process of their own.

pyghmi keeps its sessions and its I/O thread in globals, can hang for good, and repeats a request whose reply is late.
A process can be ended at the deadline, after which it certainly sends nothing, and holds no login between requests.
Only pyghmi's private session can send once and choose the cipher suite, so requirements.txt bounds its version.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import struct
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from ..._core.data import Json
from ..._core.run import Run
from .address import Address

try:
    from pyghmi.ipmi.private.session import Session

    INSTALLED = True
except ImportError:
    INSTALLED = False

_LOGIN_TIME = 20.0


@dataclass(frozen=True, slots=True)
class Login:
    address: Address
    username: bytes
    password: bytes
    cipher_suite: int | None


@dataclass(frozen=True, slots=True)
class Outcome:
    # Why the login failed, if the BMC or the library said.
    refusal: str = ""
    # The BMC agreed to SHA-256, and then spoke SHA-1.
    wrong_hash: bool = False
    sent: bool = False
    # None if no reply came.
    code: int | None = None
    data: tuple[int, ...] = ()


def exchange(login: Login, request: tuple[int, int, list[int]], patience: float, run: Run) -> Outcome:
    """`request` is the network function, the command and its data. `patience` is for its reply."""
    limit = min(_LOGIN_TIME + patience, max(run.remaining(), 2.0))
    began = time.monotonic()
    reader, writer = os.pipe()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        _serve(login, request, began + limit, patience, writer)
    os.close(writer)
    told = b""
    with open(reader, "rb", buffering=0) as pipe:
        try:
            # The grace lets it log out at its own deadline.
            while time.monotonic() - began < (limit + 0.5 if told else min(limit, _LOGIN_TIME)):
                if not select.select([pipe], [], [], 0.1)[0]:
                    run.guard()
                elif more := pipe.read(4096):
                    told += more
                else:
                    break
        finally:
            # Once logged in, it takes this as the order to stop waiting and log out.
            os.kill(child, signal.SIGTERM)
            _reap(child)
        while select.select([pipe], [], [], 0)[0] and (more := pipe.read(4096)):
            told += more
    facts: Json = {}
    for line in told.splitlines():
        facts |= json.loads(line)
    return Outcome(**facts)


def _reap(child: int) -> None:
    deadline = time.monotonic() + 0.5
    while os.waitpid(child, os.WNOHANG)[0] == 0:
        if time.monotonic() > deadline:
            os.kill(child, signal.SIGKILL)
        time.sleep(0.002)


def _serve(login: Login, request: tuple[int, int, list[int]], deadline: float, patience: float, pipe: int) -> NoReturn:
    def tell(**facts: Any) -> None:
        os.write(pipe, json.dumps(facts).encode() + b"\n")

    try:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        # In case our parent is killed.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(int(deadline - time.monotonic()) + 3)
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        try:
            session = _log_in(login)
        except struct.error:
            tell(wrong_hash=True)
        except Exception as error:
            tell(refusal=_reason(error))
        else:
            _ask_once(session, request, min(deadline, time.monotonic() + patience), tell)
    finally:
        os._exit(0)


def _log_in(login: Login) -> Any:
    class Pinned(Session):  # type: ignore[misc]
        def _open_rmcpplus_request(self) -> None:
            if login.cipher_suite == 3:
                self.attemptedhash = 1
            elif login.cipher_suite == 17 and self.attemptedhash == 1:
                raise ConnectionRefusedError("it refuses cipher suite 17")
            super()._open_rmcpplus_request()

        def _get_session_challenge(self) -> None:
            raise ConnectionRefusedError("it offers only IPMI 1.5, and 2.0 (lanplus) is needed")

    where = login.address
    # Left to itself, pyghmi asks for administrator, and settles for operator.
    privilege = None if where.privilege == 4 else where.privilege
    return Pinned(where.host, login.username, login.password, where.port, privlevel=privilege)


def _ask_once(session: Any, request: tuple[int, int, list[int]], deadline: float, tell: Callable[..., None]) -> None:
    replies: list[Json] = []
    stopped: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, frame: stopped.append(number))
    try:
        # Told first, so that silence from here means that nothing left.
        tell(sent=True)
        function, command, data = request
        session.raw_command(netfn=function, command=command, data=data, retry=False, callback=replies.append)
        while not replies and not stopped and time.monotonic() < deadline:
            Session.wait_for_rsp(0.05)
        if replies:
            tell(code=replies[0]["code"], data=list(replies[0].get("data", ())))
    finally:
        session.incommand, session.lastpayload = False, None
        with contextlib.suppress(Exception):
            session.logout()


def _reason(error: Exception) -> str:
    """Empty for the ways in which pyghmi says that nothing answered."""
    text = str(error)
    return "" if text in ("", "None", "timeout", "Session no longer connected") else text[:200]
