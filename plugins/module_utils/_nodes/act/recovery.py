"""Whether the cluster is as well as it was before: the node, its etcd member, workloads and volumes."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import NODE, POD, field_is, is_ready, name_of
from ..._clients.kube.liveness import SilenceTimer
from ..._clients.kube.watch import Watch
from ..._core.data import Json, dig, listing
from ..._core.errors import Finding, Refused, TimedOut
from ..._core.run import Run
from ..._quorum.members import observe_members
from ..observe.budgets import BUDGET, Budget
from ..observe.longhorn import REPLICA, VOLUME, Volume, volumes_of
from ..observe.model import Node, Pod
from ..observe.snapshot import Snapshot
from ..observe.workloads import scaled_kinds, scales_of
from ..records.record import Record, after_release, deleted, released
from ..renamed import renamed
from ..settings import Settings
from .agents import Agents, lacking
from .carried import BENEFIT_OF_DOUBT, Carried, Shortfall, shortfalls

# The baseline is kept in an annotation, whose room is limited.
_LARGEST_BASELINE = 500
# Kubernetes takes up to 50 s to notice a silent node, and a graceful restart may take minutes to begin.
_RESET_SHOWS_WITHIN = {True: 60, False: 300}
_BOOT_PATIENCE = 600


def baseline_of(snapshot: Snapshot) -> Json:
    """How much was missing before we came."""
    missing = _pods_missing(snapshot.budgets, lambda namespace: snapshot.pods)
    missing |= _replicas_missing(snapshot.storage.volumes, snapshot.nodes.values())
    return dict(islice(missing.items(), _LARGEST_BASELINE))


def await_recovery(cluster: Cluster, name: str, record: Record, agents: Agents, settings: Settings) -> None:
    # The pods that belong to the node are for `agents` to judge.
    run, carried = cluster.run, replace(Carried.of(record.carried), resident=[])
    scales = {kind: Watch(cluster, kind) for kind in scaled_kinds(carried.ready)}
    doubt_ends = time.monotonic() + min(BENEFIT_OF_DOUBT, run.remaining() / 2)
    doubted: list[Shortfall] = []
    with ThreadPoolExecutor(4) as pool:
        nodes, budgets, volumes, replicas = pool.map(functools.partial(Watch, cluster), (NODE, BUDGET, VOLUME, REPLICA))
    pods_in = functools.cache(lambda namespace: Watch(cluster, POD, namespace))
    differences: list[Finding] = []

    def pending() -> list[str]:
        known = {node.name: node for node in map(Node.of, nodes.items())}
        if name not in known:
            raise deleted(name)
        if wanting := lacking(known[name], record.offered):
            return wanting
        limits = [Budget.of(budget) for budget in budgets.items()]
        if lagging := [f"{budget} to count its evicted pods" for budget in limits if budget.lags]:
            return lagging
        missing = _pods_missing(limits, lambda space: map(Pod.of, pods_in(space).items()))
        missing |= _replicas_missing(volumes_of(volumes.items(), replicas.items()), known.values(), name)
        if short := {what: count for what, count in missing.items() if count > record.baseline.get(what, 0)}:
            causes = {
                str(b): b.unready_among(map(Pod.of, pods_in(b.namespace).items())) for b in limits if str(b) in short
            }
            return [
                f"{what}, which is {n} short{f', as {causes[what]}' if causes.get(what) else ''}"
                for what, n in short.items()
            ]
        pods = (Pod.of(obj) for namespace in carried.namespaces for obj in pods_in(namespace).items())
        wanted, min_ready = scales_of({kind: seen.items() for kind, seen in scales.items()})
        doubted[:] = shortfalls(carried, known[name], pods, wanted, settings, min_ready)
        late = [item.text for item in doubted if not item.doubtful or time.monotonic() < doubt_ends]
        if late := agents.missing(known[name]) + late:
            return late
        differences[:] = agents.differences(known[name])
        members = observe_members(nodes.items(), settings.etcd, run)
        return [f"the etcd member {name}, which {m.no_vote}" for m in members if m.name == name and m.no_vote]

    run.wait(pending, remedy="No other node starts until these recover. Run it again.")
    message = "It has fewer Ready pods than before, and none is starting, so it counts as scaled down."
    run.caution(*(Finding("fewer_pods", item.workload, message, "Check that this was meant.") for item in doubted))
    run.caution(*differences)
    why = "it is Ready, and its agents, workloads, budgets and volumes are as healthy as before"
    if changed := [item.workload for item in doubted] + [finding.object for finding in differences]:
        why += f", but for the cautions about {listing(changed)}"
    run.note(f"Node {name}", "recovered", why)


def await_reset_to_show(cluster: Cluster, name: str, record: Record, run: Run) -> None:
    """A node that was just reset still reads Ready. Giving up its place then would let a second member go."""
    reset = record.reboot
    if not reset.get("count") or reset.get("proved"):
        return
    # All of it is waited out here. The time in the record is another machine's, and tells nothing of the reset's age.
    patience, timer = _RESET_SHOWS_WITHIN[bool(reset.get("forced"))], SilenceTimer()
    watch = Watch(cluster, NODE, fields=field_is("metadata.name", name))

    def unmoved(node: Json | None) -> bool:
        return bool(node and is_ready(node) and dig(node, "status", "nodeInfo", "bootID") == reset.get("boot_id"))

    def pending() -> list[str]:
        # Only an outage starts the count again. A gateway may cut an idle stream every minute.
        seconds = 0 if watch.trouble else timer.observe(reset.get("boot_id"))
        undecided = unmoved(watch.get(name)) and seconds < patience
        return [f"Node {name} to show whether it was reset"] if undecided else []

    run.wait(pending, remedy=f"That takes up to {patience} s. Run it again with a longer timeout.")


def lifts_cordon(node: Json, record: Record) -> bool:
    return "spec" in released(node, after_release(record, node))


def require_ready(cluster: Cluster, node: Json, record: Record) -> Json:
    """Refuses to uncordon a node that is not Ready. One that our own reset took down has time to boot."""
    if is_ready(node) or not lifts_cordon(node, record):
        return node
    name, run = name_of(node), cluster.run
    if finding := renamed(node, cluster.list(NODE)):
        raise Refused(f"uncordon node {name}", [finding])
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
