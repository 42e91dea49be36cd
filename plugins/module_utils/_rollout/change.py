"""What one host is to undergo: the roles' variables, typed."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

from .._core.data import Json, listing
from .._core.errors import MaintenanceError
from .._nodes.settings import LONGEST_ID, LONGEST_REASON, UNNAMED
from . import variables as v
from .variables import Lookup, variable

CONTROLLER = "localhost"
# Every playbook is the same engine with one of these.
PRESETS = ("maintain", "upgrade", "preview", "restore")
TASK_FILES = ("tasks", "test_tasks", "switch_tasks", "window_test_tasks")
_ETCD_KEYS = ("endpoints", "ca_cert", "client_cert", "client_key")
_OF_A_REBOOT = ("bmc", "restart", "disable_power_off", "lockdown", "become", "switch_tasks", "allow_disabling")
_OF_A_RESTORE = (
    *("kubeconfig", "context", "bastion", "hub_kubeconfig", "hub_context"),
    *("managed_cluster", "timeout", "connect_timeout"),
)
_STATES = ("prepared", "upgraded", "finalized", "aborted", "rolled_back")


def _etcd(value: Any, name: str) -> Json:
    given: Json = v.mapping(value, name) or {}
    if unknown := given.keys() - set(_ETCD_KEYS):
        raise MaintenanceError(f"{name} has {listing(sorted(unknown))}. Its keys are {listing(_ETCD_KEYS)}.")
    return {f"etcd_{key}": item for key, item in given.items()}


@dataclass(frozen=True)
class Upgrade:
    """The `upgrade_` variables. None leaves the choice to the module."""

    kubeconfig: Any = variable(v.as_given)
    context: str | None = variable(v.text)
    bastion: str = variable(v.text, CONTROLLER)
    state: str = variable(v.one_of(*_STATES), "finalized")
    seed_image: str | None = variable(v.text)
    seed_version: str | None = variable(v.text)
    seed_cpus: int | None = variable(v.at_least(1))
    seed_reserved_cpus: str | None = variable(v.text)
    pull_secret: str | None = variable(v.text)
    pull_secret_file: list[str] | None = variable(v.paths)
    oadp_content: list[Any] | None = variable(v.items)
    oadp_files: list[str] | None = variable(v.paths)
    extra_manifests: list[Any] | None = variable(v.items)
    extra_manifest_files: list[str] | None = variable(v.paths)
    manifest_count: int | None = variable(v.at_least(0))
    init_monitor_timeout: int | None = variable(v.seconds_or_zero)
    auto_rollback: Json | None = variable(v.mapping)
    check_seed: bool | None = variable(v.flag)
    registry_ca_cert: str | None = variable(v.text)
    registry_validate_certs: bool | None = variable(v.flag)
    ignore_blockers: list[str] | None = variable(v.items)
    agent_namespace: str | None = variable(v.text)
    hub_kubeconfig: Any = variable(v.as_given)
    hub_context: str | None = variable(v.text)
    managed_cluster: str | None = variable(v.text)
    test_tasks: str = variable(v.text, "")
    on_failed_test: str = variable(v.one_of("rollback", "keep"), "rollback")
    retry: bool | None = variable(v.flag)
    clean_up: bool | None = variable(v.flag)
    manual_cleanup_done: bool | None = variable(v.flag)
    abort_on_timeout: bool | None = variable(v.flag)
    timeout: int | None = variable(v.seconds)
    connect_timeout: int | None = variable(v.seconds_or_zero)
    window: Json | None = variable(v.mapping)
    id: str = variable(v.text_up_to(LONGEST_ID), "")
    report_dir: str = variable(v.text, "")

    @property
    def reboots(self) -> bool:
        return self.state in ("upgraded", "finalized")


@dataclass(frozen=True)
class Presets:
    """The variables of the preview and of restore."""

    preview_check_hosts: bool = variable(v.flag, False)
    preview_fail_on_blockers: bool = variable(v.flag, False)
    restore_force: bool = variable(v.flag, False)
    restore_window: Json | None = variable(v.mapping)


@dataclass(frozen=True)
class Change:
    """The `maintain_` variables. It holds secrets, so each task reads it anew, and it is never stored."""

    host: str
    kubeconfig: Any = variable(v.as_given)
    context: str | None = variable(v.text)
    node: str = variable(v.text, "")
    cluster: bool | None = variable(v.flag)
    site: str = variable(v.text, "")
    bastion: str = variable(v.text, CONTROLLER)
    etcd: Json | None = variable(_etcd)

    action: str = variable(v.one_of("none", "reboot", "upgrade"), "none")
    id: str = variable(v.text_up_to(LONGEST_ID), "")
    reason: str = variable(v.text_up_to(LONGEST_REASON), "")
    tasks: str = variable(v.text, "")
    test_tasks: str = variable(v.text, "")
    window: Json | None = variable(v.mapping)
    window_estimate: int = variable(v.seconds, 600)
    window_test_tasks: str = variable(v.text, "")
    timeout: int = variable(v.seconds, 1800)
    turn_timeout: int = variable(v.seconds_or_zero, 0)
    report_dir: str = variable(v.text, "")

    max_unavailable: int = variable(v.at_least(1), 1)
    force: bool = variable(v.flag, False)
    recover: bool = variable(v.flag, False)
    driver: str | None = variable(v.one_of("auto", "direct", "harvester"))
    delete_emptydir_data: bool = variable(v.flag, False)
    delete_unmanaged: bool = variable(v.flag, False)
    allow_pending: bool = variable(v.flag, False)
    platform_namespaces: list[str] | None = variable(v.items)
    allow_control_plane_outage: bool = variable(v.flag, False)
    migration_timeout: int | None = variable(v.seconds)
    migration_fallback: str | None = variable(v.one_of("fail", "restart", "shutdown"))
    owner_key: str | None = variable(v.text)

    bmc: Json | None = variable(v.mapping)
    restart: str | None = variable(v.one_of("force", "graceful"))
    disable_power_off: bool | None = variable(v.flag)
    lockdown: bool | None = variable(v.flag)
    lockdown_links: list[str] | None = variable(v.items)
    lockdown_keep_links: list[str] | None = variable(v.items)
    lockdown_services: list[str] | None = variable(v.items)
    lockdown_undo_after: int | None = variable(v.seconds)
    become: bool = variable(v.flag, True)
    switch_tasks: str = variable(v.text, "")
    allow_disabling_power_off: bool | None = variable(v.flag)

    upgrade: Upgrade = field(default_factory=Upgrade)
    presets: Presets = field(default_factory=Presets)
    # The content of the upgrade's files, as options of the ibu module.
    documents: Json = field(default_factory=dict)
    # Every bad value, each with its remedy.
    faults: tuple[str, ...] = ()

    def made_up_id(self, began: str) -> str:
        return f"{UNNAMED}{hashlib.sha256((self.action + self.tasks).encode()).hexdigest()[:8]}-{began}"


# Those that the fleet has once, and those that the upgrade's defaults follow.
_OTHERS = ("hosts", "canaries", "batches", "max_failures")
KNOWN = frozenset(
    [
        *v.names_of(Change, "maintain_"),
        *v.names_of(Upgrade, "upgrade_"),
        *(f"{role}_{name}" for role in ("maintain", "upgrade") for name in _OTHERS),
        "maintain_seed_image",
        "maintain_seed_version",
    ]
)


def read_change(preset: str, host: str, lookup: Lookup) -> Change:
    """What this run has no use for is not read, as it may hold a secret that only other runs are given."""
    faults: list[str] = []
    presets = Presets(**v.read_all(Presets, "", lookup, faults)) if preset in ("preview", "restore") else Presets()
    acts = preset in ("maintain", "upgrade") or (preset == "preview" and presets.preview_check_hosts)
    given: Json = {"action": "upgrade"}
    if preset != "upgrade":
        given = v.read_all(Change, "maintain_", lookup, faults, lambda name: not name.startswith(_OF_A_REBOOT))
    if acts and given.get("action") == "reboot":
        given |= v.read_all(Change, "maintain_", lookup, faults, lambda name: name.startswith(_OF_A_REBOOT))
    elif preset == "restore" and given.get("action") == "reboot":
        # To power on a machine that was left off. Restore does the rest without them.
        given |= v.read_all(Change, "maintain_", lookup, [], lambda name: name in ("bmc", "disable_power_off"))
    change = Change(host, **{"node": host, **given}, presets=presets)
    if (acts and change.action == "upgrade") or preset == "restore":
        given = v.read_all(Upgrade, "upgrade_", lookup, faults, lambda name: acts or name in _OF_A_RESTORE)
        change = replace(change, upgrade=(upgrade := Upgrade(**{"managed_cluster": host, **given})))
    if acts and change.action == "upgrade":
        if not faults and (state := lookup("upgrade_state")) is not None and v.is_blank(state):
            faults.append(f"upgrade_state is blank, and its default cannot be undone. Give one of: {listing(_STATES)}.")
        change = replace(change, test_tasks=upgrade.test_tasks)
    if preset == "upgrade":
        change = replace(change, id=change.upgrade.id, report_dir=change.upgrade.report_dir)
    elif preset == "restore" and not faults and lookup("restore_window") is not None:
        change = replace(change, window=presets.restore_window)
    return replace(change, faults=tuple(dict.fromkeys(faults)))
