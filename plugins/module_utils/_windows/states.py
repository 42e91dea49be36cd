"""Bringing a window to the state that an operator asks for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from .._core.data import Json
from .._core.errors import Finding, Refused
from .._core.run import Run
from .definitions import definition_of, gives_end, undefined
from .impact import who_is_hit
from .lifecycle import Lifecycle
from .notices import owners
from .store.base import Store
from .window import ENDED, SCHEDULED, STARTED, TESTING, Site, Window, checked_name, window_from

ABSENT = "absent"
STATES = [SCHEDULED, STARTED, TESTING, ENDED, ABSENT]


def reach_state(options: Json, store: Store, run: Run) -> Json:
    state, named = options["state"], store.named(checked_name(options["name"]))
    if not named and state == ABSENT:
        return {"window": None}
    if not named and (state in (TESTING, ENDED) or not gives_end(options)):
        raise store.unknown(options["name"])
    if state == ABSENT and not options["force"] and (started := [window for window in named if window.active]):
        remedy = "End it first, or set force to end it without its tests."
        blocker = Finding("window_active", started[0].label, f"It is {started[0].phase}.", remedy)
        raise Refused(f"delete window {started[0].name}", [blocker])
    return [_reach(stored, options, store, run) for stored in _meant(options, named, store)][-1]


def _meant(options: Json, named: list[Window], store: Store) -> Sequence[Window | None]:
    """The records that a task applies to, where sites have given the name several definitions. None is a new one."""
    if len(named) <= 1:
        return named or [None]
    state, definition = options["state"], definition_of(options)
    started = [window for window in named if window.active]
    by_hand = [window for window in named if not window.definition]
    if state == ABSENT:
        return named
    if same := [window for window in named if definition and window.definition == definition]:
        return same
    if state == ENDED or (state == SCHEDULED and not definition.keys() - {"freeze"}):
        return sorted(named, key=lambda window: window.active)
    if options.get("start") is None and started:
        return started
    if not by_hand:
        raise undefined(options["name"], store)
    # A started variant that has its times from this window keeps them from being moved.
    return [window for window in started if window.definition and not gives_end(window.definition)] + by_hand


def _reach(stored: Window | None, options: Json, store: Store, run: Run) -> Json:
    state = options["state"]
    if stored and state in (TESTING, ENDED, ABSENT):
        window = stored.with_settings(options)
    else:
        window = window_from(options, stored)
    life = Lifecycle(window, stored, options, store, run)
    if state == ABSENT:
        _delete(life, store)
        return {"window": None}
    warn_of_times(options, window, run)
    if state == SCHEDULED:
        _schedule(life, options, store)
    elif state == STARTED:
        _start(life, options)
    elif state == TESTING:
        life.test()
    else:
        _end(life, options["force"])
    return {"services": window.services, **run.result, "window": window.view(datetime.now(UTC))}


def _schedule(life: Lifecycle, options: Json, store: Store) -> None:
    window, run = life.window, life.run
    if window.active:
        if window.phase == STARTED:
            life.start()
        elif window.phase == TESTING and life.silences:
            life.silences.keep()
        life.commit("update", "its options have changed")
        return
    if (span := window.schedule.upcoming(datetime.now(UTC))) is None:
        remedy = "Check its times and freeze dates."
        run.caution(Finding("no_occurrence", window.label, "It has no future occurrence.", remedy))
    elif life.network or (window.in_network and window.settings.get("providers")):
        impact = who_is_hit(window, span, options, store, run)
        # They stop the start, and there is time to clear them until then.
        run.caution(*impact.pop("blockers"))
        run.result |= {**impact, "owners": owners(impact["services"], [], {}, span, window.schedule.zone)}
    life.commit("schedule", "it is new, or its options have changed")


def _start(life: Lifecycle, options: Json) -> None:
    window, now = life.window, datetime.now(UTC)
    if not window.active and gives_end(options) and not window.schedule.at(now):
        # Naming its end again reopens an occurrence that was ended early.
        window.schedule = replace(window.schedule, exception=None)
    life.enter(now)
    if life.silences and not window.node_groups:
        life.silences.cover(window.items["nodes"], Site([], options))
    life.start()
    if life.network and "topology" not in life.run.result:
        life.run.result["topology"] = life.network.picture()


def _end(life: Lifecycle, force: bool) -> None:
    window, now = life.window, datetime.now(UTC)
    if not window.active and window.phase != ENDED and not window.schedule.at(now):
        message, remedy = "It has not begun, so there is nothing to end.", "To cancel it, set state to absent."
        if window.schedule.upcoming(now):
            life.run.caution(Finding("not_started", window.label, message, remedy))
        return
    if not force and life.has_tests_due and not life.passes_to_a_variant():
        life.test()
    life.cut_short(now)
    if not window.active:
        window.phase = ENDED
    life.end("the operator asked for it")


def _delete(life: Lifecycle, store: Store) -> None:
    window = life.window
    if window.active:
        life.end("it is being deleted")
    life.run.do(window.label, "delete", "the operator asked for it", lambda: store.delete(window))


def warn_of_times(options: Json, window: Window, run: Run) -> None:
    """Times that can be read, but perhaps not as they were meant."""
    if options.get("repeat") and not options.get("timezone") and window.schedule.zone.utcoffset(None):
        message = f"It repeats on {window.schedule.zone}, a fixed offset that knows no daylight saving."
        run.caution(Finding("fixed_offset", window.label, message, "Set timezone to a name such as Europe/Berlin."))
    # YAML reads an unquoted 1:30 as 90, and nothing tells that from a 90 that was typed.
    for option in ("start", "end", "duration"):
        if type(value := options.get(option)) is int and 60 <= value < (600 if option == "duration" else 1441):
            clock = f"{value // 60}:{value % 60:02}"
            taken = f"{value} seconds, not as {clock}" if option == "duration" else f"the time {clock}"
            remedy = 'Put times in quotes, and give lengths a unit, as in "1h30m".'
            run.caution(Finding("unquoted_time", option, f"The number {value} was taken as {taken}.", remedy))
