"""A workload keeps a pod on the node until another one serves: a replacement, or one that is starting already.

That is needed for CoreDNS as kubeadm leaves it, for anything that only prefers to be spread, and just after another
tool's node. A pod serves once it has been Ready for its workload's minReadySeconds, which budgets do not heed.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime, timedelta

from ..._clients.kube.kinds import condition
from ..._core.data import dig, listing
from ..observe.model import Pod
from ..observe.snapshot import Snapshot
from ..records.record import record_of
from .steps import Action, Plan, Relief, Step

# Kubernetes' own default for how long a rollout may take. Beyond it, a pod is broken, or is a standby by design.
_LONGEST_START = timedelta(minutes=10)

# A pod that is evicted, and the index of its step.
_Leaving = dict[int, Pod]


def judge_last_serving(snapshot: Snapshot, plan: Plan) -> None:
    workloads: dict[str, _Leaving] = defaultdict(dict)
    for index, step in enumerate(plan.steps):
        if isinstance(pod := step.subject, Pod) and step.action is Action.EVICT and not pod.ended:
            workloads[pod.workload][index] = pod
    for leaving in workloads.values():
        if any(pod.ready for pod in leaving.values()) and len({pod.node for pod in leaving.values()}) == 1:
            _judge(leaving, snapshot, plan)


def judge_restarts(taking: Collection[str], plan: Plan) -> None:
    """No budget and no replacement guards the pods that restart in place, so their nodes go one by one."""
    pods = [step.subject for step in plan.steps if step.outage or step.action is Action.EVICT]
    for workload in dict.fromkeys(pod.workload for pod in plan.kept_pods()) if len(taking) > 1 else ():
        nodes = {pod.node for pod in pods if isinstance(pod, Pod) and pod.workload == workload and pod.node in taking}
        if len(nodes) > 1:
            message = f"Its pods on {listing(sorted(nodes))} would be down together."
            plan.block("last_ready_pod", workload, message, "Take these nodes one at a time.")


def may_hand_over(pod: Pod, snapshot: Snapshot) -> bool:
    """Whether one pod of its workload would be kept for a replacement, if all were on one node."""
    return pod.workload in snapshot.replicas and _keeps_one(pod, snapshot)


def about_to_serve(pod: Pod, snapshot: Snapshot) -> list[Pod]:
    """The pods of its workload that the last Ready one would wait for."""
    starting = [other for other in snapshot.live_pods_of[pod.workload] if is_starting(other, snapshot)]
    return starting if starting and _keeps_one(pod, snapshot) else []


def _judge(leaving: _Leaving, snapshot: Snapshot, plan: Plan) -> None:
    # The last to go comes first: of the latest turn, and then by name, as a StatefulSet makes its pods in that order.
    ready = sorted((i for i in leaving if leaving[i].ready), key=lambda i: (plan.steps[i].turn, leaving[i].name))
    last = leaving[ready[0]]
    uids = {pod.uid for pod in leaving.values()}
    siblings = snapshot.siblings[last.workload]
    elsewhere = frozenset(pod.uid for pod in siblings if pod.uid not in uids)
    minimum = snapshot.min_ready.get(last.workload)
    young = minimum.too_young(len(siblings)) if minimum else 0
    budgeted = _kept_by_budget(last, snapshot) if minimum else 0
    floor = budgeted or int(_keeps_one(last, snapshot))
    # Which of them are too young is not known, so those that stay are taken to be.
    short = floor - max(0, len(elsewhere) - young)
    if short <= 0:
        return
    relieved = bool(elsewhere) or any(pod.uid not in uids for pod in about_to_serve(last, snapshot))
    if not (budgeted or relieved or _is_replaced(leaving, ready, snapshot, plan)):
        return
    for index in leaving:
        step = plan.steps[index]
        outage = step.outage if budgeted else step.outage and not relieved and last.workload in plan.placed
        plan.steps[index] = replace(step, hands_over=True, outage=outage)
    for place, index in enumerate(ready[:short]):
        relief = Relief(floor - place, minimum.seconds if minimum else 0, frozenset() if young else elsewhere)
        plan.steps[index] = _waiting(plan.steps[index], relief)


def _waiting(step: Step, relief: Relief) -> Step:
    why = "it goes last, once another pod is Ready"
    if relief.seconds:
        why = f"it waits until other pods have been Ready for {relief.seconds} s"
    return replace(step, reason=f"{step.reason}; {why}", waits_for=relief)


def _is_replaced(leaving: _Leaving, ready: list[int], snapshot: Snapshot, plan: Plan) -> bool:
    """Whether a pod that goes before the last one gets a replacement."""
    last, steps = leaving[ready[0]], plan.steps
    if last.workload not in snapshot.replicas or not all(steps[index].destinations for index in ready):
        return False
    earlier = (i for i in leaving if steps[i].destinations and steps[i].turn >= steps[ready[0]].turn)
    # A run that was cut off may have evicted the others already.
    record = record_of(snapshot.nodes[last.node].raw)
    before = dig(record and record.carried, "ready", last.workload, default=0)
    return len(ready) > 1 or before > 1 or any(is_starting(leaving[index], snapshot) for index in earlier)


def _keeps_one(pod: Pod, snapshot: Snapshot) -> bool:
    claims = [claim for other in snapshot.live_pods_of[pod.workload] for claim in other.claims]
    # A shared volume or a pod affinity may keep a replacement from starting until the last pod has left.
    tied = len(set(claims)) < len(claims) or pod.rules.near
    # Where there is a budget, its owner has said how many may go.
    budgeted = any(budget.covers(pod) for budget in snapshot.budgets_in[pod.namespace])
    return not (tied or budgeted or pod.runs_to_an_end)


def _kept_by_budget(pod: Pod, snapshot: Snapshot) -> int:
    """How many pods a budget over exactly this workload requires."""
    own = {other.uid for other in snapshot.live_pods_of[pod.workload]}
    for budget in snapshot.budgets_in[pod.namespace]:
        if budget.covers(pod) and {other.uid for other in snapshot.covered_by(budget)} == own:
            return budget.required(snapshot.replicas.get(pod.workload, len(own)))
    return 0


def is_starting(pod: Pod, snapshot: Snapshot) -> bool:
    if pod.ready or pod.unschedulable:
        return False
    if (node := snapshot.nodes.get(pod.node)) is None:
        return not pod.node
    # The same kubelet wrote both times, so no two clocks are compared.
    with contextlib.suppress(KeyError, TypeError, ValueError):
        heartbeat = datetime.fromisoformat(condition(node.raw, "Ready")["lastHeartbeatTime"])
        if heartbeat - datetime.fromisoformat(pod.unready_since) > _LONGEST_START:
            return False
    return node.ready
