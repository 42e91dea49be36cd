"""Silences and alerts, through Alertmanager's v2 API."""

from __future__ import annotations

import re
from datetime import timedelta
from urllib.parse import quote, urlencode

from .._core.data import Json
from .._core.errors import MaintenanceError
from .._core.run import Run
from .http import Endpoint, access, checked_url, prefixed_options

ALERTMANAGER_OPTIONS = prefixed_options("alertmanager") | {"alertmanager_tenant": {"type": "str"}}
# How the names of the shipped alert rules begin. Those alerts ask for a run, so they must never hold one up.
OWN_ALERTS = "EdgeopsMaintenance"


def is_own_alert(labels: dict[str, str]) -> bool:
    return labels.get("alertname", "").startswith(OWN_ALERTS)


def checked_tenant(tenant: str) -> str:
    """Empty for none."""
    if not re.fullmatch(r"[-\w!.*'()]{0,150}", tenant := tenant.strip(), re.ASCII):
        raise MaintenanceError(f"alertmanager_tenant is {tenant[:80]!r}. Give the id of one tenant, such as edge-1.")
    return tenant


class Alertmanager:
    def __init__(self, options: Json, run: Run) -> None:
        root = checked_url(options["alertmanager_url"], "alertmanager_url").rstrip("/").removesuffix("/api/v2")
        self._api = f"{root}/api/v2"
        tenant = checked_tenant(options.get("alertmanager_tenant") or "")
        headers = {"X-Scope-OrgID": tenant} if tenant else {}
        self._endpoint = Endpoint("Alertmanager", "alertmanager_", access(options, "alertmanager"), run, headers)

    @property
    def skew(self) -> timedelta:
        """How far its clock was ahead of ours at the last reply, to within a second or so."""
        return self._endpoint.skew

    def silences(self) -> list[Json]:
        """Those that have not expired."""
        return [silence for silence in self._list("silences") if silence["status"]["state"] != "expired"]

    def put_silence(self, silence: Json) -> None:
        """Creates one, or updates the one whose `id` it has."""
        self._endpoint.request("POST", f"{self._api}/silences", silence)

    def expire_silence(self, silence_id: str) -> None:
        self._endpoint.request("DELETE", f"{self._api}/silence/{quote(silence_id, safe='')}")

    def unsilenced_alerts(self) -> list[Json]:
        return self._list("alerts?silenced=false")

    def alerts(self, matchers: list[str]) -> list[Json]:
        """Those that fire and fit every matcher, also if they are silenced or inhibited. None is our own."""
        found = self._list(f"alerts?{urlencode({'filter': matchers}, doseq=True)}")
        return [alert for alert in found if not is_own_alert(alert["labels"])]

    def _list(self, path: str) -> list[Json]:
        items = self._endpoint.request("GET", f"{self._api}/{path}")
        if not isinstance(items, list) or not all(isinstance(item, dict) and "status" in item for item in items):
            raise self._endpoint.unexpected(self._api)
        return items
