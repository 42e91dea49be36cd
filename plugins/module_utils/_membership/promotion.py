"""Requesting a node's role, and following the platform until it is held."""

from __future__ import annotations

import copy
from dataclasses import replace

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import NODE, condition, labels_of, name_of
from .._clients.kube.lease import Lock
from .._clients.kube.marks import in_maintenance
from .._clients.kube.watch import Watch
from .._core.data import Json, dig
from .._core.errors import Finding, MaintenanceError, Refused
from .._nodes.act.admission import LEASE_NAME, sweep_lease
from .._nodes.act.starting import start, stopped_for
from .._nodes.entering import enter
from .._nodes.leaving import leave
from .._nodes.plan.steps import Action
from .._nodes.records.record import record_of, unknown_node
from .._nodes.settings import Settings
from .._quorum.members import has_witness_taint, is_witness, members_of, observe_members
from . import harvester_promotion as harvester
from .policy import pinned_witness
from .roles import change_blockers, labelled_role, missing_proof, platform_of, request_patch, shows_votes
from .tolerations import JOB
from .vacating import data_blockers, drain_blockers

# The id of the maintenance that we begin, by which a later run knows that it is ours to end.
CHANGE = "node_role"

_REMEDIES = {
    "harvester": "The request stands. Read the log of the Job harvester-promote-NODE, and run this again to wait.",
    "rke2": "The request stands. The host must run rke2-server instead of its agent; the witness role does that.",
    "k3s": "The request stands. The host must run k3s server instead of its agent; the witness role does that.",
    "other": "The request stands, but labels add no member. Join the host to etcd as its distribution describes.",
}


class Promotion:
    """`assumed_gone` and `heed_policy` let a plan look past steps that come before this one."""

    def __init__(
        self,
        cluster: Cluster,
        name: str,
        role: str,
        settings: Settings,
        assumed_gone: str = "",
        heed_policy: bool = True,
    ) -> None:
        self._cluster = cluster
        self._run = cluster.run
        self._name = name
        self._role = role
        self._settings = replace(settings, reason=settings.reason or "it is to be the witness", for_good=True)
        self._assumed_gone = assumed_gone
        self._heed_policy = heed_policy
        self._subject = NODE.label(name)
        self._refusal = f"give node {name} the role {role}"
        self._take(list(cluster.list(NODE)))
        self.platform = platform_of(self._nodes)

    def request(self, must_start: bool) -> None:
        """Without `must_start`, Harvester may still lack a third node, whose request can come next."""
        self._report()
        drains = self._role == "witness" and not has_witness_taint(self._node)
        record = record_of(self._node)
        ours = record.id == CHANGE if record else drains and not in_maintenance(self._node)
        settings = replace(self._settings, id=CHANGE if ours else "")
        if blockers := self._blockers(must_start, drains):
            raise Refused(
                self._refusal, blockers + (drain_blockers(self._cluster, self._name, settings) if drains else [])
            )
        if drains:
            enter(self._cluster, self._name, settings, self._run)
            self._start_elsewhere()
        try:
            if self._patch(self._node):
                what = "label and taint as the witness" if self._role == "witness" else f"label as {self._role}"
                self._run.do(self._subject, what, f"the role {self._role} is wanted", lambda: self._write(drains))
        except Refused:
            self._leave(ours)
            raise
        self._leave(ours)

    def follow(self) -> None:
        if (self.is_held() and not self.joining()) or self._run.check_mode:
            return
        watch = Watch(self._cluster, NODE)
        self._run.wait(lambda: self._pending(watch.items()), remedy=_REMEDIES[self.platform])
        self._run.note(self._subject, f"holds the role {self._role}", "its etcd member votes")

    def is_held(self) -> bool:
        return bool(self._run.result["role"] == self._role) and not harvester.under_way(self._node)

    def joining(self) -> list[Json]:
        """The partners that a witness gets only along with its own promotion."""
        return (
            harvester.joining(self._nodes, self._name)
            if (self.platform, self._role) == ("harvester", "witness")
            else []
        )

    def _take(self, nodes: list[Json]) -> None:
        self._all_nodes = nodes
        self._nodes = [node for node in nodes if name_of(node) != self._assumed_gone]
        if (node := next((node for node in self._nodes if name_of(node) == self._name), None)) is None:
            raise unknown_node(self._name, [name_of(node) for node in self._nodes])
        self._node = node

    def _report(self, promoting: bool = False) -> str:
        """Puts the role that is held into the result, and answers with what keeps the labelled one from being held."""
        role, etcd = labelled_role(self._node), self._settings.etcd
        asked = any(etcd.get("etcd_endpoints") or ())
        members = observe_members(self._all_nodes, etcd, self._run)
        others = {member.name for member in members} | set(map(name_of, self.joining()))
        if self._role != "worker" and len(others - {self._name}) == 1:
            message = "With it etcd has two members, and stops if either is lost."
            self._run.caution(Finding("even_members", self._subject, message, "Add a third member soon."))
        lack = missing_proof(self._node, self._nodes, members, asked)
        if lack and role != "worker" and not (promoting or asked or shows_votes(self._nodes)):
            message = f"It has the labels of the role {role}, and this cluster's Nodes show nothing more of etcd."
            self._run.caution(Finding("unproven", self._subject, message, "Give etcd_endpoints to ask etcd itself."))
            lack = ""
        self._run.result |= {"role": "worker" if lack else role, "requested": self._role, "platform": self.platform}
        return lack

    def _patch(self, node: Json) -> Json | None:
        return (
            None
            if self._role == labelled_role(node) == "management"
            else request_patch(node, self._role, self.platform)
        )

    def _blockers(self, must_start: bool, drains: bool) -> list[Finding]:
        if blockers := change_blockers(self._node, self._nodes, self._role):
            return blockers
        if self._patch(self._node) and harvester.under_way(self._node):
            message = "Harvester is promoting it already, by the labels that it had."
            return [Finding("promotion_running", self._subject, message, "Wait for that to end.")]
        if drains:
            blockers += data_blockers(self._cluster, self._nodes, self._name)
        if self._heed_policy and self._role != "worker" and self._patch(self._node):
            pinned = pinned_witness(self._cluster)
            if pinned and (pinned == self._name) != (self._role == "witness"):
                remedy = "Point it at the right node with witness_policy."
                blockers.append(Finding("policy", self._subject, f"The witness policy names {pinned}.", remedy))
        if self.platform == "harvester" and self._role != "worker" and not self.is_held():
            obstacles = harvester.obstacles(self._as_requested(), self._nodes)
            later = [item for item in obstacles if item.code == harvester.TOO_FEW and not must_start]
            self._run.caution(*later)
            blockers += self._with_job_errors([item for item in obstacles if item not in later])
        return blockers

    def _as_requested(self) -> Json:
        node = copy.deepcopy(self._node)
        labels = labels_of(node) | dig(self._patch(node), "metadata", "labels", default={})
        node["metadata"]["labels"] = {key: value for key, value in labels.items() if value is not None}
        if (record := record_of(node)) and record.id == CHANGE:
            node["spec"]["unschedulable"] = record.was_cordoned
        return node

    def _with_job_errors(self, findings: list[Finding]) -> list[Finding]:
        """The Node only says that a promotion failed; its Job says how."""
        causes = {}
        for node in self._nodes:
            if harvester.status_of(node) == "failed":
                job = self._cluster.get(JOB, harvester.job_name(name_of(node)), harvester.NAMESPACE)
                if failed := condition(job or {}, "Failed"):
                    causes[NODE.label(name_of(node))] = (
                        f" The Job says {failed.get('reason')}: {failed.get('message')}."
                    )
        return [
            replace(item, message=item.message + causes.get(item.object, "")) if item.code == harvester.FAILED else item
            for item in findings
        ]

    def _start_elsewhere(self) -> None:
        """While the node is cordoned, since leaving would tie these VMs to a node that takes none."""
        waiting = [vm for vm in stopped_for(self._cluster, self._name) if vm.record.action != Action.SHUTDOWN]
        for vm in waiting:
            message = f"It was to restart on {self._name}, which will run no VMs, so it starts on another node."
            self._run.caution(Finding("started_elsewhere", str(vm), message, "Check that it runs."))
        start(self._cluster, waiting, f"node {self._name} becomes the witness", until_running=False)

    def _write(self, drained: bool) -> None:
        """Judged again, and under the Lease, so that two runs cannot both make a witness."""
        if drained and (blockers := data_blockers(self._cluster, list(self._cluster.list(NODE)), self._name)):
            raise Refused(self._refusal, blockers)
        with Lock(self._cluster, LEASE_NAME):
            self._take(list(self._cluster.list(NODE)))
            if blockers := change_blockers(self._node, self._nodes, self._role):
                raise Refused(self._refusal, blockers)
            self._cluster.update(NODE, self._name, None, self._patch, self._node)

    def _leave(self, ours: bool) -> None:
        if not ours:
            # A run that was killed just after its request leaves the next nothing else to do.
            sweep_lease(self._cluster)
            return
        if self._run.check_mode:
            self._run.did(self._subject, "left maintenance", "the role is requested")
            return
        drained = self._run.result.get("workloads", [])
        leave(self._cluster, self._name, replace(self._settings, id=CHANGE, ours_only=True), self._run)
        self._run.result["workloads"] = drained

    def _pending(self, nodes: list[Json]) -> list[str]:
        self._take(nodes)
        lack, labelled = self._report(promoting=True), labelled_role(self._node)
        if self._role == "witness" and (labelled == "management" or not is_witness(self._node)):
            raise MaintenanceError(
                f"Node {self._name} has lost the witness's marks or gained a control-plane role meanwhile. "
                "Check its configuration, and who else changes it."
            )
        if self.is_held():
            return self._pending_partners()
        if self.platform == "harvester":
            self._refuse_after_a_failure()
            if obstacles := harvester.obstacles(self._node, self._nodes):
                return [f"Harvester to begin. {obstacle}" for obstacle in obstacles]
            if harvester.under_way(self._node) or labelled == "worker":
                return [f"Harvester to promote {self._subject} ({harvester.status_of(self._node) or 'not begun'})"]
        return [f"{self._subject}, which {lack or 'has no control-plane role yet'}"]

    def _pending_partners(self) -> list[str]:
        members = members_of(self._nodes)
        if self._role == "witness" and sum(member.voter for member in members) < harvester.MANAGEMENT_NODES:
            self._refuse_after_a_failure()
        return [
            f"Harvester to promote {NODE.label(name_of(node))}, which "
            + (missing_proof(node, self._nodes, members, asked_etcd=False) or "is still cordoned")
            for node in self.joining()
        ]

    def _refuse_after_a_failure(self) -> None:
        if failures := harvester.failures(self._nodes):
            raise Refused(self._refusal, self._with_job_errors(failures))
