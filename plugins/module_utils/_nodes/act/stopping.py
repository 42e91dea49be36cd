"""Stopping a VM. The patch that halts it also records how to start it again."""

from __future__ import annotations

import functools
import time
from dataclasses import dataclass

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import annotations_of, name_of, namespace_of
from ..._clients.kube.transport import ApiError
from ..._clients.kube.watch import Watch
from ..._core.data import Json, dig, listing
from ..._core.errors import Finding, Refused
from ..observe.backups import BACKUP, REFUSAL, unfinished_backups
from ..observe.guests import LAST_RUN_STRATEGY, NODE_NAME, STOPPED, VM, VMI, Strategy, Vmi, run_strategy, strategy_label
from ..observe.model import HOSTNAME
from ..plan.steps import Action, Step
from ..records.stop_record import StopRecord, stop_record, stored_stop

_WHAT = {
    Action.SHUTDOWN: "shut down, to stay off",
    Action.RESTART_ELSEWHERE: "shut down, to restart on another node",
    Action.RESTART_AFTER: "shut down, to restart when its node is back",
}
# Harvester's webhook may see a backup's end later than we do.
_PAUSE = 1.0
_MERGE = {"Content-Type": "application/merge-patch+json"}


@dataclass(frozen=True, slots=True)
class _Held:
    step: Step
    vm_uid: str
    not_before: float


class Stops:
    """A stop that Harvester refuses for a running backup is asked for again when that has finished."""

    def __init__(self, cluster: Cluster, node: str) -> None:
        self._cluster = cluster
        self._node = node
        self._backups = functools.cache(lambda namespace: Watch(cluster, BACKUP, namespace))
        self._held: dict[str, _Held] = {}

    def rehearse(self, steps: list[Step]) -> None:
        """Refuses before the first stop if another would be refused, which would leave that first VM off in vain."""
        vms = [(step.subject, step.action) for step in steps if isinstance(step.subject, Vmi)]
        if len(vms) < 2 or self._cluster.run.check_mode:
            return
        remedy = "No VM was stopped. Remove the cause, and run this again."
        blockers = [
            Finding("stop_refused", str(vmi), f"It cannot be stopped: {why.rstrip('.')}.", remedy)
            for vmi, action in vms
            if vmi.has_vm and (why := self._why_refused(vmi, action))
        ]
        if blockers:
            raise Refused(f"finish draining node {self._node}", blockers)

    def ask(self, step: Step) -> None:
        vmi, run = step.subject, self._cluster.run
        assert isinstance(vmi, Vmi)
        self._held.pop(vmi.uid, None)
        try:
            if not run.check_mode:
                self._write(vmi, step.action)
        except ApiError as refusal:
            if REFUSAL not in refusal.said:
                run.note(str(vmi), _WHAT[step.action], step.reason, f"failed: {refusal}")
                raise
            vm_uid = dig(self._cluster.get(VM, vmi.name, vmi.namespace), "metadata", "uid")
            self._held[vmi.uid] = _Held(step, vm_uid, time.monotonic() + _PAUSE)
        else:
            run.did(str(vmi), _WHAT[step.action], step.reason)

    def advance(self) -> list[str]:
        """Asks again where it can, and names the backups that are waited for."""
        left = []
        for held in list(self._held.values()):
            vmi = held.step.subject
            backups = [b for b in unfinished_backups(self._backups(vmi.namespace).items()) if b.vm_uid == held.vm_uid]
            if blockers := [backup.blocker(vmi) for backup in backups if backup.failure]:
                raise Refused(f"finish draining node {self._node}", blockers)
            if not backups and time.monotonic() >= held.not_before:
                self.ask(held.step)
            left.append(f"{listing(map(str, backups)) or 'a backup'} to finish, before {vmi} can stop")
        return left

    def _why_refused(self, vmi: Vmi, action: Action) -> str:
        vm = self._cluster.get(VM, vmi.name, vmi.namespace)
        try:
            if vm and (patch := _halted(vm, action, self._node)):
                path = VM.path(vmi.name, vmi.namespace)
                self._cluster.transport.request("PATCH", path, patch, headers=_MERGE, query={"dryRun": "All"})
        except ApiError as refusal:
            if refusal.passing:
                raise
            return "" if refusal.code in (404, 409) or REFUSAL in refusal.said else str(refusal)
        return ""

    def _write(self, vmi: Vmi, action: Action) -> None:
        if vmi.has_vm:
            self._cluster.update(VM, vmi.name, vmi.namespace, lambda vm: _halted(vm, action, self._node))
        else:
            self._cluster.delete(VMI, vmi.name, vmi.namespace, uid=vmi.uid)


def _halted(vm: Json, action: Action, node: str) -> Json | None:
    if (strategy := run_strategy(vm)) == "Halted":
        return None
    annotations: Json = {NODE_NAME: node, STOPPED: stored_stop(StopRecord(node, action, strategy))}
    if action is Action.SHUTDOWN:
        annotations |= {NODE_NAME: None, LAST_RUN_STRATEGY: strategy}
    elif strategy_label(vm) == Strategy.RESTART_ELSEWHERE and (action is Action.RESTART_AFTER or _uses_running(vm)):
        # Harvester would start it once the node is empty: with nowhere to run, or by a field that KubeVirt rejects.
        annotations[NODE_NAME] = None
    return {"metadata": {"annotations": annotations}, "spec": with_run_strategy(vm, "Halted") | unpinned(vm)}


def unpinned(vm: Json) -> Json:
    """The part of a patch that removes the node selector by which we tied the VM to its node, if we did."""
    record = stop_record(annotations_of(vm).get(STOPPED), VM.label(name_of(vm), namespace_of(vm)))
    if not record or not record.pinned:
        return {}
    others = dig(vm, "spec", "template", "spec", "nodeSelector", default={}).keys() - {HOSTNAME}
    selector = {HOSTNAME: None} if others or record.pinned.get("had_selector") else None
    return {"template": {"spec": {"nodeSelector": selector}}}


def with_run_strategy(vm: Json, strategy: str) -> Json:
    """In whichever field the VM uses, as KubeVirt rejects one that has both."""
    return {"running": strategy != "Halted"} if _uses_running(vm) else {"runStrategy": strategy}


def _uses_running(vm: Json) -> bool:
    return vm["spec"].get("running") is not None
