"""Whether the scheduler could place all that moves, given a lucky order and lucky choices."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ..observe.model import Node
from .placement import Mover, Placement

# This many placements are tried before the answer is no.
_SEARCH_STEPS = 20_000
_MOST_MOVERS = 500


def can_all_be_placed(placement: Placement, movers: Sequence[Mover]) -> bool:
    return len(movers) <= _MOST_MOVERS and _Packing(placement, movers).search(0)


class _Packing:
    def __init__(self, placement: Placement, movers: Sequence[Mover]) -> None:
        self._placement = placement
        self._nodes = {
            m: [node for node in placement.open if not placement.standing_objection(m, node)] for m in movers
        }
        # The hardest first, but those that follow other pods last.
        self._movers = sorted(
            movers, key=lambda m: (bool(m.rules.near), len(self._nodes[m]), -m.requests.get("cpu", 0))
        )
        self._taken: dict[str, Counter[str]] = {node.name: Counter() for node in placement.open}
        self._placed: dict[Mover, Node] = {}
        self._any_apart = any(mover.rules.apart for mover in movers)
        self._steps = _SEARCH_STEPS

    def search(self, depth: int) -> bool:
        if depth == len(self._movers):
            return True
        # Only pod affinity makes the order matter.
        first = self._movers[depth]
        for mover in [m for m in self._movers if m not in self._placed] if first.rules.near else [first]:
            for node in self._nodes[mover]:
                self._steps -= 1
                if self._steps < 0:
                    return False
                if self._fits(mover, node) and self._is_apart(mover, node) and self._is_near(mover, node):
                    self._placed[mover] = node
                    self._taken[node.name].update(mover.requests)
                    if self.search(depth + 1):
                        return True
                    self._taken[node.name].subtract(mover.requests)
                    del self._placed[mover]
        return False

    def _fits(self, mover: Mover, node: Node) -> bool:
        taken = self._taken[node.name]
        return all(taken[name] + amount <= self._placement.free(node, name) for name, amount in mover.requests.items())

    def _is_apart(self, mover: Mover, node: Node) -> bool:
        return not self._any_apart or not any(
            _share(term["topologyKey"], node, there) and self._placement.matches(term, holder, subject)
            for other, there in self._placed.items()
            for holder, subject in ((mover, other), (other, mover))
            for term in holder.rules.apart
        )

    def _is_near(self, mover: Mover, node: Node) -> bool:
        if not mover.rules.near:
            return True
        placement, keys = self._placement, [term["topologyKey"] for term in mover.rules.near]
        moved = [there for other, there in self._placed.items() if placement.is_anchor(other, mover)]
        domains = placement.anchored(mover) | {
            (k, there.labels[k]) for there in moved for k in keys if k in there.labels
        }
        # The first of a group that wants only its own kind may go anywhere.
        return all((key, node.labels[key]) in domains for key in keys) if domains else placement.is_anchor(mover, mover)


def _share(key: str, one: Node, other: Node) -> bool:
    return key in one.labels and one.labels[key] == other.labels.get(key)
