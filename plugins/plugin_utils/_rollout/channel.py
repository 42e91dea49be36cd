"""How tasks talk to a coordinator: by a socket in Ansible's private temporary folder, and after its end by a file."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import socket
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Concatenate, NamedTuple, ParamSpec, TypeVar

from ansible import constants

from ...module_utils._core.data import Json
from ...module_utils._core.errors import MaintenanceError
from ...module_utils._core.files import unwritable
from .._in_process import display
from .._journal import digest

P = ParamSpec("P")
S = TypeVar("S")
T = TypeVar("T")

# Ansible makes it for the playbook, lets nobody else in, and removes it afterwards.
FOLDER = Path(constants.DEFAULT_LOCAL_TMP)  # type: ignore[attr-defined]
_LONGEST_ADDRESS = 100
_DIED = (
    "The process that coordinates this run has died, so the run stops here. It may have been killed, or have run out "
    "of memory. Run it again to finish, or run the restore playbook."
)


class Line(NamedTuple):
    """A call of Ansible's Display that is left to a task, as only tasks can print."""

    method: str
    arguments: tuple[object, ...]
    options: dict[str, object]


@dataclass(frozen=True)
class HostResult:
    outcome: str
    changed: bool
    diff: str
    # Why the host fails in Ansible, if it does.
    failure: str


@dataclass(frozen=True)
class Ending:
    """What a run leaves when its coordinator has ended."""

    results: dict[str, HostResult]
    artifacts: Json = field(default_factory=dict)
    what_to_do: str = ""
    # The hosts whose tasks Ansible did not run to their end.
    cut_off: list[str] = field(default_factory=list)


class Channel:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def create(cls, hosts: list[str], alone: bool, play: str) -> Channel:
        """`play` is the id of the user's play that has the whole run, if one does."""
        folder = FOLDER / f"edgeops-run-{time.time_ns()}.{os.getpid()}-{play}"
        try:
            folder.mkdir()
            for host in hosts:
                (link := _link(host, alone)).unlink(missing_ok=True)
                link.symlink_to(folder)
        except OSError as error:
            raise unwritable(FOLDER, error) from None
        return cls(folder)

    @classmethod
    def of(cls, host: str, alone: bool) -> Channel:
        """A host may go through the upgrade role `alone`, among its tasks in another run."""
        if not (link := _link(host, alone)).exists():
            raise MaintenanceError("The run did not begin. The cause is in the task that reads the variables.")
        return cls(link.resolve())

    @classmethod
    def all(cls) -> list[Channel]:
        """Those whose coordinator has started, the oldest first."""
        return [cls(file.parent) for file in sorted(FOLDER.glob("edgeops-run-*/pid"))]

    @staticmethod
    def forget(host: str) -> None:
        _link(host, alone=False).unlink(missing_ok=True)

    @property
    def play(self) -> str:
        return self.folder.name.split("-", 3)[3]

    def is_for(self, host: str) -> bool:
        return _link(host, alone=False).resolve() == self.folder

    def ask(self, method: Callable[Concatenate[S, P], T | None], *arguments: P.args, **options: P.kwargs) -> T | None:
        """Waits for the answer of a method of the coordinator's, and prints meanwhile. None if the run has ended."""
        with contextlib.suppress(OSError, EOFError), self._connect() as connection:
            connection.send((method, arguments, options))
            while True:
                lines, answer = connection.recv()
                _show(lines)
                if answer is not None:
                    reply: T = answer
                    return reply
        self.ending()
        return None

    def ending(self) -> Ending:
        """Of a coordinator that has gone. Whoever asks first prints its last lines."""
        try:
            ending: Ending = pickle.loads((self.folder / "ending").read_bytes())
        except FileNotFoundError:
            self._end_its_children()
            raise MaintenanceError(_DIED) from None
        with contextlib.suppress(FileNotFoundError):
            _show(pickle.loads((self.folder / "lines").rename(self.folder / "shown").read_bytes()))
        return ending

    def listen(self) -> socket.socket:
        listener = socket.socket(socket.AF_UNIX)
        with self._address() as address:
            listener.bind(address)
        listener.listen(socket.SOMAXCONN)
        return listener

    def note_process(self) -> None:
        (self.folder / "pid").write_text(str(os.getpid()))

    def end(self, ending: Ending, lines: list[Line]) -> None:
        for name, content in (("lines", lines), ("ending", ending)):
            (self.folder / "part").write_bytes(pickle.dumps(content))
            (self.folder / "part").rename(self.folder / name)

    def _end_its_children(self) -> None:
        """An operation on a bastion would otherwise go on."""
        with contextlib.suppress(OSError, ValueError):
            # Only once, as the number may later be another process's.
            (self.folder / "dead").mkdir()
            os.killpg(int((self.folder / "pid").read_text()), signal.SIGKILL)

    def _connect(self) -> Connection:
        with socket.socket(socket.AF_UNIX) as client, self._address() as address:
            client.connect(address)
            return Connection(client.detach())

    @contextlib.contextmanager
    def _address(self) -> Iterator[str]:
        """A socket's address is short, and a home folder's path may not be."""
        if len(os.fsencode(path := self.folder / "socket")) <= _LONGEST_ADDRESS:
            yield str(path)
            return
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            yield f"/proc/self/fd/{descriptor}/socket"
        finally:
            os.close(descriptor)


def _show(lines: list[Line]) -> None:
    for line in lines:
        getattr(display, line.method)(*line.arguments, **line.options)


def _link(host: str, alone: bool) -> Path:
    return FOLDER / f"edgeops-{'alone' if alone else 'host'}-{digest(host)}"
