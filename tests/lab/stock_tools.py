"""The signs of other tools that cordon or reboot nodes, and kured's rules for its lock."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from datetime import UTC, datetime

from . import manifests
from .api import Json, path_to
from .crds import short_crd
from .site import Site
from .stock_clusters import MACHINE_CONFIG, ROLE

LOCK = "weave.works/kured-node-lock"
REBOOTING = "weave.works/kured-reboot-in-progress"
KURED = "/apis/apps/v1/namespaces/kube-system/daemonsets/kured"
DEFINITIONS = [short_crd("upgrade.cattle.io/v1", "Plan"), short_crd("harvesterhci.io/v1beta1", "Upgrade")]


def kured(*arguments: str, lock: str | None = None, name: str = "kured") -> Json:
    tolerations = [{"key": ROLE + role, "effect": "NoSchedule"} for role in ("control-plane", "master")]
    daemon_set = manifests.workload("DaemonSet", name, tolerations=tolerations)
    daemon_set["metadata"] |= {"namespace": "kube-system", "annotations": {} if lock is None else {LOCK: lock}}
    daemon_set["spec"]["template"]["spec"]["containers"][0]["command"] = ["/usr/bin/kured", *arguments]
    return daemon_set


def lock_entry(node: str, created: datetime | None = None, seconds: int = 0) -> Json:
    """As Go writes it: a time to the nanosecond, and a duration in nanoseconds."""
    time = (created or datetime.now(UTC)).strftime("%Y-%m-%dT%H:%M:%S.%f123Z")
    return {"nodeID": node, "metadata": {"unschedulable": False}, "created": time, "TTL": seconds * 10**9}


def acquired(lock: str | None, node: str, concurrency: int = 1) -> str | None:
    """The lock after the kured of `node` has taken it, or None if it cannot."""
    stored = {} if lock is None else json.loads(lock)
    if concurrency == 1:
        return json.dumps(lock_entry(node)) if lock is None or _lapsed(stored) else None
    entries = stored.get("locks") or []
    kept = entries if len(entries) < concurrency else [entry for entry in entries if not _lapsed(entry)]
    if len(entries) >= concurrency and kept == entries:
        return None
    return json.dumps({"maxOwners": concurrency, "locks": [*kept, lock_entry(node)]})


def _lapsed(entry: Json) -> bool:
    seconds = entry.get("TTL", 0) / 10**9
    return seconds > 0 and (datetime.now(UTC) - datetime.fromisoformat(entry["created"])).total_seconds() >= seconds


def upgrade_plan(hostname: str, failed: bool = False) -> Json:
    complete = {"type": "Complete", "status": "False", "reason": "SyncJob"}
    if failed:
        message = f"Job system-upgrade/apply failed on Node {hostname}: BackoffLimitExceeded: too many tries"
        complete |= {"reason": "JobFailed", "message": message}
    status = {"applying": [hostname], "conditions": [complete]}
    return manifests.manifest("upgrade.cattle.io/v1", "Plan", "server", "system-upgrade", status=status)


def harvester_upgrade(state: str, latest: bool = True) -> Json:
    labels = {"harvesterhci.io/upgradeState": state} | ({"harvesterhci.io/latestUpgrade": "true"} if latest else {})
    name = "hvst-upgrade" if latest else "hvst-earlier"
    return manifests.manifest(
        "harvesterhci.io/v1beta1", "Upgrade", name, "harvester-system", metadata={"labels": labels}
    )


@contextlib.contextmanager
def present(site: Site, obj: Json) -> Iterator[None]:
    site.plane.namespace(obj["metadata"]["namespace"])
    site.api.create(obj)
    try:
        yield
    finally:
        site.api.delete(path_to(obj))


@contextlib.contextmanager
def annotated(site: Site, path: str, annotations: Json) -> Iterator[None]:
    site.api.patch(path, {"metadata": {"annotations": annotations}})
    yield
    site.api.patch(path, {"metadata": {"annotations": dict.fromkeys(annotations)}})


@contextlib.contextmanager
def at_work(site: Site, tool: str, node: str) -> Iterator[None]:
    """The tool has the node until the block ends. The node is still Ready, and not yet cordoned."""
    path = f"/api/v1/nodes/{node}"
    signs = {
        "the machine config daemon": lambda: annotated(site, path, {MACHINE_CONFIG + "state": "Working"}),
        "system-upgrade-controller": lambda: present(site, upgrade_plan(node)),
        "kured": lambda: present(site, kured(lock=acquired(None, node))),
        "a Harvester upgrade": lambda: present(site, harvester_upgrade("UpgradingNodes")),
        "Talos": lambda: annotated(site, path, {"talos.dev/cordoned": "true"}),
    }
    with signs[tool]():
        yield
