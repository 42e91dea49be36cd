"""What one host is to undergo: the roles' variables, typed."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from .._core.data import Json, listing
from .._core.errors import MaintenanceError
from .._health.checks import read_checks
from .._nodes.settings import LONGEST_ID, LONGEST_REASON, UNNAMED
from .._patching.holds import check_patterns
from .._patching.version_rules import read_version
from .._power.firmware_plan import read_firmware
from . import variables as v
from .variables import Lookup, variable

CONTROLLER = "localhost"
# Every playbook is the same engine with one of these.
PRESETS = ("maintain", "upgrade", "preview", "restore", "status", "pause", "unpause")
# These ask or tell each cluster one thing, and have no work on any host.
ERRANDS = ("status", "pause", "unpause")
REBOOTS = ("reboot", "reboot_if_needed")
TASK_FILES = ("check_tasks", "stage_tasks", "tasks", "switch_tasks", "test_tasks", "verify_tasks", "window_test_tasks")
_ETCD_KEYS = ("endpoints", "ca_cert", "client_cert", "client_key")
_OF_A_REBOOT = ("bmc", "restart", "disable_power_off", "lockdown", "switch_tasks", "allow_disabling")
_OF_AN_ERRAND = ("kubeconfig", "context", "cluster", "site", "bastion", "reason")
_AROUND_AN_UPGRADE = ("check_tasks", "stage_tasks", "verify_tasks", "health", "health_timeout", "soak", "turn_timeout")
_NOT_WITH_AN_UPGRADE = ("packages", "kubernetes_version", "firmware", "park")
_OF_A_RESTORE = (
    *("kubeconfig", "context", "bastion", "hub_kubeconfig", "hub_context"),
    *("managed_cluster", "timeout", "connect_timeout"),
)
_OF_A_PLAN = ("state", "seed_image", "seed_version", "test_tasks")
_STATES = ("prepared", "upgraded", "finalized", "aborted", "rolled_back")


def _etcd(value: Any, name: str) -> Json:
    given: Json = v.mapping(value, name) or {}
    if unknown := given.keys() - set(_ETCD_KEYS):
        raise MaintenanceError(f"{name} has {listing(sorted(unknown))}. Its keys are {listing(_ETCD_KEYS)}.")
    return {f"etcd_{key}": item for key, item in given.items()}


def _packages(value: Any, name: str) -> str:
    kind: str = v.one_of("none", "security", "all")(value, name)
    return "" if kind == "none" else kind


def _held_back(value: Any, name: str) -> list[str]:
    check_patterns(patterns := [v.text(item, name) for item in v.items(value, name) or ()], name)
    return patterns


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
    preview_fail_on_blockers: bool = variable(v.flag, True)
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

    action: str = variable(v.one_of("none", *REBOOTS, "upgrade"), "none")
    id: str = variable(v.text_up_to(LONGEST_ID), "")
    reason: str = variable(v.text_up_to(LONGEST_REASON), "")
    tasks: str = variable(v.text, "")
    test_tasks: str = variable(v.text, "")
    window: Json | None = variable(v.mapping)
    window_estimate: int = variable(v.seconds, 600)
    window_test_tasks: str = variable(v.text, "")
    timeout: int = variable(v.seconds, 1800)
    turn_timeout: int = variable(v.seconds_or_zero, 21600)
    report_dir: str = variable(v.text, "")

    check_tasks: str = variable(v.text, "")
    stage_tasks: str = variable(v.text, "")
    packages: str = variable(_packages, "")
    packages_exclude: list[str] | None = variable(_held_back)
    reboot_check: str | None = variable(v.text)
    kubernetes_version: str = variable(read_version, "")
    kubernetes_unmanaged: bool = variable(v.flag, False)
    firmware: list[Json] | None = variable(v.typed_as_yaml(read_firmware))

    health: list[Json] | None = variable(v.typed_as_yaml(read_checks))
    health_timeout: int = variable(v.seconds, 300)
    verify_tasks: str = variable(v.text, "")
    soak: int = variable(v.seconds_or_zero, 0)
    park: bool = variable(v.flag, False)
    return_vms: bool = variable(v.flag, False)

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

    @property
    def kind(self) -> str:
        """The same for all runs that ask for the same kind of work."""
        firmware = "".join(str(item["version"]) for item in self.firmware or ())
        work = self.action + self.tasks + self.packages + self.kubernetes_version + firmware
        return hashlib.sha256(work.encode()).hexdigest()[:8]

    def made_up_id(self, began: str) -> str:
        return f"{UNNAMED}{self.kind}-{began}"


# Those that the fleet has once, and those that the upgrade's defaults follow.
_OTHERS = ("hosts", "canaries", "batches", "max_failures")
KNOWN = frozenset(
    [
        *v.names_of(Change, "maintain_"),
        *v.names_of(Upgrade, "upgrade_"),
        *(f"{role}_{name}" for role in ("maintain", "upgrade") for name in _OTHERS),
        *(f"maintain_{name}" for name in ("seed_image", "seed_version", "plan", "notify")),
    ]
)


def read_change(preset: str, host: str, lookup: Lookup) -> Change:
    """What this run has no use for is not read, as it may hold a secret that only other runs are given."""
    faults: list[str] = []
    presets = Presets(**v.read_all(Presets, "", lookup, faults)) if preset in ("preview", "restore") else Presets()
    acts = preset in ("maintain", "upgrade") or (preset == "preview" and presets.preview_check_hosts)
    given = _read_maintain(preset, acts, lookup, faults)
    if preset in (*ERRANDS, "restore") or given.get("action") == "upgrade":
        given = _with_the_upgrades_cluster(given, lookup, faults)
    change = Change(host, **{"node": host, **given}, presets=presets)
    if preset in ("maintain", "preview"):
        faults += _at_odds(change, given)
    if (acts and change.action == "upgrade") or preset == "restore":
        given = v.read_all(Upgrade, "upgrade_", lookup, faults, lambda name: acts or name in _OF_A_RESTORE)
        change = replace(change, upgrade=(upgrade := Upgrade(**{"managed_cluster": host, **given})))
    elif change.action == "upgrade":
        # The preview's plan names the seed and the test plan.
        given = v.read_all(Upgrade, "upgrade_", lookup, faults, lambda name: name in _OF_A_PLAN)
        change = replace(change, upgrade=Upgrade(**given), test_tasks=given.get("test_tasks", ""))
    if acts and change.action == "upgrade":
        if not faults and (state := lookup("upgrade_state")) is not None and v.is_blank(state):
            faults.append(f"upgrade_state is blank, and its default cannot be undone. Give one of: {listing(_STATES)}.")
        change = replace(change, test_tasks=upgrade.test_tasks)
    if preset == "upgrade":
        change = replace(change, id=change.upgrade.id, report_dir=change.upgrade.report_dir)
    elif preset == "restore" and not faults and lookup("restore_window") is not None:
        change = replace(change, window=presets.restore_window)
    return replace(change, faults=tuple(dict.fromkeys(faults)))


def _with_the_upgrades_cluster(given: Json, lookup: Lookup, faults: list[str]) -> Json:
    """An inventory that is written for upgrades alone names its clusters with the `upgrade_` variables."""
    if given.get("kubeconfig") or given.get("context"):
        return given
    own = v.read_all(Upgrade, "upgrade_", lookup, faults, lambda name: name in ("kubeconfig", "context", "bastion"))
    return given | own if own.keys() - {"bastion"} else given


def _read_maintain(preset: str, acts: bool, lookup: Lookup, faults: list[str]) -> Json:
    def only(names: tuple[str, ...], faults: list[str] = faults) -> Json:
        return v.read_all(Change, "maintain_", lookup, faults, lambda name: name in names)

    if preset in ERRANDS:
        return only((*_OF_AN_ERRAND, *["window"] * (preset == "status")))
    if preset == "upgrade":
        return {"action": "upgrade", **only(_AROUND_AN_UPGRADE)}
    given = v.read_all(Change, "maintain_", lookup, faults, lambda name: not name.startswith(_OF_A_REBOOT))
    reboots = given.get("action") in REBOOTS
    if acts and reboots:
        return given | v.read_all(Change, "maintain_", lookup, faults, lambda name: name.startswith(_OF_A_REBOOT))
    if preset == "restore":
        # To power on a machine that was left off. Restore does the rest without them.
        return given | (only(("bmc", "disable_power_off"), []) if reboots else {})
    # The preview's plan has the digest of each task file.
    return given | only(("switch_tasks",) * reboots + ("bmc", "disable_power_off") * bool(given.get("firmware")))


def _at_odds(change: Change, given: Json) -> Iterator[str]:
    """Values that are good by themselves, and cannot go together."""
    if change.action == "upgrade" and (others := [f"maintain_{n}" for n in _NOT_WITH_AN_UPGRADE if given.get(n)]):
        yield f"{listing(others)} cannot go with maintain_action upgrade, which replaces the image. Leave one out."
    if change.reboot_check and change.action == "none":
        yield "maintain_reboot_check is set, and no node would reboot. Set maintain_action to reboot_if_needed."
    if change.kubernetes_version and not change.tasks:
        yield "maintain_kubernetes_version needs maintain_tasks to install it. The collection's examples/ has some."
    if change.firmware and not change.bmc:
        yield "maintain_firmware needs maintain_bmc. Give the BMC's address and login."
    if change.park and not change.id:
        yield "maintain_park needs maintain_id, because restore needs that id to uncordon a parked node. Set it."
