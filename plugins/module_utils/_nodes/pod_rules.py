"""What becomes of each pod: kubectl's rules, and those of the disruption budgets."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from .._core.data import listing
from .budgets import Budget, covering
from .model import Pod
from .placement import Mover
from .record import record_of
from .settings import Settings
from .snapshot import Snapshot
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
        return Step(pod, Action.EVICT, "it is Longhorn's, which lets it go when it can")
    unmanaged = orphan or not pod.controller
    before = len(plan.blockers)
    if unmanaged and not settings.delete_unmanaged:
        plan.block("unmanaged_pod", pod, "No controller would make it again.", "Move it, or set delete_unmanaged.")
    if pod.empty_dir and not settings.delete_emptydir_data:
        plan.block("emptydir_pod", pod, "Its emptyDir data would be lost.", "Save it, or set delete_emptydir_data.")
    if len(plan.blockers) > before:
        return Step(pod, Action.BLOCKED, " ".join(blocker.message for blocker in plan.blockers[before:]))
    if unmanaged:
        return Step(pod, Action.EVICT, "delete_unmanaged is set; nothing makes it again", outage=True)
    if pod.ignores_cordon:
        plan.caution(
            "tolerates_cordon",
            pod,
            "It tolerates the cordon, so its replacement may land on the same node, and is then left there.",
            "Narrow its tolerations.",
        )
    mover = Mover(pod.namespace, pod.labels, pod.requests, pod.rules, pod.claims)
    reason = f"its {pod.controller['kind']} makes it again"
    return Step(pod, Action.EVICT, reason, outage=_goes_dark(pod, snapshot, taking), mover=mover)


def judge_budgets(snapshot: Snapshot, plan: Plan) -> None:
    """Blocks the evictions that their budgets would refuse for ever."""
    leaving: dict[str, list[int]] = defaultdict(list)
    budgets: dict[str, Budget] = {}
    for index, step in enumerate(plan.steps):
        if not isinstance(pod := step.subject, Pod):
            _warn_of_budget_over_guest(step, snapshot, plan)
        elif step.action in (Action.EVICT, Action.BLOCKED) and not pod.longhorn_manager:
            covers = covering(snapshot.budgets_in[pod.namespace], pod)
            if len(covers) > 1:
                message = (
                    f"It is under {len(covers)} budgets ({listing(b.name for b in covers)}), so it cannot be evicted."
                )
                plan.block("two_budgets", pod, message, "Narrow the selectors until one budget covers it.")
                plan.steps[index] = replace(step, action=Action.BLOCKED, reason=message)
            for budget in covers:
                budgets[str(budget)] = budget
                leaving[str(budget)].append(index)
    for name, indexes in leaving.items():
        if message := _never_allows(budgets[name], [plan.steps[index] for index in indexes], snapshot, plan):
            plan.block("budget", name, message, "Add a replica that can run elsewhere, or loosen the budget.")
            for index in indexes:
                plan.steps[index] = replace(plan.steps[index], action=Action.BLOCKED, reason=f"{name}: {message}")


def _never_allows(budget: Budget, steps: list[Step], snapshot: Snapshot, plan: Plan) -> str:
    guarded = [step for step in steps if isinstance(step.subject, Pod) and step.subject.ready]
    if budget.lifted_by_its_operator or (
        not guarded and budget.spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow"
    ):
        return ""
    if budget.sync_failure:
        return f"Kubernetes cannot compute it, so it allows no eviction: {budget.sync_failure.rstrip('.')}."
    pods = [pod for pod in snapshot.live_pods_in[budget.namespace] if budget.covers(pod)]
    total = (
        budget.expected
        if budget.observed and budget.expected and not budget.counts_pods
        else sum(not pod.deleting for pod in pods)
    )
    required = budget.required(total)
    healthy = sum(pod.ready and not pod.deleting for pod in pods)
    if guarded and required >= total:
        return f"It requires {required} of its {total} pods, so it can never allow an eviction."
    # A pod that nothing replaces, or that has nowhere to go, uses up its share of the budget for good.
    lost = sum(step.action is Action.EVICT and not step.destinations for step in guarded)
    # The pods go in any order, so the last of them must still find the budget open.
    if lost and total - min(lost + 1, len(guarded)) < required:
        return f"It requires {required} of its {total} pods, and {lost} would not come back while the node is away."
    if healthy - bool(guarded) < required:
        message = f"It allows no eviction now: {healthy} of its {total} pods are healthy, and it requires {required}."
        plan.caution("budget_exhausted", budget, message, "The drain waits until they recover; repair them first.")
    return ""


def _warn_of_budget_over_guest(step: Step, snapshot: Snapshot, plan: Plan) -> None:
    for pod in snapshot.launchers[step.subject.uid][:1] if step.action is not Action.STAY else ():
        for budget in covering(snapshot.budgets_in[pod.namespace], pod):
            if not budget.lifted_by_its_operator:
                message = f"{budget} covers it, but a budget only holds back evictions, and VMs are not evicted."
                plan.caution("budget_over_vm", step.subject, message, f"Check that '{step.action}' suits its owner.")


def _goes_dark(pod: Pod, snapshot: Snapshot, taking: Collection[str]) -> bool:
    """Whether there may be a moment with none of its controller's pods serving."""
    siblings = snapshot.siblings[pod.controller["uid"]]
    if not pod.ready or any(sibling.node not in taking for sibling in siblings):
        return False
    budgets = covering(snapshot.budgets_in[pod.namespace], pod)
    return len(siblings) < 2 or not any(budget.required(len(siblings)) for budget in budgets)
