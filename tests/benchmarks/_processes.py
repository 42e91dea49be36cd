"""What a command costs, with the processes that it leaves as orphans, such as a playbook's coordinator."""

from __future__ import annotations

import contextlib
import ctypes
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lab.playbooks import Ansible

_PR_SET_CHILD_SUBREAPER = 36
_LONGEST_AFTERLIFE = 30


class Usage(NamedTuple):
    # Until the command itself has ended.
    seconds: float
    cpu: float
    # The peak of the command's largest process, and that of each orphan, added up.
    megabytes: float
    output: str


class Measured:
    """A running command. Its orphans become children of this process, so any new child counts as one of them."""

    def __init__(self, command: Sequence[Any], *, keep_output: bool = True, **options: Any) -> None:
        if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
            raise OSError(ctypes.get_errno(), "This process cannot adopt orphans")
        self._others = set(_children(os.getpid()))
        self._output = tempfile.TemporaryFile("w+")  # noqa: SIM115
        output = self._output if keep_output else subprocess.DEVNULL
        self._began = time.monotonic()
        self._process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=self._output, **options
        )

    @classmethod
    def playbook(cls, ansible: Ansible, playbook: str | list[Any], *arguments: str, **variables: Any) -> Measured:
        return cls(ansible.command(playbook, *arguments, **variables), cwd=ansible.folder, env=ansible.env)

    @property
    def is_running(self) -> bool:
        return os.waitid(os.P_PID, self._process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None

    def forks(self) -> int:
        """The processes below the command just now, which its orphans are not."""
        return len(_family(self._process.pid)) - 1

    def megabytes(self) -> float:
        """Of all its processes just now. Pages that they share count once."""
        summaries = self._read_all("smaps_rollup")
        return sum(int(text.partition("\nPss:")[2].split()[0]) for text in summaries if text) / 1024

    def cpu_so_far(self) -> float:
        stats = (text.rpartition(")")[2].split() for text in self._read_all("stat"))
        return sum(int(ticks) for stat in stats for ticks in stat[11:15]) / os.sysconf("SC_CLK_TCK")

    def finish(self, code: int = 0) -> Usage:
        """Waits for the command, which must exit with `code`, and then for its orphans."""
        _, status, usage = os.wait4(self._process.pid, 0)
        ended = time.monotonic()
        self._process.returncode = os.waitstatus_to_exitcode(status)
        usages = [usage]
        while orphans := self._roots():
            if time.monotonic() > ended + _LONGEST_AFTERLIFE:
                raise RuntimeError(f"The processes {orphans} have outlived {self._process.args!r}")
            reaped = (os.wait4(pid, os.WNOHANG) for pid in orphans)
            usages += [usage for pid, _, usage in reaped if pid]
            time.sleep(0.01)
        with self._output:
            self._output.seek(0)
            output = self._output.read()
        if self._process.returncode != code:
            raise RuntimeError(f"{self._process.args!r} failed:\n{output[-4000:]}")
        cpu = sum(usage.ru_utime + usage.ru_stime for usage in usages)
        return Usage(ended - self._began, cpu, sum(usage.ru_maxrss for usage in usages) / 1024, output)

    def _roots(self) -> list[int]:
        return [pid for pid in _children(os.getpid()) if pid not in self._others]

    def _read_all(self, name: str) -> list[str]:
        texts = []
        for pid in (member for root in self._roots() for member in _family(root)):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                texts.append(Path(f"/proc/{pid}/{name}").read_text())
        return texts


def _children(pid: int) -> list[int]:
    children: list[int] = []
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for thread in list(Path(f"/proc/{pid}/task").iterdir()):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                children += map(int, (thread / "children").read_text().split())
    return children


def _family(pid: int) -> list[int]:
    return [pid, *(member for child in _children(pid) for member in _family(child))]
