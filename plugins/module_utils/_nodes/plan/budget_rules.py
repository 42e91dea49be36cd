"""Whether the disruption budgets will let a plan's pods go."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from ..._core.data import listing
from ..observe.budgets import Budget, covering
from ..observe.model import Pod
from ..observe.snapshot import Snapshot
from ..settings import Settings
from .platform_rules import is_guard
from .steps import Action, Plan, Step

# Kubernetes tells the pods of one controller apart by these, and they never move from one pod to another.
_FIXED_LABELS = {
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "controller-revision-hash",
    "batch.kubernetes.io/job-completion-index",
}


def judge_budgets(snapshot: Snapshot, settings: Settings, plan: Plan) -> None:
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
        budget = budgets[name]
        pods = snapshot.covered_by(budget)
        if not (message := _why_shut(budget, pods, [plan.steps[index] for index in indexes], snapshot, plan)):
            continue
        if hope := _who_may_open(budget, pods, snapshot, settings):
            remedy = "The drain waits for that after the cordon. If it times out, move the pods by hand."
            plan.caution("budget_awaits_operator", name, f"{message} But {hope}.", remedy)
            continue
        plan.block("budget", name, message, "Add a replica that can run elsewhere, or loosen the budget.")
        for index in indexes:
            plan.steps[index] = replace(plan.steps[index], action=Action.BLOCKED, reason=f"{name}: {message}")


def _why_shut(budget: Budget, pods: list[Pod], steps: list[Step], snapshot: Snapshot, plan: Plan) -> str:
    """Why it would hold the drain even with all its pods healthy. `pods` are all that it covers."""
    guarded = [step for step in steps if isinstance(step.subject, Pod) and step.subject.ready]
    if budget.lifted_by_its_operator or (
        not guarded and budget.spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow"
    ):
        return ""
    if budget.sync_failure:
        return f"Kubernetes cannot compute it, so it allows no eviction: {budget.sync_failure.rstrip('.')}."
    scaled = budget.observed and budget.expected and not budget.counts_pods
    total = budget.expected if scaled else len(pods) + _yet_to_be_made(budget, pods, snapshot)
    required = budget.required(total)
    healthy = sum(pod.ready for pod in pods)
    if guarded and required >= total:
        return f"It requires {required} of its {total} pods, so as it stands it can never allow an eviction."
    # A pod that nothing replaces, or that has nowhere to go, uses up its share of the budget for good.
    lost = sum(step.action is Action.EVICT and not step.destinations for step in guarded)
    # The pods go in any order, so the last of them must still find the budget open.
    if lost and total - min(lost + 1, len(guarded)) < required:
        return f"It requires {required} of its {total} pods, and {lost} would not come back while the node is away."
    if healthy - bool(guarded) < required:
        message = f"It allows no eviction now: {healthy} of its {total} pods are healthy, and it requires {required}."
        plan.caution("budget_exhausted", budget, message, "The drain waits until they recover; repair them first.")
    return ""


def _yet_to_be_made(budget: Budget, pods: list[Pod], snapshot: Snapshot) -> int:
    """The replicas that their controllers still owe, as a StatefulSet does while an earlier pod starts."""
    if budget.selector_keys & _FIXED_LABELS:
        return 0
    workloads = {pod.workload for pod in pods}
    return sum(
        max(0, snapshot.replicas.get(workload, 0) - len(snapshot.live_pods_of[workload])) for workload in workloads
    )


def _who_may_open(budget: Budget, pods: list[Pod], snapshot: Snapshot, settings: Settings) -> str:
    """Today's numbers are final only if Kubernetes' own controllers are all that acts on the budget and its pods."""
    if budget.owner:
        return f"it belongs to {budget.owner}, whose operator may open it"
    if operated := next((pod.controller for pod in pods if pod.operated), None):
        return f"its pods belong to {operated['kind']} {operated['name']}, whose operator may move them"
    if any(is_guard(pod, settings) for pod in pods):
        return "its pods are the platform's guards, which their operator recreates"
    makers = {pod.controller["uid"] for pod in pods if pod.controller}
    fellows = (pod for pod in snapshot.live_pods_in[budget.namespace] if pod.controller.get("uid") in makers)
    if not budget.selector_keys & _FIXED_LABELS and not all(map(budget.covers, fellows)):
        return "it selects only some pods of a workload, by a label that an operator may move to another"
    return ""


def _warn_of_budget_over_guest(step: Step, snapshot: Snapshot, plan: Plan) -> None:
    for pod in snapshot.launchers[step.subject.uid][:1] if step.action is not Action.STAY else ():
        for budget in covering(snapshot.budgets_in[pod.namespace], pod):
            if not budget.lifted_by_its_operator:
                message = f"{budget} covers it, but a budget only holds back evictions, and VMs are not evicted."
                plan.caution("budget_over_vm", step.subject, message, f"Check that '{step.action}' suits its owner.")
