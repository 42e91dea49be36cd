"""Who the etcd members are, and which of them can be counted on."""

from __future__ import annotations

import re
from dataclasses import asdict, dataclass, replace

from .._clients.etcd import EtcdMember, ask_etcd
from .._clients.kube.kinds import annotations_of, condition, is_ready, labels_of, name_of
from .._clients.kube.marks import in_maintenance
from .._core.data import Json, dig, listing
from .._core.errors import MaintenanceError
from .._core.run import Run

ETCD_LABEL = "node-role.kubernetes.io/etcd"
CONTROL_PLANE_LABELS = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
ARBITER_LABEL = "node-role.kubernetes.io/arbiter"
WITNESS_LABEL = "node-role.harvesterhci.io/witness"
WITNESS_TAINT = {"key": ETCD_LABEL, "value": "true", "effect": "NoExecute"}
DISTRIBUTIONS = ("rke2", "k3s")

NOT_LISTED = "is not in etcd's member list"
_NO_VOTE = {
    "MemberIsLearner": "is still a learner",
    "Unhealthy": "has an unhealthy etcd",
    "NotAMember": NOT_LISTED,
}


@dataclass(frozen=True, slots=True)
class Member:
    # The Node's name, or etcd's own name for a member that has no Node.
    name: str
    ready: bool = True
    in_maintenance: bool = False
    # Why it casts no vote, as the end of a sentence. Empty for a voter.
    no_vote: str = ""
    witness: bool = False
    has_node: bool = True
    # The other tool that is at work on its node.
    held_by: str = ""
    # One of two, of which either carries on alone once the other has left or is fenced.
    fenced: bool = False

    @property
    def voter(self) -> bool:
        return not self.no_vote

    @property
    def available(self) -> bool:
        return self.ready and self.voter and not self.in_maintenance and not self.held_by

    @property
    def reason(self) -> str:
        """Why it is not available."""
        held = self.held_by and f"is held by {self.held_by}"
        causes = ["is in maintenance" * self.in_maintenance, held, "is not Ready" * (not self.ready), self.no_vote]
        return " and ".join(filter(None, causes))

    def runs_on(self, node: str) -> bool:
        return self.name == node if self.has_node else node in _node_names(self.name)

    def as_dict(self) -> Json:
        row = {**asdict(self), "voter": self.voter, "available": self.available, "reason": self.reason}
        del row["no_vote"], row["fenced"]
        return row


def has_label(node: Json, *labels: str) -> bool:
    """kubeadm leaves a role label's value empty, where RKE2 writes "true"."""
    return any(labels_of(node).get(label, "false") != "false" for label in labels)


def has_witness_taint(node: Json) -> bool:
    taints = dig(node, "spec", "taints", default=())
    return any(taint["key"] == ETCD_LABEL and taint["effect"] == "NoExecute" for taint in taints)


def is_witness(node: Json) -> bool:
    """Marked as the witness, whether or not it is a member yet. Rancher gives whole servers the same taint."""
    return (has_label(node, WITNESS_LABEL) or has_witness_taint(node)) and not has_label(node, *CONTROL_PLANE_LABELS)


def etcd_annotation(node: Json, key: str) -> str:
    """What RKE2 or k3s has noted on the Node under `etcd.P.cattle.io/`."""
    return next(filter(None, (annotations_of(node).get(f"etcd.{p}.cattle.io/{key}") for p in DISTRIBUTIONS)), "")


def was_removed(node: Json) -> bool:
    """A removed server that still runs may write its member's name back. Another name means that it has rejoined."""
    removed = etcd_annotation(node, "removed-node-name")
    return bool(removed) and etcd_annotation(node, "node-name") in ("", removed)


def members_of(nodes: list[Json]) -> list[Member]:
    """The members that the Nodes show."""
    labelled = [node for node in nodes if has_label(node, ETCD_LABEL)]
    # Where the distribution marks its members, a control-plane node without the mark runs no etcd.
    marks_members = len(labelled) > 1 or any(etcd_annotation(node, "node-name") for node in labelled)
    labels = (ETCD_LABEL,) if marks_members else (ETCD_LABEL, ARBITER_LABEL, *CONTROL_PLANE_LABELS)
    chosen = [node for node in nodes if has_label(node, *labels) and not was_removed(node)]
    return [_member(node) for node in sorted(chosen, key=name_of)]


def observe_members(nodes: list[Json], options: Json, run: Run) -> list[Member]:
    """The members, by etcd's own list too where `options` has its endpoints."""
    listed = ask_etcd(options, run)
    return members_of(nodes) if listed is None else reconciled(nodes, listed)


def reconciled(nodes: list[Json], listed: list[EtcdMember]) -> list[Member]:
    """A member is available only if both its Node and etcd say so."""
    shown = {member.name: member for member in members_of(nodes)}
    hosts = _hosts(nodes, listed)
    members = []
    for entry in listed:
        no_vote = "is still a learner" if entry.learner else entry.trouble
        if (node := hosts.get(entry.id)) is None:
            members.append(Member(entry.name or entry.id, no_vote=no_vote, has_node=False))
        else:
            shown.pop(name_of(node), None)
            member = _member(node)
            members.append(replace(member, no_vote=no_vote or member.no_vote))
    # Guessing here could let a node be taken while its member is counted on under another name.
    if shown and (unplaced := [m.name for m in members if not m.has_node and (m.voter or not hosts)]):
        raise MaintenanceError(
            f"etcd lists {listing(unplaced)}, which match no Node, and does not list {listing(shown)}. "
            "Check that etcd_endpoints belong to this cluster; leave them out if etcd runs outside it."
        )
    members += [replace(member, no_vote=NOT_LISTED) for member in shown.values()]
    return sorted(members, key=lambda member: member.name)


def _member(node: Json) -> Member:
    vote = condition(node, "EtcdIsVoter")
    no_vote = "" if vote.get("status", "True") == "True" else _NO_VOTE.get(vote.get("reason", ""), "is not a voter")
    if not no_vote and etcd_annotation(node, "remove") == "true":
        no_vote = "is being removed from etcd"
    return Member(name_of(node), is_ready(node), in_maintenance(node), no_vote, is_witness(node))


def _hosts(nodes: list[Json], listed: list[EtcdMember]) -> dict[str, Json]:
    """Each member's Node, by member id. The surest signs go first, and a Node hosts one member."""
    hosts: dict[str, Json] = {}
    free = {name_of(node): node for node in nodes}
    for sign in (_is_annotated, _is_named, _has_address):
        for entry in sorted(listed, key=lambda entry: bool(entry.trouble)):
            matches = [name for name, node in free.items() if entry.id not in hosts and sign(node, entry)]
            if len(matches) == 1:
                hosts[entry.id] = free.pop(matches[0])
    return hosts


def _is_annotated(node: Json, entry: EtcdMember) -> bool:
    return bool(entry.name) and etcd_annotation(node, "node-name") == entry.name


def _is_named(node: Json, entry: EtcdMember) -> bool:
    return not etcd_annotation(node, "node-name") and name_of(node) in _node_names(entry.name)


def _node_names(member_name: str) -> tuple[str, str]:
    """RKE2 and k3s add eight hex digits to the node's name."""
    return member_name, re.sub(r"-[0-9a-f]{8}$", "", member_name)


def _has_address(node: Json, entry: EtcdMember) -> bool:
    addresses = {item["address"] for item in dig(node, "status", "addresses", default=())}
    return not etcd_annotation(node, "node-name") and not addresses.isdisjoint(entry.peer_hosts)
