"""The nodes that other tools are draining, updating or rebooting, by the signs that each tool leaves."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import DAEMON_SET, Kind, annotations_of, condition, labels_of, name_of, namespace_of
from .._clients.kube.marks import in_maintenance
from .._core.data import Json, dig
from .kured import find_kured, holders

UPGRADE_PLAN = Kind("upgrade.cattle.io/v1", "Plan", "plans")
HARVESTER_UPGRADE = Kind("harvesterhci.io/v1beta1", "Upgrade", "upgrades")
_MACHINE_CONFIG = "machineconfiguration.openshift.io/"
_KURED_REBOOT = "weave.works/kured-reboot-in-progress"
_TALOS_CORDON = "talos.dev/cordoned"


@dataclass(frozen=True, slots=True)
class ToolHold:
    tool: str
    # Where to look, for someone who doubts it.
    sign: str
    # The tool has given up, so waiting for it is of no use.
    failed: bool = False
    # It has a lock that we need too, so no other node goes meanwhile.
    exclusive: bool = False

    def __str__(self) -> str:
        return f"{self.tool} ({self.sign})"


@dataclass(frozen=True, slots=True)
class Signs:
    """The objects besides the Nodes that tell of other tools."""

    kured: Sequence[Json] = ()
    plans: Sequence[Json] = ()
    upgrades: Sequence[Json] = ()
    # When they were read, on the cluster's clock.
    read_at: datetime = field(default_factory=lambda: datetime.now(UTC))


def observe_signs(cluster: Cluster, daemon_sets: Iterable[Json] | None = None) -> Signs:
    upgrades = cluster.list(HARVESTER_UPGRADE, "harvester-system", labels="harvesterhci.io/latestUpgrade=true")
    return Signs(find_kured(cluster, daemon_sets), list(cluster.list(UPGRADE_PLAN)), list(upgrades), cluster.now())


def holds_of(nodes: Iterable[Json], signs: Signs) -> dict[str, ToolHold]:
    """By node. Of several holds on one node, the one that stops the most."""
    locked = {name: obj for obj in signs.kured for name in holders(obj, signs.read_at)}
    holds = {}
    for node in nodes:
        found = [
            *_harvester(signs.upgrades),
            *_kured(node, locked.get(name_of(node)), bool(signs.kured)),
            *_system_upgrade(node, signs.plans),
            *_machine_config(node),
            *_talos(node),
        ]
        if found:
            holds[name_of(node)] = max(found, key=lambda hold: (hold.exclusive, hold.failed))
    return holds


def _harvester(upgrades: Iterable[Json]) -> Iterator[ToolHold]:
    """It takes the nodes in an order of its own and asks nobody, so it holds them all."""
    for upgrade in upgrades:
        if (state := labels_of(upgrade).get("harvesterhci.io/upgradeState", "new")) not in ("Succeeded", "Failed"):
            yield ToolHold("a Harvester upgrade", f"the state of {_label(HARVESTER_UPGRADE, upgrade)} is {state}")


def _kured(node: Json, lock: Json | None, lock_is_known: bool) -> Iterator[ToolHold]:
    if lock:
        yield ToolHold("kured", f"the lock on {_label(DAEMON_SET, lock)}", exclusive=True)
    # kured annotates a node that only waits for the lock too, and leaves that there if someone else reboots it.
    draining = dig(node, "spec", "unschedulable") and not in_maintenance(node)
    if _KURED_REBOOT in annotations_of(node) and (draining or not lock_is_known):
        yield ToolHold("kured", f"the annotation {_KURED_REBOOT}")


def _system_upgrade(node: Json, plans: Iterable[Json]) -> Iterator[ToolHold]:
    # A Plan lists hostnames.
    hostname = labels_of(node).get("kubernetes.io/hostname", name_of(node))
    for plan in plans:
        if hostname in dig(plan, "status", "applying", default=()):
            complete = condition(plan, "Complete")
            failed = complete.get("reason") == "JobFailed" and f" Node {name_of(node)}:" in complete.get("message", "")
            sign = f"{_label(UPGRADE_PLAN, plan)} {'has failed on it' if failed else 'is being applied'}"
            yield ToolHold("system-upgrade-controller", sign, failed)


def _machine_config(node: Json) -> Iterator[ToolHold]:
    def noted(key: str) -> str:
        return annotations_of(node).get(_MACHINE_CONFIG + key, "")

    tool = "the machine config daemon"
    if (state := noted("state")) not in ("", "Done"):
        yield ToolHold(tool, f"its state is {state}", failed=state in ("Degraded", "Unreconcilable"))
    for wanted, reached in (("desiredConfig", "currentConfig"), ("desiredDrain", "lastAppliedDrain")):
        if noted(wanted) not in ("", noted(reached)):
            yield ToolHold(tool, f"its {wanted} is not its {reached}")


def _talos(node: Json) -> Iterator[ToolHold]:
    if _TALOS_CORDON in annotations_of(node):
        yield ToolHold("Talos", f"the annotation {_TALOS_CORDON}")


def _label(kind: Kind, obj: Json) -> str:
    return kind.label(name_of(obj), namespace_of(obj))
