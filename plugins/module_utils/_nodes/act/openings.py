"""Holding a drain back until each budget that was shut has let a pod go, so that nothing leaves in vain."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection

from ..observe.model import Pod
from ..plan.steps import STOPS, Action, Step


class Openings:
    def __init__(self, steps: list[Step]) -> None:
        under: dict[str, list[Pod]] = defaultdict(list)
        for step in steps:
            if step.shut_budget and isinstance(step.subject, Pod):
                under[step.shut_budget].append(step.subject)
        # A pod that is not Ready may go while the budget stays shut.
        self._proofs = [{p.uid for p in pods if p.ready} or {p.uid for p in pods} for pods in under.values()]
        # The other pods of their workloads may have to move before it opens, and earlier turns come first anyway.
        workloads = {pod.workload for pods in under.values() for pod in pods}
        last_turn = min((step.turn for step in steps if step.shut_budget), default=-1)
        self.held = {
            step.subject.uid
            for step in steps
            if step.action in (Action.EVICT, *STOPS) and step.turn <= last_turn
            if not (isinstance(step.subject, Pod) and step.subject.workload in workloads)
        }

    def release(self, not_evicted: Callable[[], Collection[str]]) -> bool:
        """True once, when all have opened. `not_evicted` gives the uids of the pods that have yet to be let go."""
        if not self.held or any(uids.issubset(not_evicted()) for uids in self._proofs):
            return False
        self.held = set()
        return True
