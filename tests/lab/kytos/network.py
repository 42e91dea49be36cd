"""The topology application, and pathfinder over it."""

from __future__ import annotations

import hashlib
import heapq
import itertools
from collections import Counter, defaultdict
from typing import Any

Json = dict[str, Any]

LOCAL_PORT = 4294967294


class Refusal(Exception):
    def __init__(self, code: int, description: str) -> None:
        self.code = code
        self.description = description


def dpid_of(interface: str) -> str:
    return interface.rsplit(":", 1)[0]


class Network:
    def __init__(self) -> None:
        self.dpids: dict[str, str] = {}
        self.ports: dict[str, list[str]] = {}
        self.ends: dict[str, tuple[str, str]] = {}
        self.metadata: dict[str, Json] = {}
        self.link_at: dict[str, str] = {}
        # Items of any kind that are physically down, and links that came up under ten seconds ago.
        self.inactive: set[str] = set()
        self.settling: set[str] = set()
        # How many running windows name each item.
        self.held: Counter[str] = Counter()
        # The switches in the order in which they first connected.
        self.learned: list[str] = []
        self._names: dict[str, str] = {}
        self._neighbours: dict[str, list[tuple[str, str]]] = defaultdict(list)

    def switch(self, name: str) -> str:
        if name not in self.dpids:
            self.dpids[name] = dpid = (len(self.dpids) + 1).to_bytes(8).hex(":")
            self._names[dpid], self.ports[dpid] = name, [f"{dpid}:{LOCAL_PORT}"]
            self.learned.append(dpid)
        return self.dpids[name]

    def port(self, switch: str) -> str:
        """A new interface."""
        ports = self.ports[dpid := self.switch(switch)]
        ports.append(f"{dpid}:{len(ports)}")
        return ports[-1]

    def link(self, a: str, z: str, **metadata: Any) -> str:
        ends = self.port(a), self.port(z)
        ordered = sorted(ends, key=lambda port: (dpid_of(port), int(port.rsplit(":", 1)[1])))
        link = hashlib.sha256(":".join(ordered).encode()).hexdigest()
        self.ends[link], self.metadata[link] = ends, {"link_name": f"{a}-{z}", **metadata}
        for near, far in (ends, ends[::-1]):
            self.link_at[near] = link
            self._neighbours[dpid_of(near)].append((link, dpid_of(far)))
        return link

    def has(self, kind: str, item: str) -> bool:
        return item in {"switches": self.ports, "links": self.ends}.get(kind, self.ports.get(dpid_of(item), ()))

    def reasons(self, item: str) -> list[str]:
        ports = self.ends.get(item, () if item in self.ports else (item,))
        chain = {item, *ports, *map(dpid_of, ports)}
        # A switch that loses the controller is the only item that shows it.
        down = self.inactive & {item, *ports}
        return ["deactivated"] * bool(down) + ["maintenance"] * any(self.held[i] for i in chain)

    def is_up(self, item: str) -> bool:
        return not self.reasons(item) and item not in self.settling

    def is_reachable(self, link: str) -> bool:
        """Whether both its switches take flows."""
        return self.inactive.isdisjoint(map(dpid_of, self.ends[link]))

    def find_path(
        self, source: str, target: str, constraints: Json, avoid: list[str] | None = None
    ) -> list[str] | None:
        flexible = list((constraints.get("flexible_metrics") or {}).items())
        mandatory = list((constraints.get("mandatory_metrics") or {}).items())
        for size in range(len(flexible), min(constraints.get("minimum_flexible_hits") or 0, len(flexible)) - 1, -1):
            found = [
                self._shortest(source, target, constraints, mandatory + list(subset), avoid or [])
                for subset in itertools.combinations(flexible, size)
            ]
            if any(found):
                cost, path = min(filter(None, found))
                return path if cost <= constraints.get("spf_max_path_cost", cost) else None
        return None

    def as_json(self) -> Json:
        switches = {dpid: self._switch_json(dpid) for dpid in self.ports}
        return {"topology": {"switches": switches, "links": {link: self.link_json(link) for link in self.ends}}}

    def link_json(self, link: str) -> Json:
        a, b = map(self._interface_json, self.ends[link])
        return {"id": link, "endpoint_a": a, "endpoint_b": b, "metadata": self.metadata[link], **self._status(link)}

    def _shortest(
        self, source: str, target: str, constraints: Json, metrics: list[tuple[str, Any]], avoid: list[str]
    ) -> tuple[float, list[str]] | None:
        attribute, undesired = constraints.get("spf_attribute", "hop"), constraints.get("undesired_links", ())
        queue: list[tuple[float, str]] = [(2, source)]
        best: dict[str, tuple[float, list[str]]] = {source: (2, [])}
        troubled = bool(self.inactive or self.settling or self.held)
        while queue:
            cost, switch = heapq.heappop(queue)
            if target in best and best[target][0] <= cost + 2:
                break
            if cost > best[switch][0]:
                continue
            for link, far in self._neighbours[switch]:
                stated = self.metadata[link]
                total = cost + 2 + stated.get(attribute, 1) + 1000 * (link in avoid)
                if (far in best and best[far][0] <= total) or (link in undesired and self._can_exclude(link)):
                    continue
                if troubled and not (self.is_up(link) and self.is_reachable(link)):
                    continue
                if not metrics or _passes(stated, metrics):
                    best[far] = total, [*best[switch][1], link]
                    heapq.heappush(queue, (total, far))
        return best.get(target)

    def _can_exclude(self, link: str) -> bool:
        """Pathfinder looks for the edge from the lower DPID to the higher, but has it in the order of learning."""
        lower, higher = sorted(map(dpid_of, self.ends[link]))
        return self.learned.index(lower) <= self.learned.index(higher)

    def _status(self, item: str) -> Json:
        reasons = self.reasons(item)
        status = "UP" if self.is_up(item) else "DOWN"
        return {"active": "deactivated" not in reasons, "enabled": True, "status": status, "status_reason": reasons}

    def _interface_json(self, port: str) -> Json:
        dpid, number = port.rsplit(":", 1)
        return {
            "id": port,
            "name": f"{self._names[dpid]}-eth{number}",
            "port_number": int(number),
            "mac": hashlib.sha256(port.encode()).digest()[:6].hex(":"),
            "switch": dpid,
            "type": "interface",
            "nni": port in self.link_at,
            "uni": port not in self.link_at,
            "speed": 1250000000,
            "metadata": {},
            "lldp": True,
            "link": self.link_at.get(port, ""),
            **self._status(port),
        }

    def _switch_json(self, dpid: str) -> Json:
        return {
            **dict.fromkeys(("id", "name", "dpid"), dpid),
            "connection": "192.0.2.1:54270",
            "ofp_version": "0x04",
            "type": "switch",
            "manufacturer": "Lab",
            "serial": "None",
            "hardware": "Stand-in",
            "software": "1",
            "data_path": self._names[dpid],
            "interfaces": {port: self._interface_json(port) for port in self.ports[dpid]},
            "metadata": {"lat": "0.0", "lng": "-30.0"},
            **self._status(dpid),
        }


def _passes(stated: Json, metrics: list[tuple[str, Any]]) -> bool:
    for metric, asked in metrics:
        if (has := stated.get(metric.removeprefix("not_"))) is None:
            continue
        if metric.endswith("ownership"):
            owners = set(has.split() if isinstance(has, str) else has)
            fits = asked in owners if metric == "ownership" else owners.isdisjoint(asked)
        else:
            fits = has >= asked if metric in ("bandwidth", "reliability") else has <= asked
        if not fits:
            return False
    return True
