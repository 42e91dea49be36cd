"""Why a pod has no node or does not serve, and what a person can do about that."""

from __future__ import annotations

from dataclasses import dataclass

from ..._core.data import listing
from ..observe.model import Node, Pod
from ..observe.workloads import kind_of
from ..records.record import failure_of
from .last_serving import is_starting
from .placement import Mover, Placement
from .pod_rules import mover_of_pod


@dataclass(frozen=True, slots=True)
class Obstacle:
    cause: str
    # Empty if it can be expected to pass by itself.
    remedy: str = ""


def ways_to_place(mover: Mover, placement: Placement) -> str:
    """A sentence with only what can work. It is empty if the pod is tied to the nodes that are taken."""
    ways = [_reopening(node) for node in _closed_to(mover, placement)[:2]]
    objections = {
        n.name: placement.objection(mover, n) for n in placement.open if not placement.fixed_objection(mover, n)
    }
    if full := [name for name, why in objections.items() if not why or why.startswith("has no room")]:
        ways.append(f"make room on {listing(full, 3)}")
    elif objections:
        ways.append("loosen its rules for being near or apart from other pods")
    return _sentence(", or ".join(ways))


def why_unhealthy(pod: Pod, placement: Placement) -> Obstacle:
    """For a pod that is not Ready."""
    if (node := placement.snapshot.nodes.get(pod.node)) is None:
        return _why_pending(pod, placement)
    if pod.node in placement.returning or _is_at_work(node) or is_starting(pod, placement.snapshot):
        return Obstacle(f"{pod} is not Ready")
    if node.ready:
        return Obstacle(f"{pod} has not been Ready for over ten minutes", f"Repair {pod}.")
    # Kubernetes replaces a Deployment's pod on a dead node, and no other.
    is_replaced = kind_of(pod.workload) in ("Deployment", "ReplicaSet")
    return Obstacle(f"{pod} is on {node.name}, which is not Ready", "" if is_replaced else _sentence(_reopening(node)))


def why_no_successor(pod: Pod, placement: Placement) -> Obstacle | None:
    """For a pod that stays where it is. An operator hands no role to one on a node that takes no pods."""
    if why := placement.why_closed(pod.node):
        node = placement.snapshot.nodes[pod.node]
        return Obstacle(
            f"{pod} is on {node.name}, which {why}", "" if _is_at_work(node) else _sentence(_reopening(node))
        )
    return None if pod.ready else why_unhealthy(pod, placement)


def _why_pending(pod: Pod, placement: Placement) -> Obstacle:
    mover = mover_of_pod(pod)
    closed = _closed_to(mover, placement)
    if not pod.unschedulable or next(placement.destinations(mover), None) or any(map(_is_at_work, closed)):
        return Obstacle(f"{pod} is Pending")
    why = listing(f"{node.name} {placement.why_closed(node.name)}" for node in closed) or placement.explain(mover)
    return Obstacle(f"{pod} finds no node ({why})", ways_to_place(mover, placement) or f"Give {pod} a node.")


def _closed_to(mover: Mover, placement: Placement) -> list[Node]:
    """The nodes that take no pods, and could take this one otherwise."""
    closed = (node for node in placement.snapshot.nodes.values() if placement.why_closed(node.name))
    return [node for node in closed if not placement.fixed_objection(mover, node.reopened())]


def _is_at_work(node: Node) -> bool:
    return not failure_of(node.raw) if node.in_maintenance else node.hold is not None and not node.hold.failed


def _reopening(node: Node) -> str:
    return f"uncordon {node.name}" if node.ready and not node.out else f"bring {node.name} back into service"


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}." if text else ""
