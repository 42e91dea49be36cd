"""A preview of many nodes: each one's plan, and an order in which they can go."""

from __future__ import annotations

from dataclasses import dataclass

from ..observe.snapshot import Snapshot
from ..records.finished import has_finished
from ..records.hold import held_by_another_change
from ..records.record import failure_of, record_of
from ..settings import Settings
from .other_tools import is_awaited, once_released
from .planner import plan_for
from .steps import Action, Plan

LARGEST_WAVE = 20
# A node that does not fit the last few waves that have room begins a new one, which keeps large clusters quick.
_WAVES_TRIED = 3


@dataclass(frozen=True, slots=True)
class Preview:
    plans: dict[str, Plan]
    waves: list[list[str]]
    finished: list[str]


def preview(snapshot: Snapshot, names: list[str], settings: Settings) -> Preview:
    """Each node is judged on the cluster as it is now. Admission judges again when its turn has come."""
    held = (node for node in snapshot.nodes.values() if node.hold and settings.wait_turn)
    awaited = {
        node.name for node in held if is_awaited(node, node.name in names and settings.for_node(node.name).recover)
    }
    snapshot = once_released(snapshot, awaited)
    nodes = snapshot.nodes
    begun = {n for n in names if nodes[n].in_maintenance or (nodes[n].hold and n not in awaited)}
    finished = [n for n in names if has_finished(nodes[n].raw, settings.for_node(n)) and not nodes[n].in_maintenance]
    # Begun and broken nodes go first, as the others may depend on their return.
    pending = sorted((n for n in names if n not in finished), key=lambda n: (n not in begun, nodes[n].ready))
    returning = awaited | {
        node.name
        for node in nodes.values()
        if settings.wait_turn and node.in_maintenance and node.name not in names and not failure_of(node.raw)
    }
    plans: dict[str, Plan] = {}
    waves: list[list[str]] = []
    settled = 0
    for name in pending:
        own = settings.for_node(name)
        plans[name] = plan_for(snapshot, [name], own, returning)
        record = record_of(nodes[name].raw)
        # Two changes take turns. Admission finds out whether the other's run still lives.
        if not (settings.wait_turn and record and record.holder):
            plans[name].blockers += held_by_another_change(name, record, settings)
        if plans[name].blockers:
            continue
        if name in begun or not nodes[name].ready:
            waves.append([name])
            settled = len(waves)
            if name in begun or own.recover:
                returning.add(name)
            continue
        roomy = [
            wave for wave in waves[settled:] if len(wave) < min(settings.max_unavailable or LARGEST_WAVE, LARGEST_WAVE)
        ]
        for wave in roomy[-_WAVES_TRIED:]:
            together = plan_for(snapshot, [*wave, name], own, returning)
            if not together.blockers and _harm(together) <= set().union(*(_harm(plans[n]) for n in (*wave, name))):
                wave.append(name)
                break
        else:
            waves.append([name])
    return Preview(plans, waves, finished)


def _harm(plan: Plan) -> set[tuple[str, Action]]:
    """Nodes go together only if that takes down nothing that would stay up if they went one by one."""
    return {(step.subject.uid, step.action) for step in plan.steps if step.outage}
