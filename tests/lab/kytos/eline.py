"""The mef_eline application: circuits, what a PATCH does to them, and what they do by themselves."""

from __future__ import annotations

import copy
import hashlib
import itertools
from datetime import UTC, datetime

from apscheduler.triggers.cron import CronTrigger

from .network import Json, Network, Refusal, dpid_of

PATHS = ("primary_path", "backup_path", "current_path", "failover_path")
_REDEPLOYING = {
    *PATHS[:2],
    *("dynamic_backup_path", "primary_constraints", "secondary_constraints", "queue_id", "sb_priority"),
    *("uni_a", "uni_z"),
}
_ACCEPTED = _REDEPLOYING | {"name", "metadata", "bandwidth", "service_level", "max_paths", "enabled"}
_CREATED = "2026-01-05T09:00:00"


class Eline:
    """Paths are kept as lists of link ids."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.circuits: dict[str, Json] = {}
        # Every deployment in order, as (circuit id, links).
        self.deployments: list[tuple[str, list[str]]] = []
        # Links on which flows cannot be installed, as when they are out of VLANs.
        self.rejecting: set[str] = set()
        # A redeploy stores the circuit as disabled, and only its success stores it again. GET reads what is stored.
        self.stored_as_disabled: set[str] = set()
        self._serial = itertools.count()
        self._followed_until = datetime.now(UTC)

    def create(self, body: Json) -> Json:
        if body.keys() - _ACCEPTED - {"circuit_scheduler"} or not body.keys() >= {"name", "uni_a", "uni_z"}:
            raise Refusal(400, "The request body contains invalid API data.")
        circuit = {
            "id": hashlib.sha256(str(next(self._serial)).encode()).hexdigest()[:14],
            **{path: [] for path in (*PATHS, "circuit_scheduler", "primary_links", "backup_links")},
            **{key: {} for key in ("metadata", "primary_constraints", "secondary_constraints")},
            **dict.fromkeys(("owner", "sb_priority", "end_date", "flow_removed_at", "leftover_switch")),
            **dict.fromkeys(("last_deployed_at", "last_removed_at")),
            **dict.fromkeys(("start_date", "creation_time", "request_time", "updated_at"), _CREATED),
            **dict.fromkeys(("active", "archived", "dynamic_backup_path"), False),
            "bandwidth": 0,
            "max_paths": 2,
            "service_level": 0,
            "queue_id": -1,
            "execution_rounds": 0,
        }
        circuit = self._validated(circuit, {**body, "enabled": True})
        untagged = [circuit[uni] for uni in ("uni_a", "uni_z") if "tag" not in circuit[uni]]
        if untagged and any(other[uni] in untagged for other in self.live() for uni in ("uni_a", "uni_z")):
            raise Refusal(409, "UNI with no tag is in use.")
        self.circuits[circuit["id"]] = circuit
        for entry in circuit["circuit_scheduler"]:
            entry["id"] = f"{next(self._serial):032x}"
        circuit["enabled"] = not circuit["circuit_scheduler"]
        return {"circuit_id": circuit["id"], "deployed": circuit["enabled"] and self._deploy(circuit)}

    def patch(self, circuit_id: str, body: Json) -> Json:
        circuit = self.find(circuit_id)
        if body.keys() - _ACCEPTED - {"owner"} or circuit["archived"]:
            raise Refusal(400, "The request body contains invalid API data.")
        circuit |= self._validated(circuit, body)
        redeploy, redeployed = bool(body.keys() & _REDEPLOYING), False
        if "enabled" in body:
            self.stored_as_disabled.discard(circuit_id)
        if redeploy and circuit["enabled"] and (circuit["active"] or not body.get("enabled")):
            self.stored_as_disabled.add(circuit_id)
        if circuit["active"] and body.get("enabled") is False:
            self._remove_flows(circuit)
        elif circuit["enabled"] and (redeploy or (body.get("enabled") and not circuit["active"])):
            redeployed = self._deploy(circuit)
        return {circuit_id: self.as_json(circuit) | {"enabled": circuit["enabled"]}, "redeployed": redeployed}

    def delete(self, circuit_id: str) -> Json:
        self._remove_flows(circuit := self.find(circuit_id))
        circuit |= {"enabled": False, "archived": True}
        return {"response": f"Circuit {circuit_id} removed"}

    def find(self, circuit_id: str) -> Json:
        if circuit_id not in self.circuits:
            raise Refusal(404, f"circuit_id {circuit_id} not found")
        return self.circuits[circuit_id]

    def live(self) -> list[Json]:
        return [circuit for circuit in self.circuits.values() if not circuit["archived"]]

    def follow_schedules(self, now: datetime) -> None:
        since, self._followed_until = self._followed_until, now
        for circuit in self.live():
            due = [(_next_time(entry, since), entry["action"]) for entry in circuit["circuit_scheduler"]]
            for _, action in sorted(item for item in due if item[0] and since < item[0] <= now):
                circuit["enabled"] = action == "create"
                self._deploy(circuit) if circuit["enabled"] else self._remove_flows(circuit)

    def react(self, fallen: set[str], risen: set[str]) -> None:
        """To links that went down and came up. Any change may also be a UNI's."""
        for circuit in sorted(self.live(), key=lambda circuit: -circuit["service_level"]):
            if not circuit["enabled"]:
                continue
            current, failover, primary = circuit["current_path"], circuit["failover_path"], circuit["primary_path"]
            if fallen.intersection(failover):
                circuit["failover_path"] = failover = []
            if fallen.intersection(current) and failover:
                circuit |= {"current_path": failover, "failover_path": []}
                self.deployments.append((circuit["id"], failover))
            elif (
                fallen.intersection(current)
                or (risen.intersection(primary) and self._usable(primary) and current != primary)
                or (risen and not current and not self._local(circuit))
            ):
                self._deploy(circuit)
            circuit["active"] = self._unis_up(circuit) and bool(circuit["current_path"] or self._local(circuit))

    def as_json(self, circuit: Json, copies: dict[str, Json] | None = None) -> Json:
        copies = {} if copies is None else copies
        stale = {"enabled": False, "status": "DISABLED", "status_reason": ["disabled"]}
        for link in (link for path in PATHS for link in circuit[path] if link not in copies):
            copies[link] = (
                self.network.link_json(link) | stale | {"metadata": {"s_vlan": {"tag_type": "vlan", "value": 1}}}
            )
        enabled = circuit["enabled"] and circuit["id"] not in self.stored_as_disabled
        return circuit | {"enabled": enabled} | {path: [copies[link] for link in circuit[path]] for path in PATHS}

    def _validated(self, circuit: Json, body: Json) -> Json:
        merged = circuit | copy.deepcopy(body)
        for uni in ("uni_a", "uni_z"):
            if not self.network.has("interfaces", merged[uni]["interface_id"]):
                raise Refusal(400, f"Error creating UNI: Could not instantiate interface {merged[uni]}")
        for path in body.keys() & set(PATHS):
            merged[path] = self._links(body[path], *self._switches(merged))
        if not (merged["primary_path"] or merged["dynamic_backup_path"] or self._local(merged)):
            raise Refusal(400, "The EVC must have a primary path or allow dynamic paths.")
        return merged

    def _links(self, hops: list[Json], switch: str, last: str) -> list[str]:
        links, seen = [], {switch}
        for hop in hops:
            if hop["endpoint_a"].keys() != {"id"} or hop["endpoint_b"].keys() != {"id"}:
                raise Refusal(400, "The request body contains invalid API data.")
            near, far = hop["endpoint_a"]["id"], hop["endpoint_b"]["id"]
            link = self.network.link_at.get(near)
            if link is None or link != self.network.link_at.get(far) or dpid_of(near) != switch or dpid_of(far) in seen:
                raise Refusal(400, f"The path is not valid: {near} does not follow {switch}")
            links.append(link)
            seen.add(switch := dpid_of(far))
        if hops and switch != last:
            raise Refusal(400, "The path is not valid: it does not end at the switch of UNI Z")
        return links

    def _deploy(self, circuit: Json) -> bool:
        self._remove_flows(circuit)
        # mef_eline tries a static path whose links are up, and goes on when flow_manager answers 424 for a switch.
        static = (circuit[key] for key in PATHS[:2] if all(map(self.network.is_reachable, circuit[key])))
        path = next(filter(self._usable, static), [] if self._local(circuit) else None)
        if path is None and circuit["dynamic_backup_path"]:
            path = self.network.find_path(*self._switches(circuit), circuit["primary_constraints"])
        if path is None or self.rejecting.intersection(path):
            return False
        circuit |= {"current_path": list(path), "active": self._unis_up(circuit)}
        self.stored_as_disabled.discard(circuit["id"])
        self.deployments.append((circuit["id"], list(path)))
        if path and not circuit["primary_path"] and not circuit["backup_path"]:
            spare = self.network.find_path(*self._switches(circuit), circuit["secondary_constraints"], avoid=path)
            circuit["failover_path"] = spare if spare and spare != path else []
        return True

    def _remove_flows(self, circuit: Json) -> None:
        circuit |= {"current_path": [], "failover_path": [], "active": False}

    def _usable(self, path: list[str]) -> bool:
        return bool(path) and all(map(self.network.is_up, path))

    def _switches(self, circuit: Json) -> tuple[str, str]:
        return dpid_of(circuit["uni_a"]["interface_id"]), dpid_of(circuit["uni_z"]["interface_id"])

    def _local(self, circuit: Json) -> bool:
        return len(set(self._switches(circuit))) == 1

    def _unis_up(self, circuit: Json) -> bool:
        return all(self.network.is_up(circuit[uni]["interface_id"]) for uni in ("uni_a", "uni_z"))


def _next_time(entry: Json, since: datetime) -> datetime | None:
    if "frequency" in entry:
        return CronTrigger.from_crontab(entry["frequency"], UTC).get_next_fire_time(None, since)
    return datetime.fromisoformat(entry["date"]) if "date" in entry else None
