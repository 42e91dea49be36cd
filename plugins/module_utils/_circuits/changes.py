"""The writes that carry a plan out, and those that undo it. Kytos is steered by pinning a route as primary path."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from .._core.errors import Finding
from .circuit import Circuit
from .plan import DISABLE, LEAVE, MOVE, RESTORE, Step, decide, reroute
from .routes import Router
from .saved import Saved
from .topology import Outage, Path, Topology

Circuits = Mapping[str, Circuit]


@dataclass(frozen=True, slots=True)
class Change:
    circuit: Circuit
    # Its `current` is the route that we expect, and is empty where we expect none.
    wanted: Circuit
    what: str
    why: str
    end_action: str
    # False where Kytos chooses the route.
    exact: bool = True


@dataclass
class Homecoming:
    changes: list[Change] = field(default_factory=list)
    cautions: list[Finding] = field(default_factory=list)
    # Circuits that need no change, and whose saved setup is brought up to date.
    settled: list[str] = field(default_factory=list)
    # By id, what became of each circuit.
    outcomes: dict[str, str] = field(default_factory=dict)


def away(steps: Iterable[Step], circuits: Circuits) -> list[Change]:
    """Moves come first, so that nothing has been disabled if one fails."""
    moves, disablings = [], []
    for step in steps:
        circuit = circuits[step.circuit.id]
        if step.action == MOVE and circuit.current != step.path:
            moves.append(Change(circuit, _pinned(circuit, step.path), "move", step.reason, step.end_action))
        elif step.action == DISABLE and circuit.enabled:
            off = replace(circuit, enabled=False, current=())
            disablings.append(Change(circuit, off, "disable", step.reason, step.end_action))
    return moves + disablings


def unpinnings(topology: Topology, circuits: Circuits, saved: Mapping[str, Saved], avoid: Outage) -> list[Change]:
    """A dynamic circuit that is to be left where it is gets its own setup back while Kytos avoids the items.

    Later, that redeploy would send it back over them.
    """
    if any(link.up for link in topology.links.values() if link.id in avoid.links):
        return []
    router = Router(topology, (link.id for link in topology.links.values() if not link.up))
    changes = []
    for circuit, kept in _pairs(circuits, saved):
        pinned = kept.end_action == LEAVE and circuit.enabled and kept.differs(circuit) and not kept.edits(circuit)
        if pinned and (route := router.route(circuit.ends, circuit.constraints)):
            wanted = replace(kept.original(circuit), current=route)
            why = "Kytos now avoids the items by itself"
            changes.append(Change(circuit, wanted, "make dynamic again", why, LEAVE, exact=False))
    return changes


def pins_for_tests(circuits: Circuits, outage: Outage) -> list[Change]:
    """Kytos takes a circuit back to its primary path as soon as that is up, tested or not."""
    why = "Kytos would return it to its primary path before the tests have passed"
    return [
        Change(circuit, _pinned(circuit, circuit.current), "pin to its present route", why, RESTORE)
        for circuit in circuits.values()
        if circuit.enabled and circuit.current and outage.cuts(circuit.primary) and not outage.cuts(circuit.current)
    ]


def home(
    topology: Topology, circuits: Circuits, saved: Mapping[str, Saved], remaining: Outage, down: Outage
) -> Homecoming:
    """The end actions. `remaining` is what our other windows hold, and `down` what Kytos keeps circuits off."""
    router = Router(topology, remaining.links | down.links)
    unguarded = not remaining.links <= down.links
    result = Homecoming()
    for circuit, kept in _pairs(circuits, saved):
        edits, kept = kept.edits(circuit), kept.adopting(circuit)
        original = kept.original(circuit)
        # Kytos would route a dynamic circuit over items that are released for their tests.
        held = original.ends_in(remaining) or remaining.cuts(kept.route + original.primary)
        if held or (unguarded and kept.route and not original.static):
            result.outcomes[circuit.id] = "kept away for another window"
            if not (edits or circuit.enabled) and (change := _revival(circuit, original, remaining, router)):
                result.changes.append(change)
            continue
        if edits:
            message = f"Someone changed its {' and '.join(edits)} during the window. That change was kept."
            had = " and ".join(f"[{', '.join(path)}]" for path in saved[circuit.id].paths)
            remedy = f"Check it. Its primary and backup paths were {had}." if "paths" in edits else "Check it."
            result.cautions.append(Finding("edited_meanwhile", circuit.label, message, remedy))
        if kept.differs(circuit):
            _restore(circuit, original, kept, topology, router, result)
        else:
            result.outcomes[circuit.id] = "left as edited" if edits else "left as it is"
            result.settled.append(circuit.id)
        if circuit.schedule and not (kept.enabled or edits):
            result.outcomes[circuit.id] = "left disabled, as its schedule has ended its slot"
    return result


def _restore(
    circuit: Circuit, original: Circuit, kept: Saved, topology: Topology, router: Router, result: Homecoming
) -> None:
    route = next((path for path in (original.primary, original.backup) if router.carries(path)), None)
    if route is None and (original.dynamic_backup or len(set(original.ends)) == 1):
        route = router.route(original.ends, original.constraints)
    repaths = (original.primary, original.backup) != (circuit.primary, circuit.backup)
    gone = repaths and not topology.links.keys() >= {*original.primary, *original.backup}
    outcome, what = ("restored", "restore its saved setup") if repaths else ("enabled", "enable")
    if gone or (route is None and circuit.current and original.enabled):
        cause = "A link of its own paths no longer exists" if gone else "Its own path is still down"
        remedy = "Give it new paths." if gone else "End the window again once the path is up."
        result.cautions.append(Finding("path_still_down", circuit.label, f"{cause}, so it keeps its detour.", remedy))
        result.outcomes[circuit.id] = "left on its detour"
        if original.enabled and not circuit.enabled:
            on = replace(circuit, enabled=True, current=())
            result.changes.append(Change(circuit, on, "enable", "its last window has ended", RESTORE, exact=False))
        return
    if original.enabled and (route is None or (kept.route == original.primary != route and original.static)):
        message = "It is enabled, but no path of it is up." if route is None else "Its primary path is still down."
        remedy = "Repair the path. Kytos then deploys it there by itself."
        result.cautions.append(Finding("path_still_down", circuit.label, message, remedy))
    wanted = replace(original, current=route or () if original.enabled else ())
    result.changes.append(Change(circuit, wanted, what, "its last window has ended", kept.end_action, exact=False))
    result.outcomes[circuit.id] = outcome


def _revival(circuit: Circuit, original: Circuit, remaining: Outage, router: Router) -> Change | None:
    """A circuit that two windows cut off together need not stay down for the one that is left."""
    step = decide(original, remaining, router)
    if not original.enabled or (step and step.action == DISABLE):
        return None
    step = step if step and step.action == MOVE else reroute(original, router)
    if step.action != MOVE:
        return None
    return Change(circuit, _pinned(circuit, step.path), "enable on a detour", "a route is free again", step.end_action)


def _pinned(circuit: Circuit, path: Path) -> Circuit:
    return replace(circuit, primary=path, backup=(), current=path, enabled=True)


def _pairs(circuits: Circuits, saved: Mapping[str, Saved]) -> list[tuple[Circuit, Saved]]:
    pairs = [(circuits[circuit_id], kept) for circuit_id, kept in saved.items() if circuit_id in circuits]
    return sorted(pairs, key=lambda pair: (-pair[0].level, pair[0].name, pair[0].id))
