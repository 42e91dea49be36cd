"""The maintenance application: windows that start and finish by the controller's own clock."""

from __future__ import annotations

import secrets
from collections import Counter
from datetime import UTC, datetime, timedelta

from .network import Json, Network, Refusal

KINDS = ("switches", "interfaces", "links")
_FORMAT = "%Y-%m-%dT%H:%M:%S%z"


class Maintenance:
    def __init__(self, network: Network) -> None:
        self.network = network
        self.windows: dict[str, Json] = {}
        # How far the controller's clock is ahead of this machine's.
        self.ahead = timedelta()
        self._dropped: set[str] = set()

    def now(self) -> datetime:
        return datetime.now(UTC) + self.ahead

    def stall(self, length: timedelta) -> None:
        """That time passes with the scheduler held up. It then drops each start that is over a second late."""
        self.ahead += length
        late = self.now() - timedelta(seconds=1)
        self._dropped |= {w["id"] for w in self.windows.values() if w["status"] == "pending" and w["start"] < late}

    def tick(self, haste: timedelta) -> None:
        for window in (window for window in self.windows.values() if window["id"] not in self._dropped):
            if window["status"] == "pending" and window["start"] <= self.now() + haste:
                window["status"] = "running"
            if window["status"] == "running" and window["end"] <= self.now():
                window["status"] = "finished"

    def held(self) -> Counter[str]:
        running = [window for window in self.windows.values() if window["status"] == "running"]
        return Counter(item for window in running for kind in KINDS for item in window[kind])

    def create(self, body: Json) -> Json:
        if not body or "status" in body:
            raise Refusal(400, "Setting a maintenance status is not allowed")
        try:
            start = datetime.strptime(body["start"], _FORMAT)
            end = datetime.strptime(body.get("end") or "9999-12-31T23:59:59Z", _FORMAT)
        except (KeyError, ValueError) as error:
            raise Refusal(400, f"start: {error}") from None
        items = {kind: list(body.get(kind, ())) for kind in KINDS}
        if start < self.now():
            raise Refusal(400, "start: Start in the past not allowed")
        if end <= start or not any(items.values()):
            raise Refusal(400, "End before start not allowed, and at least one item must be provided")
        if unknown := [item for kind in KINDS for item in items[kind] if not self.network.has(kind, item)]:
            raise Refusal(400, f"Window contains non-existant items: {unknown}")
        clashing = [
            other["id"]
            for other in self.windows.values()
            if other["status"] != "finished"
            and other["start"] < end
            and start < other["end"]
            and (not body.get("force") or any(set(items[kind]) & set(other[kind]) for kind in KINDS))
        ]
        if clashing:
            raise Refusal(400, f"Maintenance Window interferes with the following windows: {clashing}")
        if (window_id := body.get("id") or secrets.token_hex(16)) in self.windows:
            raise Refusal(409, f"Window with id: {window_id} already exists")
        times = {"start": start, "end": end, "inserted_at": self.now(), "updated_at": self.now()}
        self.windows[window_id] = {"id": window_id, "description": body.get("description", ""), "status": "pending"}
        self.windows[window_id] |= items | times
        return {"mw_id": window_id}

    def end(self, window_id: str) -> Json:
        self._running(window_id)["status"] = "finished"
        return {"response": f"Maintenance window {window_id} finished"}

    def extend(self, window_id: str, body: Json) -> Json:
        units = {"seconds", "minutes", "hours", "days"}
        if not body or body.keys() - units or not all(type(value) is int and value >= 0 for value in body.values()):
            raise Refusal(400, "The request body contains invalid API data.")
        self._running(window_id)["end"] += timedelta(**body)
        return {"response": f"Maintenance {window_id} extended"}

    def delete(self, window_id: str) -> Json:
        if self.find(window_id)["status"] == "running":
            raise Refusal(400, "Deleting a running maintenance is not allowed")
        del self.windows[window_id]
        return {"response": f"Maintenance with id {window_id} successfully removed"}

    def find(self, window_id: str) -> Json:
        if window_id not in self.windows:
            raise Refusal(404, f"Maintenance with id {window_id} not found")
        return self.windows[window_id]

    def as_json(self, window: Json) -> Json:
        return {k: v.astimezone(UTC).strftime(_FORMAT) if isinstance(v, datetime) else v for k, v in window.items()}

    def _running(self, window_id: str) -> Json:
        if (window := self.find(window_id))["status"] != "running":
            raise Refusal(400, f"Maintenance window {window_id} is {window['status']}")
        return window
