"""What it means for a plan that another tool holds a node."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace

from ..._core.errors import Finding
from ..._quorum.members import Member
from ..observe.model import Node
from ..observe.snapshot import Snapshot
from ..records.record import record_of


def is_kept_from_us(node: Node, recover: bool) -> bool:
    """`recover` takes over a node that the tool has failed on or has left NotReady."""
    if node.hold is None or (recover and (node.hold.failed or not node.ready)):
        return False
    return not ((record := record_of(node.raw)) and record.taken_from == node.hold.tool)


def is_awaited(node: Node, recover: bool) -> bool:
    """Whether another tool holds it, and can be expected to give it back."""
    return node.hold is not None and not node.hold.failed and is_kept_from_us(node, recover)


def hold_blockers(taken: Iterable[Node], recover: bool) -> list[Finding]:
    blockers = []
    for node in taken:
        if node.hold and is_kept_from_us(node, recover):
            remedy = "Let it finish, or remove that mark if it is out of date."
            if node.hold.failed or not node.ready:
                remedy = "Let it finish or fix it there, or set maintain_recover (recover) to take the node over."
            blockers.append(Finding("other_tool", f"Node {node.name}", f"It is held by {node.hold}.", remedy))
    return blockers


def lock_blockers(subject: str, away: Iterable[Node]) -> list[Finding]:
    remedy = "Let it finish, or bring that node back."
    return [
        Finding("other_tool", subject, f"No other node may start while {node.name} is held by {node.hold}.", remedy)
        for node in away
        if node.hold and node.hold.exclusive
    ]


def turn_cautions(
    nodes: Iterable[Node], members: Iterable[Member], taking: Collection[str], returning: Collection[str]
) -> list[Finding]:
    cautions, in_etcd = [], {member.name for member in members if member.has_node}
    for node in nodes:
        subject = f"Node {node.name}"
        if node.hold and node.name in returning:
            message = f"It is held by {node.hold}, and counts as unavailable until that has finished."
            cautions.append(Finding("other_tool", subject, message, "The run waits for that if it has to."))
        elif node.cordoned and not node.out and node.name in in_etcd.difference(taking) and in_etcd & {*taking}:
            message = "It is an etcd member that someone has cordoned, and the quorum counts on it."
            cautions.append(Finding("member_cordoned", subject, message, "Check that nobody is about to reboot it."))
    return cautions


def once_released(snapshot: Snapshot, names: Collection[str]) -> Snapshot:
    """The cluster as it will be when the tools that hold these nodes have brought them back."""
    back = {
        name: replace(node, ready=True, cordoned=False)
        for name in names
        if (node := snapshot.nodes[name]).hold and not node.in_maintenance
    }
    return replace(snapshot, nodes=snapshot.nodes | back) if back else snapshot
