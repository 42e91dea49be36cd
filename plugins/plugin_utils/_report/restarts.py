"""The restarts that no Node can keep, as their host has none or takes the API server down with it.

They lie beside the reports, and not in a report's journal, since a run without maintain_id begins a new report.
"""

from __future__ import annotations

from dataclasses import asdict, fields
from pathlib import Path

from ...module_utils._core import records
from ...module_utils._core.files import unwritable, write_atomically
from ...module_utils._power.rescue_rules import Restart
from .._journal import digest


class RestartFile:
    """`machine` tells the host from one of the same name in another inventory."""

    def __init__(self, reports: str, machine: str) -> None:
        self._path = Path(reports).expanduser() / ".restarts" / f"{digest(machine)}.json"

    def read(self) -> Restart | None:
        where = f"the record of a restart in {self._path}"
        try:
            stored = records.decode(self._path.read_bytes(), where)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise records.unreadable(where, str(error.strerror)) from None
        known = {item.name: stored[item.name] for item in fields(Restart) if item.name in stored}
        if any(type(value) is not type(getattr(Restart(), name)) for name, value in known.items()):
            raise records.unreadable(where, "a value has the wrong type")
        return Restart(**known)

    def write(self, restart: Restart | None) -> None:
        """None removes the record."""
        if restart:
            write_atomically(self._path, records.encode(asdict(restart)))
            return
        try:
            self._path.unlink(missing_ok=True)
        except OSError as error:
            raise unwritable(self._path, error) from None
