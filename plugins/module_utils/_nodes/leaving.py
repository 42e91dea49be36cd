"""Giving a node back, when its work is done or its maintenance is undone."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from functools import partial

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import NODE, annotations_of, is_ready, labels_of, name_of
from .._clients.kube.marks import in_maintenance
from .._core.data import Json, dig, timestamp
from .._core.errors import Finding, Refused
from .._core.run import Run
from .act.admission import give_up_place, sweep_lease
from .act.agents import Agents
from .act.failures import Failures
from .act.migrations import cancel_migrations
from .act.recovery import await_recovery, await_reset_to_show, lifts_cordon, require_ready
from .act.returns import return_vms
from .act.starting import Start, start, stopped_for
from .act.steering import stop_steering
from .observe.model import DRAIN_TAINT, HOSTNAME
from .plan.steps import Action
from .records import hold
from .records.finished import PARK, WORK, stored_finished
from .records.hold import held_by_another_change
from .records.record import (
    Record,
    after_release,
    deleted,
    existing_node,
    finished_changes,
    held_record,
    parked_finding,
    record_of,
    released,
    stored,
)
from .records.record_copy import copy_of, drop_copy, with_record_back
from .settings import Settings


def leave(cluster: Cluster, name: str, settings: Settings, run: Run) -> Json:
    run.result["workloads"] = []
    if (node := cluster.get(NODE, name)) is None:
        return {"status": "untouched"} if settings.undo_drain else _leave_deleted(cluster, name, settings)
    node = with_record_back(cluster, node)
    if settings.undo_drain and not _can_undo_drain(record_of(node), run):
        return {"status": "untouched"}
    if not _ends_its_work(settings) and (record := record_of(node)):
        if settings.require_ready and not record.holder and not _is_anothers_parked(record, settings):
            # Before the takeover too, so that a refusal changes nothing.
            node = require_ready(cluster, node, record)
        if run.holder and not run.check_mode:
            if not hold.take(cluster, name, settings, patience=0, by_force=settings.force, unpark=True):
                return {"status": "held"}
            node = existing_node(cluster, name)
    record = record_of(node)
    if record and _is_anothers_parked(record, settings):
        if not run.holder:
            # A playbook says this in its summary.
            run.warn(parked_finding(name, record))
        return {"status": "parked", "parked": record.parked, "id": record.id}
    if record or _ends_its_work(settings):
        held_record(node, run)
    record = _record_to_undo(node, settings)
    failures = Failures()
    starts = stopped_for(cluster, name, settings.ours_only, failures)
    if settings.ours_only and not record and in_maintenance(node):
        return {"status": "untouched"}
    why = "its work is done" if settings.finished else "it was asked to leave maintenance"
    if settings.undo_drain:
        why, starts = "its drain has failed", [_despite_shutdown(item) for item in starts]
    sweep_lease(cluster)
    stop_steering(cluster, name, node)
    if record is None:
        _start_again(cluster, name, node, starts, failures)
        # A run may have been killed between taking kured's lock and writing its record.
        give_up_place(cluster, "")
        failures.raise_any()
        return {"status": "left" if starts else "untouched"}
    agents = Agents(cluster, name, record)
    opened = _open(cluster, node, record, agents, settings, why)
    if not record.in_service:
        cancel_migrations(cluster, name, failures, record.driver == "harvester", keep_returns=settings.return_vms)
    recovers = settings.wait_recovery and not run.check_mode
    with agents.or_cordoned_again() if recovers else contextlib.nullcontext():
        # On the only node, a VM has nothing to gain by waiting for an agent that it may not need.
        if recovers and opened and not record.in_place and not dig(opened, "spec", "unschedulable"):
            agents.await_all(opened)
        _start_again(cluster, name, opened, [] if record.had_status else starts, failures, record.in_place)
        if _ends_its_work(settings):
            # Undoing goes on, so that it always frees the site. The VM keeps its own record.
            failures.raise_any()
        if recovers:
            await_recovery(cluster, name, record, agents, settings)
    if settings.return_vms:
        with hold.watched(cluster, name):
            run.result["workloads"] += return_vms(cluster, name, record, settings)
    if settings.keep_place:
        return {"status": "leaving"}
    change = (settings.id or record.id) if settings.finished else ""
    forget = partial(_forget, cluster, name, change, settings)
    give_up_place(cluster, name, lambda: run.do(f"Node {name}", "left maintenance", why, forget))
    failures.raise_any()
    return {"status": "left"}


def _leave_deleted(cluster: Cluster, name: str, settings: Settings) -> Json:
    """Starts the VMs that waited for a Node that is gone, and stops counting it if it went during its reboot."""
    run, failures = cluster.run, Failures()
    rebooting = copy_of(cluster, name) is not None
    stop_steering(cluster, name, None)
    starts = stopped_for(cluster, name, settings.ours_only, failures)
    if not (starts or rebooting or run.changed):
        existing_node(cluster, name)
    if _ends_its_work(settings):
        raise deleted(name)
    sweep_lease(cluster)
    _start_again(cluster, name, None, starts, failures)
    if rebooting and settings.require_ready:
        failures.raise_any()
        message = "It was deleted during its reboot, and has not registered again, so its machine may still be down."
        remedy = "Power it on or repair it, and run this again. To give it up, set restore_force."
        raise Refused(f"give up node {name}", [Finding("not_ready", f"Node {name}", message, remedy)])
    if rebooting:
        run.do(f"Node {name}", "no longer counts as rebooting", "it was deleted", lambda: drop_copy(cluster, name))
    give_up_place(cluster, "")
    failures.raise_any()
    return {"status": "left"}


def _open(cluster: Cluster, node: Json, record: Record, agents: Agents, settings: Settings, why: str) -> Json | None:
    """Lifts our cordon once the node is fit for that. The answer is the Node, or None if it is gone."""
    name, run = name_of(node), cluster.run
    unproved = bool(record.reboot) and not record.reboot.get("proved")
    if unproved and not run.check_mode:
        await_reset_to_show(cluster, name, record, run)
    if unproved or settings.require_ready:
        node = existing_node(cluster, name)
    if settings.require_ready:
        node = require_ready(cluster, node, record)
    if lifts_cordon(node, record) and not run.check_mode:
        if settings.wait_recovery:
            agents.await_behind_cordon(node)
        else:
            agents.name_missing(node, patient=not settings.force)
    if unproved:
        drop_copy(cluster, name)
    return _release(cluster, node, record, why, run)


def _is_anothers_parked(record: Record, settings: Settings) -> bool:
    return bool(record.parked) and record.id != settings.id


def _ends_its_work(settings: Settings) -> bool:
    """As against undoing it, which any run may ask for."""
    return settings.finished or (settings.keep_place and not settings.undo_drain)


def _can_undo_drain(record: Record | None, run: Run) -> bool:
    """Until its node is empty, a host is what it was when it last served."""
    if record is None or record.holder != run.holder:
        return False
    is_idle = record.phase == "serving" and not (record.done or record.failure)
    return record.phase == "draining" or is_idle


def _despite_shutdown(item: Start) -> Start:
    if item.record.action != Action.SHUTDOWN:
        return item
    return replace(item, record=replace(item.record, action=Action.RESTART_AFTER))


def _record_to_undo(node: Json, settings: Settings) -> Record | None:
    """Ours, or unless `ours_only`, one made up for a maintenance that Harvester began."""
    record = record_of(node)
    if record and (blockers := held_by_another_change(name_of(node), record, settings)):
        raise Refused(f"take node {node['metadata']['name']} out of maintenance", blockers)
    record = record and after_release(record, node)
    if record and _ends_its_work(settings):
        finished_changes(node)
        record = replace(record, done=list(dict.fromkeys([*record.done, WORK])))
    if settings.ours_only or not in_maintenance(node) or (record and not record.had_status):
        return record
    record = record or Record(since=timestamp(), driver="harvester")
    offered = record.offered | {"taints": [key for key in record.offered.get("taints", ()) if key != DRAIN_TAINT]}
    return replace(record, had_status=False, was_cordoned=False, offered=offered)


def _release(cluster: Cluster, node: Json, record: Record, why: str, run: Run) -> Json | None:
    """One patch, as Harvester cordons the node again for as long as a request is on it."""
    name = node["metadata"]["name"]
    leaving = replace(record, phase="leaving", failure="", parked="", resumed=record.resumed or bool(record.parked))

    def patch(now: Json) -> Json | None:
        if record.holder:
            held_record(now, run)
        change = released(now, leaving)
        if (record_of(now) or Record()).parked:
            # Its work was over when it was parked.
            change["metadata"]["annotations"] |= stored_finished(now, record.id, _steps(record), by=record.by)
        taints = dig(now, "spec", "taints", default=[])
        ours = (
            record.driver == "harvester"
            and not record.had_status
            and DRAIN_TAINT not in record.offered.get("taints", ())
        )
        if ours and any(taint["key"] == DRAIN_TAINT for taint in taints):
            change.setdefault("spec", {})["taints"] = [taint for taint in taints if taint["key"] != DRAIN_TAINT] or None
        same = all(annotations_of(now).get(key) == value for key, value in change["metadata"]["annotations"].items())
        return None if same and "spec" not in change else change

    if (change := patch(node)) is None:
        return node
    what = "was uncordoned" if "unschedulable" in change.get("spec", {}) else "began to leave maintenance"
    written = run.do(f"Node {name}", what, why, lambda: cluster.update(NODE, name, None, patch, node))
    return node | {"spec": node["spec"] | change.get("spec", {})} if run.check_mode else written


def _start_again(
    cluster: Cluster, name: str, node: Json | None, starts: list[Start], failures: Failures, only_node: bool = False
) -> None:
    run = cluster.run
    usable = bool(node and is_ready(node) and not dig(node, "spec", "unschedulable"))
    home = labels_of(node).get(HOSTNAME) if node and usable else None
    for item in starts:
        if item.record.action == Action.RESTART_AFTER and not only_node:
            item.home = home
            if not home:
                message = f"Node {name} cannot take it now, so it starts wherever there is room."
                run.caution(
                    Finding("started_elsewhere", str(item), message, "Move it back when the node is in service.")
                )
    why = f"the maintenance of {name} is over"
    run.result["workloads"] = [
        {"kind": "VirtualMachine", "namespace": item.namespace, "name": item.name, "action": "start", "reason": why}
        for item in starts
        if item.record.action != Action.SHUTDOWN
    ]
    start(cluster, starts, why, usable, failures)


def _steps(record: Record) -> list[str]:
    return [step for step in record.done if step not in (WORK, PARK)]


def _forget(cluster: Cluster, name: str, finished: str, settings: Settings) -> None:
    def patch(node: Json) -> Json | None:
        # So it is when the reply to our own write was lost.
        if record_of(node) is None and (not finished or finished in finished_changes(node)):
            return None
        record = held_record(node, cluster.run) or Record()
        done = None if settings.work is None else _steps(record)
        remembered = stored_finished(node, finished, done, record.took(cluster.now()), record.by) if finished else {}
        return {"metadata": {"annotations": stored(None) | remembered}}

    cluster.update(NODE, name, None, patch)
