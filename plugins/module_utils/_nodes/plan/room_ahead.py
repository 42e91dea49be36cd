"""Where a workload can turn up during a roll, and when it is sure of room, whatever the scheduler has done by then.

Until a node is drained, pods only arrive on it. So what does not fit there now cannot get there before its turn.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from ..._core.data import Json
from ..observe.model import HOSTNAME, Pod
from ..observe.requests import Amounts
from .capacity import most_filled
from .placement import Mover, Placement

Nodes = frozenset[str]


@dataclass(frozen=True, slots=True)
class Load:
    """A pod or a VM that the roll may move."""

    # Empty if it has no node yet.
    home: str
    mover: Mover
    # It is on its node again when that has come back.
    returns: bool = False


class RoomAhead:
    def __init__(
        self, placement: Placement, waves: Sequence[Sequence[str]], loads: Sequence[Load], no_refuge: Collection[str]
    ) -> None:
        """The nodes of `no_refuge` cannot be counted on to come back empty."""
        self._placement = placement
        self._open = {node.name: node for node in placement.open}
        self._waves = waves
        self._no_refuge = no_refuge
        self._leaving: dict[str, Counter[str]] = defaultdict(Counter)
        self._returning: dict[str, Counter[str]] = defaultdict(Counter)
        self._total: Counter[str] = Counter()
        for load in loads:
            for amounts in (self._total, self._leaving[load.home], *[self._returning[load.home]] * load.returns):
                amounts.update(load.mover.requests)
        self._ending: dict[str, Counter[str]] = defaultdict(Counter)
        for pod in placement.snapshot.pods:
            if not pod.ended and (pod.deleting or (pod.runs_to_an_end and not pod.vmi_uid)):
                self._ending[pod.node].update(pod.requests)
        self._moving = self._most_that_leaves_each_wave()
        self._allowed: dict[str, Nodes] = {}
        self._fitting: dict[tuple[tuple[str, int], ...], Nodes] = {}
        self._once_drained: dict[tuple[Nodes, tuple[tuple[str, int], ...]], Nodes] = {}
        self._unfillable: dict[tuple[Nodes, tuple[tuple[str, int], ...]], int] = {}

    def reach(self, mover: Mover) -> Nodes:
        """The nodes that it can get to before they are drained."""
        return (self._allowed_for(mover) & self.fitting(mover.requests)) - self._repelled_from(mover)

    def once_drained(self, mover: Mover) -> Nodes:
        """The nodes that can take it when they have come back."""
        key = self._allowed_for(mover), tuple(sorted(mover.requests.items()))
        if key not in self._once_drained:
            roomy = (name for name in key[0] if all(amount <= self._room(name, r) for r, amount in key[1]))
            self._once_drained[key] = frozenset(roomy)
        return self._once_drained[key]

    def fitting(self, requests: Amounts) -> Nodes:
        key = tuple(sorted(requests.items()))
        if key not in self._fitting:
            self._fitting[key] = frozenset(name for name in self._open if self.fits(name, requests))
        return self._fitting[key]

    def fits(self, name: str, requests: Amounts) -> bool:
        node, free, ending = self._open.get(name), self._placement.free, self._ending[name]
        return node is not None and all(amount <= free(node, r) + ending[r] for r, amount in requests.items())

    def shuns_its_own(self, mover: Mover) -> bool:
        """Whether no two of its kind are scheduled on one node."""
        terms = (term for term in mover.rules.apart if self._placement.matches(term, mover, mover))
        return any(all(term["topologyKey"] in node.labels for node in self._open.values()) for term in terms)

    def unsure(self, mover: Mover, waves: Iterable[int]) -> set[int]:
        """Those of these waves in which it may find no room when it has to move."""
        terms = [(pod.rules, term) for pod, term in self._terms_about(mover)]
        terms += [(mover.rules, term) for term in (*mover.rules.apart, *mover.rules.near)]
        if any(term["topologyKey"] != HOSTNAME or term in rules.near for rules, term in terms):
            return set(waves)
        allowed, rivals = self._allowed_for(mover), self._rivals(mover)
        spare = 0 if mover.rules.spread else self._count_unfillable(allowed, mover.requests) - len(rivals)
        # A rival that stays on its node, or comes home to it, keeps that node shut after the drain too.
        shut = {pod.node for pod in rivals if pod.of_daemon_set or pod.mirror or self._returning[pod.node]}
        homeless = any(not pod.node for pod in rivals)

        def has_refuge(index: int) -> bool:
            refuge = self._refuge(index, mover)
            raced = homeless or (bool(rivals) and len(self._waves[index]) > 1)
            return bool(refuge) and not raced and allowed.issuperset(refuge) and shut.isdisjoint(refuge)

        return {index for index in waves if spare <= len(self._waves[index]) and not has_refuge(index)}

    def _refuge(self, index: int, mover: Mover) -> Sequence[str]:
        """The wave before, if whichever of its nodes comes back last has room for all that leaves this one.

        A VM needs only its own room: if others may take that, the drain is refused, and the VM runs on.
        """
        alone = mover.guest and len(self._waves[index]) == 1
        needed = mover.requests if alone else self._moving[index]
        before = self._waves[index - 1] if index else ()
        roomy = all(
            name in self._open
            and name not in self._no_refuge
            and self._room(name, r) - self._returning[name][r] - self._leaving[""][r] >= needed[r]
            for name in before
            for r in mover.requests
        )
        return before if roomy else ()

    def _count_unfillable(self, allowed: Nodes, requests: Amounts) -> int:
        """How many nodes keep room for it, however all else that moves is spread."""
        key = allowed, tuple(sorted(requests.items()))
        if key not in self._unfillable:
            slack = [{r: self._room(name, r) - amount for r, amount in requests.items()} for name in allowed]
            slack = [amounts for amounts in slack if min(amounts.values(), default=0) >= 0]
            filled = sum(most_filled(slack, self._total[r] - amount, r) for r, amount in requests.items())
            self._unfillable[key] = len(slack) - filled
        return self._unfillable[key]

    def _most_that_leaves_each_wave(self) -> list[Counter[str]]:
        so_far, most = Counter(self._leaving[""]), []
        for wave in self._waves:
            for name in wave:
                so_far.update(self._leaving[name])
            most.append(Counter({r: min(n, sum(self._held(name, r) for name in wave)) for r, n in so_far.items()}))
        return most

    def _held(self, name: str, resource: str) -> int:
        leaving = self._leaving[name][resource]
        return (
            max(leaving, self._room(name, resource) + self._ending[name][resource]) if name in self._open else leaving
        )

    def _room(self, name: str, resource: str) -> int:
        """With all gone that the roll may move."""
        return self._placement.free(self._open[name], resource) + self._leaving[name][resource]

    def _allowed_for(self, mover: Mover) -> Nodes:
        rules, claim_terms = mover.rules, self._placement.snapshot.claim_terms
        volumes = [terms for claim in mover.claims if (terms := claim_terms.get((mover.namespace, claim)))]
        key = repr((rules.node_selector, rules.node_terms, rules.tolerations, volumes, mover.guest))
        if key not in self._allowed:
            objects = self._placement.fixed_objection
            self._allowed[key] = frozenset(name for name, node in self._open.items() if not objects(mover, node))
        return self._allowed[key]

    def _repelled_from(self, mover: Mover) -> set[str]:
        """Only a pod on the node itself is sure to be there until the node is drained."""
        lasting = (pod for pod in self._rivals(mover) if not pod.deleting and (pod.vmi_uid or not pod.runs_to_an_end))
        return {pod.node for pod in lasting if pod.node in self._open and HOSTNAME in self._open[pod.node].labels}

    def _rivals(self, mover: Mover) -> list[Pod]:
        """The pods that it cannot share a node with."""
        snapshot, found = self._placement.snapshot, {}
        for pod, term in self._terms_about(mover):
            if term["topologyKey"] == HOSTNAME and term in pod.rules.apart:
                found[pod.uid] = pod
        for term in (term for term in mover.rules.apart if term["topologyKey"] == HOSTNAME):
            pods = snapshot.candidates_for(term.get("labelSelector"))
            found |= {pod.uid: pod for pod in pods if self._placement.matches(term, mover, pod)}
        return list(found.values())

    def _terms_about(self, mover: Mover) -> list[tuple[Pod, Json]]:
        """Other pods' affinity and anti-affinity."""
        candidates = self._placement.snapshot.terms_about(mover.labels)
        return [(pod, term) for pod, term in candidates if self._placement.matches(term, pod, mover)]
