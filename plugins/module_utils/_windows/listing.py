"""The windows of a store, as seen at one moment."""

from __future__ import annotations

from datetime import UTC, datetime

from .._core.data import Json
from .._core.errors import Finding
from .._core.run import Run
from . import ical, times
from .definitions import as_defined, begins_with_a_run, find_records, gives_end
from .store.base import Store
from .store.choice import open_store
from .window import Window, checked_name


def describe(options: Json, run: Run) -> Json:
    store = open_store(options, run)
    if not options.get("name"):
        windows = store.readable_windows()
    elif not (windows := store.named(checked_name(options["name"]))):
        remedy = "Nothing is open under that name."
        run.caution(Finding("unknown_window", "Store", str(store.unknown(options["name"])), remedy))
    zones = {window.schedule.zone if window.schedule.zoned else None for window in windows}
    zone = (
        times.zone_named(options["timezone"]) if options.get("timezone") else zones.pop() if len(zones) == 1 else None
    )
    at = datetime.now(UTC) if options.get("at") is None else times.read_instant(options["at"], "at", zone)
    views = [{**window.view(at), "services": window.services, "log": window.log} for window in windows]
    return {"windows": views, "open": any(view["open"] for view in views), "icalendar": ical.calendar(windows, at)}


def windows_of_site(options: Json, hosts: list[str], store: Store) -> list[Window]:
    """The window as these hosts define it, and any record of its name that they have left open."""
    records = find_records(options, hosts, store)
    left_open = records.left_open_by(hosts)
    if not (records.own or records.base or gives_end(options)):
        return left_open
    window = as_defined(options, records, store)
    # One that begins whenever a run does would always be open.
    if begins_with_a_run(options):
        return [records.own, *left_open] if records.own else left_open
    return [window, *left_open]
