"""Whether the disruption budgets will let a plan's pods go."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace

from ..._core.data import listing
from ..observe.budgets import Budget, covering
from ..observe.model import Pod
from ..observe.snapshot import Snapshot
from ..observe.workloads import kind_of
from ..permissions import Allow
from ..settings import Settings
from .budget_counts import FIXED_LABELS, yet_to_be_made
from .obstacles import Obstacle, ways_to_place, why_no_successor, why_unhealthy
from .placement import Placement
from .platform_rules import is_guard
from .steps import Action, Plan, Step

_LOOSEN = "Add a replica that can run elsewhere, or loosen the budget."


@dataclass(frozen=True, slots=True)
class _Shut:
    """Why a budget allows no eviction. With the code of a caution, it is expected to open."""

    message: str
    remedy: str
    caution: str = ""


def judge_budgets(placement: Placement, settings: Settings, plan: Plan) -> None:
    """Blocks the evictions that their budgets would refuse for ever."""
    snapshot = placement.snapshot
    leaving: dict[str, dict[int, Pod]] = defaultdict(dict)
    budgets: dict[str, Budget] = {}
    for index, step in enumerate(plan.steps):
        if not isinstance(pod := step.subject, Pod):
            _warn_of_budget_over_guest(step, snapshot, plan)
        elif step.action is Action.EVICT and not pod.longhorn_manager:
            covers = covering(snapshot.budgets_in[pod.namespace], pod)
            if len(covers) > 1:
                message = (
                    f"It is under {len(covers)} budgets ({listing(b.name for b in covers)}), so it cannot be evicted."
                )
                remedy = "Narrow the selectors until one budget covers it."
                plan.need("two_budgets", pod, message, remedy, [pod], Allow.RESTART_IN_PLACE)
            for budget in covers:
                budgets[str(budget)] = budget
                leaving[str(budget)][index] = pod
    for name, pods in leaving.items():
        shut = _why_shut(budgets[name], [plan.steps[index] for index in pods], placement, settings, plan)
        if shut and shut.caution:
            plan.caution(shut.caution, name, shut.message, shut.remedy)
            for index in pods:
                plan.steps[index] = replace(plan.steps[index], shut_budget=name)
        elif shut:
            plan.need("budget", name, shut.message, shut.remedy, list(pods.values()), Allow.RESTART_IN_PLACE)


def _why_shut(budget: Budget, steps: list[Step], placement: Placement, settings: Settings, plan: Plan) -> _Shut | None:
    snapshot, pods = placement.snapshot, placement.snapshot.covered_by(budget)
    guarded = [step for step in steps if isinstance(step.subject, Pod) and step.subject.ready]
    if budget.lifted_by_its_operator or (not guarded and budget.always_lets_unhealthy_go):
        return None
    scaled = budget.observed and budget.expected and not budget.counts_pods
    total = budget.expected if scaled else len(pods) + yet_to_be_made(budget, pods, snapshot)
    required = budget.required(total)
    # A pod that nothing replaces, or that has nowhere to go, uses up its share of the budget for good.
    lost = [step for step in guarded if not step.destinations]
    remedy = _LOOSEN
    if budget.sync_failure:
        message = f"Kubernetes cannot compute it, so it allows no eviction: {budget.sync_failure.rstrip('.')}."
        remedy = "Give the budget a number in minAvailable that leaves a pod to spare, or delete it."
    elif guarded and required >= total:
        message = f"It requires {required} of its {total} pods, so as it stands it can never allow an eviction."
        if total > 1 and not isinstance(budget.spec.get("minAvailable"), int):
            remedy = "Loosen the budget."
    # The pods go in any order, so the last of them must still find the budget open.
    elif lost and total - min(len(lost) + 1, len(guarded)) < required:
        message = (
            f"It requires {required} of its {total} pods, and {len(lost)} would not come back while the node is away."
        )
        ways = ways_to_place(lost[0].mover, placement) if lost[0].mover else ""
        remedy = f"{ways} Or loosen the budget." if ways else "Loosen the budget."
    else:
        return _why_exhausted(budget, pods, total, required + bool(guarded), placement, settings)
    if not (hope := _who_may_open(budget, pods, snapshot, settings)):
        return _Shut(message, remedy)
    if obstacle := _why_none_takes_over(budget, pods, placement, settings, plan):
        return _Shut(f"{message} {obstacle.cause}.", obstacle.remedy)
    remedy = "The drain waits for that after the cordon. If it times out, move the pods by hand."
    return _Shut(f"{message} But {hope}.", remedy, "budget_awaits_operator")


def _why_exhausted(
    budget: Budget, pods: list[Pod], total: int, needed: int, placement: Placement, settings: Settings
) -> _Shut | None:
    """`needed` is how many of its pods must be healthy before those on the nodes can go."""
    healthy, required = sum(pod.ready for pod in pods), budget.required(total)
    if healthy >= needed:
        return None
    # Those on the nodes may be evicted although they are not Ready, and their replacements may be well.
    renews = healthy >= required or budget.always_lets_unhealthy_go
    renews = renews or bool(_who_may_open(budget, pods, placement.snapshot, settings))
    obstacles = [
        Obstacle(f"{pod} is not Ready") if renews and pod.node in placement.taking else why_unhealthy(pod, placement)
        for pod in pods
        if not pod.ready
    ]
    message = f"It allows no eviction now: {healthy} of its {total} pods are healthy, and it requires {required}."
    message += f" {listing((obstacle.cause for obstacle in obstacles), 3)}." if obstacles else ""
    lasting = [obstacle.remedy for obstacle in obstacles if obstacle.remedy]
    if lasting and total - len(lasting) < needed:
        return _Shut(message, " ".join(list(dict.fromkeys(lasting))[:3]))
    return _Shut(message, "The drain waits until they recover; repair them first.", "budget_exhausted")


def _why_none_takes_over(
    budget: Budget, pods: list[Pod], placement: Placement, settings: Settings, plan: Plan
) -> Obstacle | None:
    """An operator opens a budget by handing the role of the guarded pod to another, so there must be one."""
    if not pods or any(is_guard(pod, settings) for pod in pods):
        return None
    fellows = _fellows(budget, pods, placement.snapshot)
    if len(fellows) < 2:
        maker = budget.owner or f"{pods[0].controller.get('kind')} {pods[0].controller.get('name')}"
        return Obstacle(f"{maker} has no other pod to take over", _LOOSEN)
    moving = {step.subject.uid for step in plan.steps if step.destinations}
    obstacles = []
    for pod in fellows:
        if pod.node not in placement.taking:
            obstacles.append(why_no_successor(pod, placement) or Obstacle(""))
        elif pod.uid in moving and (len(pods) > 1 or not budget.covers(pod)):
            return None
    if not all(obstacle.remedy for obstacle in obstacles):
        return None
    if not obstacles:
        return Obstacle("No pod that could take over can leave the node", _LOOSEN)
    return Obstacle(f"No pod can take over: {listing((each.cause for each in obstacles), 3)}", obstacles[0].remedy)


def _fellows(budget: Budget, pods: list[Pod], snapshot: Snapshot) -> list[Pod]:
    """The pods that it covers, and the others of their workloads. Rook makes a Deployment for each of one app."""
    workloads = {pod.workload for pod in pods}
    apps = {pod.labels.get("app") for pod in pods if budget.owner and kind_of(pod.workload) == "Deployment"} - {None}
    live = (pod for pod in snapshot.live_pods_in[budget.namespace] if not pod.runs_to_an_end or budget.covers(pod))
    return [pod for pod in live if pod.workload in workloads or pod.labels.get("app") in apps]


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
    if not budget.selector_keys & FIXED_LABELS and not all(map(budget.covers, fellows)):
        return "it selects only some pods of a workload, by a label that an operator may move to another"
    return ""


def _warn_of_budget_over_guest(step: Step, snapshot: Snapshot, plan: Plan) -> None:
    for pod in snapshot.launchers[step.subject.uid][:1] if step.action is not Action.STAY else ():
        for budget in covering(snapshot.budgets_in[pod.namespace], pod):
            if not budget.lifted_by_its_operator:
                message = f"{budget} covers it, but a budget only holds back evictions, and VMs are not evicted."
                plan.caution("budget_over_vm", step.subject, message, f"Check that '{step.action}' suits its owner.")
