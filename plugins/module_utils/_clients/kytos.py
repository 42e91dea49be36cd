"""The topology, mef_eline and maintenance applications of a Kytos-ng controller."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from .._core.data import Json, dig
from .._core.errors import MaintenanceError
from .._core.run import Run
from .http import Endpoint, HttpError, access, checked_url, prefixed_options

KYTOS_OPTIONS = prefixed_options("kytos")

_CIRCUITS = "mef_eline/v2/evc/"
_WINDOWS = "maintenance/v1"


def root_url(url: str) -> str:
    return checked_url(url, "kytos_url").rstrip("/").removesuffix("/api/kytos").removesuffix("/api")


class Kytos:
    def __init__(self, options: Json, run: Run) -> None:
        self.url = root_url(options["kytos_url"])
        self.endpoint = Endpoint("Kytos", "kytos_", access(options, "kytos"), run)

    def now(self) -> datetime:
        """By the controller's clock."""
        return datetime.now(UTC) + self.endpoint.skew

    def topology(self) -> Json:
        topology: Json = dig(self._request("GET", "topology/v3/"), "topology")
        if not all(isinstance(dig(topology, kind), dict) for kind in ("switches", "links")):
            raise self.endpoint.unexpected(self.url)
        if not all(dig(link, end, "id") for link in topology["links"].values() for end in ("endpoint_a", "endpoint_b")):
            raise self.endpoint.unexpected(self.url)
        return topology

    def circuits(self) -> dict[str, Json]:
        circuits = self._request("GET", _CIRCUITS)
        if not isinstance(circuits, dict) or not all(map(_is_circuit, circuits.values())):
            raise self.endpoint.unexpected(self.url)
        return circuits

    def circuit(self, circuit_id: str) -> Json:
        circuit: Json = self._request("GET", _CIRCUITS + quote(circuit_id, safe=""))
        if not _is_circuit(circuit):
            raise self.endpoint.unexpected(self.url)
        return circuit

    def create_circuit(self, body: Json) -> str:
        if not (circuit_id := dig(self._request("POST", _CIRCUITS, body), "circuit_id")):
            raise self.endpoint.unexpected(self.url)
        return str(circuit_id)

    def patch_circuit(self, circuit_id: str, changes: Json) -> None:
        """Succeeds even where the circuit could not be deployed again."""
        self._request("PATCH", _CIRCUITS + quote(circuit_id, safe=""), changes)

    def delete_circuit(self, circuit_id: str) -> None:
        self._request("DELETE", _CIRCUITS + quote(circuit_id, safe=""))

    def windows(self) -> list[Json]:
        """With `start` and `end` as instants."""
        try:
            return [
                {**window, "id": window["id"], "status": window["status"]}
                | {key: datetime.fromisoformat(window[key]) for key in ("start", "end")}
                for window in self._request("GET", _WINDOWS)
            ]
        except (TypeError, KeyError, ValueError):
            raise self.endpoint.unexpected(self.url) from None

    def create_window(self, window: Json, start: datetime, end: datetime) -> None:
        times = {"start": _stamp(start), "end": _stamp(end)}
        # Without force, windows may not overlap in time even when they share no item.
        self._request("POST", _WINDOWS, {**window, **times, "force": True})

    def extend_window(self, window_id: str, minutes: int) -> None:
        """Minutes are the one unit that every release takes."""
        self._request("PATCH", f"{_WINDOWS}/{quote(window_id, safe='')}/extend", {"minutes": minutes})

    def end_window(self, window_id: str) -> None:
        self._request("PATCH", f"{_WINDOWS}/{quote(window_id, safe='')}/end")

    def delete_window(self, window_id: str) -> None:
        self._request("DELETE", f"{_WINDOWS}/{quote(window_id, safe='')}")

    def _request(self, method: str, path: str, body: Any = None) -> Any:
        """Basic authentication suits a proxy in front. Kytos itself wants it traded for a token, which expires."""
        url = f"{self.url}/api/kytos/{path}"
        try:
            return self.endpoint.request(method, url, body)
        except HttpError as error:
            if error.code != 401 or not self.endpoint.basic:
                raise
        self._log_in()
        return self.endpoint.request(method, url, body)

    def _log_in(self) -> None:
        self.endpoint.authorization = self.endpoint.basic
        try:
            token = dig(self.endpoint.request("GET", f"{self.url}/api/kytos/core/auth/login/"), "token")
        except HttpError as error:
            if error.code not in (401, 404):
                raise
            raise MaintenanceError(
                f"Kytos at {self.url} refused the login. Check kytos_username and kytos_password."
            ) from None
        self.endpoint.run.hide(token)
        self.endpoint.authorization = f"Bearer {token}"


def _is_circuit(raw: Any) -> bool:
    return bool(dig(raw, "id") and dig(raw, "uni_a", "interface_id") and dig(raw, "uni_z", "interface_id"))


def _stamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
