"""Which stored window a site's options mean.

Sites may give one name different times or items, and may edit them between runs. Each such definition has a record of
its own, so that no site is judged by another's. The first is stored under the name alone, and the rest as variants.
"""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, replace

from .._core.data import Json
from .._core.errors import MaintenanceError
from . import times
from .schedule import SCHEDULE_OPTIONS, Schedule
from .store.base import Store
from .window import ITEM_KINDS, Window, checked_name, window_from

_DEFINING_SETTINGS = (
    "kytos_url",
    "alertmanager_url",
    "alertmanager_tenant",
    "silence_labels",
    "silence_matchers",
    "silence_also",
)


@dataclass(frozen=True)
class Records:
    """What a store holds under one name, as far as it concerns one definition and its hosts."""

    # The definition's own record, which it may share with a window that an operator scheduled.
    own: Window | None
    # The window that supplies what the definition leaves out.
    base: Window | None
    # The first record of the name, and those that the hosts have used before. `own` is not among them.
    others: list[Window]
    # Where a new record goes.
    free_variant: str

    def left_open_by(self, hosts: list[str]) -> list[Window]:
        """The other records that are started, and that these hosts are in or nobody is."""
        started = [window for window in self.others if window.active]
        return [window for window in started if not window.workers or window.workers.keys() & set(hosts)]


def definition_of(options: Json) -> dict[str, str]:
    """A hash of each option that says when the window is open, or what it takes out."""
    names = (*SCHEDULE_OPTIONS, *ITEM_KINDS, *_DEFINING_SETTINGS)
    return {name: _hash(str(options[name])) for name in names if options.get(name) is not None}


def digest_of(options: Json) -> str:
    return _hash(json.dumps(definition_of(options), sort_keys=True))


def gives_end(options: Json) -> bool:
    return options.get("end") is not None or options.get("duration") is not None


def begins_with_a_run(options: Json) -> bool:
    return times.tidy(options.get("start") or "now").lower() == "now"


def find_records(options: Json, hosts: list[str], store: Store) -> Records:
    name, definition, digest = checked_name(options["name"]), definition_of(options), digest_of(options)
    first = store.window(name)
    known = ([first] if first else []) + store.variants_used_by(name, hosts)
    own = None
    if definition:
        own = next((window for window in known if window.definition == definition), None) or store.window(name, digest)
    if own is None:
        entered = (window for window in known if window.active and set(hosts) & set(window.users))
        own = next((window for window in entered if _only_leaves_settings_out(definition, window.definition)), None)
    base = first if first and not first.definition else None
    if base is None and not gives_end(options):
        base = _defined_by_a_run(name, known, hosts, store)
    if base and not (own and own.active) and ((base.active and digest in base.shared_with) or agrees(options, base)):
        own = base
    others = [window for window in known if not own or window.variant != own.variant]
    return Records(own, base, others, digest if first else "")


def as_defined(options: Json, records: Records, store: Store) -> Window:
    """The window by which a site is judged. A started one is taken as it is, since someone may have extended it."""
    own, base = records.own, records.base
    if own and own.active:
        return own.with_settings(options)
    if own and (base is None or base is own):
        return window_from(options, own)
    if base:
        window = window_from(
            _without_inherited_rule(options), Window(base.name, base.schedule, base.items, base.settings)
        )
    elif gives_end(options):
        window = window_from(options, None)
    else:
        raise undefined(options["name"], store)
    if own and _same_times(own.schedule, window.schedule):
        window = replace(own, schedule=window.schedule, items=window.items, settings=window.settings)
    for other in [own] if own else records.others:
        window.schedule = _with_operators_edits(window.schedule, other)
    window.variant, window.definition = own.variant if own else records.free_variant, definition_of(options)
    window.users = own.users if own else []
    return window


def agrees(options: Json, stored: Window) -> bool:
    """Whether the options say nothing of the times, items and systems but what is stored."""
    try:
        window = window_from(_without_inherited_rule(options), stored)
    except MaintenanceError:
        return False
    same_settings = all(
        window.settings[key] == stored.settings[key] for key in _DEFINING_SETTINGS if key in stored.settings
    )
    return same_settings and (window.schedule, window.items) == (stored.schedule, stored.items)


def undefined(name: str, store: Store) -> MaintenanceError:
    if not store.named(checked_name(name)):
        return store.unknown(name)
    return MaintenanceError(
        f"Sites have defined the window {name!r} in different ways, so its name does not say which is meant. "
        "Give all its options, as the site has them."
    )


def _defined_by_a_run(name: str, known: list[Window], hosts: list[str], store: Store) -> Window | None:
    """The one that the hosts used last, or else the only one."""
    used = [window for window in known if gives_end(window.definition) and set(hosts) & set(window.users)]
    if used:
        return max(used, key=lambda window: window.started_at or "")
    complete = [window for window in store.named(name) if gives_end(window.definition)]
    return complete[0] if len(complete) == 1 else None


def _only_leaves_settings_out(definition: dict[str, str], stored: dict[str, str]) -> bool:
    left_out = stored.keys() - definition.keys()
    return bool(definition) and definition.items() <= stored.items() and left_out <= set(_DEFINING_SETTINGS)


def _without_inherited_rule(options: Json) -> Json:
    """A definition with a date and an end, and with no rule, means that one occurrence."""
    start = options.get("start")
    if (
        options.get("repeat") is None
        and start is not None
        and gives_end(options)
        and times.read_time(start, "start").day
    ):
        return {**options, "repeat": "never"}
    return options


def _with_operators_edits(schedule: Schedule, other: Window) -> Schedule:
    """What an operator did to a window by its name also holds for a definition that is stored later."""
    if other.definition and "freeze" not in other.definition and not schedule.freeze:
        schedule = replace(schedule, freeze=other.schedule.freeze)
    exceptions = [span for span in (schedule.exception, other.schedule.exception) if span]
    if exceptions and _same_times(schedule, other.schedule):
        schedule = replace(schedule, exception=max(exceptions, key=lambda span: span.start))
    return schedule


def _same_times(one: Schedule, other: Schedule) -> bool:
    return replace(one, freeze=(), exception=None) == replace(other, freeze=(), exception=None)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:10]
