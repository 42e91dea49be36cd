"""Migrating VMs back to the node that they were drained from.

The migration names the node, so the VM's spec is not touched. Whether a VM still fits is left to the scheduler.
"""

from __future__ import annotations

import time
from dataclasses import replace

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import POD, is_ready, labels_of, name_of
from ..._clients.kube.watch import Watch
from ..._core.data import Json, dig
from ..._core.errors import Cancelled, Finding, MaintenanceError
from ..observe.guests import MIGRATION, VM, VMI, Vmi
from ..observe.hindrances import unschedulable
from ..observe.model import HOSTNAME, key_of, owner_of
from ..plan.steps import Action, Step
from ..records.record import Record, amend, existing_node
from ..settings import Settings
from .carried import Carried
from .failures import Failures
from .launchers import Launchers
from .migrations import TO_NODE, Migrations, Move, cancel_migrations

# KubeVirt itself would wait five minutes. The scheduler may not have seen the uncordon yet.
_ROOM_PATIENCE = 10.0
# Of the task's time, this much is kept for ending the maintenance.
_RESERVE = 30.0


def return_vms(cluster: Cluster, name: str, record: Record, settings: Settings) -> list[Json]:
    """A row for each VM that was away. None of them can fail the task, as each still runs where it is."""
    run = cluster.run
    if not (carried := Carried.of(record.carried)).migrated:
        return []
    vmis = Watch(cluster, VMI)
    guests = [Vmi.of(obj, settings.owner_key) for obj in vmis.items()]
    away = [vmi for vmi in guests if carried.has_migrated(vmi) and vmi.node not in (name, "") and not vmi.ended]
    vms = cluster.list(VM, metadata_only=True) if away else ()
    owners = {key_of(vm): owner_of(vm, settings.owner_key) for vm in vms}
    steps = [Step(vmi, Action.MIGRATE, f"it ran on {name} before", owner=owners.get(vmi.key, "")) for vmi in away]
    if run.check_mode:
        for step in steps:
            run.did(str(step.subject), "asked to migrate", step.reason)
        return [_row(step, returned=False) for step in steps]
    troubles = _migrate(cluster, existing_node(cluster, name), steps, vmis, settings) if steps else {}
    for vmi in (vmi for vmi in away if vmi.uid in troubles and _host(vmis, vmi) not in (name, None)):
        message = f"It stays on {vmi.node}, and does not return to {name}: it {troubles[vmi.uid].rstrip('.')}."
        run.caution(Finding("not_returned", str(vmi), message, "Migrate it yourself if it must run there."))
        run.note(str(vmi), f"stays on {vmi.node}", f"it {troubles[vmi.uid]}", "skipped")
    # So that the next drain may count those that stayed as its own, and no later step tries again.
    amend(cluster, name, lambda now: replace(now, carried=now.carried | {"migrated": [], "instances": {}}))
    return [_row(step, _host(vmis, vmi) == name) for step, vmi in zip(steps, away, strict=True)]


def _migrate(cluster: Cluster, node: Json, steps: list[Step], vmis: Watch, settings: Settings) -> dict[str, str]:
    """By their uids, why VMs may not have returned."""
    run, name = cluster.run, name_of(node)
    if not is_ready(node) or dig(node, "spec", "unschedulable") or HOSTNAME not in labels_of(node):
        why = "is cordoned or not Ready" if HOSTNAME in labels_of(node) else f"lacks the label {HOSTNAME}"
        return {step.subject.uid: f"cannot go to a node that {why}" for step in steps}
    pods = Watch(cluster, POD, labels="kubevirt.io=virt-launcher")
    launchers = Launchers(cluster, name, steps, pods, vmis)
    returns = _Returns(cluster, node, steps, vmis, pods, settings)
    try:
        run.wait(
            lambda: returns.advance() or launchers.left_behind({step.subject.uid for step in steps}),
            timeout=run.remaining() - min(_RESERVE, run.remaining() / 4),
            poll=0.25,
        )
    except Cancelled:
        raise
    except MaintenanceError as error:
        run.guard()
        why = "ran out of time" if "waiting_for" in error.details else f"could not be asked to migrate. {error}"
        failures = Failures()
        cancel_migrations(cluster, name, failures, evacuations_are_ours=False)
        failures.raise_any()
        hindered = {uid: f"{why} ({cause})" for uid, cause in returns.hindrances().items()}
        return {step.subject.uid: why for step in steps} | hindered | returns.troubles
    return returns.troubles


class _Returns(Migrations):
    def __init__(
        self, cluster: Cluster, node: Json, steps: list[Step], vmis: Watch, pods: Watch, settings: Settings
    ) -> None:
        super().__init__(cluster, name_of(node), steps, vmis, settings)
        self.troubles: dict[str, str] = {}
        self._selector = {HOSTNAME: labels_of(node)[HOSTNAME]}
        self._pods = pods
        self._pending_since: dict[str, float] = {}

    def _has_arrived(self, host: str) -> bool:
        return host == self._node

    def _obstacle(self, active: Json) -> str:
        uid = active["metadata"]["uid"]
        why = unschedulable(active, self._pods.items())
        lasted = time.monotonic() - self._pending_since.setdefault(uid, time.monotonic()) if why else 0
        return f"no longer fits there ({why})" if lasted > _ROOM_PATIENCE else ""

    def _is_ours(self, active: Json) -> bool:
        """Another node's drain may be moving the VM just now."""
        return bool(active["spec"].get(TO_NODE) == self._selector)

    def _create(self, migration: Json) -> str:
        migration["spec"][TO_NODE] = self._selector
        # An older KubeVirt's API drops the field in silence, and the VM would go to any node.
        if (rehearsed := self._cluster.create(MIGRATION, migration, dry_run=True)) and TO_NODE not in rehearsed["spec"]:
            return "can be sent to a chosen node only by KubeVirt 1.6 or later"
        return super()._create(migration)

    def _fall_back(self, move: Move) -> str:
        self.troubles[move.vmi.uid] = move.trouble
        return ""


def _host(vmis: Watch, vmi: Vmi) -> str | None:
    host: str | None = dig(vmis.get(vmi.name, vmi.namespace), "status", "nodeName")
    return host


def _row(step: Step, returned: bool) -> Json:
    return step.as_row() | {"action": "return", "measured": "moved" if returned else ""}
