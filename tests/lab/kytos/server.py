"""The controller's HTTP API, and the handles by which a test builds and disturbs its network."""

from __future__ import annotations

import base64
import json
import secrets
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self

from ..pki import Pair
from ..web import Reply, Request, WebServer
from .eline import Eline
from .maintenance import Maintenance
from .network import Json, Network, Refusal, dpid_of


@dataclass(frozen=True)
class Exchange:
    method: str
    path: str
    body: Any
    status: int
    reply: bytes


class Controller(ABC):
    """What the stand-in and a real controller offer a test alike."""

    network: Any
    eline: Any
    exchanges: list[Exchange]
    # Circuits that were running over an item when a window took it down.
    caught: list[str]
    # Stands between a request and `answer`, to lose it or its reply.
    intercept: Callable[[Request], Reply | None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @abstractmethod
    def stop(self) -> None: ...

    def add_circuit(
        self,
        name: str,
        a: str,
        z: str,
        *,
        primary: list[str] | None = None,
        backup: list[str] | None = None,
        **more: Any,
    ) -> Any:
        """Between new ports of two switches, and dynamic unless it has a `primary`. The answer is the live record."""
        unis = [{"interface_id": self.network.port(end), "tag": {"tag_type": "vlan", "value": 100}} for end in (a, z)]
        later = {key: more.pop(key) for key in ("owner", "enabled") if key in more}
        paths = {"primary_path": self.hops(a, primary or []), "backup_path": self.hops(a, backup or [])}
        body = {"name": name, "uni_a": unis[0], "uni_z": unis[1], "dynamic_backup_path": not primary, **paths, **more}
        circuit_id = self.eline.create(body)["circuit_id"]
        if later:
            self.eline.patch(circuit_id, later)
        return self.eline.find(circuit_id)

    def hops(self, origin: str, links: list[str]) -> list[Json]:
        switch, hops = self.network.switch(origin), []
        for near, far in (self.network.ends[link] for link in links):
            near, far = (near, far) if dpid_of(near) == switch else (far, near)
            hops.append({"endpoint_a": {"id": near}, "endpoint_b": {"id": far}})
            switch = dpid_of(far)
        return hops

    def writes(self) -> list[Exchange]:
        return [exchange for exchange in self.exchanges if exchange.method != "GET"]


class Kytos(Controller):
    """`login` is the (user, password) that it demands.

    A window starts `haste` seconds early, as if the seconds that every client must aim ahead had passed.
    """

    network: Network
    eline: Eline

    def __init__(self, *, login: tuple[str, str] | None = None, tls: Pair | None = None, haste: float = 3) -> None:
        self.login = login
        self.haste = timedelta(seconds=haste)
        self.tokens: set[str] = set()
        self._lock = threading.RLock()
        self.reset()
        self._server = WebServer(lambda request: (self.intercept or self.answer)(request), tls)
        self._server.RequestHandlerClass = self._with_own_clock(self._server.RequestHandlerClass)
        self.url = self._server.url

    def stop(self) -> None:
        self._server.stop()

    def reset(self) -> None:
        self.network = Network()
        self.eline = Eline(self.network)
        self.maintenance = Maintenance(self.network)
        self.exchanges = []
        self.intercept = None
        self.caught = []

    def add_circuit(self, name: str, a: str, z: str, **more: Any) -> Any:
        with self._lock:
            return super().add_circuit(name, a, z, **more)

    def set_link(self, link: str, *, up: bool) -> None:
        with self.changing() as network:
            (network.inactive.discard if up else network.inactive.add)(link)

    def set_vlans(self, link: str, *, left: bool) -> None:
        (self.eline.rejecting.discard if left else self.eline.rejecting.add)(link)

    @contextmanager
    def changing(self) -> Iterator[Network]:
        """Whatever is changed in here reaches the circuits as link events."""
        with self._lock:
            network = self.network
            before, held = set(filter(network.is_up, network.ends)), network.held
            yield network
            self.maintenance.tick(self.haste)
            network.held = self.maintenance.held()
            after = set(filter(network.is_up, network.ends))
            if network.held - held:
                self.caught += [c["name"] for c in self.eline.live() if (before - after) & set(c["current_path"])]
            self.eline.react(before - after, after - before)

    def answer(self, request: Request) -> Reply:
        with self._lock:
            body = None
            self._follow_the_clock()
            try:
                body = self._body(request)
                status, reply = self._authorized(request) or self._route(request, body)
            except Refusal as refusal:
                status, reply = refusal.code, {"description": refusal.description, "code": refusal.code}
            exchange = Exchange(request.method, request.path, body, status, json.dumps(reply).encode())
            self.exchanges.append(exchange)
            return Reply(status, exchange.reply)

    def _follow_the_clock(self) -> None:
        self.maintenance.tick(self.haste)
        if self.maintenance.held() != self.network.held:
            with self.changing():
                pass
        self.eline.follow_schedules(self.maintenance.now())

    def _with_own_clock(self, handler: Any) -> Any:
        def date(request: Any, timestamp: float | None = None) -> str:
            return str(handler.date_time_string(request, self.maintenance.now().timestamp()))

        return type("Handler", (handler,), {"date_time_string": date})

    def _body(self, request: Request) -> Any:
        if not request.body:
            return None
        if request.headers.get("Content-Type") != "application/json":
            raise Refusal(415, "The content type must be application/json")
        try:
            return request.json()
        except ValueError:
            raise Refusal(400, "Invalid json") from None

    def _authorized(self, request: Request) -> tuple[int, Json] | None:
        if not self.login:
            return None
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        if request.path.rstrip("/") != "/api/kytos/core/auth/login":
            return (
                None if scheme == "Bearer" and secret in self.tokens else (401, {"error": "Token not sent or expired."})
            )
        user, _, password = base64.b64decode(secret if scheme == "Basic" else "").decode().partition(":")
        if (user, password) != self.login:
            raise Refusal(401 if user == self.login[0] else 404, "Incorrect username or password")
        self.tokens.add(token := secrets.token_hex(16))
        return 200, {"token": token}

    def _route(self, request: Request, body: Any) -> tuple[int, Any]:
        eline, maintenance = self.eline, self.maintenance
        match [request.method, *request.path.rstrip("/").removeprefix("/api/kytos/").split("/")]:
            case ["GET", "topology", "v3"]:
                return 200, self.network.as_json()
            case ["GET", "mef_eline", "v2", "evc"]:
                copies: dict[str, Json] = {}
                return 200, {circuit["id"]: eline.as_json(circuit, copies) for circuit in eline.live()}
            case ["POST", "mef_eline", "v2", "evc"]:
                return 201, eline.create(body)
            case ["GET", "mef_eline", "v2", "evc", circuit]:
                return 200, eline.as_json(eline.find(circuit))
            case ["PATCH", "mef_eline", "v2", "evc", circuit]:
                return 200, eline.patch(circuit, body)
            case ["DELETE", "mef_eline", "v2", "evc", circuit]:
                return 200, eline.delete(circuit)
            case ["GET", "maintenance", "v1"]:
                return 200, [maintenance.as_json(window) for window in maintenance.windows.values()]
            case ["POST", "maintenance", "v1"]:
                return 201, maintenance.create(body)
            case ["GET", "maintenance", "v1", window]:
                return 200, maintenance.as_json(maintenance.find(window))
            case ["DELETE", "maintenance", "v1", window]:
                return 200, maintenance.delete(window)
            case ["PATCH", "maintenance", "v1", window, "end"]:
                return 200, maintenance.end(window)
            case ["PATCH", "maintenance", "v1", window, "extend"]:
                return 200, maintenance.extend(window, body)
        raise Refusal(404, "Not Found")
