"""A window's silences in Alertmanager."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta
from functools import partial

from .._clients.alertmanager import OWN_ALERTS, Alertmanager, is_own_alert
from .._clients.kube import config
from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import NODE
from .._core.data import Json, dig, listing, timestamp
from .._core.errors import Cancelled, Finding, MaintenanceError
from .._core.run import Run
from .window import NodeGroup, Site, Window

AUTHOR = "edgeops.maintenance"
LABELS = {
    "nodes": ["node", "instance"],
    "switches": ["switch", "dpid"],
    "links": ["link", "link_id"],
    "interfaces": ["interface", "interface_id"],
}
# The labels by which a shared Alertmanager tells its sources apart, the most usual first.
SITE_LABELS = ("cluster", "site", "cluster_name", "k8s_cluster_name")
MOST_ALERTS = 1000
_CLOCKS_AGREE = timedelta(seconds=5)
# A silence with none of these labels could fit our own alerts, and so hide that the job which made it has died.
_NARROW_LABELS = frozenset(["alertname", *(label for labels in LABELS.values() for label in labels)])
_NOT_OUR_ALERTS = {"name": "alertname", "value": f"{OWN_ALERTS}.*", "isRegex": True, "isEqual": False}

# A silence's labels, each with the pattern for its whole value.
Matchers = tuple[tuple[str, str], ...]


class Silences:
    """The matchers of one silence must all hold, so each label that can name an item gets a silence of its own."""

    def __init__(self, alertmanager: Alertmanager, run: Run, window: Window) -> None:
        self._alertmanager = alertmanager
        self._run = run
        self._window = window

    def ours(self) -> list[Json]:
        """Alertmanager makes a new silence for every request, so ours are found by their comment."""
        mark = f"[{self._window.mark}]"
        return [s for s in self._alertmanager.silences() if s["createdBy"] == AUTHOR and s["comment"].endswith(mark)]

    def cover(self, nodes: list[str], site: Site) -> None:
        """Note in the window how alerts name these nodes of a site. It only reads, and `keep` makes the silences."""
        window = self._window
        name = site.names[0] if site.names else ""
        if not nodes or any((group["site"], group["nodes"]) == (name, nodes) for group in window.node_groups):
            return
        group = NodeGroup(site=name, nodes=nodes, addresses=self._addresses(nodes, site), scope=self._scope(site))
        window.node_groups = [*window.node_groups, group]

    def keep(self) -> None:
        until, now = self._window.until(), datetime.now(UTC)
        if until <= now + timedelta(seconds=1):
            return
        existing, slack = self.ours(), timedelta(seconds=1)
        if abs(skew := self._alertmanager.skew) > _CLOCKS_AGREE:
            # It ends a silence by its own clock.
            until, now, slack = until + skew, now + skew, _CLOCKS_AGREE
        made = {frozenset(_demands_of(found)) for found in existing}
        # A start in the past means "now" on Alertmanager's own clock.
        common = {
            "createdBy": AUTHOR,
            "comment": f"Maintenance window {self._window.name} [{self._window.mark}]",
            "startsAt": timestamp(now - timedelta(hours=1)),
            "endsAt": timestamp(until),
        }
        for wanted, kind in self._wanted().items():
            if frozenset(wanted) not in made:
                matchers = [{"name": label, "value": pattern, "isRegex": True} for label, pattern in wanted]
                if _NARROW_LABELS.isdisjoint(label for label, _pattern in wanted):
                    matchers.append(_NOT_OUR_ALERTS)
                silence = {**common, "matchers": matchers}
                why = f"alerts about the {kind} of {self._window.name} are expected"
                self._run.do(_named(silence), "create", why, partial(self._alertmanager.put_silence, silence))
        for found in existing:
            if until - datetime.fromisoformat(found["endsAt"]) > slack:
                # It keeps its id only with the start that Alertmanager stored.
                silence = {**common, **{key: found[key] for key in ("id", "matchers", "startsAt")}}
                extend = partial(self._alertmanager.put_silence, silence)
                self._run.do(_named(found), f"extend to {timestamp(until)}", "the window lasts longer", extend)

    def lift(self, why: str) -> list[Json]:
        """What is firing then. Alertmanager would not send it again before its repeat interval is up."""
        for silence in self.ours():
            self._run.do(_named(silence), "expire", why, partial(self._alertmanager.expire_silence, silence["id"]))
        silences = [[(label, re.compile(pattern)) for label, pattern in wanted] for wanted in self._wanted()]

        def was_silenced(labels: dict[str, str]) -> bool:
            return any(all(pattern.fullmatch(labels.get(label, "")) for label, pattern in one) for one in silences)

        rows = [
            {
                "name": alert["labels"].get("alertname", ""),
                "labels": alert["labels"],
                "since": alert["startsAt"],
                "in_window": was_silenced(alert["labels"]) and not is_own_alert(alert["labels"]),
            }
            for alert in self._alertmanager.unsilenced_alerts()
        ]
        return sorted(rows, key=lambda row: (not row["in_window"], row["name"], row["since"]))[:MOST_ALERTS]

    def _wanted(self) -> dict[Matchers, str]:
        """Each silence, with what it is about."""
        window, settings = self._window, self._window.settings
        labels, fixed = LABELS | settings.get("silence_labels", {}), settings.get("silence_matchers", {})
        groups = window.node_groups or [
            # A window that was started without an Alertmanager, or by a release that stored no groups.
            NodeGroup(site="", nodes=nodes, addresses=[], scope={})
            for nodes in (window.items["nodes"], *([node] for node in window.reach.get("joined", ())))
            if nodes
        ]
        wanted: dict[Matchers, str] = {}
        for group in groups:
            pattern = _any_of([*group["nodes"], *group["addresses"]]) + r"(?::\d+)?"
            for label in labels["nodes"]:
                wanted[(label, pattern), *_matchers(group["scope"] | fixed)] = "nodes"
        for kind, items in window.items.items():
            if kind != "nodes" and (names := sorted({*items, *window.reach.get(kind, ())})):
                for label in labels[kind]:
                    wanted[(label, _any_of(names)), *_matchers(fixed)] = kind
        for extra in settings.get("silence_also", ()):
            for scope in [group["scope"] for group in groups] or [{}]:
                wanted[*_matchers(extra), *_matchers(scope | fixed)] = "work"
        return wanted

    def _addresses(self, nodes: list[str], site: Site) -> list[str]:
        """As the label `instance` has them."""
        if site.cluster is None or not config.is_configured(site.cluster):
            return []
        try:
            with self._run.within(30):
                cluster = Cluster(site.cluster, self._run)
                found = [cluster.get(NODE, nodes[0])] if len(nodes) == 1 else list(cluster.list(NODE))
        except Cancelled:
            raise
        except MaintenanceError as error:
            message = f"Alerts that name its nodes by address are not silenced. {error}"
            self._run.caution(Finding("addresses_unknown", self._window.label, message, "Expect those alerts."))
            return []
        ours = [node for node in found if dig(node, "metadata", "name") in nodes]
        addresses = {entry["address"] for node in ours for entry in dig(node, "status", "addresses", default=())}
        addresses |= {f"[{address}]" for address in addresses if ":" in address}
        return sorted(addresses.difference(nodes))

    def _scope(self, site: Site) -> dict[str, list[str]]:
        if "silence_matchers" in self._window.settings:
            return {}
        alerts = [alert["labels"] for alert in self._alertmanager.alerts([])]
        scope = site_scope(site.names, alerts)
        clusters = sorted({labels["cluster"] for labels in alerts if labels.get("cluster")})
        remedy = "Set silence_matchers to the labels of the site's alerts, such as {cluster: NAME}."
        if not scope and len(clusters) > 1:
            message = f"Its silences hold for nodes of these names in every cluster: {listing(clusters)}."
            self._run.caution(Finding("silence_not_limited", self._window.label, message, remedy))
        elif clusters and "cluster" in scope and set(clusters).isdisjoint(scope["cluster"]):
            message = f"Its silences hold only for the cluster {site.names[0]}, and alerts name {listing(clusters)}."
            self._run.caution(Finding("site_not_in_alerts", self._window.label, message, remedy))
        return scope


def site_scope(names: list[str], alerts: list[dict[str, str]]) -> dict[str, list[str]]:
    """The label that keeps a silence to the site with these names, and its values. Empty if there are no names.

    The empty value is among them, since a Prometheus with no external labels sends its alerts without the label.
    """
    if not names:
        return {}
    spellings = set(map(_plain, names))
    for label in SITE_LABELS:
        if values := {labels[label] for labels in alerts if _plain(labels.get(label, "")) in spellings}:
            return {label: [*sorted(values), ""]}
    # Watchdog always fires, once for each cluster. With only one, that is this site under another name.
    watched = {labels.get("cluster", "") for labels in alerts if labels.get("alertname") == "Watchdog"}
    return {"cluster": [*sorted({*names, *(watched if len(watched) == 1 else ())} - {""}), ""]}


def _plain(name: str) -> str:
    """An inventory group cannot have a hyphen in its name, and a cluster often has."""
    return name.casefold().replace("_", "-")


def _any_of(values: list[str]) -> str:
    return f"(?:{'|'.join(map(re.escape, values))})"


def _matchers(labels: dict[str, list[str]]) -> Matchers:
    return tuple((label, _any_of(values)) for label, values in sorted(labels.items()))


def _demands_of(silence: Json) -> Matchers:
    return tuple((matcher["name"], matcher["value"]) for matcher in silence["matchers"] if matcher.get("isEqual", True))


def _named(silence: Json) -> str:
    shown = (f"{label}=~{value[:60]}{'...' if len(value) > 60 else ''}" for label, value in _demands_of(silence))
    return f"Silence {', '.join(shown)}"
