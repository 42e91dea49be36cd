"""Test circuits over the items of a window."""

from __future__ import annotations

from functools import partial

from .._clients.kytos import Kytos
from .._core.data import Json
from .._core.errors import MaintenanceError, TimedOut
from .._core.run import Run
from .circuit import TEST_KEY, Circuit
from .routes import Router
from .topology import Outage, Path, Topology, switch_of

_PATIENCE = 5


class ProbeFailed(MaintenanceError):
    """The items are not fit for services yet."""


def probe(
    kytos: Kytos, run: Run, topology: Topology, window: str, test: Json, outage: Outage, existing: list[Circuit]
) -> None:
    """Create one test circuit, unless it exists, and prove that it is active over its route."""
    label, (unis, path) = f"Test circuit {test['name']}", _laid_out(test, topology, outage)
    circuit_id = next((c.id for c in existing if c.tests == window and c.name == test["name"]), None)
    if circuit_id is None:
        tag = {} if test.get("vlan") is None else {"tag": {"tag_type": "vlan", "value": test["vlan"]}}
        body = {
            "name": test["name"],
            "uni_a": {"interface_id": unis[0], **tag},
            "uni_z": {"interface_id": unis[1], **tag},
            "primary_path": topology.as_request(path, switch_of(unis[0])),
            "metadata": {TEST_KEY: window},
        }
        circuit_id = run.do(label, "create", "the test plan asks for it", partial(kytos.create_circuit, body))
    if circuit_id is None or run.check_mode:
        return

    def pending() -> list[str]:
        circuit = Circuit.read(kytos.circuit(circuit_id))
        return [] if circuit.active and circuit.current == path else [f"{label} to become active"]

    try:
        run.wait(pending, timeout=_PATIENCE, poll=0.25)
    except TimedOut:
        run.note(label, "verify on the controller", "it is not active", "failed")
        raise ProbeFailed(f"{label} did not become active over the items.") from None
    run.note(label, "verify on the controller", "it is active over the items")


def remove(kytos: Kytos, run: Run, window: str, circuits: dict[str, Circuit]) -> None:
    for circuit in [circuit for circuit in circuits.values() if circuit.tests == window]:
        run.do(
            f"Test circuit {circuit.name}", "remove", "the tests are over", partial(kytos.delete_circuit, circuit.id)
        )
        del circuits[circuit.id]


def check(test: Json, topology: Topology) -> tuple[tuple[str, str], Path]:
    """Its interfaces, and the links that it names."""
    a, z = (topology.resolve({"interfaces": [test[key]]})["interfaces"][0] for key in ("uni_a", "uni_z"))
    label = f"Test circuit {test['name']}"
    if test.get("vlan") is not None and not 1 <= test["vlan"] <= 4095:
        raise MaintenanceError(f"{label} has the vlan {test['vlan']}. Give one from 1 to 4095.")
    path = tuple(topology.resolve({"links": [link]})["links"][0] for link in test.get("links") or ())
    walked = _switches_on(topology, path, switch_of(a))
    if path and (len(set(walked)) != len(path) + 1 or walked[-1] != switch_of(z)):
        raise MaintenanceError(f"{label} has links that do not lead from uni_a to uni_z. List them in that order.")
    return (a, z), path


def _laid_out(test: Json, topology: Topology, outage: Outage) -> tuple[tuple[str, str], Path]:
    (a, z), path = check(test, topology)
    if path:
        return (a, z), path
    ends, label = (switch_of(a), switch_of(z)), f"Test circuit {test['name']}"
    routes = [route for link in sorted(outage.links) if (route := _through(topology, ends, link))]
    if not routes and outage.interfaces & {a, z} and (route := Router(topology).route(ends, {})) is not None:
        return (a, z), route
    if not routes:
        raise ProbeFailed(f"{label} has no route that is up and crosses the items. Repair them, or give its links.")
    return (a, z), min(routes, key=len)


def _through(topology: Topology, ends: tuple[str, str], link_id: str) -> Path | None:
    def leg(origin: str, target: str, off_limits: set[str]) -> Path | None:
        without = (link.id for link in topology.links.values() if not off_limits.isdisjoint(link.switches))
        return None if off_limits & {origin, target} else Router(topology, without).route((origin, target), {})

    link, routes = topology.links[link_id], []
    for near, far in (link.switches, link.switches[::-1]) if link.sound else ():
        head = leg(ends[0], near, {far, ends[1]})
        if head is not None and (tail := leg(far, ends[1], set(_switches_on(topology, head, ends[0])))) is not None:
            routes.append((*head, link_id, *tail))
    return min(routes, key=len, default=None)


def _switches_on(topology: Topology, path: Path, origin: str) -> list[str]:
    """As far as the links join up."""
    walked = [origin]
    for a, z in (topology.links[link].switches for link in path):
        if walked[-1] not in (a, z):
            break
        walked.append(z if walked[-1] == a else a)
    return walked
