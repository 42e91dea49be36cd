"""A store of files."""

from __future__ import annotations

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path

from ..._core import records
from ..._core.errors import MaintenanceError
from ..._core.files import unwritable, write_atomically
from ..._core.run import Run
from .base import LARGEST_RECORD, Store


class Folder(Store):
    def __init__(self, path: str, run: Run) -> None:
        super().__init__(run)
        self._path = Path(path).expanduser()
        if self._path.is_file():
            raise MaintenanceError(f"store is {path}, which is a file. Give a folder.")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        try:
            self._path.mkdir(parents=True, exist_ok=True)
            file = (self._path / ".lock").open("a")
        except OSError as error:
            raise unwritable(self._path, error) from None

        def take() -> list[str]:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return [f"another run to finish with the store {self._path}"]
            except OSError as error:
                raise unwritable(self._path, error) from None
            return []

        with file:
            self._run.wait(take, poll=0.05)
            yield

    def sweep(self) -> None:
        """The kernel releases a file's lock with its holder."""

    def _where(self, key: str) -> str:
        return str(self._path / f"{key}.json")

    def _keys(self, kind: str) -> list[str]:
        try:
            return [file.stem for file in self._path.iterdir() if file.match(f"{kind}-*.json")]
        except FileNotFoundError:
            return []
        except OSError as error:
            raise MaintenanceError(f"Cannot read the store {self._path}: {error.strerror}. Check its owner.") from None

    def _read(self, key: str) -> bytes | None:
        file = Path(self._where(key))
        try:
            if file.stat().st_size > LARGEST_RECORD:
                raise records.unreadable(str(file), "it is over 64 MiB")
            return file.read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise records.unreadable(str(file), str(error.strerror)) from None

    def _write(self, key: str, text: str) -> None:
        self._run.guard()
        write_atomically(Path(self._where(key)), text)

    def _delete(self, key: str) -> None:
        self._run.guard()
        try:
            Path(self._where(key)).unlink(missing_ok=True)
        except OSError as error:
            raise unwritable(self._path, error) from None
