"""What becomes of each pod: kubectl's rules, eased for the platform's own pods."""

from __future__ import annotations

from collections.abc import Collection

from ..observe.budgets import Budget, covering
from ..observe.model import Pod
from ..observe.snapshot import Snapshot
from ..records.record import record_of
from ..settings import Settings
from .placement import Mover
from .platform_rules import is_guard, is_platform, is_remade_by_owner
from .steps import Action, Plan, Step


def step_for_pod(pod: Pod, snapshot: Snapshot, taking: Collection[str], settings: Settings, plan: Plan) -> Step:
    orphan = pod.of_daemon_set and (pod.namespace, pod.controller["name"]) not in snapshot.daemon_sets
    if pod.mirror:
        return Step(pod, Action.STAY, "it is a static pod")
    if pod.hotplug:
        return Step(pod, Action.STAY, "it holds a VM's hotplugged disk, and leaves with the VM")
    if pod.ended:
        return Step(pod, Action.EVICT, "it has finished")
    if pod.of_daemon_set and not orphan:
        return Step(pod, Action.STAY, "it belongs to a DaemonSet")
    if pod.deleting:
        return Step(pod, Action.AWAIT, "it is being deleted")
    record = record_of(snapshot.nodes[pod.node].raw) if pod.bound_by_maker and pod.node in taking else None
    if record and pod.controller.get("uid") in record.rebinding:
        return Step(pod, Action.STAY, "its controller has put it back on the node", outage=True)
    if pod.vmi_uid:
        return Step(pod, Action.AWAIT, "its VM has ended")
    if pod.longhorn_manager:
        return Step(pod, Action.EVICT, "it is Longhorn's, which allows its eviction when that is safe")
    if is_guard(pod, settings):
        return Step(pod, Action.EVICT, "it is a guard pod of the platform, and is recreated when its node is back")
    if budget := _budget_until_its_end(pod, snapshot):
        message = f"{budget} allows no eviction of it, so the drain waits until it has finished."
        plan.caution("job_awaited", pod, message, "Allow time for it with timeout (maintain_timeout).")
        return Step(pod, Action.AWAIT, f"{budget} guards it until it has finished")
    remade = is_remade_by_owner(pod, settings)
    unmanaged = orphan or not (pod.controller or remade)
    scratch = pod.empty_dir and not pod.stored_data and is_platform(pod.namespace, settings)
    before = len(plan.blockers)
    if unmanaged and not settings.delete_unmanaged:
        plan.block("unmanaged_pod", pod, "No controller would recreate it.", "Move it, or set delete_unmanaged.")
    if pod.empty_dir and not scratch and not settings.delete_emptydir_data:
        message, remedy = "Its emptyDir data would be lost.", "Save it, or set delete_emptydir_data."
        if pod.stored_data:
            message = f"Its emptyDir holds {pod.stored_data}, which would be lost."
            remedy = "Give it persistent storage, or set delete_emptydir_data."
        plan.block("emptydir_pod", pod, message, remedy)
    if len(plan.blockers) > before:
        return Step(pod, Action.BLOCKED, " ".join(blocker.message for blocker in plan.blockers[before:]))
    if unmanaged:
        return Step(pod, Action.EVICT, "delete_unmanaged is set; nothing recreates it", outage=True, for_good=True)
    if cause := _why_its_job_fails(pod, snapshot, taking):
        remedy = "Let it finish first, or give the Job a podFailurePolicy that ignores DisruptionTarget."
        plan.caution("job_fails", pod, f"{pod.workload} will fail when this pod is evicted, as {cause}.", remedy)
        return Step(pod, Action.EVICT, f"its Job will fail, as {cause}", outage=True, for_good=True)
    if pod.ignores_cordon:
        plan.caution(
            "tolerates_cordon",
            pod,
            "It tolerates the cordon, so its replacement may land on the same node, and is then left there.",
            "Narrow its tolerations.",
        )
    reason = f"its {'owner' if remade else pod.controller['kind']} recreates it"
    reason += "; its emptyDir is the platform's scratch space" if scratch else ""
    return Step(pod, Action.EVICT, reason, outage=_goes_dark(pod, snapshot, taking), mover=mover_of_pod(pod))


def mover_of_pod(pod: Pod) -> Mover:
    return Mover(pod.namespace, pod.labels, pod.requests, pod.rules, pod.claims)


def _budget_until_its_end(pod: Pod, snapshot: Snapshot) -> Budget | None:
    """For a pod that ends by itself, a budget that will never let it be evicted.

    Kubernetes cannot compute maxUnavailable or a percentage for a Job, which has no scale, and then allows nothing.
    """
    for budget in covering(snapshot.budgets_in[pod.namespace], pod) if pod.runs_to_an_end else ():
        if not pod.ready and budget.spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow":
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
