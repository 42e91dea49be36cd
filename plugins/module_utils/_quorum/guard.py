"""The rule that keeps etcd writable: a majority of the members stays available."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from .._core.data import listing
from .._core.errors import Finding
from .members import Member


def quorum_of(members: Sequence[Member]) -> int:
    if _fenced(members):
        return 1
    return len(members) // 2 + 1 if members else 0


def can_lose(members: Sequence[Member]) -> int:
    """How many more of the available members may be down."""
    return max(0, sum(member.available for member in members) - quorum_of(members))


def quorum_blockers(members: Sequence[Member], taking: Collection[str]) -> list[Finding]:
    """Why these nodes may not be down together. A broken member may go, as long as the others are a majority."""
    taken = [member.name for member in members if member.has_node and member.name in taking]
    others = [member for member in members if not (member.has_node and member.name in taking)]
    left, needed = sum(member.available for member in others), quorum_of(members)
    if len(members) < 2 or not taken or left >= needed:
        return []
    message = f"etcd would lose its quorum: it needs {needed} of its {len(members)} members, and {left} would be left."
    if out := [member for member in others if not member.available]:
        message += f" Already out: {listing(map(described, out))}."
    return [Finding("quorum", f"Node {listing(taken)}", message, _remedy(members, len(taken), out))]


def returned(members: Sequence[Member], names: Collection[str]) -> list[Member]:
    """The members as they would be with these nodes healthy and out of maintenance."""
    return [
        replace(member, ready=True, in_maintenance=False, held_by="", no_vote="")
        if member.has_node and member.name in names
        else member
        for member in members
    ]


def quorum_cautions(members: Sequence[Member]) -> list[Finding]:
    cautions = []
    for member in members:
        if not member.has_node:
            message = "It has no Node, and still counts towards the quorum."
            remedy = "If its host is gone, take it out with etcdctl member remove."
            cautions.append(Finding("member_without_node", f"etcd member {member.name}", message, remedy))
        elif not member.available:
            remedy = "Let that finish." if member.held_by else "Bring it back, or replace it if it is dead."
            cautions.append(Finding("member_out", f"Node {member.name}", f"It {member.reason}.", remedy))
    if members and len(members) % 2 == 0 and not _fenced(members):
        message = f"{len(members)} members survive no more failures than {len(members) - 1}."
        cautions.append(Finding("even_members", "etcd", message, "Add a member, such as a witness."))
    return cautions


def described(member: Member) -> str:
    return f"{member.name} {'' if member.has_node else 'has no Node and '}{member.reason}"


def _fenced(members: Sequence[Member]) -> bool:
    return any(member.fenced for member in members)


def _remedy(members: Sequence[Member], taken: int, out: list[Member]) -> str:
    if len(members) == 2 and not _fenced(members):
        return "With two members, neither may be down. Add a third, such as a witness."
    if len(members) - taken < quorum_of(members):
        return "Take fewer members at a time."
    if strays := [member.name for member in out if not member.has_node]:
        return f"Repair {listing(strays)}, or take it out with etcdctl member remove."
    if all(member.held_by for member in out):
        return f"Let {listing(dict.fromkeys(member.held_by for member in out))} finish first."
    return f"Bring {listing(member.name for member in out)} back first, or replace a dead member with node_removal."
