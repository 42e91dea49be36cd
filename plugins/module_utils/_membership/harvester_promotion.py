"""Why Harvester's promote controller would not promote a node. It says nothing itself."""

from __future__ import annotations

from collections.abc import Sequence

from .._clients.kube.kinds import NODE, annotations_of, condition, is_ready, labels_of, name_of
from .._core.data import Json, dig, listing
from .._core.errors import Finding
from .._quorum.members import CONTROL_PLANE_LABELS, ETCD_LABEL, has_label
from .roles import MANAGED, WISH

STATUS = "harvesterhci.io/promote-status"
NAMESPACE = "harvester-system"
ZONE = "topology.kubernetes.io/zone"
MANAGEMENT_NODES = 3
FAILED = "promotion_failed"
# The one obstacle that a request for another node can lift.
TOO_FEW = "too_few_nodes"


def status_of(node: Json) -> str:
    return annotations_of(node).get(STATUS, "")


def job_name(node: str) -> str:
    return f"harvester-promote-{node}"


def failures(nodes: Sequence[Json]) -> list[Finding]:
    """Promotions that went wrong. Each blocks every other until someone clears it."""
    causes = {"failed": "Its promotion failed", "unknown": "Its promotion's Job was deleted before it finished"}
    return [
        Finding(
            FAILED,
            NODE.label(name_of(node)),
            f"{causes[status_of(node)]}, and Harvester promotes no node until that is cleared.",
            f"Fix the cause (kubectl -n {NAMESPACE} logs job/{job_name(name_of(node))}), delete that Job, "
            f"remove the Node's annotation {STATUS}, and uncordon it.",
        )
        for node in nodes
        if status_of(node) in causes
    ]


def under_way(node: Json) -> bool:
    return status_of(node) == "running" or (status_of(node) == "complete" and not _is_management(node))


def obstacles(node: Json, nodes: Sequence[Json]) -> list[Finding]:
    """`node` is as it will be once its role is requested."""
    others = [other for other in nodes if name_of(other) != name_of(node)]
    found = failures([node, *others])
    if under_way(node) or _is_management(node):
        return found

    def block(code: str, message: str, remedy: str) -> None:
        found.append(Finding(code, NODE.label(name_of(node)), message, remedy))

    if not failures([node]) and (cause := _ineligible(node)):
        block("not_eligible", f"Harvester does not promote a node that {cause}.", "Fix that first.")
    placed = [other for other in others if _is_management(other) or under_way(other)]
    rivals = [other for other in others if other not in placed and not _ineligible(other)]
    ahead = _promoted_before(node, placed, rivals)
    if len(placed) >= MANAGEMENT_NODES:
        message = f"Harvester stops at three members, Ready or not, and has {listing(map(name_of, placed))}."
        block("three_members", message, "To replace one, take it out with node_removal first.")
    elif len(placed) + len(ahead) >= MANAGEMENT_NODES:
        message = f"Harvester will promote {listing(map(name_of, ahead))} first, and then has three members."
        block("others_first", message, "Give that node the role worker with node_role.")
    elif (count := len(placed) + len(rivals) + 1) < MANAGEMENT_NODES:
        message = f"Harvester promotes nothing until three nodes are members or eligible, and {count} are."
        block(TOO_FEW, message, "Join another node, or request a role for one that is labelled as a worker.")
    elif taken := _zones(placed + ahead):
        if not _zone_is_new(node, placed + ahead):
            message = f"The zones {listing(sorted(taken))} go to other members, so it needs another zone."
            block("zones", message, f"Give it the label {ZONE} with a zone of its own.")
        elif len(_zones([node, *placed, *rivals])) < MANAGEMENT_NODES:
            message = "Once a member has a zone, the members and eligible nodes must span three zones."
            block("zones", message, f"Give each of them a different {ZONE} label.")
    return found


def joining(nodes: Sequence[Json], witness: str) -> list[Json]:
    """The witness's partners that Harvester is promoting, or will once the witness is eligible too.

    It promotes nobody until three nodes are members or eligible, so a fresh site has only one member.
    """

    def rank(node: Json) -> tuple[bool, bool, str]:
        """The witness may not have its label yet."""
        return (True, False, "") if name_of(node) == witness else _rank(node)

    placed = [node for node in nodes if _is_management(node) or under_way(node)]
    coming = [n for n in placed if under_way(n) or (status_of(n) == "complete" and _awaits_vote(n, nodes))]
    eligible = [n for n in nodes if name_of(n) == witness or not (_ineligible(n) or WISH + "witness" in labels_of(n))]
    enough_zones = len(_zones(placed + eligible)) >= MANAGEMENT_NODES
    for node in sorted((node for node in eligible if node not in placed), key=rank):
        if len(placed) < MANAGEMENT_NODES and _zone_is_new(node, placed) and (enough_zones or not _zones(placed)):
            placed.append(node)
            coming.append(node)
    return [node for node in coming if name_of(node) != witness and WISH + "witness" not in labels_of(node)]


def _awaits_vote(node: Json, nodes: Sequence[Json]) -> bool:
    """A promotion is complete once the node has its labels, which is before its member votes."""
    vote = condition(node, "EtcdIsVoter")
    return vote.get("reason") == "MemberIsLearner" if vote else any(condition(n, "EtcdIsVoter") for n in nodes)


def _promoted_before(node: Json, placed: list[Json], rivals: list[Json]) -> list[Json]:
    ahead: list[Json] = []
    for rival in sorted(rivals, key=_rank):
        if _rank(rival) < _rank(node) and _zone_is_new(rival, placed + ahead):
            ahead.append(rival)
    return ahead


def _is_management(node: Json) -> bool:
    return has_label(node, ETCD_LABEL, *CONTROL_PLANE_LABELS)


def _ineligible(node: Json) -> str:
    conditions = dig(node, "status", "conditions", default=())
    raised = [item["type"] for item in conditions if item["type"] != "Ready" and item["status"] == "True"]
    causes = {
        f"lacks the label {MANAGED}": MANAGED not in labels_of(node),
        "is cordoned": dig(node, "spec", "unschedulable"),
        "is labelled as a worker": WISH + "worker" in labels_of(node),
        "is not Ready": not is_ready(node),
        f"has the condition {listing(raised)}": raised,
    }
    return " and ".join(cause for cause, holds in causes.items() if holds)


def _rank(node: Json) -> tuple[bool, bool, str]:
    labels = labels_of(node)
    return WISH + "management" not in labels, WISH + "witness" not in labels, node["metadata"]["creationTimestamp"]


def _zones(nodes: Sequence[Json]) -> set[str]:
    return {zone for node in nodes if (zone := labels_of(node).get(ZONE))}


def _zone_is_new(node: Json, members: Sequence[Json]) -> bool:
    return not _zones(members) or bool(_zones([node]) - _zones(members))
