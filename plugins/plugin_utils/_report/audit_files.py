"""The folder of an audit. An audit replaces an earlier one there, and leaves any report alone."""

from __future__ import annotations

import contextlib
import csv
import io
import re
from collections.abc import Collection, Iterator
from datetime import datetime
from pathlib import Path

from ...module_utils._core import records
from ...module_utils._core.data import timestamp
from ...module_utils._core.errors import MaintenanceError
from ...module_utils._core.files import write_atomically
from ...module_utils._rollout.audit import Audit, HostAudit, LastKnown, days_between
from . import index
from .audit_page import as_html
from .shape import fits
from .stored import AUDIT, read_record

# A host that is new to the fleet is in none of them.
_MOST_AUDITS = 5
_ADVISORY = {"id": str, "severity": str, "issued": str, "cves": [str]}
_FIX = {"name": str, "installed": object, "version": str, "security": bool, "since": datetime, "state": str}
_FIXES = [_FIX | {"version_since?": datetime, "advisories": [_ADVISORY]}]
_HOSTS = [{"name": str, "fixes?": _FIXES, "last_known?": {"time": datetime, "fixes": _FIXES}}]
_COLUMNS = (
    *("site", "host", "outcome", "kernel", "reboot_pending", "package", "installed", "version", "security", "state"),
    *("reason", "since", "days_open", "severity", "advisories", "cves", "last_change", "last_change_by"),
    *("last_change_time", "message"),
)
# A spreadsheet makes a formula, a number, a date or a truth value of these, also between quotes.
_NOT_TAKEN_FOR_TEXT = re.compile(
    r"[\W\d]|(true|false)\s*$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d[\d\W]*$", re.I
)


class AuditFolder:
    def __init__(self, path: str, name: str) -> None:
        self.path, self.id = Path(path).expanduser().absolute(), name

    def write(self, rows: list[HostAudit], by: str) -> Path:
        """Returns the page."""
        audit = Audit(id=self.id, title="Audit", written=timestamp(), by=by, hosts=rows)
        for suffix, text in {
            ".html": as_html(audit),
            ".csv": as_csv(audit),
            ".json": records.encode({**audit}),
        }.items():
            write_atomically((self.path / AUDIT).with_suffix(suffix), text)
        index.refresh(self.path)
        return (self.path / AUDIT).with_suffix(".html")

    def last_known(self, hosts: Collection[str]) -> dict[str, LastKnown]:
        """From the newest audit that has each host. One that could not list a host's fixes has passed them on."""
        found: dict[str, LastKnown] = {}
        wanted = set(hosts)
        for file in index.newest_audits(self.path)[:_MOST_AUDITS]:
            # A damaged audit is no reason to refuse this one.
            with contextlib.suppress(MaintenanceError):
                if fits(audit := read_record(file, f"the audit {file}"), {"written": datetime, "hosts": _HOSTS}):
                    for row in (row for row in audit["hosts"] if row["name"] in wanted):
                        wanted.remove(row["name"])
                        if row.get("fixes") is not None:
                            found[row["name"]] = LastKnown(time=audit["written"], fixes=row["fixes"])
                        elif row.get("last_known"):
                            found[row["name"]] = row["last_known"]
            if not wanted:
                break
        return found


def as_csv(audit: Audit) -> str:
    """A line for each open fix, and one for a host that has none."""
    text = io.StringIO()
    writer = csv.DictWriter(text, _COLUMNS, quoting=csv.QUOTE_ALL)
    writer.writeheader()
    writer.writerows(line for row in audit["hosts"] for line in _lines(row, audit["written"]))
    # Without the mark, Excel takes UTF-8 for the system's own encoding.
    return text.getvalue() if text.getvalue().isascii() else f"\ufeff{text.getvalue()}"


def as_cell(text: str | None) -> str:
    """With an apostrophe before what would not stay text. One that began with an apostrophe has two."""
    return f"'{text}" if text and _NOT_TAKEN_FOR_TEXT.match(text) else text or ""


def _lines(row: HostAudit, now: str) -> Iterator[dict[str, str]]:
    texts = {"site": row["site"], "host": row["name"], "kernel": row["kernel"], "message": row["message"]}
    host = {
        "outcome": row["outcome"],
        "reboot_pending": {True: "yes", False: "no", None: "unknown"}[row["reboot_pending"]],
    }
    for last in row["history"][-1:]:
        texts |= {"last_change": last["id"], "last_change_by": last["by"]}
        host["last_change_time"] = last["time"] or ""
    host |= {column: as_cell(text) for column, text in texts.items()}
    if not row["fixes"]:
        yield host
    for fix in row["fixes"] or ():
        yield host | {
            "package": as_cell(fix["name"]),
            "installed": as_cell(fix["installed"]),
            "version": as_cell(fix["version"]),
            "security": "yes" if fix["security"] else "no",
            "state": fix["state"],
            "reason": as_cell(fix["reason"]),
            "since": fix["since"],
            "days_open": str(days_between(fix["since"], now)),
            "severity": fix["severity"],
            "advisories": as_cell(", ".join(advisory["id"] for advisory in fix["advisories"])),
            "cves": as_cell(" ".join(fix["cves"])),
        }
