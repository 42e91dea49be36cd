"""A preview of many nodes: each one's plan, and an order in which they can go."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import groupby

from ..._core.data import listing
from ..._core.errors import Finding
from ..observe.snapshot import Snapshot
from ..records.finished import PARK, has_finished
from ..records.hold import held_by_another_change
from ..records.parked import parked_blockers, parked_for
from ..records.record import failure_of, record_of
from ..settings import Settings
from .first_node import cheapest_order
from .harm import Hit, checked_harm, unplanned_harm, unplanned_nodes
from .late_drain import foresee, play_drains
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
    # The waves with the blocked nodes too, each by itself, and the most that they do to each workload.
    roll: list[list[str]]
    hits: dict[str, Hit]
    # Those that suffer more if the nodes that stay in service need a reboot after all.
    if_rebooted: dict[str, Hit]
    # What goes beyond the approved plan.
    drift: list[Finding]


def preview(snapshot: Snapshot, names: list[str], settings: Settings) -> Preview:
    """Each node's plan is for the cluster as it is now. Admission judges again when its turn has come."""
    approved = None if settings.approved is None else checked_harm(settings.approved)
    settings = replace(settings, approved=None)
    held = (node for node in snapshot.nodes.values() if node.hold and settings.wait_turn)
    awaited = {
        node.name for node in held if is_awaited(node, node.name in names and settings.for_node(node.name).recover)
    }
    snapshot = once_released(snapshot, awaited)
    nodes = snapshot.nodes
    begun = {n for n in names if nodes[n].in_maintenance or (nodes[n].hold and n not in awaited)}
    finished = [n for n in names if has_finished(nodes[n].raw, settings.for_node(n)) and not nodes[n].in_maintenance]
    finished += [n for n in names if parked_for(nodes[n].raw, settings)]
    begun -= set(finished)
    ordered, planned = _places(settings.order), _places(approved["waves"] if approved else [])
    # Begun and broken nodes go first, as the others may depend on their return. A plan holds for its own order.
    rank = {n: (n not in begun, ordered.get(n, math.inf), nodes[n].ready, planned.get(n, math.inf)) for n in names}
    pending = sorted((n for n in names if n not in finished), key=rank.__getitem__)
    returning = awaited | {
        node.name
        for node in nodes.values()
        if settings.wait_turn and node.in_maintenance and node.name not in names and not failure_of(node.raw)
    }
    plans: dict[str, Plan] = {}
    waves: list[list[str]] = []
    blocked: list[list[str]] = []
    out = [node.name for node in nodes.values() if node.in_maintenance]
    back_before: dict[str, frozenset[str]] = {}
    for name in pending:
        own, back_before[name] = settings.for_node(name), frozenset(returning)
        plans[name] = plan_for(snapshot, [name], own, returning)
        record = record_of(nodes[name].raw)
        # Two changes take turns. Admission finds out whether the other's run still lives.
        if not (settings.wait_turn and record and record.holder):
            plans[name].blockers += held_by_another_change(name, record, settings)
        if plans[name].blockers:
            plans[name].blockers += parked_blockers((nodes[n].raw for n in out), [name])
            blocked.append([name])
        elif name in begun or (own.recover and not nodes[name].ready):
            returning.add(name)
    # A parked node takes nothing back.
    if not (approved or blocked or any(PARK in (settings.for_node(name).work or ()) for name in pending)):
        # Those that cannot be drained in the usual way keep their places, each as a tier of its own.
        tiers = groupby(pending, key=lambda n: n if n in begun or not nodes[n].ready else rank[n])
        pending = cheapest_order(snapshot, plans, [list(tier) for _, tier in tiers], settings, returning)
    settled = 0
    for name in (name for name in pending if not plans[name].blockers):
        if waves and rank[name] != rank[waves[-1][0]]:
            settled = len(waves)
        if name in begun or not nodes[name].ready:
            waves.append([name])
            settled = len(waves)
            continue
        roomy = [
            wave for wave in waves[settled:] if len(wave) < min(settings.max_unavailable or LARGEST_WAVE, LARGEST_WAVE)
        ]
        for wave in roomy[-_WAVES_TRIED:]:
            together = plan_for(snapshot, [*wave, name], settings.for_node(name), back_before[name])
            if not together.blockers and _harm(together) <= set().union(*(_harm(plans[n]) for n in (*wave, name))):
                wave.append(name)
                break
        else:
            waves.append([name])
    if stuck := _behind_parked_nodes(snapshot, waves, plans, settings, returning):
        waves, blocked = waves[:-stuck], [*waves[-stuck:], *blocked]
    roll = sorted([*waves, *blocked], key=lambda wave: rank[wave[0]])
    hits, drift = play_drains(snapshot, plans, roll, settings, returning), []
    if_rebooted = foresee(snapshot, plans, roll, hits, settings, returning)
    if approved:
        # A part of the roll, such as its rest or a slice, has another order, and cannot count on the other nodes.
        whole = not begun and sorted(pending) == sorted(name for wave in approved["waves"] for name in wave)
        drift = unplanned_nodes(approved, snapshot, pending) or unplanned_harm(approved, hits, counted=whole)
    return Preview(plans, waves, finished, roll, hits, if_rebooted, drift)


def _behind_parked_nodes(
    snapshot: Snapshot, waves: list[list[str]], plans: dict[str, Plan], settings: Settings, returning: set[str]
) -> int:
    """Blocks the first wave that cannot go while this change's earlier nodes stay parked. Says how many are left."""
    parked: list[str] = []
    for index, wave in enumerate(waves):
        together = [*parked, *wave]
        if parked and (found := plan_for(snapshot, together, settings.for_node(wave[0]), returning).blockers):
            message = f"It cannot be out of service while {listing(parked)} stays parked. {found[0].message}"
            remedy = "Choose fewer nodes to park with maintain_hosts, or raise max_unavailable."
            plans[wave[0]].block("parked", f"Node {listing(wave)}", message, remedy)
            return len(waves) - index
        parked += [name for name in wave if PARK in (settings.for_node(name).work or ())]
    return 0


def _places(lists: list[list[str]]) -> dict[str, int]:
    return {name: index for index, names in enumerate(lists) for name in names}


def _harm(plan: Plan) -> set[tuple[str, Action]]:
    """Nodes go together only if that takes down nothing that would stay up if they went one by one."""
    return {(step.subject.uid, step.action) for step in plan.steps if step.outage}
