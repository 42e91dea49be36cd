"""What becomes of each pod: kubectl's rules, eased for the platform's own pods."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from ..._core.data import listing
from ..observe.budgets import Budget, covering
from ..observe.model import Key, Pod
from ..observe.snapshot import Snapshot
from ..permissions import Allow
from ..records.record import record_of
from ..settings import Settings
from .budget_counts import can_spare
from .permission_rules import Permissions, permissions_of
from .placement import Mover
from .platform_rules import is_guard, is_platform, is_remade_by_owner
from .steps import Action, Plan, Step


def step_for_pod(
    pod: Pod, snapshot: Snapshot, taking: Collection[str], settings: Settings, plan: Plan, tied: Collection[Key] = ()
) -> Step:
    """The step if it had all the permissions that it needs. `tied` are the claims whose data goes with the nodes."""
    orphan = pod.of_daemon_set and (pod.namespace, pod.controller["name"]) not in snapshot.daemon_sets
    if pod.mirror:
        return Step(pod, Action.STAY, "it is a static pod")
    if pod.hotplug:
        return Step(pod, Action.STAY, "it holds a VM's hotplugged disk, and leaves with the VM")
    if pod.ended:
        return Step(pod, Action.EVICT, "it has finished")
    allowed = permissions_of(pod, settings, snapshot.jobs)
    why_kept = _why_kept(pod, allowed, snapshot, taking, () if settings.for_good else tied)
    if pod.of_daemon_set and not orphan:
        return Step(pod, Action.STAY, "it belongs to a DaemonSet", kept=bool(why_kept))
    if pod.deleting:
        return Step(pod, Action.AWAIT, "it is being deleted")
    record = record_of(snapshot.nodes[pod.node].raw) if pod.bound_by_maker and pod.node in taking else None
    if record and pod.controller.get("uid") in record.rebinding:
        return Step(pod, Action.STAY, "its controller has put it back on the node", outage=True, kept=bool(why_kept))
    if pod.vmi_uid:
        return Step(pod, Action.AWAIT, "its VM has ended")
    remade = is_remade_by_owner(pod, settings)
    unmanaged = orphan or not (pod.controller or remade)
    if why_kept:
        step = Step(pod, Action.STAY, f"{why_kept}, so it stops with the host", outage=True, kept=True)
        if pod.runs_to_an_end and unmanaged:
            _need_to_lose(pod, allowed, plan)
        ends = pod.runs_to_an_end and (unmanaged or bool(_why_its_job_fails(pod, snapshot, taking)))
        return replace(
            step, reason=f"{step.reason} and {'may not start' if ends else 'starts there'} again", for_good=ends
        )
    if pod.longhorn_manager:
        return Step(pod, Action.EVICT, "it is Longhorn's, which allows its eviction when that is safe")
    if is_guard(pod, settings):
        return Step(pod, Action.EVICT, "it is a guard pod of the platform, and is recreated when its node is back")
    if budget := _budget_until_its_end(pod, snapshot):
        message = f"{budget} allows no eviction of it, so the drain waits until it has finished."
        plan.caution("job_awaited", pod, message, "Allow time for it with timeout (maintain_timeout).")
        return Step(pod, Action.AWAIT, f"{budget} guards it until it has finished")
    if unmanaged:
        _need_to_lose(pod, allowed, plan)
        step = Step(pod, Action.EVICT, "it may be lost; nothing recreates it", outage=True, for_good=True)
    else:
        step = _replaced(pod, "owner" if remade else pod.controller["kind"], snapshot, taking, plan)
    return _without_empty_dirs(step, pod, allowed, settings, plan) if pod.empty_dirs else step


def mover_of_pod(pod: Pod) -> Mover:
    return Mover(pod.namespace, pod.labels, pod.requests, pod.rules, pod.claims)


def _why_kept(
    pod: Pod, allowed: Permissions, snapshot: Snapshot, taking: Collection[str], tied: Collection[Key]
) -> str:
    if Allow.RESTART_IN_PLACE in allowed:
        return "it restarts in place"
    is_tied = any((pod.namespace, claim) in tied for claim in pod.claims)
    # Evicted, it would start on another node and use the replica from there. Its budget still has its say.
    if is_tied and Allow.WAIT_FOR_NODE in allowed and can_spare(pod, snapshot, taking):
        return "it may wait for its node, which has the last replica of its volume"
    return ""


def _need_to_lose(pod: Pod, allowed: Permissions, plan: Plan) -> None:
    if Allow.LOSE_POD not in allowed:
        remedy = "Move it, or set delete_unmanaged for all pods."
        plan.need("unmanaged_pod", pod, "No controller would recreate it.", remedy, [pod], Allow.LOSE_POD)


def _replaced(pod: Pod, maker: str, snapshot: Snapshot, taking: Collection[str], plan: Plan) -> Step:
    if cause := _why_its_job_fails(pod, snapshot, taking):
        remedy = "Let it finish first, or give the Job a podFailurePolicy that ignores DisruptionTarget."
        plan.caution("job_fails", pod, f"{pod.workload} will fail when this pod is evicted, as {cause}.", remedy)
        return Step(pod, Action.EVICT, f"its Job will fail, as {cause}", outage=True, for_good=True)
    if pod.ignores_cordon:
        message = "It tolerates the cordon, so its replacement may land on the same node, and is then left there."
        plan.caution("tolerates_cordon", pod, message, "Narrow its tolerations.")
    outage = _goes_dark(pod, snapshot, taking)
    return Step(pod, Action.EVICT, f"its {maker} recreates it", outage=outage, mover=mover_of_pod(pod))


def _without_empty_dirs(step: Step, pod: Pod, allowed: Permissions, settings: Settings, plan: Plan) -> Step:
    if not pod.stored_data and is_platform(pod.namespace, settings):
        return replace(step, reason=f"{step.reason}; its emptyDir is the platform's scratch space")
    if Allow.LOSE_EMPTYDIR not in allowed:
        message, first = "Its emptyDir data would be lost.", "Keep that data in a volume"
        if pod.stored_data:
            message, first = f"Its emptyDir holds {pod.stored_data}, which would be lost.", "Give it persistent storage"
        remedy = f"{first}, or set delete_emptydir_data for all pods."
        plan.need("emptydir_pod", pod, message, remedy, [pod], Allow.LOSE_EMPTYDIR)
    loses = f"{pod.stored_data or 'the data'} in its emptyDir {listing(pod.empty_dirs)}"
    return replace(step, reason=f"{step.reason}; it loses {loses}", loses=loses)


def _budget_until_its_end(pod: Pod, snapshot: Snapshot) -> Budget | None:
    """For a pod that ends by itself, a budget that will never let it be evicted.

    Kubernetes cannot compute maxUnavailable or a percentage for a Job, which has no scale, and then allows nothing.
    """
    for budget in covering(snapshot.budgets_in[pod.namespace], pod) if pod.runs_to_an_end else ():
        if not pod.ready and budget.always_lets_unhealthy_go:
            continue
        covered = len(snapshot.covered_by(budget))
        if budget.sync_failure or budget.required(covered) >= covered:
            return budget
    return None


def _why_its_job_fails(pod: Pod, snapshot: Snapshot, taking: Collection[str]) -> str:
    if (job := snapshot.jobs.get(pod.workload)) is None:
        return ""
    leaving = (other for name in taking for other in snapshot.pods_on[name] if not other.ended)
    return job.fails_by(sum(other.workload == pod.workload for other in leaving))


def _goes_dark(pod: Pod, snapshot: Snapshot, taking: Collection[str]) -> bool:
    """Whether there may be a moment with none of its workload's pods serving."""
    siblings = snapshot.siblings[pod.workload]
    if not pod.ready or any(sibling.node not in taking for sibling in siblings):
        return False
    budgets = covering(snapshot.budgets_in[pod.namespace], pod)
    return len(siblings) < 2 or not any(budget.required(len(siblings)) for budget in budgets)
