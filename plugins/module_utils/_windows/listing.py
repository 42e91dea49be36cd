"""The windows of a store, as seen at one moment."""

from __future__ import annotations

from datetime import UTC, datetime

from .._core.data import Json
from .._core.errors import Finding
from .._core.run import Run
from . import ical, times
from .store.choice import open_store
from .window import checked_name


def describe(options: Json, run: Run) -> Json:
    store = open_store(options, run)
    if not options.get("name"):
        windows = store.readable_windows()
    elif window := store.window(checked_name(options["name"])):
        windows = [window]
    else:
        windows = []
        remedy = "Nothing is open under that name."
        run.caution(Finding("unknown_window", "Store", str(store.unknown(options["name"])), remedy))
    zones = {window.schedule.zone if window.schedule.zoned else None for window in windows}
    zone = (
        times.zone_named(options["timezone"]) if options.get("timezone") else zones.pop() if len(zones) == 1 else None
    )
    at = datetime.now(UTC) if options.get("at") is None else times.read_instant(options["at"], "at", zone)
    views = [{**window.view(at), "services": window.services, "log": window.log} for window in windows]
    return {"windows": views, "open": any(view["open"] for view in views), "icalendar": ical.calendar(windows, at)}
