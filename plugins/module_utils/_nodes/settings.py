"""The options that steer a node's maintenance."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, fields, replace
from datetime import datetime

from .._clients.etcd import ETCD_OPTIONS
from .._core.data import Json
from .._core.errors import MaintenanceError
from .._core.instants import zoned_instant
from .permissions import Entry, read_entries

OWNER_KEY = "edgeops.maintenance/owner"
LONGEST_ID = 200
LONGEST_REASON = 2000
# The roles make up an id with this start when the user gives none.
UNNAMED = "unnamed-"
_NAMESPACE_PATTERN = re.compile(r"!?[-a-z0-9*?]+")

PLAN_OPTIONS: Json = {
    "force": {"type": "bool", "default": False},
    "driver": {"type": "str", "choices": ["auto", "direct", "harvester"], "default": "auto"},
    "workloads": {"type": "raw"},
    "delete_emptydir_data": {"type": "bool", "default": False},
    "delete_unmanaged": {"type": "bool", "default": False},
    "allow_pending": {"type": "bool", "default": False},
    "allow_control_plane_outage": {"type": "bool", "default": False},
    "recover": {"type": "bool", "default": False},
    "platform_namespaces": {"type": "list", "elements": "str", "default": []},
    "owner_key": {"type": "str", "default": OWNER_KEY, "no_log": False},
    **ETCD_OPTIONS,
}
DRAIN_OPTIONS: Json = {
    **PLAN_OPTIONS,
    "reason": {"type": "str"},
    "max_unavailable": {"type": "int", "default": 1},
    "migration_timeout": {"type": "int"},
    "migration_fallback": {"type": "str", "choices": ["fail", "restart", "shutdown"], "default": "fail"},
}
# The options that one node of a preview may have for itself.
PER_NODE_OPTIONS: Json = {name: {"type": "bool"} for name, option in PLAN_OPTIONS.items() if option["type"] == "bool"}
PER_NODE_OPTIONS["workloads"] = PLAN_OPTIONS["workloads"]
WORK_OPTION = {"type": "list", "elements": "str"}
PER_NODE_OPTIONS["work"] = WORK_OPTION
PER_NODE_OPTIONS["outdated"] = {"type": "str"}
PER_NODE_OPTIONS["in_service"] = {"type": "bool"}
SINGLE_NODE = {"type": "str", "choices": ["refuse", "stop_vms", "keep_running"]}


@dataclass(frozen=True, slots=True)
class Settings:
    force: bool = False
    driver: str = "auto"
    workloads: tuple[Entry, ...] = ()
    delete_emptydir_data: bool = False
    delete_unmanaged: bool = False
    allow_pending: bool = False
    allow_control_plane_outage: bool = False
    recover: bool = False
    platform_namespaces: list[str] = field(default_factory=list)
    owner_key: str = OWNER_KEY
    single_node: str = "refuse"
    # The node never carries workloads again, so no pod can stay on it.
    for_good: bool = False
    reason: str = ""
    id: str = ""
    by: str = ""
    # The steps that the change consists of. None if that is not known.
    work: list[str] | None = None
    # The revision of the Node's finished changes that the caller has seen not to cover this work.
    outdated: str = ""
    # The node only takes its turn, and keeps its workloads.
    in_service: bool = False
    # None sets no limit.
    max_unavailable: int | None = None
    migration_timeout: int | None = None
    migration_fallback: str = "fail"
    wait_turn: bool = False
    turn_timeout: int | None = None
    not_after: datetime | None = None
    ours_only: bool = False
    wait_recovery: bool = False
    finished: bool = False
    keep_place: bool = False
    undo_drain: bool = False
    require_ready: bool = False
    return_vms: bool = False
    # The harm that an approved plan shows for this cluster. None if no plan binds the change.
    approved: Json | None = None
    # No node may go before all those of the earlier lists are done.
    order: list[list[str]] = field(default_factory=list)
    # The nodes that the caller will drain after this one.
    later: list[str] = field(default_factory=list)
    per_node: list[Json] = field(default_factory=list)
    # The options of ETCD_OPTIONS.
    etcd: Json = field(default_factory=dict)

    def for_node(self, name: str) -> Settings:
        own = next((entry for entry in self.per_node if entry["name"] == name), {})
        return replace(self, **{key: own[key] for key in PER_NODE_OPTIONS if own.get(key) is not None})

    @classmethod
    def of(cls, options: Json) -> Settings:
        given = {item.name: options[item.name] for item in fields(cls) if options.get(item.name) is not None}
        for name in ("max_unavailable", "migration_timeout", "turn_timeout"):
            if given.get(name, 1) < 1:
                raise MaintenanceError(f"{name} is {given[name]}. Give 1 or more.")
        for name, longest in (("id", LONGEST_ID), ("by", LONGEST_ID), ("reason", LONGEST_REASON)):
            if len(given.get(name, "")) > longest:
                raise MaintenanceError(f"{name} has {len(given[name])} characters. Shorten it to {longest}.")
        for pattern in given.get("platform_namespaces", ()):
            if not _NAMESPACE_PATTERN.fullmatch(pattern):
                raise MaintenanceError(
                    f"platform_namespaces (maintain_platform_namespaces) has {pattern!r}, which fits no namespace. "
                    "Give a name such as monitoring, a pattern such as 'acme-*', or '!NAME' to take one out."
                )
        if "not_after" in given:
            given["not_after"] = zoned_instant(given["not_after"], "not_after")
        given["per_node"] = [_with_entries(own) for own in given.get("per_node", ())]
        return cls(**_with_entries(given), etcd={name: options.get(name) for name in ETCD_OPTIONS})


def _with_entries(options: Json) -> Json:
    if options.get("workloads") is None:
        return options
    return options | {"workloads": read_entries(options["workloads"], "workloads")}
