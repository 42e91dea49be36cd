"""The operations that change who is in a cluster: each alone, and all together in the witness playbook."""

from __future__ import annotations

from support import succeed

from ... import manifests, promote
from ...api import Json
from ...etcd_site import TWO, EtcdSite
from ...site import Site
from ..proxy import Call
from .base import Scene, unless
from .fittings import Classes, Policy, Tolerations
from .workloads import OFF, Occupied

WISH = promote.WISH
TAINT = {"key": manifests.ETCD, "value": "true", "effect": "NoExecute"}
_WAITS = "ShutdownAndRestartAfterDisable"


def _task(module: str, **options: object) -> Json:
    """The modules name their own maintenance, so restore is given no id."""
    return {"maintain_id": "", "lab_module": module, "lab_options": options}


def _marks(node: Json) -> list[str]:
    return [key for key in node["metadata"].get("annotations", {}) if "edgeops" in key or "maintain-status" in key]


class Role(Occupied):
    """A worker is asked to be the witness, for which it is drained, or a management node."""

    job = "task"

    def __init__(self, site: Site, role: str) -> None:
        drained = role == "witness"
        super().__init__(site, "worker", "worker", {"camera-gpu": _WAITS} if drained else {}, int(drained), {})
        for name, its_role in TWO.items():
            site.add_node(name, its_role)
        self._role = role
        self.variables |= _task("node_role", name=self.node, role=role, wait=False)

    def faults(self, finished: bool) -> list[str]:
        node = self.site.node(self.node)
        labelled = WISH + self._role in node["metadata"]["labels"]
        spec = {"taints": [TAINT]} if labelled and self._role == "witness" else {}
        return [
            *super().faults(finished),
            *unless(labelled or not finished, "the role is not requested"),
            *unless(node["spec"] == spec and not _marks(node), f"the node is left with {node['spec']}, {_marks(node)}"),
        ]


class Removal(Occupied):
    """A worker is removed. One of its VMs was to wait for it."""

    job = "task"

    def __init__(self, site: Site) -> None:
        super().__init__(site, "worker", "worker", {"camera-gpu": _WAITS}, 1, {_WAITS: OFF})
        site.two_and_a_witness()
        self.variables |= _task("node_removal", name=self.node)

    def faults(self, finished: bool) -> list[str]:
        node = self.site.node(self.node)
        return [
            *super().faults(finished),
            *unless(not (node and finished), "the Node is left"),
            *unless(not node or not (node["spec"] or _marks(node)), "the node is left in maintenance"),
        ]

    def too_early(self, call: Call) -> list[str]:
        deletes = call.label == f"cluster DELETE nodes/{self.node}"
        return unless(not deletes or not self.site.pods(on=self.node), "the Node was deleted under its pods")


class Fitting(Scene):
    """One of the modules that fit a cluster for its witness."""

    job = "task"

    def __init__(self, site: Site, fitting: Classes | Policy | Tolerations) -> None:
        super().__init__(site.plane, "witness")
        site.two_and_a_witness()
        self._fitting = self.enter_context(fitting)
        self.variables |= _task(fitting.module, **fitting.options)

    def faults(self, finished: bool) -> list[str]:
        return [*super().faults(finished), *self._fitting.faults()]


class Replacement(Scene):
    """On Harvester, the witness "spare" is dead, and the worker "witness" takes its place in a real etcd."""

    job = "witness"

    def __init__(self, site: EtcdSite) -> None:
        super().__init__(site.plane, "witness")
        self.site = site
        site.arrange({**TWO, "spare": "witness"}, labels={promote.MANAGED: "true"})
        site.add_node("witness", labels={promote.MANAGED: "true", WISH + "worker": "true"})
        site.add(manifests.workload("StatefulSet", "shop"), on="witness")
        tolerations = Tolerations(site, ["daemonsets"])
        self._fittings = [self.enter_context(one) for one in (tolerations, Policy(site, "present"), Classes(site))]
        succeed("witness_policy", kubeconfig=site.kubeconfig)
        site.halt("spare")
        self.callback(site.api.delete, promote.JOBS, propagationPolicy="Background")
        self.callback(promote.Promote(site.api, site.rke2).start().stop)
        self.variables |= {
            "witness_replaces": "spare",
            "witness_daemonsets": tolerations.options["daemonsets"],
            "witness_timeout": 120,
            **{f"witness_{name}": value for name, value in site.etcd.options.items()},
        }

    def faults(self, finished: bool) -> list[str]:
        node, history, voters = self.site.node("witness"), self.site.rke2.history, self.site.etcd.voters()
        once = [("spare", "removed"), ("witness", "learner"), ("witness", "voter")]
        return [
            *super().faults(finished),
            *unless(voters == [*TWO, "witness"] and history == once, f"etcd has {voters} after {history}"),
            *unless(not self.site.node("spare"), "the former witness's Node is left"),
            *unless(node["spec"] == {"taints": [TAINT]}, f"the node is left with {node['spec']}"),
            *unless(not _marks(node), f"the node is left with {_marks(node)}"),
            *(fault for fitting in self._fittings for fault in fitting.faults()),
        ]

    def too_early(self, call: Call) -> list[str]:
        if call.label == "cluster DELETE nodes/spare":
            return unless("spare" not in self.site.etcd.members(), "the Node was deleted before its member")
        if call.spec.get("taints"):
            apps = {pod["metadata"]["labels"]["app"] for pod in self.site.pods(on="witness")}
            return unless("shop" not in apps, "the node was tainted before it was empty")
        return []
