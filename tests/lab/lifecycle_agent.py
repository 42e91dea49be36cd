"""A stand-in for the Lifecycle Agent: the stages of an ImageBasedUpgrade, and putting it back after a reboot."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta

from .api import Api, Json
from .controller import Controller
from .ibu_status import Status, now

CLEANUP_DONE = "lca.openshift.io/manual-cleanup-done"
TRIGGER = "lca.openshift.io/trigger-reconcile"
NO_ROLLBACK = "auto-rollback-on-failure.lca.openshift.io/upgrade-completion"
BY_HAND = f"Perform cleanup manually then add '{CLEANUP_DONE}' annotation to ibu CR to transition back to Idle"

# Each step's progress text. The three that have none are moments after a reboot.
STEPS = {
    "prep": "Stateroot setup job in progress. job-name: lca-prep-stateroot-setup",
    "pre-pivot": "Waiting for system to stabilize before Upgrade (pre-pivot) stage can continue",
    "post-pivot": "Waiting for system to stabilize: one or more health checks failed",
    "rollback": "Completing rollback",
    "cleanup": "",
    "agent-start": "",
    "no-status": "",
    "stale-status": "",
}


@dataclass
class Script:
    """What happens in each of the STEPS. A test may change it at any time."""

    # The agent stays in these steps.
    hold: set[str] = field(default_factory=set)
    # These steps fail, with this cause.
    fail: dict[str, str] = field(default_factory=dict)
    step_seconds: float = 0
    # As when IPConfig is busy.
    blocked: bool = False
    # Nothing is reconciled until the trigger annotation changes.
    asleep: bool = False
    # The last pass before the pivot saves its own copy, and so loses an abort.
    loses_abort: bool = False
    rollback_lasts: timedelta = timedelta(days=30)


class LifecycleAgent(Controller):
    """`reboot` boots the new release or the old, and returns when the API serves that release's etcd."""

    def __init__(self, api: Api, version: str, reboot: Callable[[str | None], None]) -> None:
        super().__init__(api)
        self.script = Script()
        self.pivoted = False
        # The step that the agent is in, and every stage that it has started.
        self.step = ""
        self.started: list[str] = []
        self._reboot = reboot
        self._saved: Json | None = None
        # The copy that stays in the old stateroot.
        self._before_pivot: Json = {}
        self._trigger = None
        self.serve(version)

    def serve(self, version: str) -> None:
        self.api_version = f"lca.openshift.io/{version}"
        self.collection = f"/apis/{self.api_version}/imagebasedupgrades"
        self.path = f"{self.collection}/upgrade"

    def start(self) -> LifecycleAgent:
        self.mirror(self.collection)
        return super().start()

    def forget(self) -> None:
        self.script, self.pivoted, self.step, self.started = Script(), False, "", []
        self._saved = self._trigger = None
        self._first_seen.clear()

    def put_back(self, ibu: Json, status: bool = True) -> None:
        """As a new object: another uid, and generation 1."""
        self.api.delete(self.path)
        metadata = {"name": "upgrade", "annotations": ibu["metadata"].get("annotations", {})}
        identity = {"apiVersion": self.api_version, "kind": "ImageBasedUpgrade", "metadata": metadata}
        created = self.api.create(identity | {"spec": ibu["spec"]})
        if status:
            self.write_status(created | {"status": ibu["status"]})

    def write_status(self, ibu: Json) -> Json:
        return self.api.call("PUT", f"{self.path}/status", ibu)

    def reconcile_ip_config(self) -> None:
        """The agent's other controller, from 4.20, as at each start. It waits for an upgrade that is not idle."""
        path = "/apis/lca.openshift.io/v1/ipconfigs/ipconfig"
        ibu, config = self.api.get(self.path), Status(self.api.get(path))
        if not (ibu["spec"]["stage"] == "Idle" and Status(ibu).holds("Idle")):
            stage = config.ibu["spec"]["stage"]
            config.set("Idle" if stage == "Idle" else f"{stage}InProgress", False, "Blocked", "IBU is not idle")
            self.api.patch(path, {"status": config.fields})

    def reconcile(self) -> None:
        if self._saved and not self._restore():
            return
        if (stored := self.api.get(self.path)) is None:
            self.put_back({"metadata": {}, "spec": {"stage": "Idle", "seedImageRef": {}}}, status=False)
            return
        trigger = stored["metadata"].get("annotations", {}).get(TRIGGER)
        self.script.asleep &= trigger == self._trigger
        self._trigger = trigger
        if self.script.asleep:
            return
        status = Status(copy.deepcopy(stored))
        if not status.conditions:
            status.idle()
        elif self._advance(status):
            return
        if status.stamp(self.pivoted) != stored:
            self.write_status(status.ibu)

    def _advance(self, status: Status) -> bool:
        """True after a reboot."""
        stage = status.ibu["spec"]["stage"]
        own = "Idle" if stage == "Idle" else f"{stage}InProgress"
        if self.script.blocked:
            status.set(own, False, "Blocked", "IPC is not idle")
            return False
        if status.reason(own) == "Blocked":
            status.drop(own)
            return False
        if self.script.loses_abort and stage == "Idle" and status.running() == "Upgrade" and not self.pivoted:
            status.ibu["spec"]["stage"] = "Upgrade"
            return self._boot(status, new=True)
        begun = status.running() == stage or status.get(f"{stage}Completed") or (stage == "Idle" and status.holds(own))
        if not begun and stage in status.next_stages(self.pivoted):
            self._begin(status, stage)
            return False
        if not begun:
            status.set(own, False, "InvalidTransition", _why_not(stage))
        handlers = {"Prep": self._prep, "Upgrade": self._upgrade, "Rollback": self._rollback, "Idle": self._clean}
        return bool(status.running() and handlers[status.running()](status))

    def _begin(self, status: Status, stage: str) -> None:
        status.conditions[:] = [item for item in status.conditions if item["reason"] != "InvalidTransition"]
        if stage == "Idle":
            finished = status.holds("UpgradeCompleted") or status.holds("RollbackCompleted")
            status.cleaning("Finalizing" if finished else "Aborting")
        else:
            status.begin(stage)
        self.started.append(status.reason("Idle") if stage == "Idle" else stage)

    def _passed(self, step: str) -> bool:
        self.step = step
        return step not in self.script.hold and self.elapsed((len(self.started), step), self.script.step_seconds)

    def _prep(self, status: Status) -> None:
        status.progress("Prep", STEPS["prep"], "Stateroot")
        if self._passed("prep"):
            cause = self.script.fail.get("prep")
            status.fail("Prep", cause) if cause else status.complete("Prep")

    def _upgrade(self, status: Status) -> bool:
        step, phase = ("post-pivot", "PostPivot") if self.pivoted else ("pre-pivot", "PrePivot")
        shown = status.get("UpgradeInProgress")["message"] == STEPS[step]
        status.progress("Upgrade", STEPS[step], phase)
        if self.pivoted:
            status.fields.setdefault("rollbackAvailabilityExpiration", now(self.script.rollback_lasts))
        if not shown or not self._passed(step):
            return False
        if not (cause := self.script.fail.get(step)):
            return bool(status.complete("Upgrade")) if self.pivoted else self._boot(status, new=True)
        if not self.pivoted or status.ibu["metadata"].get("annotations", {}).get(NO_ROLLBACK) == "Disabled":
            status.fail("Upgrade", cause)
            return False
        # Nothing that was written since the pivot comes back.
        old = Status(self._before_pivot)
        old.fail("Upgrade", f"Rollback due to {cause}")
        return self._boot(old, new=False)

    def _rollback(self, status: Status) -> bool:
        status.progress("Rollback", STEPS["rollback"])
        if not self.pivoted:
            status.complete("Rollback")
        elif self._passed("rollback"):
            if not (cause := self.script.fail.get("rollback")):
                return self._boot(status, new=False)
            status.fail("Rollback", cause)
        return False

    def _clean(self, status: Status) -> None:
        deed = "Abort" if status.reason("Idle").startswith("Abort") else "Finalize"
        if status.reason("Idle").endswith("Failed"):
            if CLEANUP_DONE not in status.ibu["metadata"].get("annotations", {}):
                return
            patched = self.api.patch(self.path, {"metadata": {"annotations": {CLEANUP_DONE: None}}})
            status.ibu["metadata"] = patched["metadata"]
        elif not self._passed("cleanup"):
            return
        if cause := self.script.fail.get("cleanup"):
            status.cleaning(f"{deed}Failed", f"{cause}. {BY_HAND}")
        else:
            status.idle()
            self.pivoted = False

    def _boot(self, status: Status, new: bool) -> bool:
        if new:
            self._before_pivot = copy.deepcopy(status.ibu)
        self._saved, self.pivoted, self.step = status.ibu, new, "reboot"
        self._reboot(status.ibu["spec"]["seedImageRef"]["version"] if new else None)
        self.step = "agent-start"
        self.wake()
        return True

    def _restore(self) -> bool:
        """Whether the saved object is back, and the agent may reconcile it."""
        if self.step == "agent-start" and self._passed(self.step):
            self.put_back(self._saved, status=False)
            self.step = "no-status"
        if self.step == "no-status" and self._passed(self.step):
            self.write_status(self.api.get(self.path) | {"status": self._saved["status"]})
            self.step = "stale-status"
        if self.step == "stale-status" and self._passed(self.step):
            self._saved = None
        return self._saved is None


def _why_not(stage: str) -> str:
    texts = {
        "Rollback": "Upgrade not started or already finalized",
        "Idle": "Transition to Idle not allowed - Rollback first",
    }
    return texts.get(stage, "Previous stage not succeeded")
