"""Where a roll begins.

A drain sends its pods and VMs to the nodes that are done. So a workload moves twice only if its node goes before all
the others that could take it, and the roll begins where that costs least.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from ..observe.guests import Vmi
from ..observe.snapshot import Snapshot
from ..settings import Settings
from .placement import Placement
from .room_ahead import Load, Nodes, RoomAhead
from .steps import Action, Plan, Step


class _Cost(NamedTuple):
    """What is suffered a second time, the worst first."""

    outages: int = 0
    vm_moves: int = 0
    pod_moves: int = 0


# For the workloads that can live on the same nodes: what it costs if each of these nodes is the first of them to go.
_Pools = dict[Nodes, dict[str, _Cost]]


def cheapest_order(
    snapshot: Snapshot,
    plans: Mapping[str, Plan],
    tiers: Sequence[Sequence[str]],
    settings: Settings,
    returning: Collection[str],
) -> list[str]:
    """The tiers go one after the other. A node moves ahead within its own only to save an outage or a VM's move."""
    order: list[str] = []
    pools = _pools(snapshot, plans, settings, returning) if any(len(tier) > 1 for tier in tiers) else {}
    for tier in map(list, tiers):
        while tier and pools:
            tier.remove(name := _best_next(tier, pools))
            order.append(name)
            pools = {nodes: costs for nodes, costs in pools.items() if name not in nodes}
        order += tier
    return order


def _best_next(tier: list[str], pools: _Pools) -> str:
    firsts = {nodes: next((name for name in tier if name in nodes), "") for nodes in pools}

    def cost(name: str) -> _Cost:
        return _sum(costs.get(name if name in nodes else firsts[nodes], _Cost()) for nodes, costs in pools.items())

    best = min(tier, key=cost)
    return best if cost(best)[:2] < cost(tier[0])[:2] else tier[0]


def _pools(snapshot: Snapshot, plans: Mapping[str, Plan], settings: Settings, returning: Collection[str]) -> _Pools:
    moving = [
        (step, Load(name, step.mover))
        for name, plan in plans.items()
        for step in plan.steps
        if step.mover and step.leaves_for_another_node and not (step.action is Action.MIGRATE and settings.return_vms)
    ]
    room = RoomAhead(Placement(snapshot, (), returning), (), [load for _, load in moving], ())
    drained = frozenset(name for name, plan in plans.items() if not plan.in_service)
    pools: _Pools = defaultdict(dict)
    for step, load in moving:
        if room.reach(load.mover) <= drained:
            costs = pools[room.once_drained(load.mover)]
            costs[load.home] = _sum([costs.get(load.home, _Cost()), _cost_of(step)])
    return pools


def _cost_of(step: Step) -> _Cost:
    is_vm = isinstance(step.subject, Vmi)
    return _Cost(int(step.outage), int(is_vm), int(not is_vm))


def _sum(costs: Iterable[_Cost]) -> _Cost:
    return _Cost(*map(sum, zip(*costs, strict=True)))
