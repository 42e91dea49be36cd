"""Alerts that must not be firing."""

from __future__ import annotations

from dataclasses import replace

from .._clients.alertmanager import ALERTMANAGER_OPTIONS, Alertmanager
from .._clients.http import HttpError
from .._core.data import Json, dig, listing
from .._core.errors import Finding, MaintenanceError, Refused
from .._core.run import Run
from .._windows.silences import AUTHOR
from .probe import Lost, Polled, finding_of


def alerts_probe(check: Json, options: Json, run: Run) -> Polled:
    subject = f"Alerts {{{', '.join(check['alerts'])}}}"
    alertmanager = Alertmanager(_connection(check, options), run)

    def ask() -> list[Finding]:
        try:
            alerts = alertmanager.alerts(check["alerts"])
            silences = alertmanager.silences() if any(map(_silenced_by, alerts)) else []
        except MaintenanceError as error:
            if not isinstance(error, HttpError) or error.code not in (400, 401, 403):
                raise Lost(str(error)) from None
            finding = finding_of(error, "bad_check", subject)
            finding = replace(finding, remedy="Correct the matchers.") if error.code == 400 else finding
            raise Refused("check health", [finding]) from None
        return firing(alerts, silences)

    return Polled(subject, ask, run)


def firing(alerts: list[Json], silences: list[Json]) -> list[Finding]:
    """An operator who silences an alert has accepted it. A window's silence only keeps the pager quiet."""
    accepted = {silence["id"] for silence in silences if silence["createdBy"] != AUTHOR}
    found = (_finding(alert["labels"]) for alert in alerts if accepted.isdisjoint(_silenced_by(alert)))
    return sorted(found, key=str)


def _finding(labels: dict[str, str]) -> Finding:
    others = listing((f"{label}={value[:80]}" for label, value in sorted(labels.items()) if label != "alertname"), 6)
    message = f"It is firing, with {others}." if others else "It is firing."
    remedy = "Repair its cause, or silence it in Alertmanager if it is known and harmless."
    return Finding("alert_firing", f"Alert {labels.get('alertname', 'without a name')}", message, remedy)


def _silenced_by(alert: Json) -> list[str]:
    return list(dig(alert, "status", "silencedBy", default=()))


def _connection(check: Json, options: Json) -> Json:
    """The login for one Alertmanager never goes to another."""
    own, common = (
        {key: given[key] for key in ALERTMANAGER_OPTIONS if given.get(key) is not None} for given in (check, options)
    )
    if not (url := (common | own).get("alertmanager_url")):
        raise MaintenanceError("A check of alerts has no Alertmanager to ask. Add alertmanager_url to that check.")
    if url.rstrip("/") == common.get("alertmanager_url", url).strip().rstrip("/"):
        has_login = own.keys() & {"alertmanager_token", "alertmanager_username", "alertmanager_password"}
        return (common | {"alertmanager_token": None} if has_login else common) | own
    return own | {"alertmanager_withheld": "This check names its own Alertmanager, so give its login in the check too."}
