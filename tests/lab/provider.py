"""A stand-in for a system that runs services over the network, and takes the provider protocol."""

from __future__ import annotations

from typing import Any

from .web import Reply, Request, WebServer


class Provider:
    """`services` maps the name of each of its services to the items that it needs."""

    def __init__(self, name: str, services: dict[str, list[str]], token: str | None = None) -> None:
        self.services = services
        self.interruptions: list[dict[str, Any]] = []
        self.calls: list[tuple[str, str, Any]] = []
        self._token = token
        self.server = WebServer(self.answer)
        self.options = {"name": name, **{f"{url}_url": f"{self.server.url}/{url}" for url in ("preview", "update")}}

    def __enter__(self) -> Provider:
        return self

    def __exit__(self, *exception: object) -> None:
        self.server.stop()

    def answer(self, request: Request) -> Reply:
        if self._token and request.headers.get("Authorization") != f"Bearer {self._token}":
            return Reply(401, {"error": "who are you?"})
        body = request.json()
        self.calls.append((request.method, request.path, body))
        if body.keys() != {"type", "switches", "interfaces", "links"}:
            return Reply(400, {"error": "that is not an interruption"})
        if (request.method, request.path) == ("DELETE", "/update"):
            known = body in self.interruptions
            self.interruptions = [other for other in self.interruptions if other != body]
            return Reply(200 if known else 404)
        if request.path == "/update" and body not in self.interruptions:
            self.interruptions.append(body)
        items = {*body["switches"], *body["interfaces"], *body["links"]}
        return Reply(200, [name for name, needs in self.services.items() if items.intersection(needs)])
