"""Starting the VMs that a node's maintenance stopped, each with the run strategy that it had."""

from __future__ import annotations

import contextlib
import math
import time
from dataclasses import dataclass, replace

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import annotations_of, name_of, namespace_of
from ..._clients.kube.transport import ApiError, Unreachable
from ..._clients.kube.watch import Watch
from ..._core.data import Json, dig
from ..._core.errors import Finding, TimedOut
from ..observe.guests import (
    LAST_RUN_STRATEGY,
    NODE_NAME,
    STOPPED,
    VM,
    VM_ACTIONS,
    VMI,
    Strategy,
    run_strategy,
    strategy_label,
)
from ..observe.hindrances import start_hindrance
from ..observe.model import HOSTNAME
from ..plan.steps import Action
from ..records.stop_record import StopRecord, stop_record, stored_stop
from .failures import Failures
from .stopping import unpinned, with_run_strategy

_BY_LABEL: dict[str, Action] = {
    Strategy.RESTART_ELSEWHERE: Action.RESTART_ELSEWHERE,
    Strategy.RESTART_AFTER: Action.RESTART_AFTER,
}
# How long one VM's requests are repeated before the next VM is served.
_TURN = 10.0


@dataclass(slots=True)
class Start:
    namespace: str
    name: str
    record: StopRecord
    # The hostname label to start it on, or None for anywhere.
    home: str | None = None
    # Why it could not be tied to that node.
    untied: str = ""
    stage: str = "stopping"
    # For a Manual VM: when to ask for its start, and what the last refusal said.
    ask_at: float = 0.0
    trouble: str = ""

    def __str__(self) -> str:
        return VM.label(self.name, self.namespace)


def stopped_for(cluster: Cluster, node: str, ours_only: bool = False, failures: Failures | None = None) -> list[Start]:
    """The VMs that wait for this node. Without our record they are Harvester's, which keeps the same facts apart.

    An unreadable record is raised, unless there are `failures` to keep it.
    """
    starts = []
    for listed in cluster.list(VM, metadata_only=True):
        annotations, subject = annotations_of(listed), VM.label(name_of(listed), namespace_of(listed))
        if annotations.get(NODE_NAME, node) != node or annotations.keys().isdisjoint((NODE_NAME, STOPPED)):
            continue
        record = None
        with failures.noted_as(f"{subject} was not started") if failures else contextlib.nullcontext():
            record = stop_record(annotations.get(STOPPED), subject)
            if record is None and not ours_only and (vm := cluster.get(VM, name_of(listed), namespace_of(listed))):
                action = _BY_LABEL.get(strategy_label(vm), Action.SHUTDOWN)
                record = StopRecord(node, action, annotations.get(LAST_RUN_STRATEGY, "RerunOnFailure"))
        if record and record.node == node:
            starts.append(Start(namespace_of(listed), name_of(listed), record))
    return starts


def start(
    cluster: Cluster, starts: list[Start], why: str, until_running: bool = True, failures: Failures | None = None
) -> None:
    """Serves every VM. What was refused is then raised, unless there are `failures` to keep it."""
    refused = failures or Failures()
    if cluster.run.check_mode:
        for item in starts:
            cluster.run.did(str(item), "started", why)
    elif starts:
        starter = _Starter(cluster, why, until_running, refused)
        try:
            cluster.run.wait(lambda: [f"{item} {state}" for item in starts if (state := starter.advance(item))])
        except TimedOut as error:
            raise TimedOut("\n".join([str(error), *refused.lines]), **error.details) from None
    if failures is None:
        refused.raise_any()


class _Starter:
    def __init__(self, cluster: Cluster, why: str, until_running: bool, failures: Failures) -> None:
        self._cluster = cluster
        self._why = why
        self._until_running = until_running
        self._failures = failures
        self._vms = Watch(cluster, VM)
        self._vmis = Watch(cluster, VMI)

    def advance(self, item: Start) -> str:
        """One stage further where it can go, and what it then waits for."""
        if item.stage == "done":
            return ""
        what = "was not started" if item.stage == "stopping" else "was not put back as it was"
        try:
            with self._failures.noted_as(f"{item} {what}"), self._cluster.run.within(_TURN):
                return self._advance(item)
        except (ApiError, Unreachable, TimedOut) as outage:
            return f"to be started: {outage}"
        item.stage = "done"
        return ""

    def _advance(self, item: Start) -> str:
        vm, vmi = self._vms.get(item.name, item.namespace), self._vmis.get(item.name, item.namespace)
        if vm is None:
            return ""
        live = vmi is not None and "deletionTimestamp" not in vmi["metadata"]
        if item.stage == "stopping":
            if item.record.action == Action.SHUTDOWN:
                self._cluster.run.do(str(item), "annotation cleared", "it stays off", lambda: self._clear(item))
                item.stage = "done"
                return ""
            # RerunOnFailure boots only on a change of strategy, so KubeVirt must have seen the halt.
            seen = dig(vm, "status", "runStrategy", default="Halted") == "Halted"
            if run_strategy(vm) == "Halted" and (vmi or not seen):
                return "to finish stopping"
            self._cluster.run.do(str(item), "started", self._why, lambda: self._switch_on(item))
            item.stage = "creating"
        if item.stage == "creating":
            if not live:
                if run_strategy(vm) == "Manual":
                    self._boot_manual(item)
                return _with_reason("to be created", start_hindrance(vm) or item.trouble)
            # KubeVirt may roll a template out to its instance, so the pin stays until the launcher has it.
            if item.home and dig(vmi, "status", "phase", default="Pending") == "Pending":
                return _with_reason("to get its launcher", start_hindrance(vmi))
            self._clear(item)
            item.stage = "booting"
        if self._until_running and dig(vmi, "status", "phase") != "Running":
            return _with_reason("to run", start_hindrance(vmi or vm))
        if host := dig(vmi, "status", "nodeName"):
            self._cluster.run.note(str(item), f"runs on {host}", self._why)
            if item.untied and host != item.record.node:
                message = f"It runs on {host}, as it could not be tied to {item.record.node}: {item.untied}."
                remedy = "Migrate it back if it must run there."
                self._cluster.run.caution(Finding("started_elsewhere", str(item), message, remedy))
        item.stage = "done"
        return ""

    def _switch_on(self, item: Start) -> None:
        def restore(vm: Json) -> Json | None:
            if run_strategy(vm) != "Halted":
                return None
            spec, record = with_run_strategy(vm, item.record.run_strategy), item.record
            selector = dig(vm, "spec", "template", "spec", "nodeSelector")
            if item.home and HOSTNAME not in (selector or {}):
                record = replace(record, pinned={"had_selector": selector is not None})
                spec["template"] = {"spec": {"nodeSelector": {HOSTNAME: item.home}}}
            return {"metadata": {"annotations": {STOPPED: stored_stop(record)}}, "spec": spec}

        try:
            self._cluster.update(VM, item.name, item.namespace, restore)
        except ApiError as refusal:
            if not item.home or refusal.passing:
                raise
            # KubeVirt refuses any selector beside that of an instance type. A policy may refuse ours too.
            item.home, item.untied = None, refusal.said.rstrip(".")
            self._cluster.update(VM, item.name, item.namespace, restore)

    def _boot_manual(self, item: Start) -> None:
        """Giving Manual back boots nothing. A 409 says that it is starting already, or that it cannot yet."""
        if time.monotonic() < item.ask_at:
            return
        try:
            self._cluster.transport.request("PUT", VM_ACTIONS.path(item.name, item.namespace, "start"), {})
            item.ask_at = math.inf
        except ApiError as error:
            if error.code != 409:
                raise
            item.ask_at, item.trouble = time.monotonic() + 2, error.said

    def _clear(self, item: Start) -> None:
        cleared = {"annotations": {NODE_NAME: None, STOPPED: None}}
        self._cluster.update(VM, item.name, item.namespace, lambda vm: {"metadata": cleared, "spec": unpinned(vm)})


def _with_reason(state: str, reason: str) -> str:
    return f"{state}: {reason}" if reason else state
