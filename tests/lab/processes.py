"""Servers that the lab starts. None outlives the process that started it."""

from __future__ import annotations

import ctypes
import os
import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl
# The death signal follows the thread that forked, so one thread that lasts does all the forking.
_starter = ThreadPoolExecutor(1, "lab-starter")
_claims: list[socket.socket] = []


def free_port() -> int:
    """A port below the range of outgoing connections, claimed against other labs for as long as we run."""
    while True:
        port = random.SystemRandom().randrange(12000, 32000)
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0edgeops-lab-{port}")
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
            continue
        _claims.append(claim)
        return port


def until(condition: Callable[[], T], what: str, timeout: float = 90, pause: float = 0.05) -> T:
    """The first true value of `condition`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting for {what} after {timeout} s")
        time.sleep(pause)
    return value


class Server:
    def __init__(self, command: Sequence[object], log: Path, env: dict[str, str] | None = None) -> None:
        self.command = [str(part) for part in command]
        self.log = log
        self._env = {**os.environ, **(env or {})}
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> Server:
        with self.log.open("ab") as log:
            self.process = _starter.submit(
                subprocess.Popen,
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self._env,
                start_new_session=True,
                preexec_fn=lambda: _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
            ).result()
        return self

    def wait_until(self, ready: Callable[[], object], timeout: float = 180) -> None:
        def started() -> object:
            if not self.running:
                raise RuntimeError(f"{self.command[0]} ended:\n{self.log.read_text(errors='replace')[-2000:]}")
            return ready()

        until(started, self.command[0], timeout)

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def stop(self) -> None:
        """As abrupt as a reset."""
        if self.process and self.running:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
