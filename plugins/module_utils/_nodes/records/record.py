"""What we keep on a Node: the maintenance under way, and the changes that it has finished."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, fields, replace
from datetime import datetime

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import NODE, annotations_of, name_of
from ..._clients.kube.marks import HARVESTER_FORCED, HARVESTER_REQUEST, HARVESTER_STATUS, STATE
from ..._core import records
from ..._core.data import Json, listing, nearest
from ..._core.errors import Finding, MaintenanceError
from ..._core.run import Run

FINISHED = records.PREFIX + "finished"
BEAT = records.PREFIX + "beat"


@dataclass(frozen=True, slots=True)
class Record:
    """Written when a node is admitted, and removed when it is back in service. Until then it holds its place."""

    id: str = ""
    # The run that works on it. Empty if none does, or if it is a task by itself.
    holder: str = ""
    # Who ran it last.
    by: str = ""
    reason: str = ""
    since: str = ""
    # draining and then drained, or else serving. At last, leaving.
    phase: str = "draining"
    # It has only taken its turn, and no drain has begun.
    in_service: bool = False
    driver: str = "direct"
    force: bool = False
    # A one-node cluster: nothing is evicted, as nothing could go anywhere.
    in_place: bool = False
    # What was there before us, and so stays after us.
    was_cordoned: bool = False
    had_status: bool = False
    # The other tool that held the node when `recover` took it over.
    taken_from: str = ""
    # Harvester has been asked, and must not be asked again.
    requested: bool = False
    # Budgets and volumes that were unwell before we came. Recovery does not wait for more than they had.
    baseline: Json = field(default_factory=dict)
    # What the node offered before we came: KubeVirt's label, extended resources, and the taints that it had anyway.
    offered: Json = field(default_factory=dict)
    # The workloads that had pods on the node, and how well they were, as carried.py writes it.
    carried: Json = field(default_factory=dict)
    # The uids of controllers that put their pods back on the node despite the cordon.
    rebinding: list[str] = field(default_factory=list)
    # Other nodes may have the taint that steers this one's workloads away from them.
    steers: bool = False
    # The role's steps that are done.
    done: list[str] = field(default_factory=list)
    # The reboot's intent and proof.
    reboot: Json = field(default_factory=dict)
    # When the change's one rescue was recorded. It outlasts the intent, as a change may reboot twice.
    rescued: str = ""
    # The firmware updates that may have been sent, as _power/firmware_record.py writes them.
    firmware: Json = field(default_factory=dict)
    failure: str = ""
    # A second run has worked on it, so its age says nothing of how long the work takes.
    resumed: bool = False
    # Who parked it, when and why.
    parked: str = ""

    def took(self, now: datetime) -> int | None:
        """`now` is by the cluster's clock, as `since` is."""
        with contextlib.suppress(TypeError, ValueError):
            if not self.resumed:
                return max(0, round((now - datetime.fromisoformat(self.since)).total_seconds()))
        return None


def record_of(node: Json) -> Record | None:
    if (text := annotations_of(node).get(STATE)) is None:
        return None
    where = f"the annotation {STATE} of Node {name_of(node)}"
    stored = records.decode(text, where)
    known = {item.name: stored[item.name] for item in fields(Record) if item.name in stored}
    blank = Record()
    if wrong := [key for key, value in known.items() if type(value) is not type(getattr(blank, key))]:
        raise records.unreadable(where, f"{listing(wrong)} has the wrong type")
    return Record(**known)


def is_in_service(node: Json) -> bool:
    """Whether it is in a maintenance that has left its workloads alone."""
    try:
        return (record_of(node) or Record()).in_service
    except records.UnreadableRecord:
        return False


def held_record(node: Json, run: Run) -> Record | None:
    """The record, for a write that is made only if the Node is unchanged. Raises if the run has lost the node."""
    record = record_of(node)
    if run.holder and not run.check_mode and (record is None or record.holder != run.holder):
        raise MaintenanceError(
            f"This run no longer holds node {name_of(node)}, and does nothing more to it: "
            "another run has restored it or taken it over. Let that run end, and then run this again."
        )
    return record


def failure_of(node: Json) -> str:
    """Why another node's maintenance has stopped. One whose record we cannot read will not finish either."""
    try:
        record = record_of(node) or Record()
    except records.UnreadableRecord as error:
        return str(error)
    return f"parked {record.parked}" if record.parked else record.failure


def has_failed(node: Json) -> bool:
    """As against being parked, or at work."""
    try:
        record = record_of(node) or Record()
    except records.UnreadableRecord:
        return True
    return bool(record.failure) and not record.parked


def stoppage_of(node: Json) -> str:
    """As `failure_of`, and says which of the two it is."""
    return f"failed: {failure_of(node)}" if has_failed(node) else failure_of(node)


def parked_finding(name: str, record: Record) -> Finding:
    remedy = f"To uncordon it, run the restore playbook with maintain_id={record.id}."
    return Finding("parked", NODE.label(name), f"It was parked {record.parked}.", remedy)


def stored(record: Record | None) -> dict[str, str | None]:
    """The annotation, for a merge patch."""
    return {STATE: records.encode(asdict(record))} if record else {STATE: None, BEAT: None}


def amend(cluster: Cluster, name: str, change: Callable[[Record], Record], just_read: Json | None = None) -> Json:
    """Rewrite the record of a node in maintenance, and give the Node. `change` is called again after another's write.

    The Node that was `just_read` saves reading it, unless it has changed since.
    """

    def patch(node: Json) -> Json | None:
        if (record := held_record(node, cluster.run)) is None:
            raise MaintenanceError(f"Node {name} is not in a maintenance of ours. Run node_maintenance first.")
        return None if (changed := change(record)) == record else {"metadata": {"annotations": stored(changed)}}

    # Only a write is checked against the server's version, so "nothing to do" needs a Node that is read now.
    node = cluster.update(NODE, name, None, patch, just_read if just_read and patch(just_read) else None)
    if node is None or record_of(node) is None:
        raise deleted(name)
    return node


def finished_record(node: Json) -> Json:
    if (text := annotations_of(node).get(FINISHED)) is None:
        return {"ids": []}
    where = f"the annotation {FINISHED} of Node {name_of(node)}"
    if not isinstance((finished := records.decode(text, where)).get("ids"), list):
        raise records.unreadable(where, "it has no list of ids")
    return finished


def finished_changes(node: Json) -> list[str]:
    return list(finished_record(node)["ids"])


def existing_node(cluster: Cluster, name: str) -> Json:
    if (node := cluster.get(NODE, name)) is None:
        raise unknown_node(name, [name_of(item) for item in cluster.list(NODE, metadata_only=True)])
    return node


def unknown_node(name: str, known: list[str]) -> MaintenanceError:
    hint = f"The nearest names are: {listing(nearest(name, known))}." if known else "It has no nodes at all."
    return MaintenanceError(f"The cluster has no node {name!r}. {hint} Check the name and the kubeconfig.")


def deleted(name: str) -> MaintenanceError:
    return MaintenanceError(f"Node {name} was deleted during its maintenance. Run restore to start its VMs again.")


def after_release(record: Record, node: Json) -> Record:
    """A cordon is someone else's if we have set none, or have lifted ours in the patch that began the leaving."""
    if record.in_service:
        marked = not annotations_of(node).keys().isdisjoint((HARVESTER_STATUS, HARVESTER_REQUEST))
        return replace(record, was_cordoned=bool(node["spec"].get("unschedulable")), had_status=marked)
    if record.phase != "leaving" or record.had_status:
        return record
    return replace(record, was_cordoned=bool(node["spec"].get("unschedulable")))


def released(node: Json, record: Record) -> Json:
    """The patch that takes back our cordon and Harvester's marks. The record keeps its place."""
    annotations = stored(record)
    if not record.had_status:
        annotations |= dict.fromkeys((HARVESTER_STATUS, HARVESTER_REQUEST, HARVESTER_FORCED))
    ours = not (record.was_cordoned or record.had_status or record.in_place)
    cordon = {"spec": {"unschedulable": None}} if ours and node["spec"].get("unschedulable") else {}
    return {"metadata": {"annotations": annotations}, **cordon}
