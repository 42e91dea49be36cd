"""Disruption budgets: which cover a pod, and whether they can ever let it go."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from ..._clients.kube.kinds import Kind, condition, name_of, namespace_of
from ..._core.data import Json, dig, listing
from .model import Pod
from .selectors import selects

BUDGET = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")


@dataclass(frozen=True, slots=True)
class Budget:
    namespace: str
    name: str
    version: str
    spec: Json
    # The kind and name of the object that it was made for, if an operator made it.
    owner: str
    # Whether the controller has looked at this spec; the figures below mean nothing until it has.
    observed: bool
    allowed: int
    healthy: int
    expected: int
    sync_failure: str
    # The API server lists an evicted pod here, until the controller has seen it go and has counted again.
    evictions_uncounted: bool

    @classmethod
    def of(cls, obj: Json) -> Budget:
        status, verdict = obj.get("status") or {}, condition(obj, "DisruptionAllowed")
        return cls(
            namespace=namespace_of(obj),
            name=name_of(obj),
            version=obj["metadata"].get("resourceVersion", ""),
            spec=obj["spec"],
            owner=next((f"{ref['kind']} {ref['name']}" for ref in obj["metadata"].get("ownerReferences") or ()), ""),
            observed=status.get("observedGeneration", 0) >= obj["metadata"].get("generation", 1),
            allowed=status.get("disruptionsAllowed", 0),
            healthy=status.get("currentHealthy", 0),
            expected=status.get("expectedPods", 0),
            sync_failure=verdict.get("message", "") if verdict.get("reason") == "SyncFailed" else "",
            evictions_uncounted=bool(status.get("disruptedPods")),
        )

    def __str__(self) -> str:
        return BUDGET.label(self.name, self.namespace)

    @property
    def lifted_by_its_operator(self) -> bool:
        """KubeVirt's and Longhorn's own budgets refuse until the guests have left, which is as it should be."""
        component = dig(self.spec, "selector", "matchLabels", "longhorn.io/component")
        return self.name.startswith("kubevirt-disruption-budget-") or component == "instance-manager"

    @property
    def lags(self) -> bool:
        """`healthy` may still count an evicted pod. A budget that its controller cannot work out never catches up."""
        return self.evictions_uncounted and not (self.sync_failure or self.lifted_by_its_operator)

    @property
    def always_lets_unhealthy_go(self) -> bool:
        return self.spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow"

    @property
    def counts_pods(self) -> bool:
        """Its `expected` is then no controller's scale, but every pod that it selects, finished ones too."""
        return isinstance(self.spec.get("minAvailable"), int)

    @property
    def selector_keys(self) -> set[str]:
        expressions = dig(self.spec, "selector", "matchExpressions", default=())
        return {*dig(self.spec, "selector", "matchLabels", default=()), *(item["key"] for item in expressions)}

    def covers(self, pod: Pod) -> bool:
        return pod.namespace == self.namespace and selects(self.spec.get("selector"), pod.labels)

    def unready_among(self, pods: Iterable[Pod]) -> str:
        """Words for those of its pods that keep it shut. The API server names only the budget."""
        unready = (pod for pod in pods if self.covers(pod) and not (pod.ready or pod.ended or pod.deleting))
        return listing((f"{pod} is {'not Ready' if pod.node else 'Pending'}" for pod in unready), 3)

    def required(self, pods: int) -> int:
        """How many of that many pods must stay healthy."""
        if (most := self.spec.get("maxUnavailable")) is not None:
            return max(0, pods - _share(most, pods))
        return _share(self.spec.get("minAvailable") or 0, pods)


def covering(budgets: Iterable[Budget], pod: Pod) -> list[Budget]:
    """The budgets that the API server consults when it is asked to evict this pod."""
    if pod.ended or pod.deleting or pod.phase == "Pending":
        return []
    return [budget for budget in budgets if budget.covers(pod)]


def _share(value: int | str, total: int) -> int:
    return math.ceil(int(value.removesuffix("%")) * total / 100) if isinstance(value, str) else value
