"""Live migrations that we ask for ourselves, since evicting a launcher kills a guest that has no eviction strategy."""

from __future__ import annotations

import functools
import hashlib
import time
from dataclasses import dataclass, field, replace

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import POD, annotations_of, name_of, namespace_of
from ..._clients.kube.transport import ApiError
from ..._clients.kube.watch import Watch
from ..._core import records
from ..._core.data import Json, dig
from ..._core.errors import Finding, MaintenanceError
from ..observe.guests import MIGRATION, VMI, VMI_ACTIONS, Vmi
from ..observe.hindrances import NOT_BEGUN, QUEUED, hindrance, stated_hindrance
from ..observe.model import ENDED
from ..plan.steps import Action, Step
from ..settings import Settings
from .failures import Failures
from .stopping import Stops

FOR_NODE = records.PREFIX + "node"
TO_NODE = "addedNodeSelector"
_MANAGED_BY = ("app.kubernetes.io/managed-by", "edgeops.maintenance")
_ATTEMPTS = 3
# Any migration takes a moment to begin. Only after this are its pods read for a reason.
_PATIENCE = 0.75
_OF_GUESTS = "kubevirt.io in (virt-launcher,hotplug-disk)"


@dataclass(slots=True)
class Move:
    step: Step
    vmi: Vmi
    # The migration that we last asked for, and whether the watch has shown it yet.
    name: str = ""
    seen: bool = False
    attempts: int = 0
    not_before: float = 0.0
    # The clock of migration_timeout. It stands still while the migration is queued behind others.
    since: float = field(default_factory=time.monotonic)
    trouble: str = ""
    # When each of its migrations was first seen, by uid, and why the latest has not begun.
    first_seen: dict[str, float] = field(default_factory=dict)
    hindrance: str = ""
    given_up: bool = False
    # The uid of the migration that was cancelled then.
    cancelled: str = ""
    stopped: bool = False


class Migrations:
    def __init__(self, cluster: Cluster, node: str, steps: list[Step], vmis: Watch, settings: Settings) -> None:
        self._cluster = cluster
        self._run = cluster.run
        self._node = node
        self._vmis = vmis
        self._stops = Stops(cluster, node)
        self._settings = settings
        self._open = [Move(step, step.subject) for step in steps if isinstance(step.subject, Vmi)]
        self._migrations = Watch(cluster, MIGRATION) if steps else None
        self._pods_in = functools.cache(lambda namespace: Watch(cluster, POD, namespace, labels=_OF_GUESTS))
        self._failures: list[str] = []
        # The steps as they turned out, where a fallback changed them.
        self.changed: dict[str, Step] = {}

    def advance(self) -> list[str]:
        """Asks for what is missing, and names the VMs that are still there."""
        everything = self._migrations.items() if self._migrations else []
        active = {(namespace_of(m), m["spec"].get("vmiName")): m for m in everything if _phase(m) not in ENDED}
        others_move = any(_phase(migration) not in QUEUED for migration in active.values())
        left = [(move, self._advance(move, active.get(move.vmi.key), others_move)) for move in self._open]
        self._open = [move for move, state in left if state]
        if self._failures and not self._open:
            raise MaintenanceError(" ".join(self._failures))
        return self._stops.advance() + [f"{move.vmi} {state}" for move, state in left if state]

    def hindrances(self) -> dict[str, str]:
        """By their uids, why the VMs that are still there have not begun to migrate."""
        return {move.vmi.uid: move.hindrance for move in self._open if move.hindrance}

    def _advance(self, move: Move, active: Json | None, others_move: bool) -> str:
        obj = self._vmis.get(move.vmi.name, move.vmi.namespace)
        if obj is None or obj["metadata"]["uid"] != move.vmi.uid or _phase(obj) in ENDED:
            if not move.stopped:
                self._run.note(str(move.vmi), "ended before it could migrate", move.step.reason, "gone")
            return ""
        if (host := dig(obj, "status", "nodeName")) and self._has_arrived(host):
            self._run.note(str(move.vmi), f"migrated to {host}", move.step.reason)
            return ""
        if move.stopped:
            return "to stop"
        if active and not self._is_ours(active):
            return "to finish another migration"
        if move.given_up:
            # KubeVirt follows a cancelled evacuation with the next at once, so there may never be none.
            aborting = active and active["metadata"]["uid"] == move.cancelled
            return "to have its migration cancelled" if aborting else self._fall_back(move)
        now = time.monotonic()
        if active and _phase(active) in QUEUED and others_move:
            move.since = now
        if active:
            self._note_hindrance(move, active, obj, others_move)
        if (limit := self._settings.migration_timeout) and now - move.since > limit:
            why = move.hindrance or move.trouble
            move.trouble = f"did not migrate within {limit} s" + (f" ({why})" if why else "")
            return self._give_up(move, active)
        if active and (obstacle := self._obstacle(active)):
            move.trouble = obstacle
            return self._give_up(move, active)
        if active:
            move.seen |= name_of(active) == move.name
            return f"to migrate ({_phase(active) or 'Pending'}{': ' if move.hindrance else ''}{move.hindrance})"
        return self._ask(move, obj) if _phase(obj) == "Running" else "to finish starting"

    def _note_hindrance(self, move: Move, active: Json, vmi: Json, others_move: bool) -> None:
        now = time.monotonic()
        lasted = now - move.first_seen.setdefault(active["metadata"]["uid"], now)
        if _phase(active) not in NOT_BEGUN:
            move.hindrance = ""
        elif stated := stated_hindrance(active):
            move.hindrance = stated
        elif lasted >= _PATIENCE:
            found = hindrance(active, Vmi.of(vmi), self._pods_in(move.vmi.namespace).items(), others_move)
            # KubeVirt deletes a target pod that it gives up, and the reason would go with it.
            move.hindrance = found if _phase(active) in QUEUED else found or move.hindrance

    def _has_arrived(self, host: str) -> bool:
        return host != self._node

    def _is_ours(self, active: Json) -> bool:
        """Whether this migration does what we want, whoever asked for it."""
        return True

    def _obstacle(self, active: Json) -> str:
        """Why it is no use to wait for this migration."""
        return ""

    def _create(self, migration: Json) -> str:
        """Or the answer is why it can never be asked for."""
        self._cluster.create(MIGRATION, migration)
        return ""

    def _ask(self, move: Move, vmi: Json) -> str:
        assert self._migrations
        last = self._migrations.get(move.name, move.vmi.namespace)
        if move.name and (_phase(last) != "Failed" if last else not move.seen and time.monotonic() < move.not_before):
            return "to migrate"
        if move.name:
            if last:
                move.first_seen.setdefault(last["metadata"]["uid"], time.monotonic())
            move.trouble, move.name = _why_it_failed(move, vmi), ""
        elif time.monotonic() < move.not_before:
            return f"to migrate: {move.trouble}"
        if move.attempts >= _ATTEMPTS:
            move.trouble = f"failed to migrate {move.attempts} times ({move.trouble})"
            return self._give_up(move, None)
        name = self._unused_name(move)
        metadata = {
            "name": name,
            "namespace": move.vmi.namespace,
            "labels": dict([_MANAGED_BY]),
            "annotations": {FOR_NODE: self._node},
        }
        try:
            if never := self._create({"metadata": metadata, "spec": {"vmiName": move.vmi.name}}):
                move.trouble = never
                return self._give_up(move, None)
        except ApiError as refusal:
            if "admission webhook" not in refusal.said:
                raise
            move.attempts += "in-flight migration" not in refusal.said
            move.trouble, move.not_before = refusal.said, time.monotonic() + 1
            return f"to migrate: {move.trouble}"
        move.name, move.seen, move.not_before = name, False, time.monotonic() + 10
        move.attempts += 1
        move.hindrance = ""
        self._run.did(str(move.vmi), "asked to migrate", move.trouble or move.step.reason)
        return "to migrate"

    def _unused_name(self, move: Move) -> str:
        """The same for a repeated request, so that a lost reply cannot make two."""
        assert self._migrations
        stem, number = f"edgeops-{hashlib.sha256(move.vmi.uid.encode()).hexdigest()[:12]}", 1
        while self._migrations.get(f"{stem}-{number}", move.vmi.namespace):
            number += 1
        return f"{stem}-{number}"

    def _give_up(self, move: Move, active: Json | None) -> str:
        move.given_up = True
        if active:
            move.cancelled = active["metadata"]["uid"]
            _cancel(self._cluster, active, f"it {move.trouble}")
        self._run.wake()
        return "to have its migration cancelled"

    def _fall_back(self, move: Move) -> str:
        # The watches of migrations and of VMIs are not in step, and a guest that has just moved must not be stopped.
        if dig(self._cluster.get(VMI, move.vmi.name, move.vmi.namespace), "status", "nodeName") != self._node:
            return "to migrate"
        fallback = self._settings.migration_fallback
        if fallback == "fail" or (fallback == "restart" and not move.vmi.has_vm):
            remedy = "Set migration_fallback to restart or shutdown" if move.vmi.has_vm else "Stop it"
            self._failures.append(f"{move.vmi} {move.trouble}, and still runs on {self._node}. {remedy}, or try again.")
            return ""
        action = Action.RESTART_ELSEWHERE if fallback == "restart" else Action.SHUTDOWN
        step = self.changed[move.vmi.uid] = replace(move.step, action=action, reason=f"it {move.trouble}", outage=True)
        self._stops.ask(step)
        move.stopped = True
        return "to stop"


def _why_it_failed(move: Move, vmi: Json) -> str:
    """A migration that never began leaves the VMI with the state of an older one."""
    state = dig(vmi, "status", "migrationState", default={})
    reason = state.get("failureReason") if state.get("migrationUid") in move.first_seen else ""
    return "; ".join(filter(None, (move.hindrance, reason))) or "its migration failed"


def cancel_migrations(
    cluster: Cluster, node: str, failures: Failures, evacuations_are_ours: bool, keep_returns: bool = False
) -> None:
    """Uncordoning stops neither a migration nor KubeVirt's own evacuation, which would try again for ever."""
    why = f"the maintenance of {node} is over"
    marked = [obj for obj in cluster.list(VMI) if dig(obj, "status", "evacuationNodeName") == node]
    cleared = set()
    for vmi in marked:
        with failures.noted_as(f"The evacuation of {VMI.label(name_of(vmi), namespace_of(vmi))} was not cancelled"):
            if _unmark(cluster, vmi, node, evacuations_are_ours):
                cleared.add((namespace_of(vmi), name_of(vmi)))
    for migration in cluster.list(MIGRATION, labels=None if cleared else "=".join(_MANAGED_BY)):
        ours = annotations_of(migration).get(FOR_NODE) == node and not (keep_returns and TO_NODE in migration["spec"])
        live = _phase(migration) not in ENDED and "deletionTimestamp" not in migration["metadata"]
        if live and (ours or (namespace_of(migration), migration["spec"].get("vmiName")) in cleared):
            with failures.noted_as(f"{MIGRATION.label(name_of(migration), namespace_of(migration))} was not cancelled"):
                _cancel(cluster, migration, why)


def _unmark(cluster: Cluster, vmi: Json, node: str, ours: bool) -> bool:
    subject = VMI.label(name_of(vmi), namespace_of(vmi))
    path = VMI_ACTIONS.path(name_of(vmi), namespace_of(vmi), "evacuate") + "/cancel"
    try:
        if ours:
            body = {"evacuationNodeName": node}
            cluster.run.do(
                subject, "evacuation cancelled", "its node stays", lambda: cluster.transport.request("PUT", path, body)
            )
            return True
    except ApiError as error:
        # KubeVirt has this subresource from v1.7.0. It refuses while the node has someone's drain taint.
        if error.code not in (400, 404):
            raise
    message = f"An eviction has marked it to leave {node}, so KubeVirt keeps trying to migrate it."
    cluster.run.caution(Finding("evacuation_marked", subject, message, "Run virtctl evacuate-cancel, or restart it."))
    return False


def _cancel(cluster: Cluster, migration: Json, why: str) -> None:
    name, namespace, uid = name_of(migration), namespace_of(migration), migration["metadata"]["uid"]
    subject = VMI.label(migration["spec"].get("vmiName", ""), namespace)
    cluster.run.do(subject, "migration cancelled", why, lambda: cluster.delete(MIGRATION, name, namespace, uid=uid))


def _phase(obj: Json) -> str:
    return str(dig(obj, "status", "phase", default=""))
