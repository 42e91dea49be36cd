"""The schedule by which mef_eline enables and disables a circuit, whatever a window has done to it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from .._core.data import Json
from .._core.errors import Finding, MissingLibrary
from .circuit import Circuit
from .plan import LEAVE, WARN, Step
from .routes import Router
from .saved import Saved
from .topology import Outage

_MOMENT = timedelta(microseconds=1)


@dataclass(frozen=True, order=True, slots=True)
class Event:
    time: datetime
    enables: bool

    def __str__(self) -> str:
        return f"{'enables' if self.enables else 'disables'} it at {self.time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


class Timetable:
    def __init__(self, entries: Iterable[Json]) -> None:
        read = [_read(entry) for entry in entries]
        self.readable = None not in read
        self._entries = [entry for entry in read if entry]

    def first_of_each(self, start: datetime, end: datetime) -> list[Event]:
        """The first time from `start` to `end` that each entry is due."""
        due = ((trigger.get_next_fire_time(None, start), enables) for trigger, enables in self._entries)
        return sorted(Event(time, enables) for time, enables in due if time and start <= time <= end)

    def last(self, start: datetime, end: datetime) -> Event | None:
        """By halving, as an entry may be due every minute of a long window."""
        last = None
        while events := self.first_of_each(start, end):
            last = events[-1]
            middle = last.time + _MOMENT + (end - last.time) / 2
            start, end = (middle, end) if self.first_of_each(middle, end) else (last.time + _MOMENT, middle - _MOMENT)
        return last and self.first_of_each(last.time, last.time)[-1]


def foreseen(
    steps: list[Step], circuits: Iterable[Circuit], outage: Outage, router: Router, start: datetime, end: datetime
) -> tuple[list[Step], list[Finding]]:
    """The steps with what is due from `start` to `end`, and a caution for each circuit that the items hit then."""
    by_id, cautions = {step.circuit.id: step for step in steps}, []
    for circuit in circuits:
        step = by_id.get(circuit.id)
        if not (circuit.schedule and (step or _would_cross(circuit, outage, router))):
            continue
        timetable = Timetable(circuit.schedule)
        if not timetable.readable:
            message, remedy = "Its schedule cannot be read.", "Check in Kytos whether it is due during the window."
            cautions.append(Finding("scheduled_circuit", circuit.label, message, remedy))
        if not (events := timetable.first_of_each(start, end)):
            continue
        due = f"schedule {' and '.join(map(str, events))}"
        remedy = "Kytos does so in spite of the window. Tell its owner, or choose another time."
        cautions.append(Finding("scheduled_circuit", circuit.label, f"Its {due}, during the window.", remedy))
        if not circuit.enabled and any(event.enables for event in events) and (not step or step.action == WARN):
            reason = f"its {due}, while its route is under maintenance"
            by_id[circuit.id] = replace(step or Step(circuit, WARN, LEAVE, (), ""), reason=reason, scheduled=True)
    return list(by_id.values()), cautions


def followed(
    saved: Mapping[str, Saved], circuits: Mapping[str, Circuit], started: datetime, now: datetime
) -> dict[str, Saved]:
    """The setups, with what a schedule has done since each was saved. `started` serves for older records."""
    setups = dict(saved)
    for circuit_id, kept in saved.items():
        if (circuit := circuits.get(circuit_id)) and circuit.schedule:
            last = Timetable(circuit.schedule).last(datetime.fromisoformat(kept.since) if kept.since else started, now)
            # Otherwise someone has overruled the schedule since.
            if last and last.enables == circuit.enabled:
                setups[circuit_id] = replace(kept, enabled=circuit.enabled, our_enabled=(circuit.enabled,))
    return setups


def _would_cross(circuit: Circuit, outage: Outage, router: Router) -> bool:
    """A dynamic circuit has no route while it is disabled."""
    if circuit.enabled or circuit.static:
        return False
    return outage.cuts(router.route(circuit.ends, circuit.constraints) or ())


def _read(entry: Json) -> tuple[Any, bool] | None:
    """With mef_eline's own library, whose cron is unusual: weekday 0 is Monday, and both kinds of day must match."""
    try:
        # Imported here, as few circuits have a schedule.
        from apscheduler.triggers.cron import CronTrigger
        from apscheduler.triggers.date import DateTrigger
    except ImportError:
        raise MissingLibrary("APScheduler") from None
    try:
        enables = {"create": True, "remove": False}[entry.get("action", "create")]
        if entry.get("date"):
            return DateTrigger(entry["date"], UTC), enables
        return CronTrigger.from_crontab(entry["frequency"], UTC), enables
    except (KeyError, TypeError, ValueError, AttributeError):
        return None
