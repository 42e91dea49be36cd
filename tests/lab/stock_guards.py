"""A stand-in for OpenShift's operators, as far as they keep a guard pod beside each static pod."""

from __future__ import annotations

from . import manifests
from .api import Api, Json
from .controller import Controller
from .kubelet import is_true
from .stock_clusters import ROLE

# Each operand, and the roles of the nodes that run it.
OPERANDS = {"etcd": ("master", "arbiter"), "kube-apiserver": ("master",)}


class Guards(Controller):
    """A guard has no owner, names its node and tolerates everything. None is made on a cordoned node."""

    def __init__(self, api: Api) -> None:
        super().__init__(api)
        self._nodes = self.mirror("/api/v1/nodes")
        self._pods = self.mirror("/api/v1/pods?labelSelector=app%3Dguard")

    def budgets(self) -> list[Json]:
        """Each wants all guards but one."""
        return [
            manifests.manifest(
                "policy/v1",
                "PodDisruptionBudget",
                f"{operand}-guard-pdb",
                f"openshift-{operand}",
                spec={
                    "selector": {"matchLabels": {"app": "guard"}},
                    "minAvailable": len(self._hosts(operand)) - 1,
                    "unhealthyPodEvictionPolicy": "AlwaysAllow",
                },
            )
            for operand in OPERANDS
        ]

    def all_ready(self) -> bool:
        guards = self.api.list("/api/v1/pods?labelSelector=app%3Dguard")
        return sum(map(is_true, guards)) == sum(len(self._hosts(operand)) for operand in OPERANDS)

    def reconcile(self) -> None:
        for operand in OPERANDS:
            for node in self._hosts(operand):
                host, namespace = node["metadata"]["name"], f"openshift-{operand}"
                name = f"{operand}-guard-{host}"
                if not node["spec"].get("unschedulable") and not self._pods.get(name, namespace):
                    labels, anything = {"labels": {"app": "guard"}}, [{"operator": "Exists"}]
                    with self.attempt():
                        self.api.create(manifests.pod(name, host, labels, namespace, tolerations=anything))

    def _hosts(self, operand: str) -> list[Json]:
        roles = {ROLE + role for role in OPERANDS[operand]}
        return [node for node in self._nodes.items() if not roles.isdisjoint(node["metadata"]["labels"])]
