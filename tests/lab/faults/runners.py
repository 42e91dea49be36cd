"""The two ways to run a playbook so that it can be killed: for real, and as its module calls in one process."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from abc import ABC, abstractmethod
from pathlib import Path

from ..api import Json
from ..playbooks import Ansible, Outcome
from ..programs import CHECKOUT

_PYTHONPATH = os.pathsep.join([str(Path(__file__).with_name("tap")), str(CHECKOUT / "tests")])


class Runner(ABC):
    # How a run ends that `kill` has cut off.
    code_when_killed = -signal.SIGKILL

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._pid = 0
        self._started = threading.Event()

    def run(self, playbook: str, variables: Json, env: dict[str, str]) -> Outcome:
        try:
            # A killed run cannot remove its scratch folder.
            return self._run(playbook, variables, env | {"TMPDIR": str(self.folder)})
        finally:
            self._started.clear()

    def kill(self) -> None:
        """The run and all that it has started, as when the controller loses power."""
        self._started.wait()
        for pid in self._victims():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def _victims(self) -> list[int]:
        return _frozen_family(self._pid)

    def _began(self, pid: int) -> None:
        self._pid = pid
        self._started.set()

    @abstractmethod
    def _run(self, playbook: str, variables: Json, env: dict[str, str]) -> Outcome: ...


class Playbooks(Runner):
    def _run(self, playbook: str, variables: Json, env: dict[str, str]) -> Outcome:
        hosts = {variables["maintain_node"]: variables}
        ansible = Ansible(self.folder, hosts, env | {"PYTHONPATH": _PYTHONPATH})
        with ansible.start(f"edgeops.maintenance.{playbook}") as process:
            self._began(process.pid)
            output = process.stdout.read()
        return Outcome(process.returncode, output)

    def _victims(self) -> list[int]:
        return [*_frozen_family(self._coordinator()), *_frozen_family(self._pid)]

    def _coordinator(self) -> int:
        """It has left the playbook's tree, and is the one other process with its home whose parent has another."""
        parents = {}
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if f"HOME={self.folder}".encode() in (folder / "environ").read_bytes().split(b"\0"):
                    parents[int(folder.name)] = int((folder / "stat").read_text().rpartition(")")[2].split()[1])
        [pid] = [pid for pid, parent in parents.items() if pid != self._pid and parent not in parents]
        return pid


class PlaybooksAlone(Playbooks):
    """Its `kill` leaves the coordinator and the workers running, as AWX's cancel does."""

    def _victims(self) -> list[int]:
        return [self._pid]


class Coordinators(Playbooks):
    """Its `kill` leaves the playbook running, which then fails."""

    code_when_killed = 2

    def _victims(self) -> list[int]:
        return [self._coordinator()]


class Sequences(Runner):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._forker = subprocess.Popen(
            [sys.executable, "-m", "lab.faults.sequences"],
            env=os.environ | {"PYTHONPATH": _PYTHONPATH},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def close(self) -> None:
        self._forker.communicate()

    def _run(self, playbook: str, variables: Json, env: dict[str, str]) -> Outcome:
        log = self.folder / "run.log"
        order = {"playbook": playbook, "variables": variables, "env": env, "log": log}
        print(json.dumps(order, default=str), file=self._forker.stdin, flush=True)
        self._began(int(self._forker.stdout.readline()))
        return Outcome(int(self._forker.stdout.readline()), log.read_text())


def _frozen_family(pid: int) -> list[int]:
    """Ansible's workers leave its process group, so they are found by descent."""
    try:
        os.kill(pid, signal.SIGSTOP)
        children = [int(n) for task in Path(f"/proc/{pid}/task").iterdir() for n in _children_of(task)]
    except OSError:
        return []
    return [*(member for child in children for member in _frozen_family(child)), pid]


def _children_of(task: Path) -> list[str]:
    try:
        return (task / "children").read_text().split()
    except OSError:
        return []
