"""What each host did, appended as it happens, so that a report survives a failed or killed run."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ansible.utils.display import Display

from ..module_utils._core import records
from ..module_utils._core.data import Json, timestamp
from ..module_utils._core.errors import MaintenanceError
from ..module_utils._core.files import unwritable
from ._secrets import masked

# The roles set this variable to {dir, id, site}; every module of ours that runs under it is journalled.
VARIABLE = "edgeops_journal"
# A file beside the journals, which says that a host has begun or ended since the report was updated.
NEWS = "news"
# The parts of a task's result that a report shows, besides its actions.
SECTIONS = (
    "blockers",
    "cautions",
    "workloads",
    "waves",
    "services",
    "owners",
    "topology",
    "firing",
    "window",
    "upgrade",
    "asked",
    "pending",
    "packages",
    "kernel",
    "firmware",
    "kubernetes",
    "estimate",
    "phases",
    "planned",
    "harm",
)


def folder(report_dir: str, change: str) -> Path:
    return Path(report_dir).expanduser() / ".journal" / digest(change)


def file_of(report_dir: str, change: str, host: str) -> Path:
    return folder(report_dir, change) / f"{digest(host)}.jsonl"


class Journal:
    def __init__(self, settings: Json, host: str) -> None:
        self._path = file_of(str(settings["dir"]), str(settings["id"]), host)
        self._origin = {"host": host, "site": str(settings.get("site") or "")}

    def record(self, result: Json | None = None, **entry: Any) -> None:
        """Adds the SECTIONS of a result, and `entry` whole. A full disk must not stop work on a half drained node."""
        entry |= {key: value for key, value in (result or {}).items() if key in SECTIONS and value}
        try:
            if entry:
                self.add(entry)
        except MaintenanceError as error:
            Display().warning(f"The report will be incomplete. {error}")

    def add(self, entry: Json) -> None:
        line = records.encode({"time": timestamp(), **self._origin, **masked(entry)})
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("a", encoding="utf-8") as file:
                # The leading break ends a line that a full disk cut short.
                file.write(f"\n{line}")
            if "outcome" in entry or "progress" in entry:
                self._path.with_name(NEWS).touch()
        except OSError as error:
            raise unwritable(self._path.parent, error) from None


def entries(path: Path) -> Iterator[Json]:
    for line in path.read_bytes().splitlines():
        try:
            json.loads(line)
        except ValueError:
            continue
        yield records.decode(line, f"the journal {path}")


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
