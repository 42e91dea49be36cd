"""The folder of a report. Runs of one change add to its report; another change's is moved aside, never lost."""

from __future__ import annotations

import contextlib
import json
import os
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...module_utils._core import records
from ...module_utils._core.data import Json
from ...module_utils._core.errors import MaintenanceError
from ...module_utils._core.files import write_atomically
from .. import _journal
from . import index
from .locking import locked
from .model import LISTS, from_entries, merged, without_findings_of
from .page import as_html
from .shape import ROWS, fits
from .stored import REPORT, read_record
from .tables import as_markdown

FILES = {"json": REPORT, "markdown": "report.md", "html": "report.html"}
# Updates take this share of one core at most, once they have used up what this many seconds allow.
_SHARE_OF_CPU, _HEAD_START = 0.05, 20.0
# A file among the journals. Its modification time is when the next update may be made.
_PACE = "pace"


class ReportFolder:
    def __init__(self, path: str, change: str) -> None:
        self.path = Path(path).expanduser().absolute()
        self._change = change
        self._journal_folder = _journal.folder(str(self.path), change)

    def current(self, title: str = "", hosts: list[str] | None = None, others: Sequence[Json] = ()) -> Json:
        """What is known of the change: its earlier report, other jobs', and the journals of these hosts or all."""
        entries = [entry for file in self._journals(hosts) for entry in _journal.entries(file)]
        # What a job wrote is news to this folder. What none wrote, such as the hosts to expect, only fills gaps.
        news, gaps = ([other for other in others if ("written" in other) == dated] for dated in (True, False))
        judged = {entry["host"] for entry in entries} | {host["name"] for job in news for host in job.get("hosts", ())}
        stored = [without_findings_of(report, judged) for report in self._stored()]
        return merged([*gaps, *stored[:1], *news, from_entries(self._change, title, entries)])

    def write(self, title: str, hosts: list[str] | None, others: list[Json]) -> Json:
        with locked(self.path):
            report = self._write(title, hosts, others, so_far=False)
        index.refresh(self.path)
        return report

    def update(self, title: str) -> None:
        """Writes the report so far, if a host has news, nobody else is writing, and the last update is paid for.

        Call it often: what it leaves now, a later call takes in. The final `write` reports any trouble.
        """
        news, pace = self._journal_folder / _journal.NEWS, self._journal_folder / _PACE
        with contextlib.suppress(MaintenanceError, OSError):
            if not news.exists() or _not_before(pace) > time.time():
                return
            with locked(self.path, wait=False):
                if (due := _not_before(pace)) > time.time():
                    return
                news.unlink()
                began = time.thread_time()
                try:
                    self._write(title, None, [], so_far=True)
                finally:
                    due = max(due, time.time() - _HEAD_START) + (time.thread_time() - began) / _SHARE_OF_CPU
                    pace.touch()
                    os.utime(pace, (due, due))

    def _write(self, title: str, hosts: list[str] | None, others: list[Json], so_far: bool) -> Json:
        """`so_far` keeps the journals, as their hosts are still adding to them."""
        consumed = [] if so_far else self._journals(hosts)
        report = self.current(title, hosts, others)
        ended = set(hosts or ())
        for host in report["hosts"]:
            host["outcome"] = host["outcome"] or "unfinished"
            if not so_far and (hosts is None or host["name"] in ended):
                host.pop("progress", None)
        texts = {"html": as_html(report), "markdown": as_markdown(report), "json": records.encode(report, indent=1)}
        self._make_way()
        for kind, text in texts.items():
            write_atomically(self.path / FILES[kind], text)
        for file in consumed:
            file.unlink()
        if not so_far and not self._journals(None):
            with contextlib.suppress(OSError):
                for name in (_journal.NEWS, _PACE):
                    (self._journal_folder / name).unlink(missing_ok=True)
                self._journal_folder.rmdir()
                self._journal_folder.parent.rmdir()
        return report

    def _journals(self, hosts: list[str] | None) -> list[Path]:
        if hosts is None:
            return sorted(self._journal_folder.glob("*.jsonl"))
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


def _not_before(pace: Path) -> float:
    return pace.stat().st_mtime if pace.exists() else 0.0


def read_report(source: Any) -> Json:
    """From a report.json, its folder, or its content."""
    where = "a report to merge" if isinstance(source, dict) else f"the report {source}"
    if isinstance(source, dict):
        report = records.decode(json.dumps(source), where)
    else:
        path = Path(str(source)).expanduser()
        report = read_record(path / REPORT if os.path.isdir(path) else path, where)
    if not isinstance(report.get("id"), str):
        raise records.unreadable(where, "it has no id")
    for name, kind in {"title": str, "topology": dict}.items():
        if not isinstance(report.get(name, kind()), kind):
            raise records.unreadable(where, f"its {name} is not as we write it")
    for name in LISTS:
        if not fits(report.get(name, []), [ROWS.get(name, {})]):
            raise records.unreadable(where, f"its {name} are not as we write them")
    return report
