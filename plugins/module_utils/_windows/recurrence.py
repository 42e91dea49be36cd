"""The days on which a window repeats, and those on which it may not start."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Any

from .._core.errors import MaintenanceError, MissingLibrary
from . import times

try:
    from dateutil.rrule import rrulestr

    INSTALLED = True
except ImportError:
    INSTALLED = False

MOST_FREEZES = 1000

_FREQUENCIES = ("HOURLY", "DAILY", "WEEKLY", "MONTHLY", "YEARLY")
_WORDS = {
    **{word: f"FREQ={word}" for word in _FREQUENCIES},
    "WEEKDAYS": "FREQ=WEEKLY;BYDAY=MO,TU,WE,TH,FR",
    "WEEKENDS": "FREQ=WEEKLY;BYDAY=SA,SU",
}
_RANGE = re.compile(r" ?\.\. ?| (?:to|until|-) |(?<=-\d\d)/(?=\d{4}-)")


def read_rule(value: str, zone: tzinfo) -> str:
    """An RRULE in one spelling, with UNTIL on the clocks of `zone`."""
    text = times.tidy(value).upper().replace(" ", "").removeprefix("RRULE:")
    if "DTSTART" in text:
        raise _refused(value, "it holds a DTSTART. Give the RRULE alone, and the first occurrence as start")
    pairs = [part.partition("=")[::2] for part in _WORDS.get(text, text).split(";") if part]
    parts = dict(pairs)
    if parts.get("FREQ") not in _FREQUENCIES or len(parts) < len(pairs) or len(text) > 1000:
        raise _refused(value, "that is not a rule from HOURLY to YEARLY. Write it as FREQ=WEEKLY;BYDAY=SA,SU")
    if not all(re.fullmatch(r"[1-9]\d{0,5}", parts.get(key, "1")) for key in ("INTERVAL", "COUNT")):
        raise _refused(value, "INTERVAL and COUNT are whole numbers from 1. Correct it")
    if parts.keys() & {"BYSECOND", "BYEASTER"} or parts.keys() >= {"COUNT", "UNTIL"}:
        raise _refused(value, "BYSECOND, BYEASTER, and COUNT together with UNTIL are not supported. Remove it")
    if "UNTIL" in parts:
        typed = times.read_time(parts["UNTIL"], "UNTIL in repeat")
        if typed.day is None:
            raise typed.refused("it has no date. Write it as 20271231")
        last = times.wall_time(typed, typed.day, zone, once=False)
        parts["UNTIL"] = f"{last if 'T' in parts['UNTIL'] else datetime.combine(typed.day, time.max):%Y%m%dT%H%M%S}"
    endless = _spelled({key: part for key, part in parts.items() if key not in ("COUNT", "UNTIL", "INTERVAL")})
    try:
        # The library searches up to the year 9999 for a day that never comes, so it is asked near that year.
        possible = next(starts(endless, datetime(9968, 1, 1)), None)
    except (ValueError, TypeError, KeyError, IndexError) as error:
        raise _refused(value, f"{error}. Write it as FREQ=WEEKLY;BYDAY=SA,SU") from None
    if possible is None:
        check_weekdays(endless)
        raise _refused(value, "no day ever matches it. Check its BY parts")
    return _spelled(parts)


def parts_of(rule: str) -> dict[str, str]:
    return dict(part.partition("=")[::2] for part in rule.split(";"))


def needs_first_day(rule: str) -> bool:
    parts = parts_of(rule)
    names_days = parts["FREQ"] in ("HOURLY", "DAILY") or bool(parts.keys() & {"BYDAY", "BYMONTHDAY", "BYYEARDAY"})
    return not names_days or "COUNT" in parts or parts.get("INTERVAL", "1") != "1"


def starts(rule: str, first: datetime) -> Iterator[datetime]:
    """Wall-clock times, each from the rule itself, so that none drifts."""
    if not INSTALLED:
        raise MissingLibrary("python-dateutil")
    return iter(rrulestr(_with_numbered_weekdays(rule), dtstart=first))


def check_weekdays(rule: str) -> None:
    """dateutil would drop a number that RFC 5545 does not allow, and so open the window every week."""
    parts = parts_of(rule)
    numbered = [day for day in parts.get("BYDAY", "").split(",") if re.search(r"\d", day)]
    if numbered and (parts["FREQ"] not in ("MONTHLY", "YEARLY") or "BYWEEKNO" in parts):
        cause = f"{numbered[0]} counts the weekdays of a month or a year"
        raise _refused(rule, f"{cause}. Write it as FREQ=MONTHLY;BYDAY={numbered[0]}, or leave the number out")


def _with_numbered_weekdays(rule: str) -> str:
    """A list of weekdays is a union, but dateutil intersects the plain ones with the numbered ones."""
    parts = parts_of(rule)
    days = parts.get("BYDAY", "").split(",")
    plain, numbered = [day for day in days if day.isalpha()], [day for day in days if not day.isalpha()]
    if not (plain and numbered):
        return rule
    # The last one is counted from the end, as dateutil fails on a number that lies beyond the year.
    most = 52 if parts["FREQ"] == "YEARLY" and "BYMONTH" not in parts else 4
    numbered += [f"{number}{day}" for day in plain for number in (*range(1, most + 1), -1)]
    return _spelled(parts | {"BYDAY": ",".join(numbered)})


def read_freeze(value: Any) -> tuple[tuple[date, date], ...]:
    """Half-open ranges of days, from a list or from a survey's text."""
    entries = value if isinstance(value, list) else [value]
    pieces = list(itertools.islice((piece for entry in entries for piece in _pieces(entry)), MOST_FREEZES + 1))
    if len(pieces) > MOST_FREEZES:
        raise MaintenanceError(
            f"freeze has over {MOST_FREEZES} entries. Join them into ranges: 2027-12-20..2028-01-03."
        )
    ranges = set()
    for piece in pieces:
        days = [times.read_date(day, "freeze") for day in piece]
        if len(days) > 2 or (len(days) == 2 and days[1] <= days[0]):
            raise MaintenanceError(
                f"freeze has the range {'..'.join(map(str, days))}. Give its first day, then the first day after it."
            )
        ranges.add((days[0], days[1] if len(days) == 2 else days[0] + timedelta(days=1)))
    return tuple(sorted(ranges))


def _pieces(entry: Any) -> Iterator[list[Any]]:
    if isinstance(entry, dict):
        if entry.keys() != {"start", "end"}:
            raise MaintenanceError("A range in freeze has the keys start and end, and no others. Correct it.")
        yield [entry["start"], entry["end"]]
    elif entry is not None:
        # The comma of "Dec 24, 2027" parts nothing.
        for text in re.split(r"[;\r\n]|,(?! ?\d{4}(?![\d/-]))", str(entry)):
            if text := times.tidy(text):
                yield _RANGE.split(text)


def _spelled(parts: dict[str, str]) -> str:
    return ";".join(f"{key}={parts[key]}" for key in sorted(parts, key=lambda key: (key != "FREQ", key)))


def _refused(value: str, cause: str) -> MaintenanceError:
    return MaintenanceError(f"repeat is {value[:200]!r}: {cause}.")
