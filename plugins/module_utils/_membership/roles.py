"""The role that a node holds, the one it is asked to take, and which changes are possible at all."""

from __future__ import annotations

from collections.abc import Sequence

from .._clients.kube.kinds import NODE, condition, is_ready, labels_of, name_of
from .._core.data import Json, dig
from .._core.errors import Finding
from .._quorum.members import (
    CONTROL_PLANE_LABELS,
    DISTRIBUTIONS,
    ETCD_LABEL,
    WITNESS_TAINT,
    Member,
    etcd_annotation,
    has_label,
    has_witness_taint,
    is_witness,
    was_removed,
)

ROLES = ("witness", "management", "worker")
WISH = "node-role.harvesterhci.io/"
MANAGED = "harvesterhci.io/managed"

_REINSTALL = "Take it out with node_removal, install it again, and join it as a {role}."


def platform_of(nodes: Sequence[Json]) -> str:
    """harvester, rke2, k3s or other."""
    if any(MANAGED in labels_of(node) for node in nodes):
        return "harvester"
    for distribution in DISTRIBUTIONS:
        for node in nodes:
            version = dig(node, "status", "nodeInfo", "kubeletVersion", default="")
            annotated = dig(node, "metadata", "annotations", f"etcd.{distribution}.cattle.io/node-name")
            if annotated or f"+{distribution}" in version:
                return distribution
    return "other"


def labelled_role(node: Json) -> str:
    """What the platform's labels claim. They come before the member votes, and anyone can write them."""
    if has_label(node, *CONTROL_PLANE_LABELS):
        return "management"
    return "witness" if has_label(node, ETCD_LABEL) and not was_removed(node) else "worker"


def shows_votes(nodes: Sequence[Json]) -> bool:
    """Whether the Nodes of this cluster say anything about etcd besides their labels."""
    return any(condition(node, "EtcdIsVoter") or etcd_annotation(node, "node-name") for node in nodes)


def missing_proof(node: Json, nodes: Sequence[Json], members: Sequence[Member], asked_etcd: bool) -> str:
    """What keeps us from calling this node a voting member, as the end of a sentence."""
    if (member := next((m for m in members if m.has_node and m.name == name_of(node)), None)) is None:
        return "has not joined etcd"
    if not member.voter:
        return member.no_vote
    if asked_etcd or condition(node, "EtcdIsVoter"):
        return ""
    # Releases without the condition still annotate a member once it has joined.
    if etcd_annotation(node, "node-name") and not any(condition(other, "EtcdIsVoter") for other in nodes):
        return ""
    return "has the labels of a member, but nothing shows that it votes"


def request_patch(node: Json, role: str, platform: str) -> Json | None:
    """One patch, because Harvester refuses every later update of a Node with only the label or only the taint."""
    # Harvester promotes any node that is not labelled as a worker; elsewhere a worker needs no label.
    wanted = {WISH + role: "true"} if role != "worker" or platform == "harvester" else {}
    labels = {WISH + other: None for other in ROLES} | wanted
    labels = {key: value for key, value in labels.items() if labels_of(node).get(key) != value}
    patch: Json = {"metadata": {"labels": labels}} if labels else {}
    if has_witness_taint(node) != (role == "witness"):
        taints = dig(node, "spec", "taints", default=())
        kept = [taint for taint in taints if (taint["key"], taint["effect"]) != (ETCD_LABEL, "NoExecute")]
        patch["spec"] = {"taints": [*kept, WITNESS_TAINT] if role == "witness" else kept}
    return patch or None


def second_witness(nodes: Sequence[Json], name: str) -> list[Finding]:
    remedy = "Remove it with node_removal first, or name it as witness_replaces in the witness playbook."
    return [
        Finding("second_witness", NODE.label(name_of(node)), "It is the witness, and a cluster has only one.", remedy)
        for node in nodes
        if is_witness(node) and name_of(node) != name
    ]


def change_blockers(node: Json, nodes: Sequence[Json], role: str) -> list[Finding]:
    """The rules of every platform."""
    name, held, platform = name_of(node), labelled_role(node), platform_of(nodes)
    blockers = second_witness(nodes, name) if role == "witness" else []

    def block(code: str, message: str, remedy: str) -> None:
        blockers.append(Finding(code, NODE.label(name), message, remedy))

    others = [other for other in nodes if name_of(other) != name]
    reinstall = _REINSTALL.format(role=role if role != "management" else "management node")
    if role == "witness" and not any(labelled_role(other) == "management" for other in others):
        block("first_node", "The first node cannot be a witness.", "Join it to a cluster that has a management node.")
    elif role == "management" and is_witness(node):
        block("control_plane_on_witness", "A witness may not have a control-plane role.", reinstall)
    elif role != held and (held == "management" or role == "worker"):
        block("no_demotion", f"It is a {held} node, and no platform can remove that role.", reinstall)
    elif role == "worker" and platform == "harvester" and is_witness(node):
        block("no_demotion", "Harvester does not let the witness's label and taint be taken off.", reinstall)
    elif role not in ("worker", held):
        if was_removed(node) or etcd_annotation(node, "remove") == "true":
            block("being_removed", "It was taken out of etcd, and its data there is stale.", reinstall)
        elif not any(has_label(other, ETCD_LABEL) for other in nodes):
            remedy = "Use the cluster's own installer, such as kubeadm join --control-plane, or k3s --cluster-init."
            block("unsupported", "No Node has the etcd role, so nothing here would make it a member.", remedy)
        # Once the role is requested, the host's agent is stopped for a while, and a second run must carry on.
        if not is_ready(node) and request_patch(node, role, platform):
            block("not_ready", "It is not Ready.", "Bring it back first.")
    return blockers
