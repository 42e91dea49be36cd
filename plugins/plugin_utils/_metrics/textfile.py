"""A file for node_exporter's textfile collector."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ...module_utils._core.errors import MaintenanceError
from ...module_utils._core.files import unwritable, write_atomically
from ...module_utils._rollout.metrics import Readings, Subject, update_of
from .exposition import Exposition

# node_exporter runs as a user of its own.
_FILE_MODE, _FOLDER_MODE = 0o644, 0o755


@dataclass(frozen=True)
class Textfile:
    path: Path

    @classmethod
    def named(cls, value: str) -> Textfile:
        path = Path(os.path.realpath(os.path.expanduser(value)))
        if os.path.isdir(path):
            raise MaintenanceError(f"maintain_metrics is the folder {path}. Name a file in it, such as edgeops.prom.")
        return cls(path)

    def __str__(self) -> str:
        return str(self.path)

    def write(self, observed: Mapping[Subject, Readings], on_progress: Callable[[], None]) -> None:
        try:
            self._make_folders()
            folder = os.open(self.path.parent, os.O_RDONLY)
            try:
                # Other runs write their own hosts. The file itself is replaced, so it cannot carry the lock.
                fcntl.flock(folder, fcntl.LOCK_EX)
                on_progress()
                stored = Exposition.read(self.path.read_bytes().decode(errors="replace") if self.path.exists() else "")
                hosts = update_of(stored.hosts, observed).applied_to(stored.hosts)
                write_atomically(self.path, replace(stored, hosts=hosts).as_text(), _FILE_MODE)
            finally:
                os.close(folder)
        except OSError as error:
            raise unwritable(self.path, error) from None

    def _make_folders(self) -> None:
        for folder in reversed([folder for folder in self.path.parents if not folder.exists()]):
            folder.mkdir(exist_ok=True)
            folder.chmod(_FOLDER_MODE)
