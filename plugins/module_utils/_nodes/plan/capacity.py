"""Whether workloads that move together will all find room.

That some packing exists is not enough: the scheduler places pods one by one, in an order and on nodes of its own
choosing. A workload is sure of room only if the others could not fill every node that is open to it.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from ..observe.model import Node
from ..observe.requests import Amounts
from .placement import Mover, Placement

NOT_MODELLED = (
    "topology spread constraints, but for one pod's over hostnames",
    "priority and preemption",
    "limits on attached volumes",
    "dynamic resource claims",
    "resource quotas and admission webhooks",
    "schedulers other than the default one",
)
# Where the quick bounds cannot tell, this many partial placements are tried before the answer is no.
_SEARCH_STEPS = 20_000
_MOST_RIVALS_SEARCHED = 24


class Contest:
    def __init__(self, placement: Placement, movers: Sequence[Mover]) -> None:
        self._placement = placement
        self._movers = movers
        self._repellers = [mover for mover in movers if mover.rules.apart]
        self._open_to: dict[Mover, set[str]] = {}
        self._steps = _SEARCH_STEPS

    def is_sure(self, mover: Mover) -> bool:
        if next(self._placement.destinations(mover), None) is None:
            return False
        clashes = self._clashes(mover)
        follows = bool(mover.rules.near) and not self._placement.anchored(mover)
        if follows:
            return self._meets_its_anchor(mover, clashes)
        nodes = []
        for node in self._placement.destinations(mover):
            if not clashes and all(self._placement.free(node, name) >= self._total[name] for name in mover.requests):
                return True
            nodes.append(node)
        return self._cannot_be_shut_out(mover, nodes, clashes)

    def unmodelled(self, mover: Mover) -> list[str]:
        others = ((rule, other) for rule in mover.rules.spread for other in self._movers if other is not mover)
        shared = any(self._placement.spreads_with(rule, mover, other) for rule, other in others)
        return [*mover.rules.unmodelled, *(["a topology spread constraint over several pods that move"] * shared)]

    @cached_property
    def _total(self) -> Counter[str]:
        total: Counter[str] = Counter()
        for mover in self._movers:
            total.update(mover.requests)
        return total

    def _reach(self, mover: Mover) -> set[str]:
        """Where it may turn up. Pod affinity is left out, as the pods that move can change what it allows."""
        if mover not in self._open_to:
            placement = self._placement
            self._open_to[mover] = {
                node.name
                for node in placement.open
                if not placement.fixed_objection(mover, node)
                and all(amount <= placement.free(node, name) for name, amount in mover.requests.items())
            }
        return self._open_to[mover]

    def _clashes(self, mover: Mover) -> dict[Mover, set[str]]:
        """The other movers that it cannot share a domain with, and the topology keys of those domains."""
        clashes = {}
        for other in self._movers if mover.rules.apart else self._repellers:
            pairs = ((mover, other), (other, mover)) if other is not mover else ()
            keys = {t["topologyKey"] for a, b in pairs for t in a.rules.apart if self._placement.matches(t, a, b)}
            if keys:
                clashes[other] = keys
        return clashes

    def _meets_its_anchor(self, mover: Mover, clashes: dict[Mover, set[str]]) -> bool:
        """The pods that it must be near move too, so it needs room wherever they may go."""
        anchors = [other for other in self._movers if self._placement.is_anchor(other, mover)]
        nodes = list(self._placement.destinations(mover))
        if anchors == [mover]:
            return self._cannot_be_shut_out(mover, nodes, clashes)
        leads = any(not other.rules.near or self._placement.is_anchor(other, other) for other in anchors)
        roomy = {node.name for node in nodes if self._cannot_be_shut_out(mover, [node], clashes)}
        return leads and bool(roomy) and all(self._reach(other) <= roomy for other in anchors)

    def _cannot_be_shut_out(self, mover: Mover, nodes: list[Node], clashes: dict[Mover, set[str]]) -> bool:
        if not nodes:
            return False
        names = {node.name for node in nodes}
        rivals = [o for o in self._movers if o is not mover and (o in clashes or self._reach(o) & names)]
        # A node is shut once the rivals on it take more than this of any one resource.
        slack = [{r: self._placement.free(node, r) - amount for r, amount in mover.requests.items()} for node in nodes]
        repelled = sum(_widest_domain(nodes, keys) for keys in clashes.values())
        if not clashes and any(
            self._too_big_to_fill(node, spare, rivals) for node, spare in zip(nodes, slack, strict=True)
        ):
            return True
        filled = (most_filled(slack, sum(o.requests.get(r, 0) for o in rivals), r) for r in mover.requests)
        if repelled + sum(filled) < len(nodes):
            return True
        if sum(sorted(_fewest_to_fill(spare, rivals) for spare in slack)[: max(0, len(nodes) - repelled)]) > len(
            rivals
        ):
            return True
        return len(rivals) <= _MOST_RIVALS_SEARCHED and not self._may_shut_all(nodes, slack, rivals, clashes)

    def _too_big_to_fill(self, node: Node, slack: Amounts, rivals: list[Mover]) -> bool:
        coming = [rival for rival in rivals if node.name in self._reach(rival)]
        return all(sum(rival.requests.get(name, 0) for rival in coming) <= spare for name, spare in slack.items())

    def _may_shut_all(
        self, nodes: list[Node], slack: list[Amounts], rivals: list[Mover], clashes: dict[Mover, set[str]]
    ) -> bool:
        """Searches for a placement of the rivals that leaves no node. True, too, when the search runs out of steps."""
        placement = self._placement
        spare = {node.name: dict(amounts) for node, amounts in zip(nodes, slack, strict=True)}
        taken: dict[str, Counter[str]] = {node.name: Counter() for node in placement.open}

        def search(index: int, left: list[Node]) -> bool:
            self._steps -= 1
            if not left or self._steps <= 0:
                return True
            if index == len(rivals):
                return False
            rival = rivals[index]
            for node in placement.open if rival in clashes else left:
                load = taken[node.name]
                fits = all(load[r] + amount <= placement.free(node, r) for r, amount in rival.requests.items())
                if fits and node.name in self._reach(rival):
                    load.update(rival.requests)
                    domains = {(key, node.labels[key]) for key in clashes.get(rival, ()) if key in node.labels}
                    still_open = [
                        other
                        for other in left
                        if domains.isdisjoint(other.labels.items())
                        and all(taken[other.name][r] <= amount for r, amount in spare[other.name].items())
                    ]
                    shut = search(index + 1, still_open)
                    load.subtract(rival.requests)
                    if shut:
                        return True
            return search(index + 1, left)

        return search(0, nodes)


def _widest_domain(nodes: list[Node], keys: set[str]) -> int:
    """The most nodes that one pod can close by anti-affinity over these topology keys."""
    return sum(max(Counter(n.labels[key] for n in nodes if key in n.labels).values(), default=0) for key in keys)


def most_filled(slack: list[Amounts], total: int, resource: str) -> int:
    """The most nodes that so much of one resource could fill."""
    filled = 0
    for spare in sorted(amounts[resource] for amounts in slack):
        total -= spare + 1
        if total < 0:
            break
        filled += 1
    return filled


def _fewest_to_fill(slack: Amounts, rivals: list[Mover]) -> float:
    fewest = math.inf
    for resource, spare in slack.items():
        for count, amount in enumerate(sorted((r.requests.get(resource, 0) for r in rivals), reverse=True), 1):
            if (spare := spare - amount) < 0:
                fewest = min(fewest, count)
                break
    return fewest
