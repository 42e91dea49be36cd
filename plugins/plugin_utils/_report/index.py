"""index.html, which lists the reports and audits of a folder.

It is made anew from the folders, so those of earlier releases come in and deleted ones go. Beside it lies what was
read of each file, so that a run reads only those that have changed.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import time
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from ansible.utils.display import Display

from ...module_utils._core import records
from ...module_utils._core.data import listing
from ...module_utils._core.errors import MaintenanceError
from ...module_utils._core.files import write_atomically
from .locking import locked
from .shape import ROWS, fits
from .stored import AUDIT, REPORT, read_record
from .templates import template
from .verdict import BAD, NEED_ATTENTION, UNDER_WAY, run_by, state_of

REPORTS = "maintenance-reports"
PAGE, _KNOWN = "index.html", ".index.json"
# Tells our page from one of the user's, in a folder that they have chosen.
_MARK = '<meta name="generator" content="edgeops.maintenance">'
# The seconds for which one run reads files that the index does not know yet. Later runs read the rest.
_READING = 2.0
_SHAPE = {
    "id": str,
    "title?": str,
    "written?": datetime,
    "by?": str,
    "hosts?": [ROWS["hosts"]],
    "runs?": [ROWS["runs"]],
}


class Entry(NamedTuple):
    # In UTC, to the second.
    time: str
    title: str
    id: str
    by: str
    outcomes: str
    tone: str
    link: str


def refresh(folder: Path, seconds: float = _READING) -> None:
    """After a write to `folder`. An index that cannot be written fails no run."""
    root = _root_of(folder)
    try:
        with locked(root):
            files = _files(root, (REPORT, AUDIT))
            is_of_use = len(files) > 1 or root.name == REPORTS or (root / PAGE).exists()
            if not is_of_use or _is_the_users(root / PAGE):
                return
            entries = _entries(root, files, time.monotonic() + seconds)
            months = itertools.groupby(sorted(entries, reverse=True), key=lambda entry: entry.time[:7])
            page = template("index.html.j2").render(months=[(month, list(rows)) for month, rows in months], mark=_MARK)
            write_atomically(root / PAGE, page)
    except MaintenanceError as error:
        Display().warning(f"The index of the reports is not up to date. {error}")


def newest_audits(folder: Path) -> list[Path]:
    """In and around `folder`, the newest first."""
    root = _root_of(folder)
    return [root / name for name, _ in _files(root, (AUDIT,))]


def _root_of(folder: Path) -> Path:
    """What lies around a folder that the user has chosen is not ours."""
    return folder.parent if folder.parent.name == REPORTS else folder


def _is_the_users(page: Path) -> bool:
    with contextlib.suppress(FileNotFoundError), page.open("rb") as file:
        return _MARK.encode() not in file.read(1000)
    return False


def _files(root: Path, kinds: tuple[str, ...]) -> list[tuple[str, os.stat_result]]:
    """By their paths within `root`, the newest first. Plain strings, as pathlib costs more than the disk here."""

    def within(folder: str) -> Iterator[str]:
        with contextlib.suppress(OSError):
            yield from (f"{folder}{name}/" for name in os.listdir(f"{root}/{folder}"))

    folders = ["", *(within("") if root.name == REPORTS else ())]
    folders += [earlier for folder in folders for earlier in within(f"{folder}earlier/")]
    found = []
    for name in (folder + kind for folder in folders for kind in kinds):
        with contextlib.suppress(OSError):
            found.append((name, os.stat(f"{root}/{name}")))
    return sorted(found, key=lambda file: file[1].st_mtime_ns, reverse=True)


def _entries(root: Path, files: list[tuple[str, os.stat_result]], deadline: float) -> list[Entry]:
    known, read, unread = _known(root), {}, []
    for place, (name, stat) in enumerate(files):
        key = f"{stat.st_mtime_ns} {stat.st_size} {name}"
        if key in known:
            read[key] = known[key]
        elif not place or time.monotonic() < deadline:
            read[key] = _read(root, name, stat)
        else:
            unread.append(_by_name(name, stat))
    if read != known:
        write_atomically(root / _KNOWN, records.encode({"files": read}))
    return [*read.values(), *unread]


def _known(root: Path) -> dict[str, Entry]:
    with contextlib.suppress(MaintenanceError, AttributeError, KeyError, TypeError):
        return {key: Entry(*map(str, row)) for key, row in read_record(root / _KNOWN, _KNOWN)["files"].items()}
    return {}


def _by_name(name: str, stat: os.stat_result) -> Entry:
    folder, _, file = name.rpartition("/")
    link = quote(os.fsencode(f"./{name.removesuffix('.json')}.html"))
    moment = datetime.fromtimestamp(stat.st_mtime, UTC)
    return Entry(_in_utc(moment), "Audit" if file == AUDIT else "Report", folder or file, "", "", "", link)


def _read(root: Path, name: str, stat: os.stat_result) -> Entry:
    entry, report = _by_name(name, stat), {}
    with contextlib.suppress(MaintenanceError):
        report = read_record(root / name, name)
    if not fits(report, _SHAPE):
        return entry._replace(outcomes="It is damaged, or from a newer release.", tone="warning")
    states = Counter(map(state_of, report.get("hosts") or ()))
    is_open = states.keys() & {*NEED_ATTENTION, *UNDER_WAY}
    return entry._replace(
        time=_in_utc(datetime.fromisoformat(report["written"])) if report.get("written") else entry.time,
        title=report.get("title") or entry.title,
        id=report["id"],
        by=report.get("by") or listing(run_by(report)),
        outcomes=", ".join(f"{count} {state.replace('_', ' ')}" for state, count in states.most_common()),
        tone="bad" if states.keys() & set(BAD) else "warning" if is_open else "good",
    )


def _in_utc(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S")
