"""What is kept, wherever that is: windows, and the saved setups of circuits."""

from __future__ import annotations

import contextlib
import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import TypeVar

from ..._circuits.saved import Saved
from ..._core import records
from ..._core.data import Json, listing, nearest
from ..._core.errors import Finding, MaintenanceError
from ..._core.run import Run
from ..window import Window

T = TypeVar("T")

LARGEST_RECORD = 64 * 2**20
_WINDOW, _SETUPS = "window", "setups"


class Store(ABC):
    """Reading needs no lock, as every write is atomic."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def window(self, name: str) -> Window | None:
        return self._load(_key(_WINDOW, name), Window.read)

    def windows(self) -> list[Window]:
        """All or none, for a decision that depends on what the others hold."""
        return _in_order(self._load(key, Window.read) for key in self._keys(_WINDOW))

    def readable_windows(self) -> list[Window]:
        """Each of the others is named in a warning."""
        found = []
        for key in self._keys(_WINDOW):
            try:
                found.append(self._load(key, Window.read))
            except records.UnreadableRecord as error:
                self._run.warn(Finding("unreadable_record", "Store", str(error), "It is not among the windows."))
        return _in_order(found)

    def unknown(self, name: str) -> MaintenanceError:
        known = nearest(name, (window.name for window in self.readable_windows()))
        hint = f"The nearest are: {listing(known)}." if known else "The store has no readable window."
        remedy = "To create it, give its start, and end or duration."
        return MaintenanceError(f"No window is called {name!r}. {hint} {remedy}")

    def save(self, window: Window) -> None:
        self._write(_key(_WINDOW, window.name), records.encode(window.as_record(), indent=1))

    def delete(self, name: str) -> None:
        self._delete(_key(_WINDOW, name))

    def setups(self) -> dict[str, Saved]:
        def read(record: Json) -> dict[str, Saved]:
            return {circuit: Saved.read(saved) for circuit, saved in record["circuits"].items()}

        return self._load(_SETUPS, read) or {}

    def save_setups(self, setups: dict[str, Saved]) -> None:
        circuits = {circuit: saved.as_record() for circuit, saved in setups.items()}
        if circuits:
            self._write(_SETUPS, records.encode({"circuits": circuits}, indent=1))
        else:
            self._delete(_SETUPS)

    def _load(self, key: str, read: Callable[[Json], T]) -> T | None:
        if (text := self._read(key)) is None:
            return None
        record = records.decode(text, self._where(key))
        try:
            return read(record)
        except (KeyError, TypeError, ValueError, IndexError, AttributeError, OverflowError, MaintenanceError) as error:
            raise records.unreadable(self._where(key), f"a field is missing or wrong ({error})") from None

    @abstractmethod
    def locked(self) -> contextlib.AbstractContextManager[None]:
        """One run at a time changes the windows of a store. A killed holder does not keep the lock."""

    @abstractmethod
    def sweep(self) -> None:
        """Remove what a killed holder has left of the lock."""

    @abstractmethod
    def _where(self, key: str) -> str: ...

    @abstractmethod
    def _keys(self, kind: str) -> list[str]: ...

    @abstractmethod
    def _read(self, key: str) -> str | bytes | None: ...

    @abstractmethod
    def _write(self, key: str, text: str) -> None: ...

    @abstractmethod
    def _delete(self, key: str) -> None: ...


def _in_order(windows: Iterable[Window | None]) -> list[Window]:
    return sorted(filter(None, windows), key=lambda window: window.name)


def _key(kind: str, name: str) -> str:
    """Safe as a file's and a ConfigMap's name, whatever the name holds."""
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-")
    return "-".join(filter(None, (kind, slug, hashlib.sha256(name.encode(errors="replace")).hexdigest()[:10])))
