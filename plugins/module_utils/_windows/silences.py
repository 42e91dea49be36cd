"""Alertmanager silences for the items of a window."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta
from functools import partial

from .._clients.alertmanager import Alertmanager
from .._core.data import Json, timestamp
from .._core.run import Run
from .window import Window

AUTHOR = "edgeops.maintenance"
LABELS = {
    "nodes": ["node", "instance"],
    "switches": ["switch", "dpid"],
    "links": ["link", "link_id"],
    "interfaces": ["interface", "interface_id"],
}
MOST_ALERTS = 1000


class Silences:
    """The matchers of one silence must all hold, so each label gets a silence of its own."""

    def __init__(self, alertmanager: Alertmanager, run: Run, window: Window) -> None:
        self._alertmanager = alertmanager
        self._run = run
        self._window = window

    def ours(self) -> list[Json]:
        """Alertmanager makes a new silence for every request, so ours are found by their comment."""
        mark = f"[{self._window.mark}]"
        return [s for s in self._alertmanager.silences() if s["createdBy"] == AUTHOR and s["comment"].endswith(mark)]

    def keep(self) -> None:
        until, now = self._window.until(), datetime.now(UTC)
        if until <= now + timedelta(seconds=1):
            return
        existing = {(s["matchers"][0]["name"], s["matchers"][0]["value"]): s for s in self.ours()}
        # A start in the past means "now" on Alertmanager's own clock.
        common = {
            "createdBy": AUTHOR,
            "comment": f"Maintenance window {self._window.name} [{self._window.mark}]",
            "startsAt": timestamp(now - timedelta(hours=1)),
            "endsAt": timestamp(until),
        }
        for (label, pattern), kind in self._matchers().items():
            if (label, pattern) not in existing:
                silence = {**common, "matchers": [{"name": label, "value": pattern, "isRegex": True}]}
                why = f"alerts about the {kind} of {self._window.name} are expected"
                self._run.do(_named(silence), "create", why, partial(self._alertmanager.put_silence, silence))
        for found in existing.values():
            if until - datetime.fromisoformat(found["endsAt"]) > timedelta(seconds=1):
                # It keeps its id only with the start that Alertmanager stored.
                silence = {**common, **{key: found[key] for key in ("id", "matchers", "startsAt")}}
                extend = partial(self._alertmanager.put_silence, silence)
                self._run.do(_named(found), f"extend to {timestamp(until)}", "the window lasts longer", extend)

    def lift(self, why: str) -> list[Json]:
        """What is firing then. Alertmanager would not send it again before its repeat interval is up."""
        for silence in self.ours():
            self._run.do(_named(silence), "expire", why, partial(self._alertmanager.expire_silence, silence["id"]))
        patterns = [(label, re.compile(pattern)) for label, pattern in self._matchers()]
        rows = [
            {
                "name": alert["labels"].get("alertname", ""),
                "labels": alert["labels"],
                "since": alert["startsAt"],
                "in_window": any(pattern.fullmatch(alert["labels"].get(label, "")) for label, pattern in patterns),
            }
            for alert in self._alertmanager.unsilenced_alerts()
        ]
        return sorted(rows, key=lambda row: (not row["in_window"], row["name"], row["since"]))[:MOST_ALERTS]

    def _matchers(self) -> dict[tuple[str, str], str]:
        window = self._window
        groups = [(kind, sorted({*items, *window.reach.get(kind, ())})) for kind, items in window.items.items()]
        groups += [("nodes", [node]) for node in window.reach.get("joined", ())]
        labels = LABELS | window.settings.get("silence_labels", {})
        return {
            (label, f"(?:{'|'.join(map(re.escape, items))})" + (r"(?::\d+)?" if kind == "nodes" else "")): kind
            for kind, items in groups
            for label in labels[kind]
            if items
        }


def _named(silence: Json) -> str:
    matcher = silence["matchers"][0]
    return f"Silence {matcher['name']}=~{matcher['value'][:60]}{'...' if len(matcher['value']) > 60 else ''}"
