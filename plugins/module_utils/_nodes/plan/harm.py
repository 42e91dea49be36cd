"""What a roll does to each workload, under names that outlast its pods, and whether that is what was approved."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..._core.data import Json, dig, listing
from ..._core.errors import Finding, MaintenanceError
from ..observe.guests import Vmi
from ..observe.model import Node, Pod
from ..observe.snapshot import Snapshot
from .steps import Action, Plan, Step

NOT_IN_PLAN = "not_in_plan"
PREVIEW_AGAIN = "Run the preview again, and have its plan approved."
_FORMAT = 1
# Any one of its oldest nodes tells a cluster from its clones.
_NODES_REMEMBERED = 3


@dataclass(frozen=True, slots=True)
class Hit:
    """The most that one workload suffers."""

    owner: str
    outages: int = 0
    moves: int = 0
    # It is stopped, and nothing starts it again.
    shutdown: bool = False
    # The node at which it has an outage wherever the scheduler puts it. Empty if there is none.
    certain_at: str = ""
    # Its pods come and go by themselves, as a Job's do, so a plan cannot be expected to know them.
    passing: bool = False

    def at_least(self, other: Hit) -> Hit:
        return replace(
            self,
            outages=max(self.outages, other.outages),
            moves=max(self.moves, other.moves),
            shutdown=self.shutdown or other.shutdown,
            certain_at=self.certain_at or other.certain_at,
            passing=self.passing and other.passing,
        )


def lasting_name(subject: Pod | Vmi, snapshot: Snapshot) -> str:
    if isinstance(subject, Vmi):
        return str(subject)
    job = snapshot.jobs.get(subject.workload)
    return (job and job.cron_job) or subject.maker


def is_passing(subject: Pod | Vmi) -> bool:
    if isinstance(subject, Vmi):
        return False
    return bool(subject.runs_to_an_end or subject.vmi_uid or subject.hotplug or subject.longhorn_manager)


def is_guarded(pod: Pod, snapshot: Snapshot) -> bool:
    """Whether a budget keeps one Ready pod of its workload, even while the others are starting."""
    pods = snapshot.live_pods_of[pod.workload]
    owed = max(0, snapshot.replicas.get(pod.workload, 0) - len(pods))
    for budget in snapshot.budgets_in[pod.namespace] if len(pods) + owed > 1 else ():
        if own := sum(map(budget.covers, pods)):
            covered = len(snapshot.covered_by(budget))
            if budget.required(covered + owed) > covered - own:
                return True
    return False


def outages_of(snapshot: Snapshot, plan: Plan, taking: Collection[str]) -> dict[str, Hit]:
    """What goes down when these nodes are taken now."""
    steps: dict[str, list[Step]] = defaultdict(list)
    for step in plan.steps:
        if step.outage and step.action is not Action.AWAIT and _takes_it_down(step, snapshot, plan, taking):
            steps[lasting_name(step.subject, snapshot)].append(step)
    return {
        name: Hit(
            found[0].answerable,
            outages=1,
            shutdown=any(step.for_good for step in found),
            certain_at=listing(taking),
            passing=all(is_passing(step.subject) and not step.for_good for step in found),
        )
        for name, found in steps.items()
    }


def restarts_of(snapshot: Snapshot, plans: Iterable[Plan]) -> Iterator[tuple[str, Hit]]:
    """One outage for each node that takes pods of a workload down with it."""
    for plan in plans:
        steps = {lasting_name(s.subject, snapshot): s for s in plan.steps if s.kept and s.outage}
        for name, step in steps.items():
            yield name, Hit(step.answerable, outages=1, passing=is_passing(step.subject))


def _takes_it_down(step: Step, snapshot: Snapshot, plan: Plan, taking: Collection[str]) -> bool:
    pod = step.subject
    if isinstance(pod, Vmi) or step.for_good or step.kept:
        return True
    if pod.deleting or not (pod.ready or plan.in_place):
        return False
    elsewhere = any(sibling.node not in taking for sibling in snapshot.siblings[pod.workload])
    return not elsewhere and (step.action is Action.STAY or not is_guarded(pod, snapshot))


def harm_of(
    snapshot: Snapshot, waves: list[list[str]], hits: Mapping[str, Hit], if_rebooted: Mapping[str, Hit]
) -> Json:
    """What a plan keeps. The network adds the names of the circuits that it disables, by id."""
    oldest = sorted(snapshot.nodes.values(), key=lambda node: node.raw["metadata"].get("creationTimestamp", ""))
    return {
        "format": _FORMAT,
        "cluster": [_fingerprint(snapshot, node) for node in oldest[:_NODES_REMEMBERED]],
        "waves": waves,
        "workloads": _rows(hits),
        "if_rebooted": _rows(if_rebooted),
        "disabled_circuits": {},
    }


def _rows(hits: Mapping[str, Hit]) -> Json:
    shown = ("owner", "outages", "moves", "shutdown")
    return {name: {key: getattr(hits[name], key) for key in shown} for name in sorted(hits)}


def checked_harm(harm: Any, where: str = "approved") -> Json:
    def each(items: Any, kind: type) -> bool:
        return isinstance(items, list) and all(isinstance(item, kind) for item in items)

    if isinstance(version := dig(harm, "format"), int) and version > _FORMAT:
        raise MaintenanceError(f"{where} was made by a newer release. Upgrade edgeops.maintenance.")
    if not (
        version == _FORMAT
        and each(harm.get("cluster"), str)
        and each(harm.get("waves"), list)
        and all(each(wave, str) for wave in harm["waves"])
        and isinstance(harm.get("disabled_circuits"), dict)
        and each(tables := [harm.get("workloads"), harm.get("if_rebooted", {})], dict)
        and each([dig(hit, "outages") for table in tables for hit in table.values()], int)
    ):
        raise MaintenanceError(f"{where} is not in the form that a preview writes. Run the preview again.")
    return dict(harm)


def unplanned_nodes(approved: Json, snapshot: Snapshot, names: Iterable[str]) -> list[Finding]:
    known = approved["cluster"]
    if known and snapshot.nodes and not any(_fingerprint(snapshot, n) in known for n in snapshot.nodes.values()):
        remedy = "Check maintain_kubeconfig and maintain_context, or preview this cluster and have its plan approved."
        return [Finding(NOT_IN_PLAN, "The cluster", "The approved plan was made for another cluster.", remedy)]
    planned = {name for wave in approved["waves"] for name in wave}
    message = "The approved plan does not take it out of service."
    return [Finding(NOT_IN_PLAN, f"Node {name}", message, PREVIEW_AGAIN) for name in names if name not in planned]


def unplanned_harm(approved: Json, hits: Mapping[str, Hit], counted: bool = False) -> list[Finding]:
    """With `counted`, what may happen is held against the plan's numbers. Otherwise only what is certain counts."""
    blockers, allowed = [], approved["workloads"] | approved.get("if_rebooted", {})
    for name, hit in hits.items():
        shown = allowed.get(name, {"outages": 0})
        if hit.passing or not (counted or hit.certain_at):
            continue
        would = f"Draining {hit.certain_at} would" if hit.certain_at else "The maintenance may"
        if hit.shutdown and not shown.get("shutdown"):
            message = f"{would} stop it permanently, and the approved plan does not show that."
        elif hit.outages and not shown["outages"]:
            message = f"{would} cause an outage of it, and the approved plan shows none."
        elif counted and hit.outages > shown["outages"]:
            message = f"It may have {hit.outages} outages, and the approved plan shows at most {shown['outages']}."
        else:
            continue
        remedy = "Undo what has changed since the preview, or run the preview again and have its plan approved."
        blockers.append(Finding(NOT_IN_PLAN, name, message, f"{remedy} You cannot override a plan with force."))
    return blockers


def unplanned_circuits(approved: Json, circuits: Mapping[str, str]) -> list[Finding]:
    message = "The window would disable it, and the approved plan does not show that."
    new = (name for key, name in circuits.items() if key not in approved["disabled_circuits"])
    return [Finding(NOT_IN_PLAN, f"Circuit {name}", message, PREVIEW_AGAIN) for name in new]


def _fingerprint(snapshot: Snapshot, node: Node) -> str:
    """The machine's own id outlasts a Node that is made again."""
    machine = dig(node.raw, "status", "nodeInfo", "systemUUID") or node.raw["metadata"].get("uid")
    return hashlib.sha256(f"{snapshot.uid} {node.name} {machine}".encode()).hexdigest()[:12]
