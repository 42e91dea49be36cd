"""A maintenance inside a window: its store, its silences, its circuits and its providers."""

from __future__ import annotations

import json
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from ...alertmanager import Alertmanager
from ...api import Json
from ...kytos import Kytos
from ...provider import Provider
from ...site import Site
from ..proxy import Call
from .base import unless
from .nodes import NODE, NODE_PATCH, Drain

STORE_NAMESPACE = "edgeops-maintenance"
_SOMEONE = "someone else"


class Silenced(Drain):
    """An empty node inside a window that is kept in the cluster, with a silence beside someone else's."""

    silenced_labels: tuple[str, ...] = ("node",)

    def __init__(self, site: Site, alertmanager: Alertmanager) -> None:
        super().__init__(site, {}, pods=0)
        self.alertmanager = alertmanager
        alertmanager.reset()
        now = datetime.now(UTC)
        times = {"startsAt": now.isoformat(), "endsAt": (now + timedelta(hours=1)).isoformat()}
        matchers = [{"name": "node", "value": NODE, "isRegex": False}]
        alertmanager.call("POST", "silences", {"createdBy": _SOMEONE, "comment": "", "matchers": matchers, **times})
        site.api.delete(f"/api/v1/namespaces/{STORE_NAMESPACE}/configmaps")
        site.api.delete(f"/apis/coordination.k8s.io/v1/namespaces/{STORE_NAMESPACE}/leases")
        self.window = self.variables["maintain_window"] = {
            "name": "uplink",
            "start": "now",
            "duration": "2h",
            "timezone": "UTC",
            "nodes": [NODE],
            "alertmanager_url": self._behind_proxy("alertmanager", alertmanager.url),
            "silence_labels": {"nodes": ["node"], "links": ["link"], "interfaces": [], "switches": []},
        }

    def records(self) -> dict[str, str]:
        stored = self.site.api.list(f"/api/v1/namespaces/{STORE_NAMESPACE}/configmaps")
        return {item["metadata"]["name"]: item["data"]["record.json"] for item in stored}

    def faults(self, finished: bool) -> list[str]:
        phases = {name: json.loads(text).get("phase") for name, text in self.records().items()}
        authors = [silence["createdBy"] for silence in self.alertmanager.silences()]
        return [
            *super().faults(finished),
            *unless(authors == [_SOMEONE], f"the silences left are those of {authors}"),
            *unless(set(phases.values()) <= {"ended"} and (phases or not finished), f"the store holds {phases}"),
        ]

    def too_early(self, call: Call) -> list[str]:
        cordons = call.label == NODE_PATCH and call.spec.get("unschedulable")
        return [f"the work began while {lack}" for lack in self._unprepared()] if cordons else []

    def _unprepared(self) -> list[str]:
        ours = [silence for silence in self.alertmanager.silences() if silence["createdBy"] != _SOMEONE]
        labels = sorted(silence["matchers"][0]["name"] for silence in ours)
        return unless(labels == sorted(self.silenced_labels), f"the silences were for {labels}")


class Network(Silenced):
    """The window is kept in a folder, and takes a link too, around which there is a detour."""

    silenced_labels = ("node", "link")

    def __init__(self, site: Site, alertmanager: Alertmanager, store: Path) -> None:
        super().__init__(site, alertmanager)
        self.store = store
        self.kytos = kytos = self.enter_context(Kytos())
        self._link, *self._detour = (kytos.network.link(*pair) for pair in ("az", "ab", "bz"))
        self._setups_before = self._setups()
        self.window |= {"store": str(store), "links": [self._link], "kytos_url": self._behind_proxy("kytos", kytos.url)}
        tap = self._behind_proxy("store", "")
        self.env = {"LAB_STORE": str(store), "LAB_STORE_PORT": tap.rpartition(":")[2]}

    def records(self) -> dict[str, str]:
        return {file.name: file.read_text() for file in self.store.glob("*.json")}

    def faults(self, finished: bool) -> list[str]:
        return [
            *super().faults(finished),
            *unless(self._setups() == self._setups_before, f"the circuits are left as {self._setups()}"),
            *unless(not self.kytos.maintenance.windows, "a window is left in Kytos"),
            *unless(not self.kytos.caught, f"the link went down under {self.kytos.caught}"),
        ]

    def _unprepared(self) -> list[str]:
        held = self._link in self.kytos.maintenance.held()
        return [*super()._unprepared(), *unless(held, "Kytos did not hold the link")]

    def _setups(self) -> str:
        return json.dumps([self._setup(circuit) for circuit in self.kytos.eline.live()])

    def _setup(self, circuit: Json) -> Json:
        """A dynamic circuit stays on the route that it was moved to."""
        keys = ("name", "enabled", "active", "primary_path", "backup_path", "dynamic_backup_path", "metadata")
        return {key: circuit[key] for key in (*keys, *["current_path"] * bool(circuit["primary_path"]))}


class Circuits(Network):
    """One circuit is moved, one is disabled, and one was disabled before. The window has two providers."""

    def __init__(self, site: Site, alertmanager: Alertmanager, store: Path) -> None:
        super().__init__(site, alertmanager, store)
        add = partial(self.kytos.add_circuit, a="a", z="z", primary=[self._link])
        add("moved", backup=self._detour)
        add("disabled", metadata={"flexible_backup_path": False})
        add("dormant", enabled=False)
        self._setups_before = self._setups()
        self._providers = {name: self.enter_context(Provider(name, {name: [self._link]})) for name in ("optical", "ip")}
        self.window |= {
            "confirm_outage": ["disabled"],
            "providers": [self._provider_options(name) for name in self._providers],
        }

    def faults(self, finished: bool) -> list[str]:
        return [
            *super().faults(finished),
            *(f"provider {name} was not told of the end" for name, one in self._providers.items() if one.interruptions),
        ]

    def _unprepared(self) -> list[str]:
        return [
            *super()._unprepared(),
            *(f"provider {name} knew of none" for name, one in self._providers.items() if not one.interruptions),
        ]

    def _provider_options(self, name: str) -> dict[str, str]:
        """A preview is a POST that changes nothing, so it goes round the proxy that counts writes."""
        provider = self._providers[name]
        return provider.options | {
            "update_url": self._behind_proxy(f"provider-{name}", provider.server.url) + "/update"
        }


class Dynamic(Network):
    """A dynamic circuit is moved, and a test circuit must cross the link before the window ends."""

    def __init__(self, site: Site, alertmanager: Alertmanager, store: Path) -> None:
        super().__init__(site, alertmanager, store)
        self.kytos.add_circuit("dynamic", "a", "z")
        self._setups_before = self._setups()
        ends = {f"uni_{end}": self.kytos.network.port(end) for end in "az"}
        self.window["test_circuits"] = [{"name": "probe", "vlan": 4000, **ends}]

    def faults(self, finished: bool) -> list[str]:
        tested = any(circuit["name"] == "probe" for circuit in self.kytos.eline.circuits.values())
        return [*super().faults(finished), *unless(tested or not finished, "the link was never tested")]


class Extended(Network):
    """The node's work may outlast the window by an hour, so the silences and the window in Kytos are extended."""

    def __init__(self, site: Site, alertmanager: Alertmanager, store: Path) -> None:
        super().__init__(site, alertmanager, store)
        self.window["duration"] = "2m"
        self.variables |= {"maintain_window_estimate": 1, "maintain_timeout": 3600}

    def _unprepared(self) -> list[str]:
        silences = [silence for silence in self.alertmanager.silences() if silence["createdBy"] != _SOMEONE]
        ends = [datetime.fromisoformat(silence["endsAt"]) for silence in silences]
        ends += [window["end"] for window in self.kytos.maintenance.windows.values()]
        # Kytos extends by a length of time, so an extension that is repeated shows as two hours.
        wrong = [end for end in ends if not timedelta(hours=1) <= end - datetime.now(UTC) < timedelta(hours=1.5)]
        return [*super()._unprepared(), *unless(not wrong, f"a silence or Kytos's window ran until {wrong}")]
