"""When a window is open. Every span is half-open: its start is inside, its end is not."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import NamedTuple

from .._core.data import Json
from .._core.errors import MaintenanceError
from . import recurrence, times

SCHEDULE_OPTIONS: Json = {
    "start": {"type": "raw"},
    "end": {"type": "raw"},
    "duration": {"type": "raw"},
    "timezone": {"type": "str"},
    "repeat": {"type": "str"},
    "freeze": {"type": "raw"},
}
# Where a rule begins whose start is only a time of day.
_LONG_AGO = date(2020, 1, 1)


class Span(NamedTuple):
    start: datetime
    end: datetime

    def overlaps(self, other: Span) -> bool:
        return self.start < other.end and other.start < self.end

    def as_record(self) -> list[str]:
        return [moment.astimezone(UTC).isoformat() for moment in self]

    @classmethod
    def read(cls, record: list[str]) -> Span:
        return cls(*map(datetime.fromisoformat, record))


@dataclass(frozen=True)
class Schedule:
    zone: tzinfo
    # On the clocks of `zone`. An `end` keeps its time of day across a change of the clocks; a `duration` its length.
    start: datetime
    end: datetime | None
    duration: timedelta | None
    repeat: str = ""
    freeze: tuple[tuple[date, date], ...] = ()
    # One occurrence that was extended, or ended early.
    exception: Span | None = None
    # False for "now, for an hour", which is kept in UTC although nobody has said that later times are meant so.
    zoned: bool = True

    def occurrences(self, after: datetime | None = None, *, frozen: bool = False) -> Iterator[Span]:
        """Those that end later than `after`. With `frozen`, the ones that a freeze removes instead."""
        length = self.duration or (self.end or self.start) - self.start
        skip_before = datetime.min
        if after:
            earliest = min(after - length, self.exception.start) if self.exception else after - length
            skip_before = earliest.replace(tzinfo=None) - timedelta(days=2)
        previous = None
        for wall in recurrence.starts(self.repeat, self.start) if self.repeat else [self.start]:
            if wall.year > times.YEARS[-1]:
                return
            if wall < skip_before or frozen != any(first <= wall.date() < last for first, last in self.freeze):
                continue
            span = self.span_from(wall)
            if self.exception and self.exception.start == span.start:
                span = self.exception
            if span.start != previous and (after is None or span.end > after):
                yield span
            previous = span.start

    def span_from(self, wall: datetime) -> Span:
        start = times.instant(wall, self.zone)
        if self.end is None:
            return Span(start, start + (self.duration or timedelta()))
        end = times.instant(self.end if wall == self.start else wall + (self.end - self.start), self.zone)
        # One that lies wholly in the hour that the clocks skip still runs.
        return Span(start, end if end > start else start + (self.end - self.start))

    def upcoming(self, moment: datetime) -> Span | None:
        """The occurrence that `moment` falls in, or else the next."""
        return next(self.occurrences(moment), None)

    def at(self, moment: datetime) -> Span | None:
        span = self.upcoming(moment)
        return span if span and span.start <= moment else None

    def overlaps(self, other: Span) -> bool:
        span = self.upcoming(other.start)
        return span is not None and span.overlaps(other)

    def local(self, moment: datetime) -> str:
        return moment.astimezone(self.zone).isoformat(timespec="seconds")

    def seen_from(self, zone: tzinfo) -> Schedule:
        """The same instants on other clocks."""

        def carried(wall: datetime) -> datetime:
            return times.instant(wall, self.zone).astimezone(zone).replace(tzinfo=None)

        return replace(self, zone=zone, start=carried(self.start), end=self.end and carried(self.end))

    def as_record(self) -> Json:
        return {
            "timezone": times.zone_name(self.zone),
            "start": self.start.isoformat(),
            "end": self.end and self.end.isoformat(),
            "folds": [self.start.fold, self.end.fold if self.end else 0],
            "duration": self.duration and int(self.duration.total_seconds()),
            "repeat": self.repeat,
            "freeze": [[day.isoformat() for day in days] for days in self.freeze],
            "exception": self.exception and self.exception.as_record(),
            "zoned": self.zoned,
        }

    @classmethod
    def read(cls, record: Json) -> Schedule:
        zone = times.zone_named(record["timezone"])
        return cls(
            zone,
            datetime.fromisoformat(record["start"]).replace(fold=record["folds"][0]),
            record["end"] and datetime.fromisoformat(record["end"]).replace(fold=record["folds"][1]),
            record["duration"] and timedelta(seconds=record["duration"]),
            record["repeat"] and recurrence.read_rule(record["repeat"], zone),
            tuple((date.fromisoformat(first), date.fromisoformat(last)) for first, last in record["freeze"]),
            record["exception"] and Span.read(record["exception"]),
            record["zoned"],
        )


def schedule_from(options: Json, stored: Schedule | None = None, running: Span | None = None) -> Schedule:
    """The options laid over the stored schedule. `running` is the occurrence that has been started."""
    given = {name: options[name] for name in SCHEDULE_OPTIONS if options.get(name) is not None}
    if given.keys() >= {"end", "duration"}:
        raise MaintenanceError("Both end and duration are set. Give one of them.")
    if not stored and not given.keys() & {"end", "duration"}:
        raise MaintenanceError("The window has no end. Set end or duration.")
    typed = {name: times.read_time(given[name], name) for name in ("start", "end") if name in given}
    if not stored:
        typed.setdefault("start", times.read_time("now", "start"))
    named = _zone(given, typed.values(), stored)
    zone = named or UTC
    if stored and not stored.repeat and (typed or running or not stored.zoned):
        # A zone that comes with a new time is that time's. It does not move the other one.
        stored = stored if zone == stored.zone else stored.seen_from(zone)
    repeat = stored.repeat if stored else ""
    if "repeat" in given:
        repeat = (
            "" if given["repeat"].strip().lower() in ("never", "none") else recurrence.read_rule(given["repeat"], zone)
        )
    # A stored window with such a rule must still be read, and ended if it is running.
    if repeat and not running:
        recurrence.check_weekdays(repeat)
    start = _start(typed["start"], zone, repeat, stored) if "start" in typed or not stored else stored.start
    freeze = recurrence.read_freeze(given["freeze"]) if "freeze" in given else stored.freeze if stored else ()
    schedule = Schedule(zone, start, None, None, repeat, freeze, zoned=bool(named))
    if "end" in typed:
        schedule = replace(schedule, end=_end(typed["end"], start, zone, once=not repeat))
    elif "duration" in given:
        schedule = replace(schedule, duration=times.read_length(given["duration"], "duration"))
    elif stored:
        # A start that moves takes the end along, where the old end no longer makes sense.
        moves = stored.end is not None and start != stored.start and (bool(repeat) or stored.end <= start)
        end = stored.end + (start - stored.start) if stored.end and moves else stored.end
        schedule = replace(schedule, end=end, duration=stored.duration)
    if stored and (zone, start, repeat) == (stored.zone, stored.start, stored.repeat):
        if (schedule.end, schedule.duration) == (stored.end, stored.duration):
            return replace(schedule, exception=stored.exception)
        if running and repeat and schedule.end and typed["end"].day:
            # A date can only mean the occurrence that is running.
            span = _checked(Span(running.start, times.instant(schedule.end, zone)), schedule)
            return replace(stored, freeze=freeze, exception=span)
    _check(schedule)
    return schedule


def _zone(given: Json, typed: Iterable[times.Typed], stored: Schedule | None) -> tzinfo | None:
    if "timezone" in given:
        return times.zone_named(given["timezone"])
    if stored and stored.zoned:
        return stored.zone
    # "now" is the same everywhere, so it says nothing of the zone that another time is meant in.
    spoken = [one for one in typed if one.text.lower() != "now"]
    zone = next((one.zone for one in spoken if one.zone), None)
    if spoken and not zone:
        raise times.no_zone(spoken[0])
    return zone


def _start(typed: times.Typed, zone: tzinfo, repeat: str, stored: Schedule | None) -> datetime:
    if typed.day:
        return times.wall_time(typed, typed.day, zone, once=not repeat)
    if typed.zone not in (None, zone):
        raise typed.refused(f"a time of day cannot be carried over to {zone}. Leave its zone out, or add a date")
    if stored:
        return times.wall_time(typed, stored.start.date(), zone, once=not repeat)
    if not repeat or recurrence.needs_first_day(repeat):
        raise typed.refused("it has no date. Give the first day too, as in 2027-03-14 22:00")
    return times.wall_time(typed, _LONG_AGO, zone, once=False)


def _end(typed: times.Typed, start: datetime, zone: tzinfo, *, once: bool) -> datetime:
    if typed.day:
        return times.wall_time(typed, typed.day, zone, once=once)
    local = times.instant(start, zone).astimezone(typed.zone) if typed.zone else start
    overnight = typed.clock <= local.time()
    return times.wall_time(typed, local.date() + timedelta(days=overnight), zone, once=once)


def _checked(span: Span, schedule: Schedule) -> Span:
    start, end = map(schedule.local, span)
    if span.end <= span.start:
        raise MaintenanceError(f"The window's end, {end}, is not after its start, {start}. Correct one of them.")
    if span.end - span.start > times.LONGEST:
        raise MaintenanceError(f"From {start} to {end} is over {times.LONGEST.days} days. Check the years.")
    return span


def _check(schedule: Schedule) -> None:
    _checked(schedule.span_from(schedule.start), schedule)
    if not schedule.repeat:
        return
    length = schedule.duration or (schedule.end or schedule.start) - schedule.start
    try:
        walls = list(itertools.islice(recurrence.starts(schedule.repeat, schedule.start), 20))
    except ValueError:
        walls = []
    if not walls:
        raise MaintenanceError(f"repeat is {schedule.repeat!r}: nothing matches it after the start. Check both.")
    if any(later - earlier < length for earlier, later in itertools.pairwise(walls)):
        raise MaintenanceError(
            f"Each occurrence lasts {length}, and so runs into the next. "
            "Give the end of the first occurrence as end, and the end of the series as UNTIL in repeat."
        )
