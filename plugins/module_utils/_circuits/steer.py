"""Changing circuits on the controller: the setup is saved first, and every change is verified."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

from .._clients.http import HttpError
from .._clients.kytos import Kytos
from .._core.data import Json, listing, timestamp
from .._core.errors import Finding, MaintenanceError, TimedOut
from .._core.run import Run
from .changes import Change
from .circuit import Circuit
from .saved import Saved
from .topology import Outage, Topology

# A PATCH deploys before it answers, so this only covers a database that lags.
_PROOF_SECONDS = 2


@dataclass
class Steering:
    kytos: Kytos
    run: Run
    topology: Topology
    circuits: dict[str, Circuit]
    saved: dict[str, Saved]
    store: Callable[[dict[str, Saved]], None]

    def apply(self, changes: list[Change], avoid: Outage, *, stop_at_first: bool = False) -> list[Finding]:
        """The changes that did not take. Each of those circuits is put back as it was."""
        before, now = dict(self.saved), timestamp(self.kytos.now())
        for change in changes:
            circuit = change.circuit
            kept = self.saved[circuit.id].adopting(circuit) if circuit.id in self.saved else Saved.of(circuit, now)
            self.saved[circuit.id] = replace(kept.intending(change.wanted), end_action=change.end_action)
        count = f"{len(changes)} circuit{'s' * (len(changes) != 1)}"
        self._store_since(before, f"save the setup of {count}", "they are about to change")
        failures = []
        for change in changes:
            if problem := self._apply(change, avoid):
                remedy = "Look for the cause in Kytos's log, then run this again."
                failures.append(Finding("redeploy_failed", change.circuit.label, problem, remedy))
                if stop_at_first:
                    break
        self.settle(change.circuit.id for change in changes)
        return failures

    def settle(self, circuit_ids: Iterable[str]) -> None:
        """Record what is in place now, and forget the circuits that are gone or as their owners set them up."""
        before = dict(self.saved)
        for circuit_id in circuit_ids:
            if (circuit := self.circuits.get(circuit_id)) is None:
                del self.saved[circuit_id]
                continue
            self.saved[circuit_id] = kept = self.saved[circuit_id].adopting(circuit)
            if not kept.differs(circuit):
                del self.saved[circuit_id]
        self._store_since(before, "update the saved setups", "only circuits that are still changed need one")

    def _store_since(self, before: dict[str, Saved], what: str, why: str) -> None:
        if self.saved != before:
            self.run.do("Store", what, why, lambda: self.store(self.saved))

    def _apply(self, change: Change, avoid: Outage) -> str | None:
        circuit, label = change.circuit, change.circuit.label
        if self.run.check_mode:
            self.run.did(label, change.what, change.why)
            self.circuits[circuit.id] = change.wanted
            return None
        if (fresh := self._read(circuit.id)) is None:
            self.run.note(label, change.what, change.why, "skipped: it has been deleted")
            return None
        if _setup(fresh) != _setup(circuit):
            return "Someone changed it a moment ago, so it was left alone."
        try:
            self.run.do(label, change.what, change.why, partial(self._patch, circuit, change.wanted))
        except HttpError as error:
            if error.code not in (400, 409):
                raise
            return f"Kytos refused to {change.what}: {error.said}."
        if not (lacks := self._verify(change, avoid)):
            route = listing((link[:8] for link in self.circuits[circuit.id].current), most=20)
            self.run.note(label, "verify on the controller", f"it runs over {route}" if route else "it has no path")
            self.run.caution(*_strayed(self.circuits[circuit.id], change.wanted))
            return None
        self.run.note(label, "verify on the controller", lacks, "failed")
        if circuit.enabled and circuit.id in self.circuits:
            undo = partial(self._patch, self.circuits[circuit.id], circuit)
            self.run.do(label, "put back as it was", "a failed redeploy leaves a circuit down", undo)
            self._read(circuit.id)
        now = self.circuits.get(circuit.id)
        state = "It carries traffic as it did before." if now and now.active else "It is down."
        return f"Kytos accepted the change ({change.what}), but {lacks}. {state}"

    def _patch(self, circuit: Circuit, wanted: Circuit) -> None:
        """A path in the request redeploys the circuit even when it is unchanged, so only what differs is sent."""
        body: Json = {} if wanted.enabled == circuit.enabled else {"enabled": wanted.enabled}
        if (wanted.primary, wanted.backup) != (circuit.primary, circuit.backup) or not body:
            body["primary_path"] = self.topology.as_request(wanted.primary, circuit.ends[0])
            body["backup_path"] = self.topology.as_request(wanted.backup, circuit.ends[0])
        if wanted.enabled and not circuit.current:
            # Without it, Kytos stores the circuit as disabled until a deploy succeeds.
            body["enabled"] = True
        self.kytos.patch_circuit(circuit.id, body)

    def _verify(self, change: Change, avoid: Outage) -> str:
        lacks = ""

        def pending() -> list[str]:
            nonlocal lacks
            now = self._read(change.circuit.id)
            lacks = _lacks(now, change, avoid) if now else ""
            return [f"{change.circuit.label}: {lacks}"] if lacks else []

        try:
            with self.run.overtime(_PROOF_SECONDS):
                self.run.wait(pending, timeout=_PROOF_SECONDS, poll=0.25)
        except TimedOut:
            return lacks
        return ""

    def _read(self, circuit_id: str) -> Circuit | None:
        try:
            raw = self.kytos.circuit(circuit_id)
        except HttpError as error:
            if error.code != 404:
                raise
            raw = {"archived": True}
        if raw.get("archived"):
            self.circuits.pop(circuit_id, None)
            return None
        self.circuits[circuit_id] = Circuit.read(raw)
        return self.circuits[circuit_id]


def failed(what: str, failures: list[Finding]) -> MaintenanceError:
    lines = "".join(f"\n- {failure}" for failure in failures)
    return MaintenanceError(f"{what}:{lines}", blockers=[failure.as_dict() for failure in failures])


def _setup(circuit: Circuit) -> tuple[object, ...]:
    return circuit.primary, circuit.backup, circuit.enabled


def _strayed(now: Circuit, wanted: Circuit) -> list[Finding]:
    """Pathfinder ignores an undesired link if the switch with the higher DPID connected before the other."""
    crossed = set(now.constraints.get("undesired_links") or ()).intersection(now.current).difference(wanted.current)
    if not (crossed and wanted.current):
        return []
    message = f"Kytos has routed it over {listing(sorted(crossed))}, which is in its undesired_links."
    return [Finding("undesired_link", now.label, message, "To keep it off that link, give it a primary path.")]


def _lacks(now: Circuit, change: Change, avoid: Outage) -> str:
    if _setup(now) != _setup(change.wanted):
        return "it does not show the new setup"
    if not now.enabled:
        return "it is still active" if now.active else ""
    if avoid.cuts(now.current):
        return "it runs over an item under maintenance"
    if change.wanted.current and not now.current:
        return "it was not deployed"
    if change.exact and now.current != change.wanted.current:
        return "it runs over another route"
    return "it is not active" if change.circuit.active and not now.active else ""
