"""A window as it is stored: what was asked for, and how far it has come."""

from __future__ import annotations

import copy
import unicodedata
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime
from typing import TypedDict

from .._circuits.topology import KINDS
from .._clients import providers
from .._clients.alertmanager import checked_tenant
from .._clients.http import TLS_OPTIONS, checked_url
from .._clients.kytos import root_url
from .._core.data import Json, listing
from .._core.errors import Finding, MaintenanceError
from . import shape, times
from .options import confirmation, label_values, names
from .schedule import Schedule, Span, schedule_from

PHASES = ("scheduled", "starting", "started", "testing", "ending", "ended")
SCHEDULED, STARTING, STARTED, TESTING, ENDING, ENDED = PHASES
ITEM_KINDS = ("nodes", *KINDS)
WORKING, FAILED = "working", "failed"

# Remembered, so that a later task needs only the name. No credential is.
_SETTINGS = (
    *(f"{system}_{option}" for system in ("kytos", "alertmanager") for option in ("url", *TLS_OPTIONS)),
    "alertmanager_tenant",
    "description",
    "confirm_outage",
    "protected_services",
    "providers",
    "silence_labels",
    "silence_matchers",
    "silence_also",
    "test_circuits",
)
# The stored format. Format 1 lacks these fields.
FORMAT = 2
_SINCE_FORMAT_2: Json = {"variant": "", "definition": {}, "users": [], "shared_with": [], "node_groups": []}


@dataclass(frozen=True)
class Site:
    """Where the nodes that enter a window are."""

    # What alerts may call it.
    names: list[str]
    # The connection options of its cluster. None for plain hosts.
    cluster: Json | None


class NodeGroup(TypedDict):
    """Nodes of one site that share their silences."""

    site: str
    nodes: list[str]
    addresses: list[str]
    # The labels that keep the silences to the site, each with its values.
    scope: dict[str, list[str]]


@dataclass
class Window:
    name: str
    schedule: Schedule
    items: dict[str, list[str]]
    settings: Json
    phase: str = SCHEDULED
    # Tells apart the records of one name. See definitions.py.
    variant: str = ""
    # The definition of the run that made it. Empty if an operator did.
    definition: dict[str, str] = field(default_factory=dict)
    # The hosts that have entered it, and have not moved on to another definition.
    users: list[str] = field(default_factory=list)
    # The rest describes the occurrence that was started last.
    span: Span | None = None
    # Marks what we create in other systems for it.
    mark: str = ""
    started_at: str | None = None
    ended_at: str | None = None
    # How long Kytos and Alertmanager are to keep it, where work may run past its end.
    kept_until: str | None = None
    # The ids of its items, and of everything that they take down.
    ids: dict[str, list[str]] = field(default_factory=dict)
    reach: dict[str, list[str]] = field(default_factory=dict)
    # The hosts of maintain runs that are inside it, each with its node and state.
    workers: dict[str, Json] = field(default_factory=dict)
    # The digests of the definitions that agreed with it when their hosts entered.
    shared_with: list[str] = field(default_factory=list)
    node_groups: list[NodeGroup] = field(default_factory=list)
    # By name, the providers that may have been told, and whether they answered.
    told: dict[str, bool] = field(default_factory=dict)
    services: list[Json] = field(default_factory=list)
    log: list[Json] = field(default_factory=list)

    @property
    def label(self) -> str:
        return f"Window {self.name}"

    @property
    def id(self) -> str:
        """Unique in its store."""
        return f"{self.name} [{self.variant}]" if self.variant else self.name

    @property
    def active(self) -> bool:
        return self.phase not in (SCHEDULED, ENDED)

    @property
    def in_network(self) -> bool:
        return any(self.items[kind] for kind in KINDS)

    def with_settings(self, options: Json) -> Window:
        return replace(self, settings=settings_from(options, self.settings))

    def until(self) -> datetime:
        """When an active window's silences and its window in Kytos run out."""
        assert self.span
        return max(self.span.end, datetime.fromisoformat(self.kept_until)) if self.kept_until else self.span.end

    def is_out_during(self, span: Span, now: datetime) -> bool:
        """An active window keeps its items until someone ends it, even past its time."""
        return (self.active and span.start <= max(now, self.until())) or self.schedule.overlaps(span)

    def closed(self, now: datetime) -> Finding:
        schedule = self.schedule
        frozen = next(schedule.occurrences(now, frozen=True), None) if schedule.freeze else None
        cause = "This occurrence falls on a freeze date." if frozen and frozen.start <= now else "It is not open now."
        if upcoming := schedule.upcoming(now):
            remedy = f"Run it again at {schedule.local(upcoming.start)}, or move its start."
        else:
            remedy = "It has no future occurrence: give it a new start and end."
        return Finding("outside_window", self.label, cause, remedy)

    def as_record(self) -> Json:
        record = {item.name: getattr(self, item.name) for item in fields(self)}
        return {**record, "schedule": self.schedule.as_record(), "span": self.span and self.span.as_record()}

    @classmethod
    def read(cls, record: Json) -> Window:
        if record.get("format") == 1:
            record = copy.deepcopy(_SINCE_FORMAT_2) | record
        shape.check(record)
        known = {item.name: record[item.name] for item in fields(cls)}
        window = cls(**{**known, "schedule": Schedule.read(record["schedule"])})
        window.span = record["span"] and Span.read(record["span"])
        window.items = {kind: list(record["items"][kind]) for kind in ITEM_KINDS}
        if window.phase not in PHASES:
            raise ValueError(f"the phase {window.phase}")
        if window.active and not window.span:
            raise ValueError("it was started at no time")
        return window

    def view(self, moment: datetime) -> Json:
        """What modules return. `start` and `end` are those of the occurrence that matters at `moment`."""
        schedule = self.schedule
        upcoming = schedule.upcoming(moment)
        is_open = upcoming is not None and upcoming.start <= moment
        following = schedule.upcoming(upcoming.end) if upcoming and is_open else upcoming
        over = self.phase == ENDED and not (upcoming and self.span and upcoming.start != self.span.start)
        shown = self.span if self.active or over else upcoming or self.span or schedule.span_from(schedule.start)
        assert shown
        return {
            "name": self.name,
            "variant": self.variant,
            "description": self.settings.get("description", ""),
            "state": self.phase if self.active else ENDED if over or not upcoming else SCHEDULED,
            "open": is_open,
            "start": schedule.local(shown.start),
            "end": schedule.local(shown.end),
            "next_start": following and schedule.local(following.start),
            "timezone": times.zone_name(schedule.zone),
            "repeat": schedule.repeat,
            "freeze": [{"start": str(first), "end": str(last)} for first, last in schedule.freeze],
            "started_at": self.started_at,
            "ended_at": self.ended_at,
            "hosts": {host: worker["state"] for host, worker in self.workers.items()},
            **self.items,
        }


def checked_name(name: str) -> str:
    """Names that look the same are the same, however they were pasted."""
    name = unicodedata.normalize("NFC", name).replace("\xa0", " ").strip()
    if not 0 < len(name) <= 200 or any(unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") for char in name):
        raise MaintenanceError(f"name is {name[:100]!r}. Give one line of up to 200 characters.")
    return name


def settings_from(options: Json, stored: Json) -> Json:
    given = {name: options[name] for name in _SETTINGS if options.get(name) is not None}
    if "kytos_url" in given:
        given["kytos_url"] = root_url(given["kytos_url"])
    if "alertmanager_url" in given:
        given["alertmanager_url"] = checked_url(given["alertmanager_url"], "alertmanager_url")
    if "alertmanager_tenant" in given:
        given["alertmanager_tenant"] = checked_tenant(given["alertmanager_tenant"])
    if "confirm_outage" in given:
        given["confirm_outage"] = confirmation(given["confirm_outage"])
    if "protected_services" in given:
        given["protected_services"] = names(given["protected_services"], "protected_services")
    if "silence_labels" in given:
        if unknown := given["silence_labels"].keys() - set(ITEM_KINDS):
            raise MaintenanceError(f"silence_labels has {listing(sorted(unknown))}. Use {listing(ITEM_KINDS)}.")
        given["silence_labels"] = {k: names(v, "silence_labels") for k, v in given["silence_labels"].items()}
    if "silence_matchers" in given:
        given["silence_matchers"] = label_values(given["silence_matchers"], "silence_matchers")
    if "silence_also" in given:
        if not all(given["silence_also"]) or len(given["silence_also"]) > 100:
            raise MaintenanceError("silence_also takes up to 100 entries, each with at least one label. Check it.")
        given["silence_also"] = [label_values(entry, "silence_also") for entry in given["silence_also"]]
    if "providers" in given:
        given["providers"] = list(map(providers.storable, given["providers"]))
    for option in ("providers", "test_circuits"):
        entries = given.get(option, [])
        if len({entry["name"] for entry in entries}) < len(entries) or len(entries) > 100:
            raise MaintenanceError(f"{option} takes up to 100 entries, each with a name of its own. Check it.")
    if len(given.get("description", "")) > 10_000:
        raise MaintenanceError("description is over 10000 characters. Shorten it.")
    return {**stored, **given}


def items_from(options: Json, stored: dict[str, list[str]]) -> dict[str, list[str]]:
    return {k: stored.get(k, []) if options.get(k) is None else names(options[k], k) for k in ITEM_KINDS}


def window_from(options: Json, stored: Window | None) -> Window:
    """The options laid over what is stored. Whatever depends on the times is derived from the outcome."""
    if stored is None:
        schedule = schedule_from(options)
        return Window(checked_name(options["name"]), schedule, items_from(options, {}), settings_from(options, {}))
    still_on = stored.active or (stored.phase == SCHEDULED and stored.schedule.at(datetime.now(UTC)))
    if still_on and times.tidy(options.get("start")).lower() == "now":
        # Repeating the task must not move the window.
        options = {**options, "start": None}
    window = replace(
        stored,
        schedule=schedule_from(options, stored.schedule, stored.span if stored.active else None),
        items=items_from(options, stored.items),
        settings=settings_from(options, stored.settings),
    )
    if window.schedule == stored.schedule and not stored.active:
        return window
    if not stored.active:
        # A new freeze date does not undo an ending.
        moved = replace(window.schedule, freeze=()) != replace(stored.schedule, freeze=())
        return replace(window, phase=SCHEDULED, span=None) if moved else window
    assert stored.span
    span = replace(window.schedule, freeze=()).upcoming(stored.span.start)
    if window.items != stored.items or (
        window.schedule != stored.schedule and not (span and span.start == stored.span.start)
    ):
        raise MaintenanceError(
            f"{window.label} has started, so its items and its start are fixed. End it first, or open a second window."
        )
    return replace(window, span=span) if window.schedule != stored.schedule else window
