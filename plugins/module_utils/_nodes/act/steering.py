"""Steering what leaves a node away from the nodes that are drained later, so that it need not move again.

Those nodes get a PreferNoSchedule taint that is named after the draining node. The scheduler still uses them where
nothing else fits. The draining node's record says that there may be such taints before the first is written.
"""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import NODE, name_of
from ..._clients.kube.transport import ApiError
from ..._core import records
from ..._core.data import Json, dig
from ..._core.errors import Finding
from ..observe.model import Node
from ..plan.room_rules import DESTINATIONS_SHOWN
from ..plan.steps import Plan
from ..records.record import amend, record_of

# Each costs two writes for each drain. Among more, the scheduler's own liking for empty nodes has to do.
MOST_TAINTED = 16
_PREFIX = records.PREFIX + "after-"
# Kubernetes allows 63 characters after the slash.
_LONGEST_NAME = 63 - len("after-")


def steer(cluster: Cluster, name: str, plan: Plan, later: Collection[str]) -> None:
    """`later` are the nodes that the run has yet to drain."""
    ahead = set(later) - {name}
    choices = [set(step.destinations) for step in plan.steps if step.leaves_for_another_node]
    is_cut_short = any(len(choice) == DESTINATIONS_SHOWN for choice in choices)
    if not (ahead and (is_cut_short or _to_shun(choices, ahead))):
        return
    nodes = {name_of(node): node for node in cluster.list(NODE)}
    if is_cut_short:
        choices.append({other for other, node in nodes.items() if _takes_workloads(Node.of(node))} - {name})
    shunned = sorted(_to_shun(choices, ahead) & nodes.keys())
    if not 0 < len(shunned) <= MOST_TAINTED:
        return
    if not cluster.run.check_mode:
        amend(cluster, name, lambda record: replace(record, steers=True), nodes.get(name))
    key = _key_of(name)
    for other in shunned:
        why = f"what leaves {name} would have to leave it again"
        if refusal := _write(cluster, nodes[other], partial(_with, key), f"was tainted with {key}", why):
            message = f"What leaves {name} may go there, and then moves again. {refusal}"
            remedy = f"To prevent that, let this account set taints whose keys begin with {_PREFIX}."
            cluster.run.caution(Finding("not_steered", NODE.label(other), message, remedy))


def stop_steering(cluster: Cluster, name: str, node: Json | None) -> None:
    """Removes the taints of this node's drain, and any whose drain is over. `node` is None if it was deleted."""
    if node and not (_our_keys(node) or _may_steer(node)):
        return
    nodes = list(cluster.list(NODE))
    needed = {_key_of(name_of(other)) for other in nodes if name_of(other) != name and _may_steer(other)}
    for other in nodes:
        for key in sorted(_our_keys(other) - needed):
            why = "the drain that set it is over"
            if refusal := _write(cluster, other, partial(_without, key), f"lost the taint {key}", why):
                message, remedy = f"It keeps the taint {key}. {refusal}", "Remove that with kubectl taint."
                cluster.run.caution(Finding("taint_left", NODE.label(name_of(other)), message, remedy))


def _to_shun(choices: list[set[str]], ahead: set[str]) -> set[str]:
    """The later nodes that something may go to, although it has a better choice."""
    return {name for choice in choices if not choice <= ahead for name in choice & ahead}


def _takes_workloads(node: Node) -> bool:
    return node.ready and not (node.cordoned or node.witness)


def _write(cluster: Cluster, node: Json, change: Callable[[Json], Json | None], what: str, why: str) -> ApiError | None:
    """The answer is the refusal, if there was one. A mere preference must not keep a node out of service."""
    name = name_of(node)
    try:
        if change(node):
            cluster.run.do(NODE.label(name), what, why, lambda: cluster.update(NODE, name, None, change, node))
    except ApiError as refusal:
        if refusal.passing:
            raise
        return refusal
    return None


def _may_steer(node: Json) -> bool:
    with contextlib.suppress(records.UnreadableRecord):
        record = record_of(node)
        return record is not None and record.steers
    return True


def _key_of(name: str) -> str:
    if len(name) > _LONGEST_NAME:
        name = name[: _LONGEST_NAME - 8] + hashlib.sha256(name.encode()).hexdigest()[:8]
    return _PREFIX + name


def _taints(node: Json) -> list[Json]:
    return list(dig(node, "spec", "taints", default=()))


def _our_keys(node: Json) -> set[str]:
    return {taint["key"] for taint in _taints(node) if taint["key"].startswith(_PREFIX)}


def _with(key: str, node: Json) -> Json | None:
    taint = {"key": key, "effect": "PreferNoSchedule"}
    return None if key in _our_keys(node) else {"spec": {"taints": [*_taints(node), taint]}}


def _without(key: str, node: Json) -> Json | None:
    kept = [taint for taint in _taints(node) if taint["key"] != key]
    return {"spec": {"taints": kept or None}} if key in _our_keys(node) else None
