"""What a node carried when it was taken, and whether all of that serves again.

Pods are counted by workload, so a pod that has moved, or that a rollout has replaced, still counts.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from itertools import chain

from ..._core.data import Json, dig, listing
from ..._core.errors import Finding
from ..._core.records import UnreadableRecord
from ..observe.budgets import covering
from ..observe.guests import Vmi
from ..observe.model import Node, Pod
from ..observe.snapshot import Snapshot
from ..observe.workloads import SCALED, MinReady, kind_of, namespace_in
from ..plan.platform_rules import is_guard, is_platform
from ..plan.steps import Action, Plan
from ..records.record import Record, is_in_service, record_of
from ..settings import Settings

# How long a controller or an autoscaler has to make a pod that it may no longer want.
BENEFIT_OF_DOUBT = 30


@dataclass(frozen=True, slots=True)
class Carried:
    """Kept in the node's record, from before the first eviction."""

    # For each workload with a pod on the node, how many of its pods were Ready in the whole cluster.
    ready: dict[str, int] = field(default_factory=dict)
    # Those whose number of replicas cannot be read, as an operator makes their pods.
    operated: list[str] = field(default_factory=list)
    # DaemonSets, static pods and bare pods that were Ready, and that stay on the node.
    resident: list[str] = field(default_factory=list)
    # As `Plan.placed`, so that a pod left Pending also stops the run that resumes.
    placed: dict[str, int] = field(default_factory=dict)
    # A pod still reads Ready after a reboot until the kubelet reports on it, and gives itself away by its container.
    boot_id: str = ""
    containers: list[str] = field(default_factory=list)
    # The VMs that were to migrate away and have yet to return, as NAMESPACE/NAME.
    migrated: list[str] = field(default_factory=list)
    # The uid of each one's VMI. An older record has none.
    instances: dict[str, str] = field(default_factory=dict)
    # The workloads whose pods were left to go down with the node. The last look accepts them.
    kept: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, stored: Json) -> Carried:
        return cls(**{item.name: stored[item.name] for item in fields(cls) if item.name in stored})

    def has_migrated(self, vmi: Vmi) -> bool:
        """A VM that was restarted since is another instance, which never ran on the node."""
        name = "/".join(vmi.key)
        return name in self.migrated and self.instances.get(name, vmi.uid) == vmi.uid

    @property
    def namespaces(self) -> set[str]:
        return {namespace_in(workload) for workload in (*self.ready, *self.resident)}


@dataclass(frozen=True, slots=True)
class Shortfall:
    workload: str
    text: str
    # Nothing shows that a pod is missing and not merely no longer wanted, so it is waited for only a short while.
    doubtful: bool = False


def with_carried(snapshot: Snapshot, name: str, plan: Plan, settings: Settings, record: Record) -> Record:
    """Adds what this plan is about to disturb. What the record holds already stands, as pods have left since."""
    before = Carried.of(record.carried)
    kept = sorted({*before.kept, *(pod.workload for pod in plan.kept_pods())})
    if record.phase == "drained" and kept == before.kept and all(step.action is Action.STAY for step in plan.steps):
        return record
    ready, operated, resident = {}, set(), set()
    for step in plan.steps:
        pod = step.subject
        if not isinstance(pod, Pod) or pod.ended or pod.deleting or not _is_a_service(pod):
            continue
        if pod.controller and not pod.mirror and not pod.of_daemon_set:
            if serving := len(snapshot.siblings[pod.workload]):
                ready[pod.workload] = serving
                operated |= {pod.workload} - snapshot.replicas.keys()
        elif pod.ready and step.kept and step.outage:
            # Its volume may come back only after the uncordon, which the residents come before.
            ready[pod.workload] = 1
        elif pod.ready and step.action is Action.STAY:
            resident.add(pod.workload)
        elif pod.ready and is_guard(pod, settings) and covering(snapshot.budgets_in[pod.namespace], pod):
            ready[pod.workload] = 1
    containers = sorted(pod.container for pod in snapshot.pods_on[name] if pod.ready and pod.container)
    migrants = _own_migrants(snapshot, name, plan)
    carried = Carried(
        ready=ready | before.ready,
        operated=sorted({*operated, *before.operated}),
        resident=sorted({*resident, *before.resident}),
        placed=plan.placed | before.placed,
        boot_id=before.boot_id or _boot_id(snapshot.nodes[name]),
        containers=before.containers if before.boot_id else containers,
        migrated=sorted({*before.migrated, *migrants}),
        instances=before.instances | migrants,
        kept=kept,
    )
    return replace(record, carried=asdict(carried))


def with_last_containers(snapshot: Snapshot, name: str, record: Record) -> Record:
    """Those that a reset is about to end. The work done since the drain may have replaced the earlier ones."""
    containers = sorted(pod.container for pod in snapshot.pods_on[name] if pod.container)
    last = {"boot_id": _boot_id(snapshot.nodes[name]), "containers": containers}
    return replace(record, carried=record.carried | last) if record.carried else record


def last_pod_blockers(snapshot: Snapshot, name: str, plan: Plan) -> list[Finding]:
    """The workloads that would be down because this node and another are out together, and no budget guards.

    The waves keep such nodes apart, but pods move after the waves are made, and other runs and tools know none.
    """
    out = (node for node in snapshot.nodes.values() if node.out and not is_in_service(node.raw))
    away = {node.name: _several_carried(node) for node in out if node.name != name}
    blockers = {}
    for step in plan.steps if away else ():
        pod = step.subject
        if (
            not isinstance(pod, Pod)
            or not (step.action is Action.EVICT or (step.kept and step.outage))
            or not pod.ready
        ):
            continue
        serving_on = {sibling.node for sibling in snapshot.siblings[pod.workload]} - {name}
        if step.hands_over and not serving_on and len(snapshot.siblings[pod.workload]) > 1:
            continue
        shared = [other for other, carried in away.items() if other in serving_on or pod.workload in carried]
        guarded = not step.kept and covering(snapshot.budgets_in[pod.namespace], pod)
        if shared and (step.kept or serving_on <= away.keys()) and _is_a_service(pod) and not guarded:
            message = f"With {listing(shared)} out of service, only {name} keeps a Ready pod of it."
            if step.kept:
                message = f"It has a pod down with {listing(shared)} already, and one on {name} would restart in place."
            remedy = f"Finish or restore the maintenance of {listing(shared)} first."
            blockers[pod.workload] = Finding("last_ready_pod", pod.workload, message, remedy)
    return list(blockers.values())


def has_rebooted(carried: Carried, node: Node) -> bool:
    return _boot_id(node) != carried.boot_id


def unready_residents(carried: Carried, node: Node, pods: Iterable[Pod]) -> list[Shortfall]:
    stale, resident = _stale_containers(carried, node), set(carried.resident)
    own = (pod for pod in pods if pod.node == node.name and pod.workload in resident)
    return [
        Shortfall(pod.workload, f"{pod} to be Ready again") for pod in own if not pod.ready or pod.container in stale
    ]


def shortfalls(
    carried: Carried,
    node: Node,
    pods: Iterable[Pod],
    replicas: Mapping[str, int],
    settings: Settings,
    min_ready: Mapping[str, MinReady] | None = None,
) -> list[Shortfall]:
    """`replicas` is what the controllers ask for now. One that is not in it has been deleted."""
    stale = _stale_containers(carried, node)
    serving: dict[str, int] = defaultdict(int)
    starting: dict[str, list[Pod]] = defaultdict(list)
    for pod in pods:
        if pod.ended or pod.deleting:
            continue
        if pod.ready and pod.container not in stale:
            serving[pod.workload] += 1
        else:
            starting[pod.workload].append(pod)
    short = unready_residents(carried, node, chain(*starting.values()))
    for workload, before in carried.ready.items():
        have, coming = serving[workload], starting[workload]
        needed = min(before, replicas.get(workload, 0))
        if (minimum := (min_ready or {}).get(workload)) and have >= needed > minimum.available:
            text = f"{workload} to have {needed} pods that have been Ready for the {minimum.seconds} s that it asks"
            short.append(Shortfall(workload, text))
            continue
        if have >= before:
            continue
        text = f"{workload}, which has {have} Ready of the {before} that it had{_why(coming)}"
        if workload in carried.operated:
            short.append(Shortfall(workload, text, doubtful=not coming))
        elif kind_of(workload) not in SCALED:
            short.append(Shortfall(workload, f"{workload} to be {'Ready' if coming else 'made'} again"))
        elif have < replicas.get(workload, 0):
            short.append(Shortfall(workload, text))
        elif workload in replicas and is_platform(namespace_in(workload), settings):
            # An autoscaler that counts uncordoned nodes, as RKE2's for CoreDNS does, has yet to see this one.
            short.append(Shortfall(workload, text, doubtful=True))
    return short


def _stale_containers(carried: Carried, node: Node) -> set[str]:
    return set(carried.containers) if has_rebooted(carried, node) else set()


def _several_carried(node: Node) -> set[str]:
    """A workload of one pod is down whenever it moves, so waiting would not help it."""
    return {workload for workload, count in _carried_by(node).ready.items() if count > 1}


def _own_migrants(snapshot: Snapshot, name: str, plan: Plan) -> dict[str, str]:
    """Their names and uids. A VM that came here from a node that is still out belongs to that one."""
    leaving = [s.subject for s in plan.steps if s.action is Action.MIGRATE and isinstance(s.subject, Vmi)]
    others = [_carried_by(node) for node in snapshot.nodes.values() if node.in_maintenance and node.name != name]
    return {"/".join(vmi.key): vmi.uid for vmi in leaving if not any(other.has_migrated(vmi) for other in others)}


def _carried_by(node: Node) -> Carried:
    try:
        return Carried.of((record_of(node.raw) or Record()).carried)
    except UnreadableRecord:
        return Carried()


def _is_a_service(pod: Pod) -> bool:
    """A Job's pod may end at any time. VMs and Longhorn's volumes have waits of their own."""
    return not (pod.runs_to_an_end or pod.vmi_uid or pod.hotplug or pod.longhorn_manager)


def _why(pods: list[Pod]) -> str:
    if stuck := next((pod for pod in pods if pod.unschedulable), None):
        return f" ({stuck.name} is Pending: {stuck.unschedulable.rstrip('.')})"
    return f" ({pods[0].name} is not Ready)" if pods else ""


def _boot_id(node: Node) -> str:
    return str(dig(node.raw, "status", "nodeInfo", "bootID", default=""))
