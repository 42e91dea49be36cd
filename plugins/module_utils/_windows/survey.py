"""One look at the network: who a window's items hit, given the other windows of that time."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from .._circuits import hold, plan, timetable
from .._circuits.circuit import Circuit, read_all
from .._circuits.routes import Router
from .._circuits.saved import Saved
from .._circuits.topology import Outage, Topology
from .._clients.kytos import Kytos
from .._clients.providers import Provider
from .._core.data import Json
from .._core.errors import Finding
from .schedule import Span
from .store.base import Store
from .window import Window


@dataclass(frozen=True)
class Survey:
    topology: Topology
    circuits: dict[str, Circuit]
    saved: dict[str, Saved]
    ids: dict[str, list[str]]
    outage: Outage
    # What other windows take out at the same time.
    others: Outage
    steps: list[plan.Step]
    blockers: list[Finding]
    cautions: list[Finding]


def survey(window: Window, span: Span, kytos: Kytos, store: Store | None, *, foresee: bool) -> Survey:
    now = datetime.now(UTC)
    topology = Topology(kytos.topology())
    ids = topology.resolve(window.items)
    stored = neighbours(window, store) if store else []
    overlapping = [other for other in stored if other.is_out_during(span, now)]
    known_marks = [other.mark for other in (window, *stored) if other.mark]
    skew, windows = hold.skew(kytos), kytos.windows()
    foreign = [
        held
        for held in windows
        if held["status"] != "finished"
        and span.start + skew < held["end"]
        and (held["status"] == "running" or held["start"] - skew < span.end)
        and not any(hold.is_marked(held, mark) for mark in known_marks)
    ]
    outage, others = topology.outage(ids), topology.outage(*(other.items for other in overlapping), *foreign)
    circuits = read_all(kytos.circuits())
    saved = as_scheduled(store.setups(), circuits, window, kytos) if store else {}
    judged: Iterable[Circuit] = [circuit for circuit in circuits.values() if circuit.tests != window.id]
    if foresee and not any(other.active for other in (window, *overlapping)):
        # By then, whatever is displaced now has been put back.
        judged, saved = [saved[c.id].adopting(c).original(c) if c.id in saved else c for c in judged], {}
    steps = plan.plan(topology, judged, outage, others, saved, foresee=foresee)
    ahead = max(span.start, now) + skew, span.end + skew
    steps, cautions = timetable.foreseen(steps, judged, outage, Router(topology), *ahead)
    cautions += plan.lost_switches(steps, topology, outage)
    protected = list(window.settings.get("protected_services", []))
    theirs = [name for other in overlapping for name in other.settings.get("protected_services", ())]
    protected += [circuit.id for circuit in circuits.values() if circuit.is_among(theirs)] if theirs else []
    blockers = plan.blockers(steps, circuits.values(), window.settings.get("confirm_outage", False), protected)
    blockers += hold.obstacles(windows, ids, kytos.now(), ahead[0])
    return Survey(topology, circuits, saved, ids, outage, others, steps, blockers, cautions)


def as_scheduled(
    saved: dict[str, Saved], circuits: dict[str, Circuit], window: Window, kytos: Kytos
) -> dict[str, Saved]:
    started = datetime.fromisoformat(window.started_at) if window.started_at else kytos.now()
    return timetable.followed(saved, circuits, started, kytos.now())


def neighbours(window: Window, store: Store) -> list[Window]:
    """Whatever controller they name, since one controller can have many addresses."""
    others = [other for other in store.windows() if other.id != window.id and other.in_network]
    # Another definition of the same name may be this one before an edit, so it counts only while it is started.
    return [other for other in others if other.name != window.name or other.active]


def provider_rows(provider: Provider, services: Iterable[str]) -> list[Json]:
    return [
        {
            "id": f"{provider.name}/{name}",
            "name": name,
            "owner": provider.name,
            "provider": provider.name,
            "action": plan.WARN,
            "end_action": plan.LEAVE,
            "path": [],
            "path_before": [],
            "reason": f"its provider, {provider.name}, reports it as affected",
        }
        for name in sorted(set(services))
    ]
