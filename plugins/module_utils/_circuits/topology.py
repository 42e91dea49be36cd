"""The network, and what taking items out of it reaches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from .._core.data import Json, dig, listing, nearest
from .._core.errors import MaintenanceError

KINDS = {"switches": "switch", "links": "link", "interfaces": "interface"}

# Link ids, from the A end of a circuit to its Z end.
Path = tuple[str, ...]


def switch_of(interface: str) -> str:
    return interface.rpartition(":")[0]


@dataclass(frozen=True, slots=True)
class Link:
    id: str
    interfaces: tuple[str, str]
    switches: tuple[str, str]
    metadata: Json
    # Deployable at this moment.
    up: bool
    # Nothing keeps it down except a window in Kytos.
    sound: bool
    # Kytos reports a link as down, with no reason, for some seconds after it has come up.
    settling: bool


@dataclass(frozen=True, slots=True)
class Outage:
    """Everything that some items take down: a switch its interfaces, and an interface its link."""

    switches: frozenset[str] = frozenset()
    interfaces: frozenset[str] = frozenset()
    links: frozenset[str] = frozenset()

    def __or__(self, other: Outage) -> Outage:
        return Outage(self.switches | other.switches, self.interfaces | other.interfaces, self.links | other.links)

    def cuts(self, path: Path) -> bool:
        return not self.links.isdisjoint(path)


class Topology:
    def __init__(self, raw: Json) -> None:
        self.switches: dict[str, Json] = raw["switches"]
        # They take no flows. Kytos goes on showing their links as up.
        self.lost = frozenset(
            dpid for dpid, switch in self.switches.items() if False in (switch.get("active"), switch.get("enabled"))
        )
        self.links = {link_id: _link(link_id, link, self.lost) for link_id, link in sorted(raw["links"].items())}
        self.interfaces: dict[str, Json] = {
            port_id: port
            for switch in self.switches.values()
            for port_id, port in (switch.get("interfaces") or {}).items()
        }

    def name(self, switch: str) -> str:
        found = self.switches.get(switch, {})
        name = dig(found, "metadata", "node_name") or found.get("data_path")
        # Open vSwitch says "None" for a switch with no description.
        return switch if name in (None, "", "None") else str(name)

    def resolve(self, items: Json, strict: bool = True) -> dict[str, list[str]]:
        """The ids of items that are given by id or by name. Unless `strict`, unknown ones are left out."""
        resolved: dict[str, list[str]] = {}
        problems = []
        for kind, singular in KINDS.items():
            ids: set[str] = set()
            for text in items.get(kind) or ():
                found = {text} if text in getattr(self, kind) else self._aliases[kind].get(text.lower(), set())
                if len(found) == 1:
                    ids |= found
                elif found:
                    problems.append(f"{text!r} names several {kind}: {listing(sorted(found))}. Give one id.")
                elif strict and len(problems) < 10:
                    hint = listing(nearest(text, self._aliases[kind])) or "none"
                    problems.append(f"Kytos has no {singular} {text!r}. The nearest are: {hint}.")
            resolved[kind] = sorted(ids)
        if problems and strict:
            raise MaintenanceError("\n".join(problems))
        return resolved

    def outage(self, *item_sets: Json) -> Outage:
        named = [self.resolve(items, strict=False) for items in item_sets]
        switches, links, interfaces = ({item for items in named for item in items[kind]} for kind in KINDS)
        interfaces.update(port for switch in switches for port in self.switches[switch].get("interfaces") or ())
        links.update(
            link.id
            for link in self.links.values()
            if not (interfaces.isdisjoint(link.interfaces) and switches.isdisjoint(link.switches))
        )
        return Outage(frozenset(switches), frozenset(interfaces), frozenset(links))

    def is_up(self, path: Path) -> bool:
        return all(link in self.links and self.links[link].up for link in path)

    def as_request(self, path: Iterable[str], origin: str) -> list[Json]:
        """A path as mef_eline takes it: nothing but the endpoints' ids, in the order of travel."""
        hops = []
        for link_id in path:
            if (link := self.links.get(link_id)) is None:
                raise MaintenanceError(
                    f"A circuit's path has the link {link_id}, which Kytos no longer knows. Give it a new path."
                )
            near, far = link.interfaces if link.switches[0] == origin else link.interfaces[::-1]
            hops.append({"endpoint_a": {"id": near}, "endpoint_b": {"id": far}})
            origin = switch_of(far)
        return hops

    def picture(self, outage: Outage) -> Json:
        """What a report needs to draw it."""
        return {
            "switches": [
                {"id": switch, "name": self.name(switch), "maintenance": switch in outage.switches}
                for switch in sorted(self.switches)
            ],
            "links": [
                {"id": k.id, "a": k.switches[0], "z": k.switches[1], "up": k.sound, "maintenance": k.id in outage.links}
                for k in self.links.values()
            ],
            "interfaces": [
                {"id": port, "switch": switch_of(port), "maintenance": True}
                for port in sorted(outage.interfaces)
                if switch_of(port) not in outage.switches
            ],
        }

    @cached_property
    def _aliases(self) -> dict[str, dict[str, set[str]]]:
        aliases: dict[str, dict[str, set[str]]] = {kind: defaultdict(set) for kind in KINDS}

        def add(kind: str, item: str, *names: object) -> None:
            for name in filter(None, (item, *names)):
                aliases[kind][str(name).lower()].add(item)

        for switch in self.switches:
            add("switches", switch, self.name(switch))
        for port_id, port in self.interfaces.items():
            add("interfaces", port_id, port.get("name"), dig(port, "metadata", "port_name"))
        for link in self.links.values():
            add("links", link.id, link.metadata.get("link_name"))
        return aliases


def _link(link_id: str, raw: Json, lost: frozenset[str]) -> Link:
    a, b = raw["endpoint_a"]["id"], raw["endpoint_b"]["id"]
    switches, reasons = (switch_of(a), switch_of(b)), raw.get("status_reason") or []
    reachable = lost.isdisjoint(switches)
    up, active = reachable and raw.get("status") == "UP", reachable and bool(raw.get("active"))
    return Link(
        link_id,
        (a, b),
        switches,
        raw.get("metadata") or {},
        up=up,
        sound=up or (reasons == ["maintenance"] and active),
        settling=raw.get("status") == "DOWN" and not reasons and active,
    )
