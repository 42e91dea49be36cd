"""A workload whose Ready pods are all on the node keeps one of them until a replacement serves.

That is how kubeadm leaves CoreDNS, and how an earlier drain leaves anything that only prefers to be spread.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import POD
from ..._clients.kube.watch import Watch
from ..._core.data import dig
from ..observe.model import Pod
from ..observe.snapshot import Snapshot
from ..observe.workloads import replicas_of, scaled_kinds
from ..records.record import record_of
from .steps import Action, Plan, Step


def judge_last_serving(snapshot: Snapshot, plan: Plan) -> None:
    moving: dict[str, list[tuple[int, Pod]]] = defaultdict(list)
    for index, step in enumerate(plan.steps):
        if isinstance(pod := step.subject, Pod) and step.action is Action.EVICT and step.destinations and pod.ready:
            moving[pod.workload].append((index, pod))
    for workload, members in moving.items():
        if not _can_hand_over([pod for _, pod in members], snapshot):
            continue
        # Of the latest turn, and of those the first by name, as a StatefulSet makes its pods again in that order.
        last, _ = min(members, key=lambda member: (plan.steps[member[0]].turn, member[1].name))
        for index, _ in members:
            step = plan.steps[index]
            reason = step.reason + "; it goes last, once a replacement is Ready" * (index == last)
            outage = step.outage and workload in plan.placed
            plan.steps[index] = replace(step, reason=reason, outage=outage, hands_over=True, goes_last=index == last)


def _can_hand_over(pods: list[Pod], snapshot: Snapshot) -> bool:
    first = pods[0]
    if len(pods) < len(snapshot.siblings[first.workload]):
        return False
    # A run that was cut off may have evicted the others already.
    record = record_of(snapshot.nodes[first.node].raw)
    several = max(len(pods), dig(record and record.carried, "ready", first.workload, default=0)) > 1
    return several and all(pod.node == first.node for pod in pods) and may_hand_over(pods, snapshot)


def may_hand_over(pods: list[Pod], snapshot: Snapshot) -> bool:
    """Whether one of these would be kept for a replacement, if all were on one node."""
    first = pods[0]
    claims = [claim for pod in pods for claim in pod.claims]
    # A shared volume or a pod affinity may keep a replacement from starting until the last pod has left.
    tied = len(set(claims)) < len(claims) or first.rules.near
    # Where there is a budget, its owner has said how many may go.
    budgeted = any(budget.covers(first) for budget in snapshot.budgets_in[first.namespace])
    return first.workload in snapshot.replicas and not tied and not budgeted


class LastServing:
    def __init__(self, cluster: Cluster, steps: list[Step]) -> None:
        self.kept = {s.subject.uid: s.subject for s in steps if s.goes_last and isinstance(s.subject, Pod)}
        self._leaving = {step.subject.uid for step in steps}
        self._pods = [Watch(cluster, POD, namespace) for namespace in {pod.namespace for pod in self.kept.values()}]
        self._scales = {kind: Watch(cluster, kind) for kind in scaled_kinds({p.workload for p in self.kept.values()})}
        # By resourceVersion, as every event of the drain brings another look.
        self._parsed: dict[str, Pod] = {}

    def advance(self) -> list[str]:
        """Lets go of the pods that are no longer needed, and names the rest."""
        if not self.kept:
            return []
        live = self._live_pods()
        wanted: dict[str, int] = {}
        for kind, watch in self._scales.items():
            wanted |= replicas_of(kind, watch.items())
        self.kept = {
            uid: pod
            for uid, pod in self.kept.items()
            if wanted.get(pod.workload, 0) > 1 and self._is_needed(uid, live[pod.workload])
        }
        return [f"a Ready replacement for {pod}, the last Ready pod of {pod.workload}" for pod in self.kept.values()]

    def _live_pods(self) -> dict[str, list[Pod]]:
        seen = {obj["metadata"]["resourceVersion"]: obj for watch in self._pods for obj in watch.items()}
        self._parsed = {version: self._parsed.get(version) or Pod.of(obj) for version, obj in seen.items()}
        live = defaultdict(list)
        for pod in self._parsed.values():
            if not pod.ended and not pod.deleting:
                live[pod.workload].append(pod)
        return live

    def _is_needed(self, uid: str, pods: list[Pod]) -> bool:
        new = [pod for pod in pods if pod.uid not in self._leaving]
        serves = any(pod.uid == uid and pod.ready for pod in pods)
        stuck = bool(new) and all(pod.unschedulable for pod in new)
        return serves and not stuck and not any(pod.ready for pod in new)
