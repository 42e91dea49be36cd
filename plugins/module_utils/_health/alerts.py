"""Alerts that must not be firing."""

from __future__ import annotations

import re
from dataclasses import replace

from .._clients.alertmanager import ALERTMANAGER_OPTIONS, Alertmanager
from .._clients.http import HttpError
from .._core.data import Json, dig, listing
from .._core.errors import Finding, MaintenanceError, Refused
from .._core.run import Run
from .._windows.silences import AUTHOR
from .checks import parts_of
from .probe import Lost, Polled, finding_of

# It always fires, and carries the labels that its Prometheus adds to every alert.
_WATCHDOG = 'alertname="Watchdog"'
_CLUSTER = "cluster"


def alerts_probe(check: Json, options: Json, run: Run) -> Polled:
    subject = f"Alerts {{{', '.join(check['alerts'])}}}"
    connection = _connection(check, options)
    alerts = _AlertCheck(subject, check["alerts"], connection, run)

    def ask() -> list[Finding]:
        try:
            return alerts.findings()
        except MaintenanceError as error:
            if not isinstance(error, HttpError) or error.code not in (400, 401, 403):
                raise Lost(str(error)) from None
            finding = finding_of(error, "bad_check", subject)
            finding = replace(finding, remedy="Correct the matchers.") if error.code == 400 else finding
            raise Refused("check health", [finding]) from None

    return Polled(subject, ask, run)


class _AlertCheck:
    """An empty answer is health only if an alert could have been in it."""

    def __init__(self, subject: str, matchers: list[str], connection: Json, run: Run) -> None:
        self._subject, self._matchers, self._run = subject, matchers, run
        self._alertmanager = Alertmanager(connection, run)
        self._place = f"{connection['alertmanager_url']} {connection.get('alertmanager_tenant', '')}".strip()
        self._demands = [matcher for matcher in matchers if demands_its_label(matcher)]
        self._of_cluster = [matcher for matcher in self._demands if parts_of(matcher)[0] == _CLUSTER]
        self._labels_in_use = {"alertname"}
        self._has_watchdog: bool | None = None
        self._surveyed = False

    def findings(self) -> list[Finding]:
        if found := self._firing(self._matchers):
            return found
        watchdogs = self._alertmanager.alerts([_WATCHDOG])
        self._labels_in_use.update(label for alert in watchdogs for label in alert["labels"])
        self._require_watchdog(bool(watchdogs))
        if not self._surveyed:
            self._warn_of_unused_labels(bool(watchdogs))
            self._surveyed = True
        if not self._of_cluster:
            return []
        if not self._is_in_use(_CLUSTER):
            # A stock Prometheus sets no such label, so all that this Alertmanager holds is of the one cluster.
            return self._firing([matcher for matcher in self._matchers if matcher not in self._of_cluster])
        labelled = any(_CLUSTER in alert["labels"] for alert in watchdogs)
        if labelled and not self._alertmanager.alerts(self._of_cluster):
            message = f"Alertmanager has the Watchdog of other clusters, and no alert with {listing(self._of_cluster)}."
            remedy = "Correct that matcher, or repair the cluster's Prometheus."
            return [Finding("not_monitored", self._subject, message, remedy)]
        return []

    def _firing(self, matchers: list[str]) -> list[Finding]:
        alerts = self._alertmanager.alerts(matchers)
        return firing(alerts, self._alertmanager.silences() if any(map(_silenced_by, alerts)) else [])

    def _require_watchdog(self, fires: bool) -> None:
        """An Alertmanager that has restarted, or whose Prometheus is down, has no alerts whatever is wrong."""
        if self._has_watchdog is None:
            self._has_watchdog = self._run.first_seen(f"Watchdog at {self._place}", str(fires)) == str(True)
        self._has_watchdog |= fires
        if self._has_watchdog and not fires:
            raise Lost("Its Watchdog alert has gone, so it hears nothing from Prometheus. Check both.")

    def _is_in_use(self, label: str) -> bool:
        if label not in self._labels_in_use and self._alertmanager.alerts([f'{label}=~".+"']):
            self._labels_in_use.add(label)
        return label in self._labels_in_use

    def _warn_of_unused_labels(self, has_watchdog: bool) -> None:
        labels = sorted({parts_of(matcher)[0] for matcher in self._demands})
        for label in (label for label in labels if not self._is_in_use(label)):
            effect = "that matcher is left out" if label == _CLUSTER else "this check may be unable to fail"
            message = f"No alert in Alertmanager has the label {label}, so {effect}."
            self._run.warn(Finding("label_unused", self._subject, message, "Compare it with your alerts' labels."))
        if not has_watchdog:
            message = "Alertmanager has no Watchdog alert, so nothing shows that Prometheus reaches it."
            remedy = "Add an alert of that name that always fires."
            self._run.caution(Finding("no_watchdog", self._subject, message, remedy))


def demands_its_label(matcher: str) -> bool:
    """Whether it drops every alert that lacks its label, which Alertmanager reads as an empty value."""
    _, operator, value = parts_of(matcher)
    try:
        fits_empty = bool(re.fullmatch(value, "")) if "~" in operator else not value
    except (re.error, RecursionError, OverflowError):
        # Go's syntax, which Python does not know.
        return operator == "=~"
    return fits_empty == operator.startswith("!")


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
