"""The network's side of a window: services away, Kytos holding the items, tests, and services back."""

from __future__ import annotations

from datetime import UTC, datetime

from .._circuits import changes, probes
from .._circuits.circuit import read_all
from .._circuits.hold import Hold
from .._circuits.plan import LEAVE, MOVE, WARN
from .._circuits.steer import Steering, failed
from .._circuits.topology import KINDS, Outage, Topology
from .._clients.kytos import Kytos
from .._core.data import Json
from .._core.errors import Finding, Refused
from .._core.run import Run
from .schedule import Span
from .store.base import Store
from .survey import Survey, as_scheduled, neighbours, survey
from .window import ENDING, STARTED, Window


class Network:
    def __init__(self, kytos: Kytos, run: Run, store: Store, window: Window) -> None:
        self._kytos = kytos
        self._run = run
        self._store = store
        self._window = window

    def hold(self) -> Hold:
        return Hold(self._kytos, self._run, self._window.name, self._window.mark, self._window.ids)

    def picture(self) -> Json:
        topology = Topology(self._kytos.topology())
        return topology.picture(topology.outage(self._window.items))

    def plan(self) -> Survey:
        """Only reads. It refuses with every blocker, or puts the plan into the window."""
        window, now = self._window, datetime.now(UTC)
        seen = survey(window, Span(now, max(now, window.until())), self._kytos, self._store, foresee=False)
        rows = [step.as_row() for step in seen.steps]
        self._run.caution(*seen.cautions)
        if seen.blockers:
            raise Refused(f"start window {window.name}", seen.blockers, services=rows, topology=self.picture())
        if not window.ids:
            # A broken link is a reason for a window, so only mistakes in a test stop it from starting.
            for test in window.settings.get("test_circuits", ()):
                probes.check(test, seen.topology)
        window.ids = seen.ids
        window.reach |= {kind: sorted(getattr(seen.outage, kind)) for kind in KINDS}
        # After a cut, a service that was moved already is hit less or not at all. Its first row stands.
        earlier = {row["id"]: row for row in window.services}
        for row in rows:
            if row["id"] not in earlier or row["action"] != WARN:
                earlier[row["id"]] = {**row, "path_before": earlier.get(row["id"], row)["path_before"]}
        window.services = list(earlier.values())
        return seen

    def clear(self, seen: Survey) -> None:
        """Take the services off the items, and only then have Kytos take the items down."""
        window, avoid = self._window, seen.outage | seen.others
        steering = Steering(self._kytos, self._run, seen.topology, seen.circuits, seen.saved, self._store.save_setups)
        probes.remove(self._kytos, self._run, window.id, steering.circuits)
        if failures := steering.apply(changes.away(seen.steps, seen.circuits), seen.outage, stop_at_first=True):
            raise failed(f"{window.label} has not started. Ending it puts back what was moved so far", failures)
        self.hold().keep(window.until())
        self._unpin(steering, avoid)
        for row in window.services:
            if row["action"] == MOVE and row["id"] in steering.circuits:
                row["path"] = list(steering.circuits[row["id"]].current)

    def release_for_tests(self) -> None:
        steering, others = self._steering(), self._others()
        outage = steering.topology.outage(self._window.ids)
        self._unpin(steering, outage | steering.topology.outage(*(other.items for other in others)))
        pins = [pin for pin in changes.pins_for_tests(steering.circuits, outage) if not pin.circuit.tests]
        if failures := steering.apply(pins, outage, stop_at_first=True):
            raise failed(f"The tests of {self._window.name} cannot begin", failures)
        topology = self._release("Kytos deploys nothing over an item in one of its windows", others)
        for test in self._window.settings.get("test_circuits", ()):
            existing = list(steering.circuits.values())
            probes.probe(self._kytos, self._run, topology, self._window.id, test, outage, existing)

    def give_back(self) -> list[Finding]:
        """The end actions. The answer is those that failed."""
        window, steering, others = self._window, self._steering(), self._others()
        outage = steering.topology.outage(window.ids)
        remaining = steering.topology.outage(*(other.items for other in others))
        probes.remove(self._kytos, self._run, window.id, steering.circuits)
        self._unpin(steering, outage | remaining)
        steering.topology = topology = self._release("the window has ended", others)
        if not self._run.check_mode:
            # Kytos has reacted to its links coming up.
            steering.circuits = read_all(self._kytos.circuits())
            steering.saved = as_scheduled(steering.saved, steering.circuits, window, self._kytos)
        down = frozenset(link.id for link in topology.links.values() if not link.up)
        if self._run.check_mode and window.active:
            down -= outage.links - remaining.links
        homecoming = changes.home(topology, steering.circuits, steering.saved, remaining, Outage(links=down))
        deleted = [row for row in window.services if row["id"] in steering.saved.keys() - steering.circuits.keys()]
        for row in deleted:
            homecoming.outcomes[row["id"]] = "deleted meanwhile"
            message, remedy = "Someone deleted it during the window.", "Nothing was restored."
            self._run.caution(Finding("edited_meanwhile", f"Circuit {row['name']} ({row['id']})", message, remedy))
        self._run.caution(*homecoming.cautions)
        failures = steering.apply(homecoming.changes, remaining)
        steering.settle(homecoming.settled + [row["id"] for row in deleted])
        for row in window.services:
            circuit = steering.circuits.get(row["id"])
            if window.active or row["id"] in homecoming.outcomes:
                usual = "left as it is" if row["end_action"] == LEAVE else "as it was before"
                row["outcome"] = homecoming.outcomes.get(row["id"]) or row.get("outcome") or usual
                if circuit and any(failure.object == circuit.label for failure in failures):
                    row["outcome"] = "failed"
                row["path_at_end"] = list(circuit.current) if circuit else []
        return failures

    def _steering(self) -> Steering:
        topology, circuits = Topology(self._kytos.topology()), read_all(self._kytos.circuits())
        saved = as_scheduled(self._store.setups(), circuits, self._window, self._kytos)
        return Steering(self._kytos, self._run, topology, circuits, saved, self._store.save_setups)

    def _others(self) -> list[Window]:
        return [other for other in neighbours(self._window, self._store) if other.active and other.phase != ENDING]

    def _unpin(self, steering: Steering, avoid: Outage) -> None:
        """A circuit for which this fails stays pinned, which is safe."""
        steering.topology = Topology(self._kytos.topology())
        ours = {row["id"] for row in self._window.services}
        saved = {circuit_id: kept for circuit_id, kept in steering.saved.items() if circuit_id in ours}
        self._run.caution(
            *steering.apply(changes.unpinnings(steering.topology, steering.circuits, saved, avoid), avoid)
        )

    def _release(self, why: str, others: list[Window]) -> Topology:
        """Kytos holds an item once, so one that another window needs as well passes to that window."""
        self.hold().release(why)
        for other in others:
            shares = any(set(other.ids.get(kind, ())) & set(self._window.ids.get(kind, ())) for kind in KINDS)
            if shares and other.phase == STARTED:
                Hold(self._kytos, self._run, other.name, other.mark, other.ids).keep(other.until())
        return self.hold().await_release()
