"""Windows as an iCalendar file (RFC 5545)."""

from __future__ import annotations

import hashlib
import itertools
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from .window import Window

HORIZON = timedelta(days=366)
MOST_EVENTS = 1000
_LINE = 75
_EPOCH = datetime(2020, 1, 1, tzinfo=UTC)
# A calendar must have a component, and this one shows nothing.
_NO_EVENTS = (
    "BEGIN:VTIMEZONE",
    "TZID:UTC",
    "BEGIN:STANDARD",
    "DTSTART:19700101T000000",
    "TZOFFSETFROM:+0000",
    "TZOFFSETTO:+0000",
    "END:STANDARD",
    "END:VTIMEZONE",
)


def calendar(windows: list[Window], since: datetime) -> str:
    """An event in UTC for each occurrence: calendars differ on skipped hours and know nothing of freezes."""
    lines = ["BEGIN:VCALENDAR", "VERSION:2.0", "PRODID:-//edgeops.maintenance//EN"]
    lines += [line for window in windows for line in _events(window, since)] or _NO_EVENTS
    return "".join(_folded(line) for line in [*lines, "END:VCALENDAR"])


def _events(window: Window, since: datetime) -> Iterator[str]:
    repeats = bool(window.schedule.repeat)
    items = [f"{kind}: {', '.join(names)}" for kind, names in window.items.items() if names]
    description = "\n".join(filter(None, [window.settings.get("description"), *items]))
    spans = itertools.islice(window.schedule.occurrences(since if repeats else None), MOST_EVENTS)
    for number, span in enumerate(spans):
        if number and span.start > since + HORIZON:
            return
        # A single window keeps its UID when it is moved.
        uid = hashlib.sha256(window.id.encode()).hexdigest()[:20] + (f"-{_utc(span.start)}" if repeats else "")
        yield from ("BEGIN:VEVENT", f"UID:{uid}@edgeops.maintenance", f"SEQUENCE:{_revision(window)}")
        yield f"DTSTAMP:{_utc(datetime.fromisoformat(window.log[-1]['time']) if window.log else since)}"
        yield from (f"DTSTART:{_utc(span.start)}", f"DTEND:{_utc(span.end)}", f"SUMMARY:{_text(window.name)}")
        yield from (f"DESCRIPTION:{_text(description)}", "END:VEVENT")


def _revision(window: Window) -> int:
    """Grows with each change. Each adds to the log, and a log that begins anew does so at a later second."""
    if not window.log:
        return 0
    return max((datetime.fromisoformat(window.log[0]["time"]) - _EPOCH) // timedelta(seconds=1), 0) + len(window.log)


def _utc(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y%m%dT%H%M%SZ}"


def _text(text: str) -> str:
    escaped = "\\n".join(re.sub(r"([\\;,])", r"\\\1", text).splitlines())
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f]", " ", escaped)


def _folded(line: str) -> str:
    """At most 75 octets a line, and no character cut in two."""
    folded, room = [], _LINE
    for character in line:
        if (size := len(character.encode(errors="replace"))) > room:
            folded.append("\r\n ")
            room = _LINE - 1
        folded.append(character)
        room -= size
    return "".join(folded) + "\r\n"
