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
from ..window import FORMAT, Window

T = TypeVar("T")

LARGEST_RECORD = 64 * 2**20
_WINDOW, _USERS, _SETUPS = "window", "users", "setups"


class Store(ABC):
    """Reading needs no lock, as every write is atomic."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def window(self, name: str, variant: str = "") -> Window | None:
        return self._window_at(_key(_WINDOW, name, variant))

    def named(self, name: str) -> list[Window]:
        """Every record of the name."""
        return _in_order(self._window_at(key) for key in self._keys(_WINDOW) if key.startswith(_key(_WINDOW, name)))

    def variants_used_by(self, name: str, hosts: list[str]) -> list[Window]:
        """Read through an index, as a fleet may have a variant for each of its sites."""
        index = self._users(name)
        return _in_order(self.window(name, variant) for variant in index if not set(hosts).isdisjoint(index[variant]))

    def windows(self) -> list[Window]:
        """All or none, for a decision that depends on what the others hold."""
        return _in_order(self._window_at(key) for key in self._keys(_WINDOW))

    def readable_windows(self) -> list[Window]:
        """Each of the others is named in a warning."""
        found = []
        for key in self._keys(_WINDOW):
            try:
                found.append(self._window_at(key))
            except records.UnreadableRecord as error:
                self._run.warn(Finding("unreadable_record", "Store", str(error), "It is not among the windows."))
        return _in_order(found)

    def unknown(self, name: str) -> MaintenanceError:
        known = nearest(name, dict.fromkeys(window.name for window in self.readable_windows()))
        hint = f"The nearest are: {listing(known)}." if known else "The store has no readable window."
        remedy = "To create it, give its start, and end or duration."
        return MaintenanceError(f"No window is called {name!r}. {hint} {remedy}")

    def save(self, window: Window) -> None:
        # The index comes first, so that no host is ever in a record that it cannot find again.
        self._index(window, window.users)
        self._write(_key(_WINDOW, window.name, window.variant), records.encode(window.as_record(), FORMAT, indent=1))

    def delete(self, window: Window) -> None:
        self._delete(_key(_WINDOW, window.name, window.variant))
        self._index(window, [])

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

    def _window_at(self, key: str) -> Window | None:
        return self._load(key, Window.read, FORMAT)

    def _users(self, name: str) -> dict[str, list[str]]:
        """By variant."""

        def read(record: Json) -> dict[str, list[str]]:
            return {variant: [str(host) for host in hosts] for variant, hosts in record["variants"].items()}

        return self._load(_key(_USERS, name), read) or {}

    def _index(self, window: Window, users: list[str]) -> None:
        if not window.variant or (index := self._users(window.name)).get(window.variant, []) == users:
            return
        if variants := {variant: hosts for variant, hosts in (index | {window.variant: users}).items() if hosts}:
            self._write(_key(_USERS, window.name), records.encode({"variants": variants}, indent=1))
        else:
            self._delete(_key(_USERS, window.name))

    def _load(self, key: str, read: Callable[[Json], T], newest: int = 1) -> T | None:
        if (text := self._read(key)) is None:
            return None
        record = records.decode(text, self._where(key), newest)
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
    return sorted(filter(None, windows), key=lambda window: (window.name, window.variant))


def _key(kind: str, name: str, variant: str = "") -> str:
    """Safe as a file's and a ConfigMap's name, whatever the name holds."""
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-")
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:10]
    return "-".join(filter(None, (kind, slug, digest, re.sub(r"[^a-f0-9]", "", variant))))
