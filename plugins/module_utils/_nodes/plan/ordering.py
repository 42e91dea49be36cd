"""Where room is tight, an order of evictions that takes the luck out of scheduling.

A pod that is sure of room whatever the others do can go last. With it out of the way others may become sure, and so on.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from .capacity import Contest
from .packing import can_all_be_placed
from .placement import Mover, Placement


@dataclass(frozen=True, slots=True)
class Order:
    # A higher turn goes earlier, and its replacements have their nodes before the next begins. The rest have turn 0.
    turns: dict[Mover, int] = field(default_factory=dict)
    # They can all be placed, but the scheduler may choose nodes that leave one out.
    lucky: Collection[Mover] = ()


def order_for(placement: Placement, pods: Sequence[Mover], unsure: Collection[Mover], guests: Sequence[Mover]) -> Order:
    """`unsure` are the pods that need room and may lose it if all go at once. Any other that is unsure can do without.

    The answer is empty where no order helps. Guests move in their own time, so they are rivals in every turn.
    """
    needy = {pod for pod in unsure if any(not placement.standing_objection(pod, node) for node in placement.open)}
    turns: dict[Mover, int] = {}
    left, turn = list(pods), 0
    while needy:
        early = _with_anchors(placement, needy, left)
        if any(_is_in_the_way(placement, other, pod) for pod in early for other in pods):
            # Its replacement might have to wait for a pod of the same or a later turn to end.
            break
        if len(early) == len(left) and turn:
            break
        left, turn = early, turn + 1
        turns |= dict.fromkeys(left, turn)
        contest = Contest(placement, [*left, *guests])
        needy = {pod for pod in needy if not contest.is_sure(pod)}
    if needy and not can_all_be_placed(placement, [*_with_anchors(placement, needy, left), *guests]):
        return Order()
    return Order(turns, needy)


def _with_anchors(placement: Placement, needy: set[Mover], pods: Sequence[Mover]) -> list[Mover]:
    """A pod cannot go before those that its affinity asks for."""
    chosen = set(needy)
    followers = list(chosen)
    while followers:
        follower = followers.pop()
        anchors = [
            pod for pod in pods if follower.rules.near and pod not in chosen and placement.is_anchor(pod, follower)
        ]
        chosen.update(anchors)
        followers += anchors
    return [pod for pod in pods if pod in chosen]


def _is_in_the_way(placement: Placement, old: Mover, new: Mover) -> bool:
    """Whether `old`, while it is still on its node, keeps `new` off a node that would otherwise take it."""
    pairs = ((old, new), (new, old))
    keys = {term["topologyKey"] for a, b in pairs for term in a.rules.apart if placement.matches(term, a, b)}
    taken = (placement.snapshot.nodes[name].labels for name in placement.taking)
    domains = {(key, labels[key]) for labels in taken for key in keys if key in labels}
    shut = (node for node in placement.open if not domains.isdisjoint(node.labels.items()))
    return bool(domains) and any(not placement.standing_objection(new, node) for node in shut)
