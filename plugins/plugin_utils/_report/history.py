"""What the reports of earlier runs say of each host, for when the host cannot say it itself."""

from __future__ import annotations

import contextlib
from pathlib import Path

from ...module_utils._core.data import Json
from ...module_utils._core.errors import MaintenanceError
from ...module_utils._rollout.state import DEFERRED, RESTORED, SKIPPED, UNREACHABLE
from .folder import FILES, read_report
from .model import PREVIEW

# A host that is new to the fleet is in none of them.
_MOST_REPORTS = 20


def last_rows(folders: list[Path], hosts: list[str]) -> dict[str, Json]:
    """Each host's row in the newest of these folders' reports that has an outcome of work on it."""
    files = [file for folder in folders if (file := folder / FILES["json"]).is_file()]
    rows: dict[str, Json] = {}
    wanted = set(hosts)
    for file in sorted(files, key=lambda file: file.stat().st_mtime, reverse=True)[:_MOST_REPORTS]:
        # Another run's damaged report is no reason to refuse this one.
        with contextlib.suppress(MaintenanceError):
            if (report := read_report(file)).get("title") != PREVIEW:
                told = (row for row in report.get("hosts", ()) if row["name"] in wanted and _is_of_work(row))
                rows = {row["name"]: _settled(row) for row in told} | rows
        if len(rows) == len(wanted):
            break
    return rows


def _is_of_work(row: Json) -> bool:
    """A restore proves nothing."""
    return row["outcome"] not in (SKIPPED, RESTORED) or "change" in row


def _settled(row: Json) -> Json:
    """Work that was put off or never sent leaves the host in no doubt."""
    return row | {"begun": False} if row["outcome"] in (DEFERRED, UNREACHABLE) else row
