"""A host of a maintain run inside a window. The first one in starts it, and the last one out ends it.

Hosts are recorded in the window, so forks, AWX slices and later runs all count alike.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial

from .._core.data import Json, listing, timestamp
from .._core.errors import Finding, MaintenanceError
from .._core.run import Run
from .definitions import Records, as_defined, begins_with_a_run, digest_of, find_records, gives_end
from .lifecycle import Lifecycle
from .schedule import Span
from .states import warn_of_times
from .store.base import Store
from .window import FAILED, STARTED, STARTING, TESTING, WORKING, Site, Window, checked_name, window_from

_COMING = ("look", "open", "turn")
STEPS = [*_COMING, "test", "close", "restore"]
# So that the turns of many hosts do not each extend the window a little.
_SLACK = timedelta(minutes=5)


@dataclass(frozen=True)
class Visit:
    step: str
    host: str
    node: str
    site: Site
    outcome: str
    gone: list[str]
    estimate: timedelta
    overrun: timedelta
    # In check mode, the window that `open` would have started is not there.
    planning: bool


def take_step(visit: Visit, options: Json, store: Store, run: Run) -> Json:
    records = find_records(options, [visit.host], store)
    take = _come if visit.step in _COMING else _go
    return take(visit, records, options, store, run)


def take_unstored_step(visit: Visit, options: Json, latest_start: str, run: Run) -> Json:
    """For a window that is only a time. `latest_start` is what the host's first look has said."""
    window, now = window_from(options, None), datetime.now(UTC)
    if visit.step not in _COMING:
        return {"testing": False}
    warn_of_times(options, window, run)
    span = window.schedule.at(now)
    if latest_start and begins_with_a_run(options):
        # Or else it would begin anew with each step, and never end.
        span = Span(now, datetime.fromisoformat(latest_start) + visit.estimate)
    why, latest = _time_for_work(window, span, visit.estimate, now)
    return {"deferred": bool(why), "reason": why, "latest_start": timestamp(latest)}


def _come(visit: Visit, records: Records, options: Json, store: Store, run: Run) -> Json:
    """The host is judged by its own definition alone."""
    window = as_defined(options, records, store)
    warn_of_times(options, window, run)
    earlier = [other for other in records.others if other.active and visit.host in other.workers]
    # Options that are made from the clock differ between the host's `open` and its `turn`.
    opens = visit.step == "open" or (visit.step == "turn" and bool(earlier) and not window.active)
    result = _arrive(Lifecycle(window, records.own, options, store, run), visit, digest_of(options), opens)
    if not window.active:
        # A node that was begun before the definition was edited is still finished, under the window of that time.
        for other in earlier:
            _arrive(Lifecycle(other.with_settings(options), other, options, store, run), visit, "", opens=False)
    return {**result, "testing": _runs_the_tests(window, visit), "window": window.view(datetime.now(UTC))}


def _go(visit: Visit, records: Records, options: Json, store: Store, run: Run) -> Json:
    """The host leaves its own window, and any that it entered under an earlier definition."""
    if not (records.own or records.base or gives_end(options) or store.named(checked_name(options["name"]))):
        raise store.unknown(options["name"])
    left = []
    for stored in [*records.left_open_by([visit.host]), *([records.own] if records.own else [])]:
        life = Lifecycle(stored.with_settings(options), stored, options, store, run)
        window = life.window
        if visit.step == "restore":
            if window.active or window.ids:
                life.end("a run left it open")
        elif window.active and visit.host in window.workers:
            _leave(life, visit)
        left.append(window)
    if visit.step == "close" and records.own:
        for other in ({window.id: window for window in records.others} | {w.id: w for w in left[:-1]}).values():
            _forget(visit.host, other, store, run)
    if not left:
        return {"testing": False}
    testing = any(_runs_the_tests(window, visit) for window in left)
    return {"testing": testing, "window": left[-1].view(datetime.now(UTC))}


def _runs_the_tests(window: Window, visit: Visit) -> bool:
    return window.phase == TESTING and list(window.workers) == [visit.host]


def _forget(host: str, window: Window, store: Store, run: Run) -> None:
    """The host has moved on from this definition. With its last host, the record goes."""
    if not window.definition or host not in window.users or host in window.workers:
        return
    window = replace(window, users=[user for user in window.users if user != host])
    if window.users or window.active:
        run.do(window.label, f"take {host} off an earlier definition", "it has another", partial(store.save, window))
    else:
        run.do(window.label, "delete an earlier definition", "no host has it any more", partial(store.delete, window))


def _arrive(life: Lifecycle, visit: Visit, digest: str, opens: bool) -> Json:
    window, run, now = life.window, life.run, datetime.now(UTC)
    span = window.schedule.at(now)
    why, latest = _time_for_work(window, span, visit.estimate, now)
    # Another host may be registering it with Kytos again.
    under_way = window.phase == STARTED or (window.phase == STARTING and visit.host in window.workers and bool(span))
    if visit.step == "turn" and not (why or under_way or opens or visit.planning):
        why = f"{window.label} is not started, as it was closed to this host or has been ended."
    # A node that a killed run began is finished whatever the time, so a window that is still started covers it.
    if visit.step != "look" and (under_way or (opens and not why)):
        life.enter(now)
        window.workers = {**window.workers, visit.host: {"node": visit.node, "state": WORKING}}
        window.users = sorted({*window.users, visit.host})
        if digest:
            window.shared_with = sorted({*window.shared_with, digest})
        if life.silences:
            life.silences.cover(window.items["nodes"], visit.site)
        if visit.node not in window.items["nodes"]:
            if life.silences:
                life.silences.cover([visit.node], visit.site)
            window.reach = {**window.reach, "joined": sorted({*window.reach.get("joined", ()), visit.node})}
            if window.items["nodes"]:
                remedy = "Add it to the window's nodes, or leave it out of the run."
                run.caution(
                    Finding("node_not_in_window", f"Node {visit.node}", f"{window.label} does not list it.", remedy)
                )
        if visit.step == "turn" and max(now, latest) + visit.overrun > window.until():
            window.kept_until = (max(now + _SLACK, latest) + visit.overrun).replace(microsecond=0).isoformat()
        life.start()
    return {"deferred": bool(why), "reason": why, "latest_start": timestamp(latest)}


def _time_for_work(window: Window, span: Span | None, estimate: timedelta, now: datetime) -> tuple[str, datetime]:
    """Why a node may not begin now, if it may not, and the latest time at which it may."""
    if span is None:
        return str(window.closed(now)), now - timedelta(seconds=1)
    if (latest := span.end - estimate) > now:
        return "", latest
    left, needed = (max(0, length.total_seconds() / 60) for length in (span.end - now, estimate))
    return f"{window.label} has {left:.0f} min left, and the work on a node is estimated at {needed:.0f} min.", latest


def _leave(life: Lifecycle, visit: Visit) -> None:
    window, run = life.window, life.run
    others = {host: worker for host, worker in window.workers.items() if host != visit.host}
    others |= {host: {**others[host], "state": FAILED} for host in visit.gone if host in others}
    own = {visit.host: {"node": visit.node, "state": FAILED if visit.outcome == FAILED else WORKING}}
    broken = sorted(host for host, worker in (others | own).items() if worker["state"] == FAILED)
    working = sorted(host for host, worker in others.items() if worker["state"] == WORKING)
    if working or (broken and window.in_network):
        window.workers = others | (own if visit.outcome == FAILED else {})
        if working:
            life.commit(f"count {visit.host} out", f"it stays open for {listing(working)}")
        else:
            _stay_away(life, broken)
        return
    # The last host stays on record until the end is stored, so that a cut in between is finished by the next run.
    window.workers = own
    tests = not broken and (life.has_tests_due or (visit.step == "test" and window.phase in (STARTED, TESTING)))
    if tests and life.passes_to_a_variant():
        life.end("another definition of the window holds its items")
        return
    if tests:
        try:
            life.test()
        except MaintenanceError:
            window.workers = {visit.host: {"node": visit.node, "state": FAILED}}
            _stay_away(life, [visit.host])
            raise
    if visit.step == "close":
        life.end("the last host of the run has left it")
    run.result.setdefault("services", window.services)


def _stay_away(life: Lifecycle, broken: list[str]) -> None:
    """After a failure nobody knows whether the items work, but people have to hear of it."""
    window = life.window
    if window.phase == TESTING:
        life.start()
    life.lift_silences("a failure needs attention")
    life.commit("keep services away", f"{listing(broken)} failed")
    message = f"It stays open, with its circuits still moved and its silences ended, because {listing(broken)} failed."
    remedy = "Run maintain again after the repair, or the restore playbook."
    life.run.caution(Finding("window_left_open", window.label, message, remedy))
    life.run.result["services"] = window.services
