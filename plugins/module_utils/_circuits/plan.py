"""What happens to each service when items go under maintenance: the blueprint's decision table."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from .._core.data import Json, listing, nearest
from .._core.errors import Finding
from .circuit import Circuit
from .routes import Router, has_requirements
from .saved import Saved
from .topology import Outage, Path, Topology

MOVE, DISABLE, WARN = "move", "disable", "warn"
LEAVE, ENABLE, RESTORE = "leave", "enable", "restore"


@dataclass(frozen=True, slots=True)
class Step:
    circuit: Circuit
    action: str
    end_action: str
    path: Path
    reason: str
    # It is disabled, and its schedule enables it during the window.
    scheduled: bool = False

    def as_row(self) -> Json:
        return {
            "id": self.circuit.id,
            "name": self.circuit.name,
            "owner": self.circuit.owner,
            "action": self.action,
            "end_action": self.end_action,
            "path": list(self.path),
            "path_before": list(self.circuit.current),
            "reason": self.reason,
        } | ({"scheduled": True} if self.scheduled else {})


def plan(
    topology: Topology,
    circuits: Iterable[Circuit],
    outage: Outage,
    others: Outage,
    saved: Mapping[str, Saved],
    *,
    foresee: bool = False,
) -> list[Step]:
    """A step for every circuit that `outage` touches, the most important first. No route uses `others` either.

    With `foresee`, a circuit that the other windows will move is judged on the route that they will give it.
    """
    router = Router(topology, outage.links | others.links)
    earlier = Router(topology, others.links - outage.links)
    steps = []
    for circuit in circuits:
        if circuit.id in saved:
            step = _displaced(circuit, saved[circuit.id].adopting(circuit), outage, router)
        elif foresee and others.cuts(circuit.current) and not outage.cuts(circuit.current):
            step = decide(replace(circuit, current=reroute(circuit, earlier).path), outage, router)
        else:
            step = decide(circuit, outage, router)
        if step:
            steps.append(step)
    return sorted(steps, key=lambda step: (-step.circuit.level, step.circuit.name, step.circuit.id))


def decide(circuit: Circuit, outage: Outage, router: Router) -> Step | None:
    at_an_end = circuit.ends_in(outage)
    if not (at_an_end or outage.cuts(circuit.current + circuit.primary + circuit.backup + circuit.failover)):
        return None
    if not circuit.enabled:
        return Step(circuit, WARN, LEAVE, (), "it is disabled already, and stays so")
    if at_an_end:
        what = "a switch that holds one of its UNIs" if outage.switches & set(circuit.ends) else "one of its UNIs"
        return Step(circuit, DISABLE, ENABLE, (), f"{what} is under maintenance")
    if outage.cuts(circuit.current):
        return reroute(circuit, router)
    idle = {"primary": circuit.primary, "backup": circuit.backup, "failover": circuit.failover}
    hit = " and ".join(name for name, path in idle.items() if outage.cuts(path))
    return Step(circuit, WARN, LEAVE, circuit.current, f"its idle {hit} path is under maintenance")


def reroute(circuit: Circuit, router: Router) -> Step:
    def disable(reason: str) -> Step:
        return Step(circuit, DISABLE, ENABLE, (), reason)

    for name, path in (("primary", circuit.primary), ("backup", circuit.backup)):
        if router.carries(path):
            return Step(circuit, MOVE, RESTORE, path, f"its {name} path avoids the maintenance")
    fitting = router.route(circuit.ends, circuit.constraints)
    if fitting and not circuit.static:
        how = "meets its requirements" if has_requirements(circuit.constraints) else "exists"
        return Step(circuit, MOVE, LEAVE, fitting, f"another route {how}")
    if fitting and circuit.dynamic_backup:
        return Step(circuit, MOVE, RESTORE, fitting, "no static path is left, and it allows a dynamic backup")
    if not (route := fitting or router.any_route(circuit.ends, circuit.constraints)):
        return disable("no other route exists")
    lack = "no static path is left" if circuit.static else "no other route meets its requirements"
    if circuit.flexible:
        return Step(circuit, MOVE, RESTORE, route, f"{lack}, and it accepts a flexible backup path")
    return disable(f"{lack}, and it accepts no flexible backup path")


def _displaced(circuit: Circuit, saved: Saved, outage: Outage, router: Router) -> Step | None:
    """A circuit that a window has changed is judged by its saved setup."""
    original = saved.original(circuit)
    if not saved.differs(circuit):
        # Our write never happened, or it failed and left the circuit with no path.
        return decide(replace(circuit, current=circuit.current or saved.route), outage, router)
    if outage.cuts(circuit.current):
        original = replace(original, current=circuit.current)
    step = decide(original, outage, router)
    if step and step.action != WARN and not circuit.ends_in(outage) and router.carries(circuit.current):
        return Step(original, MOVE, saved.end_action, circuit.current, "it has been moved already, and stays away")
    if step and step.action == MOVE and not circuit.enabled and saved.end_action == ENABLE:
        return Step(original, WARN, ENABLE, (), "another window has disabled it")
    return replace(step, path=circuit.current) if step and step.action == WARN else step


def lost_switches(steps: Iterable[Step], topology: Topology, outage: Outage) -> list[Finding]:
    """They explain a long detour, or the lack of one."""
    if all(step.action == WARN for step in steps):
        return []
    message, remedy = "Kytos has lost it or disabled it, so no detour leads through it.", "Bring it back to use it."
    lost = sorted(topology.lost - outage.switches)
    return [Finding("switch_down", f"Switch {topology.name(switch)}", message, remedy) for switch in lost]


def blockers(
    steps: Iterable[Step], circuits: Collection[Circuit], confirmed: bool | list[str], protected: list[str]
) -> list[Finding]:
    found = []
    known = {name for circuit in circuits for name in (circuit.id, circuit.name)} if protected else set()
    for name in protected:
        if name not in known:
            remedy = f"Correct protected_services. The nearest are: {listing(nearest(name, known)) or 'none'}."
            found.append(Finding("unknown_service", f"Circuit {name}", "Kytos has no such circuit to protect.", remedy))
    for step in steps:
        if step.action != DISABLE:
            continue
        circuit, message = step.circuit, f"It would be disabled, as {step.reason}."
        if circuit.is_among(protected):
            remedy = "It is in protected_services: give it another route, or take the items in separate windows."
            found.append(Finding("protected_service", circuit.label, message, remedy))
        elif not (confirmed is True or circuit.is_among(confirmed or [])):
            remedy = "Add it to confirm_outage, or set that to true."
            found.append(Finding("unconfirmed_outage", circuit.label, message, remedy))
    return found
