"""The steps on a host's Node: its admission, its record, its heartbeat and its return."""

from __future__ import annotations

import contextlib
import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypedDict

from ..._core.bounded import in_background
from ..._core.operation import LONGEST_TIMEOUT
from .. import approval, proof
from ..change import Options
from ..host import Host
from ..progress import counted, duration
from ..replies import Reply
from ..runtime import Request
from ..spec import FIRMWARE
from .common import FAILURE_TIMEOUT, NotYet, held_node_of, requeue_if_waiting, wait_slice
from .site import plan_options, work_of

ADMIT = "admit"
# A node that is given back sooner than this costs its heartbeat no connection.
_HEARTBEAT_DELAY = 3.0
# A heartbeat on a bastion cannot be ended from here, so each lasts only this long.
_HEARTBEAT_ON_A_BASTION = 120
_MOVES = {
    "evict": "evicted",
    "migrate": "migrated",
    "shutdown": "shut down",
    "restart_elsewhere": "restarted elsewhere",
    "restart_after": "stopped until the node is back",
}


class _Workload(TypedDict):
    kind: str
    action: str
    measured: object


@dataclass(frozen=True)
class NodeReply(Reply):
    done: list[str] = field(default_factory=list)
    workloads: list[_Workload] = field(default_factory=list)
    # Of a parked node: who parked it, and for which change.
    parked: str = ""
    id: str = ""


@contextlib.contextmanager
def heartbeat(host: Host) -> Iterator[None]:
    """Shows other runs that this one lives, whenever it holds the host's node."""
    ended = threading.Event()
    seconds = _HEARTBEAT_ON_A_BASTION if host.spec.runs_elsewhere else LONGEST_TIMEOUT
    request = Request("heartbeat", "node_progress", held_node_of(host) | {"keep": True, "timeout": seconds})

    def beat() -> None:
        while not (ended.wait(_HEARTBEAT_DELAY) or host.run.runtime.is_cancelled()):
            # Whatever ends it early, it begins again.
            with contextlib.suppress(Exception):
                host.run.runtime.perform(host.name, request, lambda line: None, lambda action: None, ended.is_set)

    if host.holds_node and not host.check_mode:
        in_background(beat)
    try:
        yield
    finally:
        ended.set()


def admit(host: Host, drains: bool = False) -> str:
    """Takes the node once the cluster lets it go. Returns drained, serving, leaving, finished, parked or deferred.

    It is drained if its work needs that, or if the caller `drains`.
    """
    change, seconds = host.change, wait_slice(host)
    options = held_node_of(host) | plan_options(host) | work_of(host) | ({"in_service": False} if drains else {})
    options |= {
        "approved": approval.harm_of(host.approved),
        "reason": _reason(host),
        "by": host.run.user,
        "migration_timeout": change.migration_timeout,
        "migration_fallback": change.migration_fallback,
        "later": [peer.spec.node for peer in host.site.hosts if peer is not host and _is_yet_to_be_drained(peer)],
        "wait_turn": True,
        "turn_timeout": seconds,
        "not_after": host.state.latest_start,
        "timeout": min(change.timeout + seconds, LONGEST_TIMEOUT),
    }
    request = Request(ADMIT, "node_maintenance", options, phase="drain", is_gate=True)
    reply = host.call(request, NodeReply)
    host.state.done = reply.done
    if reply.status == "waiting" and not host.state.in_service:
        host.state.taken.remove(request.step)
    requeue_if_waiting(host, request, reply)
    host.state.in_service = reply.status == "serving"
    if reply.status == "drained":
        host.tell(
            f"{'drained' if reply.changed else 'was drained already'} in {duration(reply.seconds)}{_moved(reply)}"
        )
    return reply.status


def drain_late(host: Host, why: str) -> None:
    """For a node that has had its turn in service until now."""
    if host.state.in_service:
        host.tell(f"is drained after all: {why}")
    while host.state.in_service:
        with contextlib.suppress(NotYet):
            admit(host, drains=True)


def undo_drain(host: Host, keep_place: bool) -> bool:
    """After a drain that has failed. Returns whether the node is back in service."""
    change = host.change
    options = held_node_of(host) | {"state": "absent", "ours_only": True, "undo_drain": True, "require_ready": True}
    options |= {"keep_place": keep_place, "return_vms": change.return_vms, "timeout": change.timeout}
    options["migration_timeout"] = change.migration_timeout
    reply = host.call(Request("undo_drain", "node_maintenance", options, phase="recovery"), NodeReply)
    if reply.changed:
        host.tell(f"back in service{_returned(reply)}")
    return reply.status in ("left", "leaving")


def record_done(host: Host, part: str) -> None:
    """So that a later run does not do this part again. For a host without a Node, the report keeps that."""
    if host.holds_node:
        host.call(_progress(host, "record_done", done=part), Reply)


def check_quorum(host: Host) -> None:
    """Before work that may restart the node's etcd, as an upgrade of Kubernetes does."""
    if host.holds_node and not (host.state.in_service or host.check_mode):
        host.call(_progress(host, "check_quorum", quorum=True, **(host.change.etcd or {})), Reply)


def reopen(host: Host) -> None:
    host.call(_progress(host, "reopen", reopen=True), Reply)
    host.state.done, host.state.unproven = [part for part in host.state.done if part == FIRMWARE], None
    host.tell("does its work again, as that has changed")


def record_failure(host: Host) -> None:
    """Lets go of the node too, so that the next run need not wait."""
    timeout = min(host.change.timeout, FAILURE_TIMEOUT)
    host.attempt(_progress(host, "record_failure", id=None, failure=host.state.headline, timeout=timeout), Reply)


def park(host: Host) -> None:
    options = held_node_of(host) | {"park": _reason(host), "by": host.run.user, "timeout": host.change.timeout}
    host.call(Request("park", "node_progress", options, is_work=True), Reply)
    host.tell("parked: it stays cordoned")


def uncordon(host: Host) -> None:
    """The node is back in service, and keeps its place until its work is proven."""
    _tell_of_return(host, _leave(host, "uncordon", keep_place=True, return_vms=host.change.return_vms))


def give_back(host: Host) -> None:
    """Ends the node's maintenance, and uncordons it unless that has been done."""
    if proof.checks_of(host.spec):
        _leave(host, "give_back", keep_place=False, return_vms=False)
    else:
        _tell_of_return(host, _leave(host, "give_back", keep_place=False, return_vms=host.change.return_vms))


def undo(host: Host) -> NodeReply:
    change, force = host.change, host.change.presets.restore_force
    options = held_node_of(host) | {"state": "absent", "ours_only": True, "id": change.id, "timeout": change.timeout}
    options |= {"force": force, "require_ready": not force}
    options |= {"return_vms": change.return_vms, "migration_timeout": change.migration_timeout}
    reply = host.call(Request("undo", "node_maintenance", options, phase="recovery"), NodeReply)
    if reply.status == "left":
        host.tell(f"back in service{_returned(reply)}")
    return reply


def _leave(host: Host, step: str, keep_place: bool, return_vms: bool) -> NodeReply:
    options = held_node_of(host) | plan_options(host)
    options |= {"state": "absent", "ours_only": True, "wait_recovery": True, "work": host.spec.work}
    options |= {"finished": not (host.state.goes_back or host.state.no_late_drain)}
    options |= {"keep_place": keep_place, "return_vms": return_vms}
    options |= {"migration_timeout": host.change.migration_timeout, "timeout": host.change.timeout}
    return host.call(Request(step, "node_maintenance", options, phase="recovery", is_work=True), NodeReply)


def _progress(host: Host, step: str, **news: object) -> Request:
    options: Options = held_node_of(host) | {"timeout": host.change.timeout} | news
    return Request(step, "node_progress", options)


def _is_yet_to_be_drained(host: Host) -> bool:
    return host.holds_node and not (host.state.outcome or host.may_stay_in_service)


def _reason(host: Host) -> str:
    return host.change.reason or f"change {host.spec.id}"


def _tell_of_return(host: Host, reply: NodeReply) -> None:
    if host.state.in_service and not host.state.no_late_drain:
        host.tell("has stayed in service, with its workloads Ready")
    else:
        host.tell(f"back in service, with its workloads Ready after {duration(reply.seconds)}{_returned(reply)}")


def _moved(reply: NodeReply) -> str:
    counts = Counter(("pod" if row["kind"] == "Pod" else "VM", row["action"]) for row in reply.workloads)
    moves = [f"{counted(n, kind)} {_MOVES[action]}" for (kind, action), n in counts.items() if action in _MOVES]
    return f": {', '.join(moves)}" if moves else ""


def _returned(reply: NodeReply) -> str:
    count = sum(row["action"] == "return" and bool(row["measured"]) for row in reply.workloads)
    return f": {counted(count, 'VM')} migrated back" if count else ""
