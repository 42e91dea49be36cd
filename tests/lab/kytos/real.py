"""A real controller behind the stand-in's handles, so that one test runs against either. See docs/circuits.md."""

from __future__ import annotations

import json
import time
from collections import Counter
from collections.abc import ItemsView, Iterator, Mapping
from datetime import datetime
from typing import Any

import requests

from ..processes import until
from ..web import Reply, Request, WebServer
from .eline import PATHS
from .maintenance import KINDS
from .network import LOCAL_PORT, Json, dpid_of
from .server import Controller, Exchange

# Switches are known by their descriptions. A spare link is disabled in Kytos until a test asks for it.
SQUARE = ("ab", "bz", "ac", "cz", "zs")
SPARES = ("az", "ab", "bz", "ad", "dz")

_TOPOLOGY, _CIRCUITS, _WINDOWS = "topology/v3", "mef_eline/v2/evc", "maintenance/v1"
_LLDP_VLAN = 3799


class Api:
    def __init__(self, url: str) -> None:
        self._url = url.rstrip("/")

    def send(self, method: str, path: str, body: Any = None) -> requests.Response:
        return requests.request(method, self._url + path, json=body, timeout=120)

    def __call__(self, method: str, path: str, body: Any = None) -> Any:
        reply = self.send(method, f"/api/kytos/{path}", body)
        assert reply.ok, f"{method} {path}: {reply.text}"
        return reply.json()


class RealKytos(Controller):
    """`url` is a proxy that records what the product sends."""

    def __init__(self, url: str) -> None:
        self._api = Api(url)
        self.network = Network(self._api)
        self.eline = Eline(self._api)
        self.maintenance = Maintenance(self._api)
        self._server = WebServer(lambda request: (self.intercept or self.answer)(request))
        self.url = self._server.url

    def stop(self) -> None:
        self._server.stop()
        self.reset()

    def reset(self) -> None:
        self.eline.reset()
        self.maintenance.reset()
        self.network.reset()
        self.exchanges = []
        self.caught = []
        self.intercept = None

    def add_circuit(self, name: str, a: str, z: str, **more: Any) -> Any:
        circuit = super().add_circuit(name, a, z, **more)
        self._settle()
        return circuit

    def set_link(self, link: str, *, up: bool) -> None:
        """The API cannot pull a cable, so the link is disabled."""
        self.network.enable(link, up)
        self._settle()

    def set_vlans(self, link: str, *, left: bool) -> None:
        self.network.set_vlans(link, left)

    def _settle(self) -> None:
        """Kytos acts on events after it has answered."""
        seen = None
        while seen != (seen := [dict(circuit.items()) for circuit in self.eline.live()]):
            time.sleep(1)

    def answer(self, request: Request) -> Reply:
        body = request.json() if request.body else None
        if (request.method, request.path) == ("POST", f"/api/kytos/{_WINDOWS}"):
            links = self.network.links_of({item for kind in KINDS for item in body.get(kind, ())})
            self.caught += [c["name"] for c in self.eline.live() if links.intersection(c["current_path"])]
        reply = self._api.send(request.method, request.path, body)
        if request.method == "PATCH" and reply.json().get("redeployed"):
            circuit_id = request.path.rpartition("/")[2]
            self.eline.deployments.append((circuit_id, _plain(reply.json()[circuit_id])["current_path"]))
        self.exchanges.append(Exchange(request.method, request.path, body, reply.status_code, reply.content))
        return Reply(reply.status_code, reply.content)


class Network:
    def __init__(self, api: Api) -> None:
        self._api = api
        switches = api("GET", f"{_TOPOLOGY}/switches")["switches"]
        self.dpids = {switch["data_path"]: dpid for dpid, switch in switches.items()}
        names = sorted(switch["data_path"] for switch in switches.values())
        assert names == sorted(set("".join(SQUARE + SPARES))), (
            f"These tests delete every circuit and window, and KYTOS_URL is not their lab: it has the switches {names}."
        )
        for dpid in switches:
            api("POST", f"{_TOPOLOGY}/switches/{dpid}/enable")
            api("POST", f"{_TOPOLOGY}/interfaces/switch/{dpid}/enable")
        until(lambda: len(self._links()) == len(SQUARE + SPARES), "Kytos to discover the links", timeout=120, pause=1)
        pairs = ((k, (link["endpoint_a"]["id"], link["endpoint_b"]["id"])) for k, link in self._links().items())
        self.ends = dict(sorted(pairs, key=lambda pair: sorted(map(_number, pair[1]))))
        wired = {port for ends in self.ends.values() for port in ends}
        ports = (port for switch in switches.values() for port in switch["interfaces"])
        self._unis = sorted((port for port in ports if port not in wired and _number(port) != LOCAL_PORT), key=_number)
        self._without_vlans: set[str] = set()

    def reset(self) -> None:
        self._taken: set[str] = set()
        for link in list(self._without_vlans):
            self.set_vlans(link, left=True)
        square = {self._between(*pair)[0] for pair in SQUARE}
        for link, found in self._links().items():
            if found["enabled"] != (link in square):
                self.enable(link, link in square)
            if link not in square and "link_name" in found["metadata"]:
                self._api("DELETE", f"{_TOPOLOGY}/links/{link}/metadata/link_name")

    def switch(self, name: str) -> str:
        return self.dpids[name]

    def port(self, switch: str) -> str:
        return self._take([port for port in self._unis if dpid_of(port) == self.dpids[switch]])

    def link(self, a: str, z: str, **metadata: Any) -> str:
        link, metadata = self._take(self._between(a, z)), {"link_name": f"{a}-{z}", **metadata}
        found, path = self._links()[link], f"{_TOPOLOGY}/links/{link}/metadata"
        for key in found["metadata"].keys() & {"bandwidth", "delay"} - metadata.keys():
            self._api("DELETE", f"{path}/{key}")
        if not metadata.items() <= found["metadata"].items():
            self._api("POST", path, metadata)
        if found["status"] != "UP":
            self.enable(link, True)
        return link

    def enable(self, link: str, enabled: bool) -> None:
        self._api("POST", f"{_TOPOLOGY}/links/{link}/{'enable' if enabled else 'disable'}")

        def settled() -> bool:
            found = self._links()[link]
            return bool(found["status"] == "UP" or found["status_reason"])

        until(settled, f"link {link} to settle", timeout=60, pause=0.5)

    def set_vlans(self, link: str, left: bool) -> None:
        (self._without_vlans.discard if left else self._without_vlans.add)(link)
        ranges = {"tag_type": "vlan", "tag_ranges": [[1, 4094] if left else [_LLDP_VLAN, _LLDP_VLAN]]}
        self._api("POST", f"{_TOPOLOGY}/interfaces/{self.ends[link][0]}/tag_ranges", ranges)

    def links_of(self, items: set[str]) -> set[str]:
        return {link for link, ends in self.ends.items() if items & {link, *ends, *map(dpid_of, ends)}}

    def _links(self) -> dict[str, Json]:
        return dict(self._api("GET", f"{_TOPOLOGY}/links")["links"])

    def _between(self, a: str, z: str) -> list[str]:
        return [link for link, ends in self.ends.items() if set(map(dpid_of, ends)) == {self.dpids[a], self.dpids[z]}]

    def _take(self, choices: list[str]) -> str:
        free = [item for item in choices if item not in self._taken]
        assert free, "The lab has too few links or ports for this test."
        self._taken.add(free[0])
        return free[0]


class Circuit(Mapping[str, Any]):
    """As live as the stand-in's record: each look asks the controller."""

    def __init__(self, api: Api, circuit_id: str) -> None:
        self._api, self._id = api, circuit_id

    def items(self) -> ItemsView[str, Any]:
        return _plain(self._api("GET", f"{_CIRCUITS}/{self._id}")).items()

    def __getitem__(self, key: str) -> Any:
        return self._id if key == "id" else dict(self.items())[key]

    def __iter__(self) -> Iterator[str]:
        return iter(dict(self.items()))

    def __len__(self) -> int:
        return len(self.items())

    def __repr__(self) -> str:
        return json.dumps(dict(self.items()))


class Eline:
    def __init__(self, api: Api) -> None:
        self._api = api
        # Only those that a request made. Kytos does not list the ones that it makes by itself.
        self.deployments: list[tuple[str, list[str]]] = []

    def reset(self) -> None:
        for circuit in self.live():
            self.delete(circuit["id"])
        self.deployments = []

    def create(self, body: Json) -> Json:
        created: Json = self._api("POST", f"{_CIRCUITS}/", body)
        if created["deployed"]:
            self.deployments.append((created["circuit_id"], self.find(created["circuit_id"])["current_path"]))
        return created

    def patch(self, circuit_id: str, body: Json) -> None:
        self._api("PATCH", f"{_CIRCUITS}/{circuit_id}", body)

    def delete(self, circuit_id: str) -> None:
        self._api("DELETE", f"{_CIRCUITS}/{circuit_id}")

    def find(self, circuit_id: str) -> Circuit:
        return Circuit(self._api, circuit_id)

    def live(self) -> list[Circuit]:
        return list(map(self.find, self._api("GET", f"{_CIRCUITS}/")))


class Maintenance:
    def __init__(self, api: Api) -> None:
        self._api = api

    @property
    def windows(self) -> dict[str, Json]:
        return {
            window["id"]: window | {key: datetime.fromisoformat(window[key]) for key in ("start", "end")}
            for window in self._api("GET", _WINDOWS)
        }

    def reset(self) -> None:
        for window in self.windows.values():
            if window["status"] == "running":
                self._api("PATCH", f"{_WINDOWS}/{window['id']}/end")
            self._api("DELETE", f"{_WINDOWS}/{window['id']}")

    def create(self, body: Json) -> None:
        self._api("POST", _WINDOWS, body)

    def held(self) -> Counter[str]:
        running = [window for window in self.windows.values() if window["status"] == "running"]
        return Counter(item for window in running for kind in KINDS for item in window[kind])


def _plain(circuit: Json) -> Json:
    return circuit | {path: [link["id"] for link in circuit.get(path, ())] for path in PATHS}


def _number(port: str) -> int:
    return int(port.rpartition(":")[2])
