"""A node's own agents: the pods that belong to it, and the devices and labels that they give it.

The node reads Ready before they are back. A pod that lands there meanwhile has no network, volume or GPU.
"""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Iterator
from dataclasses import replace

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import DAEMON_SET, NODE, POD, field_is, is_ready
from ..._clients.kube.marks import HARVESTER_STATUS
from ..._clients.kube.watch import Watch
from ..._core.data import Json, dig, listing
from ..._core.errors import Finding, TimedOut
from ..observe.model import CORDON, DRAIN_TAINT, PASSING_TAINTS, SCHEDULABLE, Node, Pod, has_ended
from ..observe.requests import ONE
from ..observe.workloads import kind_of, name_in, namespace_in
from ..records import hold
from ..records.record import Record, deleted, held_record, stored
from .carried import BENEFIT_OF_DOUBT, Carried, Shortfall, has_rebooted, unready_residents

# How long the cordon is kept for the agents although pods wait for a node. An agent may need one of them.
_PATIENCE = 120
_PATIENCE_OF_UNDOING = 60
_TIME_TO_CORDON = 10
_REMEDY = (
    "The node takes no workloads until its own agents are back. Repair them and run it again, "
    "or uncordon it as it is with the restore playbook or state: absent."
)


def offered_by(node: Node) -> Json:
    devices = {name: amount for name, amount in node.allocatable.items() if amount and "/" in name}
    return {
        "vms": node.labels.get(SCHEDULABLE) == "true",
        "resources": sorted(devices),
        "amounts": devices,
        "taints": sorted(taint["key"] for taint in node.taints) if node.ready else [],
    }


def lacking(node: Node, offered: Json) -> list[str]:
    """What the Node itself does not show again yet."""
    if not node.ready:
        return [f"Node {node.name} to be Ready"]
    wants = ["to take VMs again"] if offered.get("vms") and node.labels.get(SCHEDULABLE) != "true" else []
    wants += [f"to offer {name} again" for name in offered.get("resources", ()) if not node.allocatable.get(name)]
    expected = {*offered.get("taints", ()), *((CORDON["key"], DRAIN_TAINT) if node.cordoned else ())}
    passing = (taint["key"] for taint in node.taints if taint["key"].startswith(PASSING_TAINTS))
    wants += [f"to lose the taint {key}" for key in passing if key not in expected]
    return [f"Node {node.name} {what}" for what in wants]


class Agents:
    def __init__(self, cluster: Cluster, name: str, record: Record) -> None:
        self._cluster = cluster
        self._run = cluster.run
        self._name = name
        self._record = record
        self._carried = Carried.of(record.carried)
        self._nodes = functools.cache(lambda: Watch(cluster, NODE, fields=field_is("metadata.name", name)))
        self._pods = functools.cache(lambda: Watch(cluster, POD, fields=field_is("spec.nodeName", name)))
        self._doubt_ends = time.monotonic() + min(BENEFIT_OF_DOUBT, self._run.remaining() / 2)

    def missing(self, node: Node) -> list[str]:
        in_doubt = time.monotonic() < self._doubt_ends
        pods = [item.text for item in self._pods_short(node) if in_doubt or not item.doubtful]
        return lacking(node, self._record.offered) + pods

    def await_behind_cordon(self, node: Json) -> None:
        """Returns without them if they may be waiting for a pod that the cordon keeps away."""
        if not self.missing(Node.of(node)):
            return
        patience_ends = time.monotonic() + min(_PATIENCE, self._run.remaining() * 2 / 3)
        unplaced = functools.cache(lambda: Watch(self._cluster, POD, fields=field_is("spec.nodeName", "")))

        def pending() -> list[str]:
            missing = self.missing(now := self._node())
            overdue = missing and now.ready and time.monotonic() >= patience_ends
            if overdue and not all(map(has_ended, unplaced().items())):
                why = f"they may need a pod that waits for this node: {listing(missing)}"
                self._run.note(NODE.label(self._name), "is opened before its agents are back", why)
                return []
            return missing

        with hold.watched(self._cluster, self._name):
            self._run.wait(pending, remedy=_REMEDY)

    def await_all(self, node: Json) -> None:
        if self.missing(Node.of(node)):
            self._run.wait(lambda: self.missing(self._node()), remedy=_REMEDY)

    def name_missing(self, node: Json, patient: bool) -> None:
        """For undoing, which must always end. With `patient`, a node that has rebooted first gets a while."""
        if not is_ready(node):
            return
        self._doubt_ends = 0.0
        missing = self.missing(seen := Node.of(node))
        if missing and patient and has_rebooted(self._carried, seen):
            with contextlib.suppress(TimedOut):
                patience = min(_PATIENCE_OF_UNDOING, self._run.remaining() / 2)
                self._run.wait(lambda: self.missing(self._node()), timeout=patience)
            missing = self.missing(self._node())
        if missing:
            message = f"Node {self._name} is uncordoned without waiting for {listing(missing)}."
            remedy = "Repair that, or cordon the node."
            self._run.warn(Finding("agents_missing", NODE.label(self._name), message, remedy))

    def differences(self, node: Node) -> list[Finding]:
        """What is not as it was, and may have been changed on purpose."""
        remedy = "Check that this was meant."
        message = f"It had a Ready pod on {self._name}. It has none there now, and none is being made."
        found = [Finding("agent_gone", item.workload, message, remedy) for item in self._pods_short(node)]
        for name, before in self._record.offered.get("amounts", {}).items():
            if (now := node.allocatable.get(name, 0)) < before:
                message = f"It offers {now // ONE} of {name}, and offered {before // ONE} before."
                found.append(Finding("fewer_devices", NODE.label(self._name), message, remedy))
        return found

    @contextlib.contextmanager
    def or_cordoned_again(self) -> Iterator[None]:
        """If the time runs out while agents are missing, the node is not left open."""
        try:
            yield
        except TimedOut:
            with self._run.overtime(_TIME_TO_CORDON):
                node = self._cluster.get(NODE, self._name)
                self._doubt_ends = 0.0
                if node and self._closing(node) and self.missing(Node.of(node)):
                    cordon = functools.partial(self._cluster.update, NODE, self._name, None, self._closing, node)
                    self._run.do(NODE.label(self._name), "was cordoned again", "its agents are not back", cordon)
            raise

    def _closing(self, node: Json) -> Json | None:
        record = held_record(node, self._run)
        if record is None or record.in_place or record.in_service or dig(node, "spec", "unschedulable"):
            return None
        # A cordon that is found in the phase `leaving` is taken for someone else's.
        closed = stored(replace(record, phase="drained", was_cordoned=False, had_status=False))
        return {"metadata": {"annotations": closed | {HARVESTER_STATUS: "completed"}}, "spec": {"unschedulable": True}}

    def _node(self) -> Node:
        if (node := self._nodes().get(self._name)) is None:
            raise deleted(self._name)
        return Node.of(node)

    def _pods_short(self, node: Node) -> list[Shortfall]:
        if not self._carried.resident or not node.ready:
            return []
        live = [pod for pod in map(Pod.of, self._pods().items()) if not (pod.ended or pod.deleting)]
        absent = sorted(set(self._carried.resident) - {pod.workload for pod in live})
        return unready_residents(self._carried, node, live) + list(filter(None, map(self._absence, absent)))

    def _absence(self, workload: str) -> Shortfall | None:
        """None for a DaemonSet that has been deleted."""
        text = f"{workload} to be on {self._name} again"
        if kind_of(workload) != DAEMON_SET.name:
            return Shortfall(workload, text, doubtful=True)
        daemon_set = self._cluster.get(DAEMON_SET, name_in(workload), namespace_in(workload))
        if daemon_set is None or "deletionTimestamp" in daemon_set["metadata"]:
            return None
        status = daemon_set.get("status", {})
        owes_a_pod = status.get("currentNumberScheduled", 0) < status.get("desiredNumberScheduled", 0)
        return Shortfall(workload, text, doubtful=not owes_a_pod)
