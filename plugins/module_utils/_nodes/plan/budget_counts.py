"""How many pods a disruption budget counts on, and whether it can do without some."""

from __future__ import annotations

from collections.abc import Collection

from ..observe.budgets import Budget, covering
from ..observe.model import Pod
from ..observe.snapshot import Snapshot

# Kubernetes tells the pods of one controller apart by these, and they never move from one pod to another.
FIXED_LABELS = {
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "controller-revision-hash",
    "batch.kubernetes.io/job-completion-index",
}


def can_spare(pod: Pod, snapshot: Snapshot, taking: Collection[str], also: Collection[Pod] = ()) -> bool:
    """For a pod that goes down with no eviction: whether its budgets hold without it, the nodes' pods and `also`."""
    down = {other.uid for other in (pod, *also)}
    for budget in covering(snapshot.budgets_in[pod.namespace], pod):
        pods = snapshot.covered_by(budget)
        serving = sum(other.ready and other.node not in taking and other.uid not in down for other in pods)
        if serving < budget.required(len(pods) + yet_to_be_made(budget, pods, snapshot)):
            return False
    return True


def yet_to_be_made(budget: Budget, pods: list[Pod], snapshot: Snapshot) -> int:
    """The replicas that their controllers still owe, as a StatefulSet does while an earlier pod starts."""
    if budget.selector_keys & FIXED_LABELS:
        return 0
    workloads = {pod.workload for pod in pods}
    return sum(
        max(0, snapshot.replicas.get(workload, 0) - len(snapshot.live_pods_of[workload])) for workload in workloads
    )
