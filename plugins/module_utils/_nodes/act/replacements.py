"""Waiting for the scheduler to place the pods that take over from evicted ones, where room is tight."""

from __future__ import annotations

import functools
import time
from collections.abc import Collection, Mapping

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import POD
from ..._clients.kube.watch import Watch
from ..._core.errors import Finding, Refused
from ..observe.model import Pod
from ..observe.workloads import SCALED, kind_of, namespace_in, replicas_of, scaled_kinds
from ..permissions import Allow
from ..plan.permission_rules import OPTION, entry_for, permissions_of
from ..plan.steps import Plan
from ..settings import Settings

# Room can still come free, as from a pod that is ending on another node.
_PENDING_PATIENCE = 60
# A Job or an operator may not want another pod.
_MAKING_PATIENCE = 10


class Replacements:
    def __init__(self, cluster: Cluster, name: str, placed: Mapping[str, int], settings: Settings) -> None:
        """`placed` is how many pods of each workload had a node before."""
        self._name = name
        self._placed = placed
        self._settings = settings
        self._patience = min(_PENDING_PATIENCE, cluster.run.remaining() / 2)
        self._scales = {kind: Watch(cluster, kind) for kind in scaled_kinds(placed)}
        self._pods_in = functools.cache(lambda namespace: Watch(cluster, POD, namespace))
        self._since: dict[str, float] = {}

    def missing(self, workload: str, evicted: Collection[str] = ()) -> list[str]:
        """Stops the run once a pod has stayed Pending. The pods with the uids `evicted` do not count."""
        seen = map(Pod.of, self._pods_in(namespace_in(workload)).items())
        pods = [pod for pod in seen if pod.workload == workload and not pod.ended]
        kept = [pod for pod in pods if not pod.deleting and pod.uid not in evicted]
        wanted = self._wanted(workload)
        if sum(bool(pod.node) for pod in kept) >= min(self._placed[workload], wanted or self._placed[workload]):
            return []
        if stuck := next((pod for pod in kept if pod.unschedulable), None):
            return self._pending(stuck)
        idle = len(kept) == len(pods) and all(pod.node for pod in kept)
        unwanted = wanted is None and idle and self._lasted(workload) > _MAKING_PATIENCE
        if wanted == 0 or (unwanted and not self._pods_in(namespace_in(workload)).refresh()):
            return []
        return [f"{workload} to have its new pod on a node"]

    def _wanted(self, workload: str) -> int | None:
        if (kind := SCALED.get(kind_of(workload))) is None:
            return None
        return replicas_of(kind, self._scales[kind].items()).get(workload, 0)

    def _pending(self, pod: Pod) -> list[str]:
        if Allow.WAIT_FOR_NODE in permissions_of(pod, self._settings, {}):
            return []
        if self._lasted(pod.uid) < self._patience or self._pods_in(pod.namespace).refresh():
            return [f"{pod} to find a node: {pod.unschedulable}"]
        message = f"It replaces an evicted pod of {pod.workload}, and finds no node: {pod.unschedulable.rstrip('.')}."
        remedy = (
            "Make room, and run it again. "
            "To go on without it, set allow_pending (maintain_allow_pending) for all pods, "
            f"or add this to {OPTION}: {entry_for(pod, Allow.WAIT_FOR_NODE, self._settings)}"
        )
        raise Refused(f"finish draining node {self._name}", [Finding("left_pending", str(pod), message, remedy)])

    def _lasted(self, key: str) -> float:
        return time.monotonic() - self._since.setdefault(key, time.monotonic())


class Turns:
    """Which turn of a plan's evictions has come."""

    def __init__(self, cluster: Cluster, name: str, plan: Plan, settings: Settings) -> None:
        self._replacements = Replacements(cluster, name, plan.placed, settings)
        self._pods = [(step.turn, step.subject) for step in plan.steps if isinstance(step.subject, Pod)]
        self._placed = plan.placed
        self.now = max((turn for turn, _ in self._pods), default=0)

    def advance(self) -> list[str]:
        """Names what holds up the next turn."""
        while self.now:
            due = [pod for turn, pod in self._pods if turn >= self.now]
            evicted = {pod.uid for pod in due}
            workloads = sorted({pod.workload for pod in due} & self._placed.keys())
            if missing := [line for workload in workloads for line in self._replacements.missing(workload, evicted)]:
                return missing
            self.now -= 1
        return []


def await_placed(cluster: Cluster, name: str, placed: Mapping[str, int], settings: Settings) -> None:
    replacements = Replacements(cluster, name, placed, settings)
    cluster.run.wait(lambda: [line for workload in placed for line in replacements.missing(workload)])
