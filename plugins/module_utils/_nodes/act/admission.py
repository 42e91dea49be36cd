"""Letting a node into maintenance: one decision at a time, under the Lease, recorded on the Node."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import NODE, annotations_of, name_of
from ..._clients.kube.lease import Lock
from ..._clients.kube.marks import HARVESTER_REQUEST, HARVESTER_STATUS, in_maintenance
from ..._clients.kube.watch import Watch
from ..._core.data import Json, dig, timestamp
from ..._core.errors import Refused, TimedOut
from ..._core.login import login
from ..._core.run import Run
from ..._quorum.kured import find_kured, giving_back
from ..._quorum.members import members_of
from ..._quorum.roster import held
from ..._quorum.signs import Signs, ToolHold, holds_of, observe_signs
from ..observe.model import Node
from ..observe.snapshot import Scope, Snapshot, observe
from ..plan.cluster_rules import turn_blockers
from ..plan.other_tools import is_awaited, once_released
from ..plan.planner import plan_for
from ..plan.steps import Plan
from ..records.finished import done_before, has_finished
from ..records.hold import held_by_another_change
from ..records.parked import parked_blockers
from ..records.pause import PauseWatch, pause_finding, pause_of
from ..records.record import (
    Record,
    after_release,
    deleted,
    failure_of,
    finished_changes,
    is_in_service,
    record_of,
    released,
    stored,
)
from ..records.record_copy import copies, known_nodes, with_deleted
from ..settings import LONGEST_ID, Settings
from . import kured_lock
from .agents import offered_by
from .carried import last_pod_blockers, with_carried
from .recovery import baseline_of

LEASE_NAME = "edgeops-maintenance"
# How often what has no watch is read while it holds a node: other tools' signs, and the copies of deleted Nodes.
_SIGNS_EVERY = 2.0

# A node's name; whether it is in maintenance, serves meanwhile, and has failed there; and another tool's hold on it.
_Absence = tuple[str, bool, bool, bool, ToolHold | None]


def admit(cluster: Cluster, name: str, settings: Settings, run: Run) -> tuple[Plan, Record] | str:
    """Or why not yet: "deferred" if `not_after` passed before its turn came, "waiting" if `turn_timeout` did.

    A paused site has no turns. "overtaken" if another run has begun or finished the node meanwhile.
    """
    queue = _Queue(cluster, name, settings) if settings.wait_turn and not run.check_mode else None
    while True:
        if queue:
            queue.await_turn()
            if queue.gave_up:
                run.result["paused"] = pause_of(cluster)
                return "waiting"
        snapshot = observe(cluster, [name], settings, Scope.DRAIN)
        node = snapshot.nodes[name]
        begun = record_of(node.raw)
        taken = begun and run.holder not in ("", begun.holder) and not run.check_mode
        if taken or (not begun and has_finished(node.raw, settings)):
            return "overtaken"
        if not begun and _too_late(settings):
            return "deferred"
        paused = "" if begun else pause_of(cluster)
        if paused and queue:
            queue.heed_pause()
            continue
        working = [other.name for other in snapshot.nodes.values() if other is not node and _at_work(other)]
        if awaited := is_awaited(node, settings.recover):
            working.append(name)
        returning = working if settings.wait_turn and run.check_mode else []
        plan = plan_for(once_released(snapshot, returning), [name], settings, returning)
        plan.blockers += held_by_another_change(name, begun, settings)
        # A node that is drained late has its turn, but waits for the drains that are under way like any other.
        is_new = not begun or (begun.in_service and not plan.in_service)
        if queue and is_new:
            plan.blockers += last_pod_blockers(snapshot, name, plan)
        ahead = [other for other in working if not (begun and is_in_service(snapshot.nodes[other].raw))]
        retried = not begun and any(_is_retried(snapshot.nodes[other]) for other in working)
        if queue and (retried or (plan.blockers and (awaited or (ahead and is_new)))):
            queue.stall(snapshot)
            continue
        if plan.blockers:
            plan.blockers += parked_blockers((other.raw for other in snapshot.nodes.values()), [name])
        if paused:
            (plan.cautions if settings.wait_turn else plan.blockers).append(pause_finding(paused))
        run.result["workloads"] = plan.rows()
        run.caution(*plan.cautions)
        if plan.blockers:
            raise Refused(f"take node {name} into maintenance", plan.blockers)
        if record := _record(cluster, snapshot, node, plan, settings, run):
            return plan, record
        if run.remaining() <= 0:
            raise TimedOut(f"The cluster's nodes kept changing while {name} was being admitted. Run it again.")


def sweep_lease(cluster: Cluster) -> None:
    """Removes the Lease that a killed run may have left."""
    if not cluster.run.check_mode:
        Lock(cluster, LEASE_NAME).sweep()


def give_up_place(cluster: Cluster, name: str, forget: Callable[[], object] = lambda: None) -> None:
    """Gives kured's lock back if no other node needs it, and only then forgets, so that a rerun misses neither."""
    kured = [daemon_set for daemon_set in find_kured(cluster) if giving_back(daemon_set)]
    with Lock(cluster, LEASE_NAME) if kured and not cluster.run.check_mode else nullcontext():
        kured_lock.give_back(cluster, kured, name)
        forget()


def _record(
    cluster: Cluster, snapshot: Snapshot, node: Node, plan: Plan, settings: Settings, run: Run
) -> Record | None:
    """Writes the intent and the cordon in one patch. None if the cluster has changed since it was judged."""
    begun = record_of(node.raw)
    fresh = Record(
        holder=run.holder,
        done=done_before(node.raw, settings),
        reason=settings.reason,
        since=timestamp(cluster.now()),
        phase="serving" if plan.in_service else "draining",
        in_service=plan.in_service,
        driver=plan.driver,
        in_place=plan.in_place,
        was_cordoned=node.cordoned,
        had_status=node.in_maintenance,
        baseline=baseline_of(snapshot),
        offered=offered_by(node),
    )
    record = replace(begun or fresh, id=settings.id or (begun or fresh).id, force=settings.force, failure="")
    record = replace(record, by=settings.by or record.by or login()[:LONGEST_ID])
    # Whoever had cordoned it has lifted that, so the cordon that comes now is ours.
    record = replace(record, was_cordoned=record.was_cordoned and node.cordoned)
    if node.hold:
        record = replace(record, taken_from=node.hold.tool)
    if begun and settings.id and not begun.id and begun.reboot.get("proved"):
        # What was done by hand before this change began is no part of it.
        record = replace(record, done=[], reboot={}, firmware={})
    drains_late = record.in_service and not plan.in_service
    if record.phase == "leaving" or drains_late:
        record = replace(after_release(record, node.raw), phase=fresh.phase, requested=False)
    if drains_late:
        record = replace(record, in_service=False, driver=plan.driver, in_place=plan.in_place, carried={})
    cordons = not (record.in_place or record.in_service)
    record = with_carried(snapshot, node.name, plan, settings, record)
    patch: Json = {"metadata": {"annotations": stored(record)}}
    if cordons:
        patch["spec"] = {"unschedulable": True}
        if record.driver == "direct" and annotations_of(node.raw).keys().isdisjoint(
            (HARVESTER_STATUS, HARVESTER_REQUEST)
        ):
            patch["metadata"]["annotations"][HARVESTER_STATUS] = "running"
    what = "entered maintenance" + (" and was cordoned" if cordons and not node.cordoned else "")
    why = settings.reason or "it was asked for"
    if begun or run.check_mode:
        kured_lock.take(cluster, snapshot.signs.kured)
    if begun and not drains_late:
        if record != begun or (cordons and not node.cordoned):
            if not run.check_mode and not _write_if_unchanged(cluster, node.raw, patch):
                return None
            run.did(f"Node {node.name}", "resumed its maintenance", why)
        return record
    if not run.check_mode and not _write_under_lease(cluster, snapshot, node, patch, record):
        return None
    run.did(f"Node {node.name}", what, why)
    return record


def _write_under_lease(cluster: Cluster, snapshot: Snapshot, node: Node, patch: Json, record: Record) -> bool:
    judged = _absent(snapshot.nodes.values())
    with Lock(cluster, LEASE_NAME) as lock:
        # Before the second look, which then shows whether kured was quicker.
        kured_lock.take(cluster, find_kured(cluster) if snapshot.signs.kured else ())
        with ThreadPoolExecutor(2) as pool:
            signs, paused = pool.submit(observe_signs, cluster), pool.submit(pause_of, cluster)
            unchanged = _absent(_with_holds(known_nodes(cluster, [node.name]), signs.result())) == judged
        # A pause lets work go on that has begun.
        is_paused = paused.result() and not record_of(node.raw)
        if unchanged and not is_paused and _write_if_unchanged(cluster, node.raw, patch):
            if lock.held():
                return True
            # Another run may have been admitted on a view without our record, so we step back and queue again.
            cluster.update(NODE, node.name, None, partial(_taken_back, record, record_of(node.raw)))
        kured_lock.give_back(cluster, snapshot.signs.kured)
        return False


def _taken_back(record: Record, earlier: Record | None, node: Json) -> Json:
    patch = released(node, record)
    patch["metadata"]["annotations"] |= stored(earlier)
    return patch


def _write_if_unchanged(cluster: Cluster, judged: Json, patch: Json) -> bool:
    def same_standing(node: Json) -> bool:
        cordons = {dig(item, "spec", "unschedulable", default=False) for item in (node, judged)}
        return (
            len(cordons) == 1
            and record_of(node) == record_of(judged)
            and finished_changes(node) == finished_changes(judged)
            and in_maintenance(node) == in_maintenance(judged)
        )

    written = cluster.update(NODE, name_of(judged), None, lambda node: patch if same_standing(node) else None, judged)
    if written is None:
        raise deleted(name_of(judged))
    return all(annotations_of(written).get(key) == value for key, value in patch["metadata"]["annotations"].items())


def _with_holds(nodes: list[Json], signs: Signs) -> list[Node]:
    holds = holds_of(nodes, signs)
    return [Node.of(node, holds.get(name_of(node))) for node in nodes]


def _absent(nodes: Iterable[Node]) -> set[_Absence]:
    """Who is out of service, and how. A plan holds for as long as this stays the same."""
    nodes = list(nodes)
    voteless = {member.name for member in members_of([node.raw for node in nodes]) if not member.available}
    return {
        (node.name, node.in_maintenance, is_in_service(node.raw), bool(failure_of(node.raw)), node.hold)
        for node in nodes
        if node.out or node.cordoned or not node.ready or node.name in voteless
    }


def _at_work(node: Node) -> bool:
    """In a maintenance that can be expected to end, ours or another tool's."""
    if node.in_maintenance:
        return not failure_of(node.raw)
    return is_awaited(node, recover=False)


def _is_retried(node: Node) -> bool:
    """A second run is finishing it. Its failure was cleared for that, and no other node starts until it has passed."""
    record = record_of(node.raw)
    return bool(record and record.resumed and record.holder)


def _too_late(settings: Settings) -> bool:
    return settings.not_after is not None and datetime.now(UTC) > settings.not_after


def _turn_after(node: Node) -> str:
    return f"its turn, after {node.name}" + (f", which is held by {node.hold}" if node.hold else "")


class _Queue:
    """Waits by the Nodes alone, so that the whole cluster is read only when there is a chance."""

    def __init__(self, cluster: Cluster, name: str, settings: Settings) -> None:
        self._stalled_on: set[_Absence] | None = None
        self._cluster = cluster
        self._signs, self._signs_read = Signs(), -math.inf
        self._copies: dict[str, Json] = {}
        self._name = name
        self._settings = settings
        self._began = time.monotonic()
        self._pause: PauseWatch | None = None
        self.gave_up = False

    def await_turn(self) -> None:
        remedy = "Finish or restore that maintenance, or allow a longer timeout."
        with closing(Watch(self._cluster, NODE)) as nodes:
            self._cluster.run.wait(lambda: self._awaited(nodes.items()), remedy=remedy)

    def heed_pause(self) -> None:
        self._pause = self._pause or PauseWatch(self._cluster)

    def stall(self, snapshot: Snapshot) -> None:
        """Wait until the cluster differs from this."""
        self._stalled_on = _absent(snapshot.nodes.values())
        self._signs, self._signs_read = snapshot.signs, time.monotonic()
        self._copies = copies(self._cluster)

    def _awaited(self, listed: list[Json]) -> list[str]:
        ahead, patience = self._ahead(listed), self._settings.turn_timeout
        self.gave_up = bool(ahead and patience and time.monotonic() - self._began > patience)
        return [] if self.gave_up else ahead

    def _ahead(self, listed: list[Json]) -> list[str]:
        if time.monotonic() - self._signs_read > _SIGNS_EVERY:
            if holds_of(listed, self._signs):
                self._signs, self._signs_read = observe_signs(self._cluster), time.monotonic()
            if self._copies:
                self._copies, self._signs_read = copies(self._cluster), time.monotonic()
        raw = with_deleted(listed, self._copies, [self._name])
        nodes = _with_holds(raw, self._signs)
        own = next((node for node in nodes if node.name == self._name), None)
        if own is None or (_too_late(self._settings) and not record_of(own.raw)):
            return []
        if is_awaited(own, self._settings.recover):
            return [f"{own.hold} to finish with {own.name}"]
        away = [node for node in nodes if node is not own and node.out]
        if record_of(own.raw):
            draining = (node for node in away if _at_work(node) and not is_in_service(node.raw))
            return list(map(_turn_after, draining)) if self._stalled_on == _absent(nodes) else []
        if self._pause and (paused := self._pause.pending()):
            return paused
        if working := [_turn_after(node) for node in away if _at_work(node)]:
            members = held(members_of(raw), {node.name: node.hold for node in nodes if node.hold})
            if turn_blockers(nodes, members, [self._name], self._settings) or self._stalled_on == _absent(nodes):
                return working
        return []
