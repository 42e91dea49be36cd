"""Whether the cluster is as well as it was before: the node, its etcd member, workloads and volumes."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from itertools import islice

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import NODE, POD, field_is, is_ready, name_of
from ..._clients.kube.watch import Watch
from ..._core.data import Json, dig
from ..._core.errors import Finding, Refused, TimedOut
from ..._core.run import Run
from ..._quorum.members import observe_members
from ..observe.budgets import BUDGET, Budget
from ..observe.longhorn import REPLICA, VOLUME, Volume, volumes_of
from ..observe.model import CORDON, KUBEVIRT_DEVICE, PASSING_TAINTS, SCHEDULABLE, Node, Pod
from ..observe.snapshot import Snapshot
from ..observe.workloads import replicas_of, scaled_kinds
from ..records.record import Record, after_release, deleted, released
from ..settings import Settings
from .carried import Carried, Shortfall, shortfalls

# The baseline is kept in an annotation, whose room is limited.
_LARGEST_BASELINE = 500
# A device other than KubeVirt's may have been taken out on purpose.
_DEVICE_PATIENCE = 120
# How long an operator or an autoscaler has to make a pod that it may no longer want.
_BENEFIT_OF_DOUBT = 30
# Kubernetes takes up to 50 s to notice a silent node, and a graceful restart may take minutes to begin.
_RESET_SHOWS_WITHIN = {True: 60, False: 300}
_BOOT_PATIENCE = 600


def baseline_of(snapshot: Snapshot) -> Json:
    """How much was missing before we came."""
    missing = _pods_missing(snapshot.budgets, lambda namespace: snapshot.pods)
    missing |= _replicas_missing(snapshot.storage.volumes, snapshot.nodes.values())
    return dict(islice(missing.items(), _LARGEST_BASELINE))


def offered_by(node: Node) -> Json:
    return {
        "vms": node.labels.get(SCHEDULABLE) == "true",
        "resources": sorted(name for name, amount in node.allocatable.items() if amount and "/" in name),
        "taints": sorted(taint["key"] for taint in node.taints) if node.ready else [],
    }


def await_recovery(cluster: Cluster, name: str, record: Record, settings: Settings, run: Run) -> None:
    carried = Carried.of(record.carried)
    scales = {kind: Watch(cluster, kind) for kind in scaled_kinds(carried.ready)}
    doubt_ends = time.monotonic() + min(_BENEFIT_OF_DOUBT, run.remaining() / 2)
    doubted: list[Shortfall] = []
    nodes, budgets, volumes, replicas = (Watch(cluster, kind) for kind in (NODE, BUDGET, VOLUME, REPLICA))
    pods_in = functools.cache(lambda namespace: Watch(cluster, POD, namespace))
    began = time.monotonic()

    def pending() -> list[str]:
        known = {node.name: node for node in map(Node.of, nodes.items())}
        if name not in known:
            raise deleted(name)
        if lacking := _lacking(known[name], record.offered, time.monotonic() - began < _DEVICE_PATIENCE):
            return [f"Node {name} {what}" for what in lacking]
        limits = [Budget.of(budget) for budget in budgets.items()]
        if lagging := [f"{budget} to count its evicted pods" for budget in limits if budget.lags]:
            return lagging
        missing = _pods_missing(limits, lambda space: map(Pod.of, pods_in(space).items()))
        missing |= _replicas_missing(volumes_of(volumes.items(), replicas.items()), known.values(), name)
        if short := {what: count for what, count in missing.items() if count > record.baseline.get(what, 0)}:
            return [f"{what}, which is {count} short" for what, count in short.items()]
        pods = (Pod.of(obj) for namespace in carried.namespaces for obj in pods_in(namespace).items())
        wanted = {key: count for kind, seen in scales.items() for key, count in replicas_of(kind, seen.items()).items()}
        doubted[:] = shortfalls(carried, known[name], pods, wanted, settings)
        if late := [item.text for item in doubted if not item.doubtful or time.monotonic() < doubt_ends]:
            return late
        members = observe_members(nodes.items(), settings.etcd, run)
        return [f"the etcd member {name}, which {m.no_vote}" for m in members if m.name == name and m.no_vote]

    run.wait(pending, remedy="The node is back in service, but no other node starts until these recover. Run it again.")
    message = "It has fewer Ready pods than before, and none is starting, so it counts as scaled down."
    run.caution(*(Finding("fewer_pods", item.workload, message, "Check that this was meant.") for item in doubted))
    run.note(f"Node {name}", "recovered", "it is Ready, and workloads, budgets and volumes are as healthy as before")


def await_reset_to_show(cluster: Cluster, name: str, record: Record, run: Run) -> None:
    """A node that was just reset still reads Ready. Giving up its place then would let a second member go."""
    reset = record.reboot
    if not reset.get("count") or reset.get("proved"):
        return
    try:
        sent = datetime.fromisoformat(reset["time"]).astimezone(UTC)
    except (KeyError, TypeError, ValueError):
        sent = datetime.now(UTC)
    age = max(0.0, (datetime.now(UTC) - sent).total_seconds())
    shown_by = time.monotonic() + _RESET_SHOWS_WITHIN[bool(reset.get("forced"))] - age
    watch = Watch(cluster, NODE, fields=field_is("metadata.name", name))

    def pending() -> list[str]:
        node = watch.get(name)
        unmoved = node and is_ready(node) and dig(node, "status", "nodeInfo", "bootID") == reset.get("boot_id")
        return [f"Node {name} to show whether it was reset"] if unmoved and time.monotonic() < shown_by else []

    run.wait(pending)


def require_ready(cluster: Cluster, node: Json, record: Record) -> Json:
    """Refuses to uncordon a node that is not Ready. One that our own reset took down has time to boot."""
    if is_ready(node) or "spec" not in released(node, after_release(record, node)):
        return node
    name, run = name_of(node), cluster.run
    if record.reboot and not record.reboot.get("proved"):
        if run.check_mode:
            return node
        watch = Watch(cluster, NODE, fields=field_is("metadata.name", name))
        with contextlib.closing(watch), contextlib.suppress(TimedOut):
            run.wait(
                lambda: [] if is_ready(watch.get(name) or node) else [f"Node {name} to be Ready after its reboot"],
                timeout=_BOOT_PATIENCE,
            )
            return watch.get(name) or node
    remedy = "Power it on or repair it, and run this again. To uncordon it as it is, set restore_force."
    raise Refused(f"uncordon node {name}", [Finding("not_ready", f"Node {name}", "It is not Ready.", remedy)])


def _lacking(node: Node, offered: Json, every_device: bool) -> list[str]:
    """Ready comes before the node's agents do, and the next drain needs what they offer."""
    if not node.ready:
        return ["to be Ready"]
    lacking = ["to take VMs again"] if offered.get("vms") and node.labels.get(SCHEDULABLE) != "true" else []
    devices = (name for name in offered.get("resources", ()) if every_device or name.startswith(KUBEVIRT_DEVICE))
    lacking += [f"to offer {name} again" for name in devices if not node.allocatable.get(name)]
    own = (*offered.get("taints", ()), CORDON["key"] if node.cordoned else "")
    taints = (taint["key"] for taint in node.taints)
    return lacking + [f"to lose the taint {key}" for key in taints if key.startswith(PASSING_TAINTS) and key not in own]


def _pods_missing(budgets: Iterable[Budget], pods_in: Callable[[str], Iterable[Pod]]) -> dict[str, int]:
    missing = {}
    for budget in budgets:
        count = 0 if budget.lifted_by_its_operator else budget.expected - budget.healthy
        if count > 0 and budget.counts_pods:
            count -= sum(pod.ended and budget.covers(pod) for pod in pods_in(budget.namespace))
        if count > 0:
            missing[str(budget)] = count
    return missing


def _replicas_missing(volumes: Iterable[Volume], nodes: Iterable[Node], returned: str = "") -> dict[str, int]:
    data_nodes = {n.name for n in nodes if n.ready and not n.witness and (n.name == returned or not n.in_maintenance)}
    # Two replicas never share a node, so a volume cannot have more than there are data nodes.
    missing = {
        str(volume): min(volume.wanted_replicas, len(data_nodes)) - len(volume.running_on & data_nodes)
        for volume in volumes
        if volume.attached_to
    }
    return {what: count for what, count in missing.items() if count > 0}
