"""The planner behind both the preview and the drain. It reads a snapshot and touches nothing."""

from __future__ import annotations

from collections.abc import Collection

from ..observe.guests import Vmi
from ..observe.model import Pod
from ..observe.snapshot import Snapshot
from ..permissions import Allow
from ..records.record import finished_changes, record_of
from ..renamed import renamed
from ..settings import Settings
from .budget_rules import judge_budgets
from .cluster_rules import choose_driver, stays_in_service, turn_blockers
from .harm import checked_harm, outages_of, unplanned_harm, unplanned_nodes
from .last_serving import judge_last_serving, judge_restarts
from .other_tools import turn_cautions
from .permission_rules import block_for_needs, judge_wishes, permissions_of
from .placement import Mover, Placement
from .pod_rules import step_for_pod
from .room_rules import judge_room
from .steps import STOPS, Action, Plan, Step
from .storage_rules import judge_storage, stranded_by, stranded_claims, stranded_volumes, tied_claims
from .vm_rules import cannot_move, judge_backups, step_for_vm, step_in_place

_UNDRAINED = "its node stays in service"


def plan_for(snapshot: Snapshot, taking: Collection[str], settings: Settings, returning: Collection[str] = ()) -> Plan:
    """Taking these nodes together. `returning` are nodes that will be back in service before then."""
    plan = _plan(snapshot, taking, settings, returning)
    if (approved := settings.approved) is not None:
        elsewhere = unplanned_nodes(checked_harm(approved), snapshot, taking)
        plan.blockers += elsewhere or unplanned_harm(approved, outages_of(snapshot, plan, taking))
    return plan


def _plan(snapshot: Snapshot, taking: Collection[str], settings: Settings, returning: Collection[str]) -> Plan:
    for name in taking:
        # A record that we cannot read refuses the run now, and not at its last write.
        record_of(snapshot.nodes[name].raw)
        finished_changes(snapshot.nodes[name].raw)
    plan = Plan(blockers=turn_blockers(snapshot.nodes.values(), snapshot.members, taking, settings, returning))
    plan.cautions += turn_cautions(snapshot.nodes.values(), snapshot.members, taking, returning)
    plan.hung = not any(snapshot.nodes[name].ready for name in taking)
    serving = [name for name in taking if stays_in_service(snapshot.nodes[name], settings)]
    for name in serving:
        plan.steps += [Step(pod, Action.STAY, _UNDRAINED) for pod in _pods_of(snapshot, name) if not pod.ended]
    if not (taking := [name for name in taking if name not in serving]):
        plan.in_service = True
        return plan
    if len(snapshot.nodes) == 1:
        _plan_in_place(snapshot, settings, plan)
        if not plan.hung:
            judge_wishes(snapshot, settings, plan)
        block_for_needs(snapshot, taking, settings, plan)
        judge_backups(snapshot, plan)
        return plan
    for name in taking:
        if not snapshot.nodes[name].ready:
            _plan_hung(name, snapshot, settings, plan)
    if healthy := [name for name in taking if snapshot.nodes[name].ready]:
        _plan_drain(Placement(snapshot, taking, returning), healthy, taking, returning, settings, plan)
        choose_driver(snapshot, healthy, settings, plan)
        judge_backups(snapshot, plan)
    return plan


def _plan_drain(
    placement: Placement,
    draining: list[str],
    taking: Collection[str],
    returning: Collection[str],
    settings: Settings,
    plan: Plan,
) -> None:
    snapshot = placement.snapshot
    stranded = stranded_volumes(snapshot, taking, returning)
    claims, tied = stranded_claims(stranded), tied_claims(snapshot, taking, stranded, settings)
    for name in draining:
        plan.steps += [
            step_for_vm(v, placement, settings, plan, stranded_by(v, claims)) for v in snapshot.guests_on[name]
        ]
        plan.steps += [step_for_pod(pod, snapshot, taking, settings, plan, tied) for pod in _pods_of(snapshot, name)]
    for vmi in snapshot.vmis if claims else ():
        if vmi.node and vmi.node not in taking and not vmi.ended and (volume := stranded_by(vmi, claims)):
            cause = f"it runs on {vmi.node}, but the last healthy replica of {volume} is on the node"
            plan.steps.append(cannot_move(Step(vmi, Action.STAY, ""), "last_replica", cause, settings, plan))
    judge_storage(snapshot, taking, stranded, settings, plan)
    judge_room(placement, _still_moving(placement, taking, returning, settings), settings, plan)
    judge_last_serving(snapshot, plan)
    judge_restarts(taking, plan)
    judge_budgets(placement, settings, plan)
    judge_wishes(snapshot, settings, plan)
    block_for_needs(snapshot, taking, settings, plan)
    stopped = (step.subject for step in plan.steps if step.action in STOPS)
    used = {(vmi.namespace, claim) for vmi in stopped for claim in vmi.claims}
    plan.detaching = [volume.name for claim, volume in claims.items() if claim in used]


def _still_moving(
    placement: Placement, taking: Collection[str], returning: Collection[str], settings: Settings
) -> list[Mover]:
    """What has yet to leave the nodes that other runs are draining, and wants the same room."""
    snapshot, unreported = placement.snapshot, Plan()
    steps = []
    for node in snapshot.nodes.values():
        if node.out and node.name not in taking and node.name not in returning:
            steps += [step_for_vm(vmi, placement, settings, unreported) for vmi in snapshot.guests_on[node.name]]
            steps += [
                step_for_pod(pod, snapshot, taking, settings, unreported) for pod in _pods_of(snapshot, node.name)
            ]
    return [step.mover for step in steps if step.mover]


def _plan_in_place(snapshot: Snapshot, settings: Settings, plan: Plan) -> None:
    (name,) = snapshot.nodes
    plan.in_place = True
    stops = settings.single_node != "keep_running"
    message = "It is the cluster's only node, so nothing can be drained, and its workloads are down with it."
    if settings.single_node == "refuse":
        plan.block("single_node", f"Node {name}", message, "Set single_node to stop_vms or keep_running.")
    else:
        plan.caution("outage", f"Node {name}", message, "Tell the owners of its workloads.")
    reason = "the cluster has no other node"
    for vmi in snapshot.guests_on[name]:
        stoppable = stops and snapshot.nodes[name].ready
        plan.steps.append(
            step_in_place(vmi, snapshot, settings, plan) if stoppable else Step(vmi, Action.STAY, reason, True)
        )
    for pod in (pod for pod in _pods_of(snapshot, name) if not pod.ended):
        kept = Allow.RESTART_IN_PLACE in permissions_of(pod, settings, snapshot.jobs)
        plan.steps.append(Step(pod, Action.STAY, reason, outage=True, kept=kept))


def _plan_hung(name: str, snapshot: Snapshot, settings: Settings, plan: Plan) -> None:
    """A node that is not Ready confirms no eviction and sends no VM away."""
    workloads: list[Pod | Vmi] = [*snapshot.guests_on[name]]
    workloads += [
        pod
        for pod in _pods_of(snapshot, name)
        if not (pod.ended or pod.mirror or pod.ignores_cordon or pod.of_daemon_set)
    ]
    action = Action.STAY if settings.recover else Action.BLOCKED
    plan.steps += [Step(workload, action, "its node is not Ready", outage=True) for workload in workloads]
    # Only a change would reset the machine. Its old Node may still be drained and removed.
    is_a_change = bool(settings.id or settings.for_node(name).work)
    if is_a_change and (finding := renamed(snapshot.nodes[name].raw, (node.raw for node in snapshot.nodes.values()))):
        plan.blockers.append(finding)
    elif workloads and not settings.recover:
        message = f"It is not Ready, so its {len(workloads)} workloads cannot be drained."
        plan.block(
            "node_not_ready", f"Node {name}", message, "Set recover (maintain_recover) to go on without a drain."
        )


def _pods_of(snapshot: Snapshot, name: str) -> list[Pod]:
    """All but the launchers, for which their VMs stand, and which KubeVirt clears away itself."""
    return [
        pod
        for pod in snapshot.pods_on[name]
        if not (pod.vmi_uid and (pod.ended or pod.vmi_uid in snapshot.live_vmi_uids))
    ]
