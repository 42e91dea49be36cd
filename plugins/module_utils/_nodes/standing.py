"""A node's role and its state of maintenance, as users see them."""

from __future__ import annotations

from .._clients.kube.kinds import annotations_of
from .._clients.kube.marks import HARVESTER_STATUS
from .._core.data import Json, dig
from .._core.records import UnreadableRecord
from .._quorum.members import ARBITER_LABEL, has_label
from .observe.model import Node
from .records.record import Record, finished_changes, record_of

_HARVESTER_STATES = {"running": "draining", "completed": "drained"}
_FROM_THE_RECORD = ("id", "by", "reason", "since", "failure", "parked", "done")


def standing(obj: Json) -> Json:
    node = Node.of(obj)
    try:
        record, finished = record_of(obj), finished_changes(obj)
        state = _state(record) if record else "in_service"
    except UnreadableRecord as error:
        record, finished, state = Record(failure=str(error)), [], "unreadable"
    if node.in_maintenance and not record:
        state = _HARVESTER_STATES.get(annotations_of(obj).get(HARVESTER_STATUS, ""), "requested")
    return {
        "name": node.name,
        "role": _role(node),
        "ready": node.ready,
        "cordoned": node.cordoned,
        "boot_id": dig(obj, "status", "nodeInfo", "bootID", default=""),
        "in_maintenance": node.in_maintenance,
        "state": state,
        "ours": record is not None,
        **{key: getattr(record or Record(), key) for key in _FROM_THE_RECORD},
        "waiting_for": _waiting_for(record, state, node.ready) if record else "",
        "finished": finished,
    }


def _state(record: Record) -> str:
    return "parked" if record.parked else "failed" if record.failure else record.phase


def _waiting_for(record: Record, state: str, ready: bool) -> str:
    if state == "unreadable":
        return "its record to be repaired"
    if state == "parked":
        return f"restore with maintain_id={record.id}"
    if state == "failed":
        return "you to run the playbook again, or to run restore"
    if state == "draining":
        return "its workloads to leave"
    if record.reboot and not record.reboot.get("proved"):
        return "its reboot"
    if not ready:
        return "the node to be Ready"
    return "workloads to recover and checks to pass" if state == "leaving" else "the work on it"


def _role(node: Node) -> str:
    if has_label(node.raw, ARBITER_LABEL):
        return "arbiter"
    return "witness" if node.witness else "management" if node.control_plane else "worker"
