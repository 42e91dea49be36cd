"""The folder of a report. Runs of one change add to its report; another change's is moved aside, never lost."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from ...module_utils._core import records
from ...module_utils._core.data import Json
from ...module_utils._core.errors import MaintenanceError
from ...module_utils._core.files import unwritable, write_atomically
from .. import _journal
from .model import LISTS, from_entries, merged, without_findings_of
from .page import as_html
from .tables import as_markdown

FILES = {"json": "report.json", "markdown": "report.md", "html": "report.html"}
LARGEST_REPORT = 256 * 2**20
_NEEDED: dict[str, dict[str, type]] = {
    "hosts": dict.fromkeys(("name", "site", "outcome", "message"), str),
    "actions": dict.fromkeys(("time", "host", "object", "what", "outcome"), str),
    "workloads": dict.fromkeys(("namespace", "name"), object),
    "owners": dict.fromkeys(("owner", "notice"), str),
    "waves": {"waves": list},
}


class ReportFolder:
    def __init__(self, path: str, change: str) -> None:
        self.path = Path(path).expanduser().absolute()
        self._change = change

    def current(self, title: str = "", hosts: list[str] | None = None, others: Sequence[Json] = ()) -> Json:
        """What is known of the change: its earlier report, other jobs', and the journals of these hosts or all."""
        entries = [entry for file in self._journals(hosts) for entry in _journal.entries(file)]
        # What a job wrote is news to this folder. What none wrote, such as the hosts to expect, only fills gaps.
        news, gaps = ([other for other in others if ("written" in other) == dated] for dated in (True, False))
        judged = {entry["host"] for entry in entries} | {host["name"] for job in news for host in job.get("hosts", ())}
        stored = [without_findings_of(report, judged) for report in self._stored()]
        return merged([*gaps, *stored[:1], *news, from_entries(self._change, title, entries)])

    def write(self, title: str, hosts: list[str] | None, others: list[Json], so_far: bool = False) -> Json:
        """`so_far` keeps the journals, as their hosts are still adding to them."""
        with self._locked():
            consumed = [] if so_far else self._journals(hosts)
            report = self.current(title, hosts, others)
            for host in report["hosts"]:
                host["outcome"] = host["outcome"] or "unfinished"
            texts = {"html": as_html(report), "markdown": as_markdown(report), "json": records.encode(report, indent=1)}
            self._make_way()
            for kind, text in texts.items():
                write_atomically(self.path / FILES[kind], text)
            for file in consumed:
                file.unlink()
            with contextlib.suppress(OSError):
                _journal.folder(str(self.path), self._change).rmdir()
                (self.path / ".journal").rmdir()
        return report

    def _journals(self, hosts: list[str] | None) -> list[Path]:
        if hosts is None:
            return sorted(_journal.folder(str(self.path), self._change).glob("*.jsonl"))
        return [file for host in hosts if (file := _journal.file_of(str(self.path), self._change, host)).exists()]

    def _stored(self) -> list[Json]:
        files = (folder / FILES["json"] for folder in (self.path, self._aside(self._change)))
        return [report for file in files if file.exists() and (report := read_report(file))["id"] == self._change]

    def _aside(self, change: str) -> Path:
        name = re.sub(r"^\.|[^\w.-]", "_", change, flags=re.ASCII)[:100]
        return self.path / "earlier" / (name if name == change else f"{name}-{_journal.digest(change)}")

    def _make_way(self) -> None:
        if (self.path / FILES["json"]).exists() and (
            other := read_report(self.path / FILES["json"])["id"]
        ) != self._change:
            self._aside(other).mkdir(parents=True, exist_ok=True)
            for name in reversed(FILES.values()):
                with contextlib.suppress(FileNotFoundError):
                    (self.path / name).replace(self._aside(other) / name)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """Slices of one job may share the folder."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(self.path, os.O_RDONLY)
            try:
                # Some network file systems have no locks on folders, and a report without one beats none.
                with contextlib.suppress(OSError):
                    fcntl.flock(descriptor, fcntl.LOCK_EX)
                yield
            finally:
                os.close(descriptor)
        except OSError as error:
            raise unwritable(self.path, error) from None


def read_report(source: Any) -> Json:
    """From a report.json, its folder, or its content."""
    where = "a report to merge" if isinstance(source, dict) else f"the report {source}"
    if isinstance(source, dict):
        report = records.decode(json.dumps(source), where)
    else:
        path = Path(str(source)).expanduser()
        try:
            path = path / FILES["json"] if path.is_dir() else path
            if path.stat().st_size > LARGEST_REPORT:
                raise records.unreadable(where, "it is over 256 MiB")
            report = records.decode(path.read_bytes(), where)
        except OSError as error:
            raise MaintenanceError(f"Cannot read {where}: {error.strerror}. Check the path.") from None
    if not isinstance(report.get("id"), str):
        raise records.unreadable(where, "it has no id")
    for name, kind in {"title": str, "topology": dict}.items():
        if not isinstance(report.get(name, kind()), kind):
            raise records.unreadable(where, f"its {name} is not as we write it")
    for name in LISTS:
        rows = report.get(name, [])
        if not isinstance(rows, list) or not all(_is_sound(name, row) for row in rows):
            raise records.unreadable(where, f"its {name} are not as we write them")
    return report


def _is_sound(name: str, row: Any) -> bool:
    needed = _NEEDED.get(name, {})
    if not (isinstance(row, dict) and all(key in row and isinstance(row[key], kind) for key, kind in needed.items())):
        return False
    if name == "waves":
        return all(isinstance(wave, list) and all(isinstance(node, str) for node in wave) for wave in row["waves"])
    try:
        return name != "actions" or datetime.fromisoformat(row["time"]).tzinfo is not None
    except ValueError:
        return False
