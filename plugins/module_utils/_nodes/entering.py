"""Taking a node into maintenance: its admission, and its drain."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import NODE
from .._clients.kube.marks import HARVESTER_STATUS
from .._core.data import Json, listing
from .._core.errors import Cancelled, Finding, MaintenanceError, Refused, TimedOut
from .._core.run import Run
from .act.admission import admit
from .act.carried import Carried, with_carried
from .act.drain import drain
from .act.failures import Failures
from .act.harvester import hand_over
from .act.outages import Outages
from .act.replacements import await_placed
from .act.starting import start, stopped_for
from .act.steering import steer
from .act.volumes import await_unmounted
from .observe.snapshot import observe
from .plan.planner import plan_for
from .plan.steps import Action, Plan, Step
from .records import hold
from .records.finished import WORK, has_finished
from .records.hold import held_by_another_change
from .records.record import (
    Record,
    amend,
    deleted,
    existing_node,
    held_record,
    record_of,
    stored,
)
from .records.record_copy import with_record_back
from .settings import Settings

_TIME_TO_RESTART = 30


def enter(cluster: Cluster, name: str, settings: Settings, run: Run) -> Json:
    run.result |= {"workloads": [], "done": [], "paused": ""}
    node = with_record_back(cluster, existing_node(cluster, name))
    admitted: tuple[Plan, Record] | str = "overtaken"
    while admitted == "overtaken":
        patience = settings.turn_timeout if settings.wait_turn else 0
        if run.holder and not run.check_mode and record_of(node):
            if not hold.take(cluster, name, settings, patience):
                return {"status": "waiting"}
            node = existing_node(cluster, name)
        if settings.id:
            record = record_of(node)
            if record and record.parked:
                return _stays_parked(name, record, settings, run)
            if record is None and has_finished(node, settings):
                return {"status": "finished"}
            ours = record and (run.check_mode or run.holder in ("", record.holder))
            if record and ours and WORK in record.done and not held_by_another_change(name, record, settings):
                return {"status": "leaving", "done": record.done}
        admitted = admit(cluster, name, settings, run)
        if admitted == "overtaken":
            node = existing_node(cluster, name)
    if isinstance(admitted, str):
        if admitted == "deferred":
            run.note(f"Node {name}", "was not begun", "its work would not fit the time left", "deferred")
        return {"status": admitted}
    plan, record = admitted
    if record.in_service:
        return {"status": "serving", "done": record.done}
    placed = Carried.of(record.carried).placed if record.phase == "draining" and not run.check_mode else {}
    with hold.watched(cluster, name):
        # Before the drain too, as a run that was stopped may have left a pod Pending.
        await_placed(cluster, name, placed, settings)
        steer(cluster, name, plan, settings.later)
        outages, emptied = Outages(cluster, record, plan, settings), False
        steps: dict[str, Step] = {}
        try:
            with _restarting_on_failure(cluster, name, steps), outages.watched():
                rebinding = _empty(cluster, name, plan, record, settings, steps)
                emptied = True
                await_placed(cluster, name, placed, settings)
        finally:
            run.result["workloads"] = outages.rows(list(steps.values()), emptied)
    if not record.in_place:
        _restart_elsewhere(cluster, name, f"node {name} is empty", until_running=True)
    if record.phase != "drained":
        last_seen = None if record.in_place or run.check_mode else await_unmounted(cluster, name)
        what = "is ready for the work" if record.in_place else "is empty"
        mark = partial(_mark_drained, cluster, name, rebinding, last_seen)
        run.do(f"Node {name}", what, "no workload is left to move or stop", mark)
    return {"status": "drained", "done": record.done}


def _stays_parked(name: str, record: Record, settings: Settings, run: Run) -> Json:
    if blockers := held_by_another_change(name, record, settings):
        raise Refused(f"take node {name} into maintenance", blockers)
    if missing := [step for step in settings.work or () if step not in record.done]:
        message = f"It is parked, so these steps were not done: {listing(missing)}."
        remedy = f"Run the restore playbook with maintain_id={record.id}, and then run this again."
        run.warn(Finding("parked_unfinished", f"Node {name}", message, remedy))
    return {"status": "parked", "parked": record.parked, "id": record.id, "done": record.done}


def _empty(
    cluster: Cluster, name: str, plan: Plan, record: Record, settings: Settings, steps: dict[str, Step]
) -> set[str]:
    """Plans again for whatever has arrived since, and for what Harvester's own drain leaves out.

    The answer is the controllers whose pods may come back. `steps` gathers each workload's first step, by its uid.
    """
    run = cluster.run
    rebinding: set[str] = set()
    through_harvester = record.driver == "harvester" and plan.driver == "harvester" and record.phase != "drained"
    while True:
        try:
            empty = drain(cluster, name, plan, settings, run, evict=run.check_mode or not through_harvester)
        finally:
            steps |= {step.subject.uid: steps.get(step.subject.uid, step) for step in plan.steps}
        rebinding |= plan.rebinding()
        if empty and through_harvester:
            hand_over(cluster, name, settings.force, plan.detaching, run)
            empty, through_harvester = run.check_mode, False
        if empty:
            return rebinding
        if run.remaining() <= 0:
            raise TimedOut(f"New workloads kept arriving on node {name}. Find what puts them there despite the cordon.")
        snapshot = observe(cluster, [name], settings)
        plan = plan_for(snapshot, [name], settings)
        run.caution(*plan.cautions)
        if plan.blockers:
            raise Refused(f"finish draining node {name}", plan.blockers)
        amend(cluster, name, partial(with_carried, snapshot, name, plan, settings))


def _restart_elsewhere(cluster: Cluster, name: str, why: str, until_running: bool) -> None:
    failures = Failures()
    stopped = stopped_for(cluster, name, ours_only=True, failures=failures)
    waiting = [item for item in stopped if item.record.action == Action.RESTART_ELSEWHERE]
    start(cluster, waiting, why, until_running, failures)
    failures.raise_any()


@contextlib.contextmanager
def _restarting_on_failure(cluster: Cluster, name: str, steps: dict[str, Step]) -> Iterator[None]:
    """The VMs that were stopped to restart elsewhere do not stay off for another workload that fails the drain."""
    run = cluster.run
    try:
        yield
    except Cancelled:
        raise
    except MaintenanceError:
        if not run.check_mode and any(step.action is Action.RESTART_ELSEWHERE for step in steps.values()):
            # The drain's own error is the one to report. A VM that stays off keeps its record for the next run.
            with contextlib.suppress(MaintenanceError), run.overtime(min(_TIME_TO_RESTART, max(5, run.timeout / 4))):
                _restart_elsewhere(cluster, name, f"the drain of {name} has failed", until_running=False)
        raise


def _mark_drained(cluster: Cluster, name: str, rebinding: set[str], last_seen: Json | None) -> None:
    def drained(node: Json) -> Json:
        if (record := held_record(node, cluster.run)) is None:
            raise Refused(f"finish draining node {name}", [_left_meanwhile(name)])
        status = {HARVESTER_STATUS: "completed"} if record.driver == "direct" and not record.in_place else {}
        record = replace(record, phase="drained", rebinding=sorted({*record.rebinding, *rebinding}))
        return {"metadata": {"annotations": {**stored(record), **status}}}

    if cluster.update(NODE, name, None, drained, last_seen) is None:
        raise deleted(name)


def _left_meanwhile(name: str) -> Finding:
    return Finding("left_meanwhile", f"Node {name}", "Another run took it out of maintenance.", "Run this one again.")
