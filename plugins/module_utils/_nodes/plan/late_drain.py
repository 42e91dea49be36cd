"""What would happen if the nodes that stay in service were drained after all, as a package may yet ask for a reboot."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from ..._core.data import listing
from ..._core.errors import Finding
from ..observe.snapshot import Snapshot
from ..records.finished import REBOOT_IF_NEEDED
from ..settings import Settings
from .harm import Hit
from .planner import plan_for
from .roll import play
from .steps import Plan

LATE_DRAIN_BLOCKED, LATE_DRAIN_OUTAGE = "late_drain_blocked", "late_drain_outage"


def play_drains(
    snapshot: Snapshot, plans: Mapping[str, Plan], roll: list[list[str]], settings: Settings, returning: Collection[str]
) -> dict[str, Hit]:
    """As `play`, without the nodes that stay in service."""
    drained = {name: plan for name, plan in plans.items() if not plan.in_service}
    waves = [names for wave in roll if (names := [name for name in wave if name in drained])]
    return play(snapshot, drained, waves, settings, returning)


def foresee(
    snapshot: Snapshot,
    plans: Mapping[str, Plan],
    roll: list[list[str]],
    hits: Mapping[str, Hit],
    settings: Settings,
    returning: Collection[str],
) -> dict[str, Hit]:
    """The workloads that would suffer more than `hits` say. It adds its cautions to the plans."""
    late = {}
    for name, plan in plans.items():
        own = settings.for_node(name)
        if plan.in_service and REBOOT_IF_NEEDED in (own.work or ()):
            late[name] = plan_for(snapshot, [name], replace(own, in_service=False, per_node=[]), returning)
            risk = f"If {name} turns out to need a reboot, this blocks its drain."
            plan.cautions += [
                replace(one, code=LATE_DRAIN_BLOCKED, message=f"{risk} {one.message}") for one in late[name].blockers
            ]
    if not late:
        return {}
    worst = play_drains(snapshot, {**plans, **late}, roll, settings, returning)
    more = {name: hit for name, hit in worst.items() if _is_worse(hit, hits.get(name, Hit("")))}
    if more:
        message = f"If a package asks for a reboot, its drain may take down {listing(sorted(more))}."
        remedy = "An approved plan allows that too. To rule it out, set maintain_action to none."
        plans[next(iter(late))].cautions.append(Finding(LATE_DRAIN_OUTAGE, f"Node {listing(late)}", message, remedy))
    return more


def _is_worse(hit: Hit, planned: Hit) -> bool:
    return hit.outages > planned.outages or hit.shutdown > planned.shutdown
