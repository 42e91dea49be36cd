"""A window's way from scheduled to ended. Each phase is stored before its work, so any run can finish it."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import partial

from .._circuits.hold import new_mark
from .._circuits.steer import failed
from .._circuits.topology import KINDS
from .._clients.alertmanager import Alertmanager
from .._clients.kytos import Kytos
from .._core.data import Json, listing, timestamp
from .._core.errors import Cancelled, Finding, MaintenanceError, Refused
from .._core.run import Run
from .logins import connection, providers_of, seal
from .network import Network
from .schedule import Span
from .silences import Silences
from .store.base import Store
from .survey import neighbours, provider_rows
from .window import ENDED, ENDING, STARTED, STARTING, TESTING, Window

LONGEST_LOG = 20_000


class Lifecycle:
    def __init__(self, window: Window, stored: Window | None, options: Json, store: Store, run: Run) -> None:
        self.window = window
        self.run = run
        self._store = store
        self._stored = copy.deepcopy(stored.as_record()) if stored else None
        self._logged = len(run.actions)
        self._options = options
        self.network = self.silences = None
        if window.in_network and window.settings.get("kytos_url"):
            self.network = Network(Kytos(connection(window, options, "kytos"), run), run, store, window)
        if window.settings.get("alertmanager_url"):
            self.silences = Silences(Alertmanager(connection(window, options, "alertmanager"), run), run, window)
        self._providers = providers_of(window, options, run) if window.in_network else []

    @property
    def unsaved(self) -> bool:
        return self.window.as_record() != self._stored

    @property
    def has_tests_due(self) -> bool:
        return bool(self.window.settings.get("test_circuits")) and self.window.phase in (STARTED, TESTING)

    def passes_to_a_variant(self) -> bool:
        """Whether another record of the name holds all its network items, so that they are tested when that ends."""
        window = self.window
        return self.network is not None and any(
            (other.name, other.phase) == (window.name, STARTED)
            and all(set(ids) <= set(other.ids.get(kind, ())) for kind, ids in window.ids.items() if kind in KINDS)
            for other in neighbours(window, self._store)
        )

    def commit(self, what: str, why: str) -> None:
        """Store the window, with the actions so far, if there is anything new."""
        window, run = self.window, self.run
        if not self.unsaved and len(run.actions) == self._logged:
            return
        # A seal is slow to make, so not by each host that visits a started window.
        if not (self._stored and self._stored["phase"] == STARTED and self._stored["settings"] == window.settings):
            seal(window, self._options)
        own = {"time": timestamp(), "object": window.label, "what": what, "why": why, "outcome": "done"}
        window.log = [*window.log, *run.actions[self._logged :], own][-LONGEST_LOG:]
        run.do(window.label, what, why, lambda: self._store.save(window))
        self._stored, self._logged = copy.deepcopy(window.as_record()), len(run.actions)

    def enter(self, now: datetime) -> None:
        """Make the present occurrence the window's own. Nothing is written yet."""
        window = self.window
        span = window.schedule.at(now)
        if window.active:
            window.span = span or window.span
            return
        if span is None:
            raise Refused(f"start window {window.name}", [window.closed(now)])
        if window.span and window.span.start != span.start:
            window.log = []
        window.span, window.mark, window.phase = span, new_mark(), STARTING
        window.started_at, window.ended_at, window.kept_until = timestamp(now), None, None
        window.ids, window.reach, window.workers, window.told, window.services = {}, {}, {}, {}, []
        window.shared_with, window.node_groups = [], []

    def start(self) -> None:
        """Also what keeps a started window alive, and what takes one back from its tests."""
        window, run = self.window, self.run
        if window.phase == STARTED and not (self.network and (not window.ids or self.network.hold().lapsed())):
            if self.unsaved:
                self.commit("update", "its end, its options or its hosts have changed")
            if self.silences:
                self.silences.keep()
            if self.network:
                self.network.hold().keep(window.until())
            self.commit("record the extension", "its log holds every action")
            return
        if window.in_network and not (self.network or self._providers):
            remedy = "Set kytos_url to have them moved."
            run.caution(Finding("no_controller", window.label, "No circuit was moved off its items.", remedy))
        seen = self.network.plan() if self.network else None
        if self.silences:
            self.silences.ours()
        items = window.ids or window.items
        untold = [provider for provider in self._providers if not window.told.get(provider.name)]
        for provider in untold:
            self._add(provider_rows(provider, provider.preview(items)))
        untold = [provider for provider in untold if provider.update_url]
        window.told |= {provider.name: False for provider in untold}
        window.phase = STARTING
        self.commit("begin to start", "its time has come")
        run.result |= {"services": window.services} | ({"topology": seen.topology.picture(seen.outage)} if seen else {})
        if self.silences:
            self.silences.keep()
        if self.network and seen:
            self.network.clear(seen)
        for provider in untold:
            named = run.do(provider.title, "tell of the start", "it runs services", partial(provider.begin, items))
            self._add(provider_rows(provider, named or ()))
            window.told[provider.name] = True
        window.phase = STARTED
        self.commit("start", "its items are free for the work")

    def test(self) -> None:
        """Release the items for test circuits while services stay away. A failure takes the items back."""
        window = self.window
        if window.phase not in (STARTED, TESTING):
            raise MaintenanceError(f"{window.label} is {window.phase}, and only a started window is tested. Start it.")
        window.phase = TESTING
        self.commit("begin the tests", "services return only to items that work")
        try:
            if self.network:
                self.network.release_for_tests()
        except Cancelled:
            raise
        except MaintenanceError as error:
            with self.run.overtime(120):
                self.start()
            raise MaintenanceError(
                f"{error} Circuits stay moved. End the window again after the repair, or with force to skip the tests.",
                **error.details,
            ) from None
        if self.run.changed:
            self.commit("record the tests", "its log holds every action")

    def end(self, why: str) -> None:
        """Every system is tried, so that one that is down keeps nothing from being put back in the others."""
        window, run = self.window, self.run
        if window.active:
            # From here on a provider may have heard of the end, so a new start has to tell it again.
            window.phase, window.told = ENDING, dict.fromkeys(window.told, False)
            self.commit("begin to end", why)
        problems: list[Finding] = []
        if self.network and window.ids:
            problems += self._attempt("Kytos", self._return_services)
        for provider in self._providers:
            if provider.name in window.told and provider.update_url:
                tell = partial(provider.end, window.ids or window.items)
                problem = self._attempt(provider.title, partial(run.do, provider.title, "tell of the end", why, tell))
                if not problem:
                    del window.told[provider.name]
                problems += problem
        problems += self._attempt("Alertmanager", partial(self.lift_silences, "the window has ended"))
        if window.active and not problems:
            window.phase, window.ended_at, window.workers = ENDED, timestamp(), {}
        self.commit("record what is left to do" if problems else "end", why)
        run.result |= {"services": window.services, "log": window.log}
        if problems:
            raise failed(f"{window.label} has not ended fully", problems)

    def cut_short(self, now: datetime) -> None:
        """The rest of this occurrence is given up. Its start stays."""
        if span := self.window.schedule.at(now):
            self.window.span = Span(span.start, now)
            self.window.schedule = replace(self.window.schedule, exception=self.window.span)

    def lift_silences(self, why: str) -> None:
        if not self.silences:
            return
        self.run.result["firing"] = firing = self.silences.lift(why)
        if names := sorted({alert["name"] for alert in firing if alert["in_window"]}):
            remedy = "Look at them now: Alertmanager may not send them before its repeat interval is up."
            self.run.caution(Finding("still_firing", self.window.label, f"Still firing: {listing(names)}.", remedy))

    def _return_services(self) -> list[Finding]:
        assert self.network
        failures = self.network.give_back()
        self.run.result["topology"] = self.network.picture()
        return failures

    def _attempt(self, system: str, work: Callable[[], object]) -> list[Finding]:
        try:
            with self.run.overtime(20):
                outcome = work()
        except Cancelled:
            raise
        except MaintenanceError as error:
            return [Finding("not_put_back", system, str(error), "Then end the window again.")]
        return outcome if isinstance(outcome, list) else []

    def _add(self, rows: list[Json]) -> None:
        known = {row["id"] for row in self.window.services}
        self.window.services += [row for row in rows if row["id"] not in known]


class _Rehearsal(Run):
    """Check mode inside a real run."""

    def __init__(self, real: Run) -> None:
        super().__init__(real.remaining(), check_mode=True)
        self._real = real
        self.cleanup = real.cleanup

    def hide(self, *secrets: object) -> None:
        self._real.hide(*secrets)

    def guard(self) -> None:
        self._real.guard()


def transact(store: Store, run: Run, work: Callable[[Run], Json]) -> Json:
    """Do the work under the store's lock. Taking a lock is a write, so that waits until there is work to do."""
    if run.check_mode:
        return work(run)
    rehearsal = _Rehearsal(run)
    try:
        result = work(rehearsal)
    except MaintenanceError:
        if not rehearsal.changed:
            run.caution(*rehearsal.cautions)
            raise
    if not rehearsal.changed:
        store.sweep()
        run.caution(*rehearsal.cautions)
        return {**rehearsal.result, **result}
    with store.locked():
        return work(run)
