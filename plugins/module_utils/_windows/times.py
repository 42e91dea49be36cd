"""Times, zones, dates and lengths as people type them, and as YAML and surveys deliver them."""

from __future__ import annotations

import re
import unicodedata
import warnings
import zoneinfo
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import Any

from .._core.data import listing, nearest
from .._core.errors import MaintenanceError, MissingLibrary

try:
    from dateutil import parser

    INSTALLED = True
except ImportError:
    INSTALLED = False

YEARS = range(2000, 2200)
LONGEST = timedelta(days=366)

_DASHES = str.maketrans(dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-") | dict.fromkeys("\ufeff\u200b"))
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([+-])(\d{1,2})(?::?([0-5]\d))?", re.I)
_ZONE_AT_END = re.compile(
    r"[ \[(]+([a-z]+(?:/[\w+-]+){1,2})[\])]?$|(?<![a-z])((?:UTC|GMT) ?[+-][\d:]+|UTC|GMT|Z)\)?$", re.I
)
_NUMERIC_DATE = re.compile(r"(?<![\d:./-])(\d{1,2})([./-]) ?(\d{1,2})\2 ?(\d{4}|\d{2})(?![\d:])")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "week", "weeks"), 604800),
}


@dataclass(frozen=True)
class Typed:
    """A time with whatever its text left out."""

    option: str
    text: str
    day: date | None
    clock: time
    zone: tzinfo | None

    def refused(self, cause: str) -> MaintenanceError:
        return _refused(self.option, self.text, cause)


def tidy(value: Any) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(value)).translate(_DASHES).split())


def zone_named(value: Any, option: str = "timezone") -> tzinfo:
    name = tidy(value)
    if name.upper() in ("UTC", "GMT", "Z", "ETC/UTC"):
        return UTC
    if (match := _OFFSET.fullmatch(name)) and int(match[2]) <= 14:
        return timezone(timedelta(hours=int(match[2]), minutes=int(match[3] or 0)) * int(f"{match[1]}1"))
    if re.fullmatch(r"[A-Za-z]{1,3}[SD]T", name.upper()):
        raise _refused(option, name, "that abbreviation is ambiguous. Give a zone such as America/New_York")
    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        known = zoneinfo.available_timezones()
    if not known:
        raise _refused(option, name, "this machine has no time zone data. Install Python's tzdata, or use UTC")
    wanted = name.lower().replace(" ", "_")
    if same := [zone for zone in known if zone.lower() == wanted]:
        return zoneinfo.ZoneInfo(same[0])
    hints = sorted(zone for zone in known if zone.lower().endswith(f"/{wanted}")) or nearest(wanted[:60], known)
    raise _refused(option, name, f"no such time zone exists. The nearest are: {listing(hints)}")


def zone_name(zone: tzinfo) -> str:
    """Text that `zone_named` reads back."""
    return str(zone) if isinstance(zone, zoneinfo.ZoneInfo) else str(timezone(zone.utcoffset(None) or timedelta()))


def read_time(value: Any, option: str) -> Typed:
    text = tidy(value)
    if isinstance(value, (bool, list, dict)) or len(text) > 100:
        raise _refused(option, text, "that is not a time. Write it as 2027-03-14 22:00")
    if text.lower() == "now":
        now = datetime.now(UTC).replace(microsecond=0)
        return Typed(option, text, now.date(), now.time(), UTC)
    if re.fullmatch(r"\d{10}(\.\d+)?", text):
        moment = datetime.fromtimestamp(int(float(text)), UTC)
        return Typed(option, text, moment.date(), moment.time(), UTC)
    if re.fullmatch(r"\d{1,7}", text):
        return Typed(option, text, None, _unquoted_clock(value, option), None)
    rest, zone = text, None
    if match := _ZONE_AT_END.search(text):
        rest, zone = text[: match.start()].rstrip(" ("), zone_named(match[1] or match[2], option)
    day, clock, offset = _parsed(rest, option, text)
    if day and day.year not in YEARS:
        raise _refused(option, text, f"its year is not from {YEARS[0]} to {YEARS[-1]}. Check it")
    if offset and zone and day:
        moment = datetime.combine(day, clock, offset).astimezone(zone)
        return Typed(option, text, moment.date(), moment.time(), zone)
    return Typed(option, text, day, clock, zone or offset)


def read_date(value: Any, option: str) -> date:
    typed = read_time(value, option)
    if typed.day is None or typed.clock != time():
        raise typed.refused("that is not a whole day. Write it as 2027-12-24")
    return typed.day


def read_instant(value: Any, option: str, zone: tzinfo | None) -> datetime:
    typed = read_time(value, option)
    if typed.day is None:
        raise typed.refused("it has no date. Write it as 2027-03-14 22:00")
    if not (zone := zone or typed.zone):
        raise no_zone(typed)
    return instant(wall_time(typed, typed.day, zone, once=True), zone)


def no_zone(typed: Typed) -> MaintenanceError:
    return typed.refused("it has no time zone. Set timezone, such as Europe/Berlin, or add an offset such as +01:00")


def wall_time(typed: Typed, day: date, zone: tzinfo, *, once: bool) -> datetime:
    """What the clocks of `zone` show then. A time that is meant `once` may not be one that they show twice."""
    wall, own = datetime.combine(day, typed.clock), typed.zone or zone
    first, second = (wall.replace(tzinfo=own, fold=fold) for fold in (0, 1))
    if once and first.timestamp() < second.timestamp() and not wall.fold:
        offsets = " or ".join(moment.isoformat()[-6:] for moment in (first, second))
        raise typed.refused(f"it is ambiguous, as the clocks of {own} show it twice that night. Add {offsets}")
    return wall if own == zone else instant(wall, own).astimezone(zone).replace(tzinfo=None)


def instant(wall: datetime, zone: tzinfo) -> datetime:
    """In UTC. A time that the clocks skip is the moment at which they jump."""
    while (moment := wall.replace(tzinfo=zone).astimezone(UTC)).astimezone(zone).replace(tzinfo=None) != wall:
        wall = wall.replace(second=0) + timedelta(minutes=1)
    return moment


def read_length(value: Any, option: str) -> timedelta:
    text = tidy(value)
    spelled = text.lower()[:100]
    if re.fullmatch(r"p(\d+[wd])*(t(\d+[hms])+)?", spelled):
        spelled = spelled[1:].replace("t", "")
    if re.fullmatch(r"\d+(\.0+|\.\d\d?)?", spelled):
        seconds = float(spelled)
    elif match := re.fullmatch(r"(\d+)[:h]([0-5]\d)(?::([0-5]\d))?", spelled):
        seconds = int(match[1]) * 3600 + int(match[2]) * 60 + int(match[3] or 0)
    else:
        part = re.compile(r"(\d+(?:[.,]\d\d?)?) ?([a-z]+)(?:,? and |,? |$|(?=\d))")
        parts = part.findall(spelled)
        if not parts or part.sub("", spelled) or any(unit not in _UNITS for _, unit in parts):
            raise _refused(option, text, "that is not a length of time. Write it as 2h30m, or in seconds")
        seconds = sum(float(number.replace(",", ".")) * _UNITS[unit] for number, unit in parts)
    if not 1 <= seconds <= LONGEST.total_seconds():
        raise _refused(option, text, f"it must be from one second to {LONGEST.days} days")
    return timedelta(seconds=round(seconds))


def _unquoted_clock(value: Any, option: str) -> time:
    """YAML reads 21:30 as the number 1290, and 21:30:00 as 77400."""
    if isinstance(value, int) and 60 <= value <= 1440:
        return time(value // 60 % 24, value % 60)
    if isinstance(value, int) and 3600 <= value <= 86400:
        return time(value // 3600 % 24, value // 60 % 60, value % 60)
    raise _refused(option, str(value), 'a bare number is ambiguous. Write it as "22:00", with the quotes')


def _parsed(rest: str, option: str, text: str) -> tuple[date | None, time, tzinfo | None]:
    if not INSTALLED:
        raise MissingLibrary("python-dateutil")
    if match := _NUMERIC_DATE.search(rest):
        first, second = int(match[1]), int(match[3])
        if len(match[4]) == 2 or (first != second and max(first, second) <= 12):
            raise _refused(option, text, "the order of day, month and year is ambiguous. Write it as YYYY-MM-DD")
        rest = rest.replace(match[0], f"{match[4]}-{min(first, second):02}-{max(first, second):02}")
    rest = re.sub(r"(?i)\b(?:12(?::00)? ?)?noon\b", "12:00", rest)
    rest = re.sub(r"(?i)(?<![\d.:-])(\d{1,2})\.([0-5]\d)(?= ?(?:[ap]m)?$)", r"\1:\2", rest)
    rest, midnights = re.subn(r"(?<![\d:+-])24:00(?::00)?", "00:00", rest)
    if (match := re.search(r"(?<![A-Za-z])(?!AM|PM)[A-Z]{1,4}T\)?$", rest)) and match[0] not in ("OCT", "SAT", "SEPT"):
        raise _refused(option, text, f"{match[0]} is ambiguous. Set timezone to a name such as America/New_York")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            # What differs between two defaults was not in the text.
            one, other = (parser.parse(rest, default=datetime(*day)) for day in ((2004, 1, 1), (2008, 3, 3)))
        offset = one.utcoffset()
    except (ValueError, OverflowError, ArithmeticError, Warning):
        raise _refused(option, text, "that is not a real date and time. Write it as 2027-03-14 22:00") from None
    zone = None if offset is None else timezone(offset)
    weekday = next((n for n, name in enumerate(_WEEKDAYS) if re.search(rf"\b{name}", rest.lower())), None)
    if one.date() != other.date() or not re.search(r"\d{4}", rest):
        if weekday is not None or (one.date(), other.date()) != (date(2004, 1, 1), date(2008, 3, 3)):
            raise _refused(option, text, "its date is incomplete. Give the year, month and day; weekdays go in repeat")
        return None, one.time().replace(microsecond=0), zone
    if weekday not in (None, one.weekday()):
        raise _refused(option, text, f"that date is a {one:%A}. Correct the date or the weekday")
    return one.date() + timedelta(days=midnights), one.time().replace(microsecond=0), zone


def _refused(option: str, text: str, cause: str) -> MaintenanceError:
    return MaintenanceError(f"{option} is {text[:100]!r}: {cause}.")
