"""Holding back the evictions of pods until those that relieve them serve."""

from __future__ import annotations

import time
from collections import defaultdict

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import POD
from ..._clients.kube.watch import Watch
from ..observe.model import Pod
from ..observe.workloads import replicas_of, scaled_kinds
from ..plan.steps import Relief, Step


class Handovers:
    def __init__(self, cluster: Cluster, steps: list[Step]) -> None:
        self.kept = {
            step.subject.uid: (step.subject, step.waits_for)
            for step in steps
            if step.waits_for and isinstance(step.subject, Pod)
        }
        self._leaving = {step.subject.uid for step in steps}
        pods = [pod for pod, _ in self.kept.values()]
        self._pods = [Watch(cluster, POD, namespace) for namespace in {pod.namespace for pod in pods}]
        self._scales = {kind: Watch(cluster, kind) for kind in scaled_kinds({pod.workload for pod in pods})}
        # By resourceVersion, as every event of the drain brings another look.
        self._parsed: dict[str, Pod] = {}
        # By our own clock, as the time in a pod's status is its node's.
        self._ready_since: dict[str, float] = {}

    def advance(self) -> list[str]:
        """Lets go of the pods that are no longer needed, and names the rest."""
        if not self.kept:
            return []
        live = self._live_pods()
        wanted: dict[str, int] = {}
        for kind, watch in self._scales.items():
            wanted |= replicas_of(kind, watch.items())
        self.kept = {
            uid: (pod, relief)
            for uid, (pod, relief) in self.kept.items()
            if self._is_needed(uid, relief, live[pod.workload], wanted.get(pod.workload, 0))
        }
        return [_awaited(pod, relief) for pod, relief in self.kept.values()]

    def _live_pods(self) -> dict[str, list[Pod]]:
        seen = {obj["metadata"]["resourceVersion"]: obj for watch in self._pods for obj in watch.items()}
        self._parsed = {version: self._parsed.get(version) or Pod.of(obj) for version, obj in seen.items()}
        now = time.monotonic()
        self._ready_since = {pod.uid: self._ready_since.get(pod.uid, now) for pod in self._parsed.values() if pod.ready}
        live = defaultdict(list)
        for pod in self._parsed.values():
            if not pod.ended and not pod.deleting:
                live[pod.workload].append(pod)
        return live

    def _is_needed(self, uid: str, relief: Relief, pods: list[Pod], wanted: int) -> bool:
        others = [pod for pod in pods if pod.uid not in self._leaving]
        coming = [pod for pod in others if not self._serves(pod, relief)]
        if len(others) - len(coming) >= relief.pods or not any(pod.uid == uid and pod.ready for pod in pods):
            return False
        if coming:
            return not all(pod.unschedulable for pod in coming)
        # The controller has yet to replace the pods that go before this one.
        not_before = sum(pod.uid in self.kept and self.kept[pod.uid][1].pods >= relief.pods for pod in pods)
        return wanted > len(others) + not_before

    def _serves(self, pod: Pod, relief: Relief) -> bool:
        if not pod.ready:
            return False
        return pod.uid in relief.settled or time.monotonic() - self._ready_since[pod.uid] >= relief.seconds


def _awaited(pod: Pod, relief: Relief) -> str:
    if relief.seconds:
        return f"the pods that relieve {pod} to be Ready for the {relief.seconds} s that {pod.workload} asks"
    return f"a Ready replacement for {pod}, the last Ready pod of {pod.workload}"
