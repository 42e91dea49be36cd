"""Takes the planned steps, one at a time, until the cluster is where it should be."""

from __future__ import annotations

import time
from dataclasses import replace

from .._clients.kube.kinds import NODE
from .._core.data import Json, dig, timestamp
from .._core.errors import MaintenanceError, Refused, TimedOut
from . import content, record, summary
from .agent import Agent
from .checks import preflight
from .heartbeat import Heartbeat
from .hub import Hub
from .plan import CLEANUP_FAILED, DONE, FINALIZABLE, RETRYABLE, Goal, Step, Verb, expected_after, next_step
from .request import Request
from .status import MANUAL_CLEANUP_DONE, TRIGGER_RECONCILE, Phase, Reading

# A cleanup that fails again in the same words changes nothing on the object, so only time tells.
_CLEANUP_RETRY = 120.0
_UNDER_WAY = (Phase.PREPARING, Phase.PREPARED, Phase.BEFORE_PIVOT)


class AgentFailed(MaintenanceError):
    """The Lifecycle Agent reports a failure."""


class AbortedByAnother(MaintenanceError):
    """The cluster has returned to Idle, and not at our request."""


class Walk:
    def __init__(self, agent: Agent, request: Request, hub: Hub | None, heartbeat: Heartbeat | None) -> None:
        self.agent = agent
        self.run = agent.cluster.run
        # The agent empties it on the way to Idle.
        self.history: list[Json] = []
        # A request may have arrived although its answer did not.
        self.requested: set[str] = set()
        self._request = request
        self._hub = hub
        self._heartbeat = heartbeat
        # The upgrade that we follow has begun, so Idle would mean that someone else has aborted it.
        self._under_way = False
        self._finalizing = False
        self._retry = bool(request.options.get("retry"))
        self._may_confirm_cleanup = bool(request.options.get("manual_cleanup_done"))
        self._cleanup_confirmed = ("", 0.0)
        self._checked: set[str] = set()
        self._nudged = False
        self._holding = False
        self._returning = False

    def to(self, goal: Goal, start: Reading | None = None) -> Reading:
        """Where the cluster is now, or in check mode, where it would be. That can be the `start` of the next walk."""
        now = start or self.agent.last or self.agent.first_look()
        self._returning |= now.phase is Phase.ROLLING_BACK
        if goal is Goal.ROLLED_BACK and now.phase is Phase.BEFORE_PIVOT:
            self._returning = record.recalled(now, "boot_id") not in ("", self._boot_id())
        if self.run.check_mode:
            return self._rehearse(goal, now)
        self.run.wait(lambda: self._advance(goal))
        return self.agent.last or now

    def nudge(self, now: Reading, why: str) -> None:
        patch = {"metadata": {"annotations": {TRIGGER_RECONCILE: timestamp()}}}
        self._nudged = self.agent.write(now, patch, "trigger a reconcile", why)

    def _advance(self, goal: Goal) -> list[str]:
        if (now := self.agent.look()) is None:
            pending = self.agent.absence()
        else:
            self.history = now.history or self.history
            if (step := self._step(goal, now)).verb is Verb.DONE:
                return []
            if step.verb is Verb.REQUEST:
                pending = self._take(step, now)
            else:
                pending = step.text
                if not self._finalizing and now.phase is not Phase.FINALIZING:
                    self._show_life()
        self.agent.follow()
        return [pending]

    def _rehearse(self, goal: Goal, now: Reading) -> Reading:
        while (step := self._step(goal, now)).verb is not Verb.DONE and (now.fresh or step.stage):
            if step.verb is Verb.REQUEST:
                self._ask(step, now)
            if step.stage == "Prep":
                annotations = self._request.annotations_over(now.annotations)
                obj = {"metadata": {"annotations": annotations}, "spec": self._request.spec_over(now.spec)}
                now = replace(now, obj=obj)
                self._checked.add("Upgrade")
            now = expected_after(step, now)
        return now

    def _step(self, goal: Goal, now: Reading) -> Step:
        self._returning = now.phase is Phase.ROLLING_BACK or (self._returning and now.phase is not Phase.IDLE)
        step = next_step(goal, now, self._request, retry=self._retry, returning=self._returning)
        # Only a failure that was there before us is retried, never our own.
        self._retry &= not now.fresh or now.phase in RETRYABLE or now.phase is Phase.ROLLING_BACK
        if step.stage == "Prep" and self._under_way:
            raise AbortedByAnother(
                "Someone else aborted the upgrade while this run followed it, so it was not started again. "
                "Find out why, and then run this again."
            )
        self._under_way = step.stage != "Idle" and (self._under_way or now.phase in _UNDER_WAY)
        if step.verb is Verb.FAIL and now.phase in CLEANUP_FAILED and self._cleanup_is_retried(now):
            return Step(Verb.WAIT, f"the cleanup to be tried again after: {now.message}")
        if step.verb is Verb.FAIL and step.finding:
            raise AgentFailed(f"{step.finding.message} {step.finding.remedy}")
        if step.finding:
            raise Refused(f"take the upgrade to {goal}", [step.finding])
        if goal is Goal.UPGRADED and self._request.overdue:
            if now.armed and self._request.options["abort_on_timeout"] and not self.run.check_mode:
                raise TimedOut(f"not_after has passed, and the Upgrade still waits before the pivot: {now.message}")
            if step.stage == "Upgrade":
                return DONE
        if goal is Goal.UPGRADED and now.phase in (Phase.BEFORE_PIVOT, Phase.AFTER_PIVOT) and not self._returning:
            self._hold()
        return step

    def _take(self, step: Step, now: Reading) -> str:
        if step.stage not in now.next_stages:
            if not self._nudged and now.fresh:
                self.nudge(now, f"{step.stage} should be a valid next stage, and is not")
            return f"the Lifecycle Agent to allow stage {step.stage} ({now.phase}: {now.message})"
        if not self._ask(step, now):
            self.run.sleep(0.1)
            self.run.wake()
        return f"the Lifecycle Agent to start stage {step.stage}"

    def _ask(self, step: Step, now: Reading) -> bool:
        patch: Json = {"spec": {"stage": step.stage}}
        if step.stage in ("Prep", "Upgrade"):
            patch = self._made_ready(step.stage, now)
        if step.stage == "Rollback":
            self.run.caution(*summary.rollback_expired(now, self.agent.cluster.now()))
            self._returning = True
        self._finalizing = step.stage == "Idle" and now.phase in FINALIZABLE
        if self._heartbeat and self._finalizing:
            # First, as a later run skips a cluster that is finalized, and so would never remove the Lease.
            self._heartbeat.end()
        else:
            self._show_life()
        self.requested.add(step.stage)
        return self.agent.write(
            now, patch, f"request stage {step.stage}", self._request.options.get("reason") or step.text
        )

    def _made_ready(self, stage: str, now: Reading) -> Json:
        """Check, make what the stage needs, and give the patch that starts it."""
        cluster, spec = self.agent.cluster, self._request.spec_over(now.spec)
        version = spec["seedImageRef"].get("version", "")
        marks = record.stored(now, version, boot_id=self._boot_id() if stage == "Upgrade" else "")
        if stage not in self._checked:
            if blockers := preflight.blockers(cluster, self._request, now, stage):
                raise Refused(f"start {stage}", blockers)
            for item in content.wanted(self._request, stage):
                content.store(cluster, item)
            self._checked.add(stage)
        metadata = {"annotations": self._request.annotations | marks}
        if stage == "Prep":
            seed = {"pullSecretRef": None, **spec["seedImageRef"]}
            return {"metadata": metadata, "spec": {**self._request.fields, "seedImageRef": seed, "stage": stage}}
        if self.run.remaining() <= 0:
            raise TimedOut("Time ran out before the Upgrade stage, so it was not started. Run it again.")
        self._hold()
        return {"metadata": metadata, "spec": {"stage": stage}}

    def _show_life(self) -> None:
        if self._heartbeat:
            self._heartbeat.beat()

    def _hold(self) -> None:
        if self._hub and not self._holding:
            self._hub.hold()
            self._holding = True

    def _cleanup_is_retried(self, now: Reading) -> bool:
        if MANUAL_CLEANUP_DONE not in now.annotations and not self._may_confirm_cleanup:
            cause, since = self._cleanup_confirmed
            return bool(since) and cause == now.message and time.monotonic() - since < _CLEANUP_RETRY
        patch = {"metadata": {"annotations": {MANUAL_CLEANUP_DONE: ""}}}
        if MANUAL_CLEANUP_DONE in now.annotations or self.agent.write(
            now, patch, "confirm the cleanup", "it was asked"
        ):
            self._may_confirm_cleanup = False
        self._cleanup_confirmed = (now.message, time.monotonic())
        return True

    def _boot_id(self) -> str:
        node = next(self.agent.cluster.list(NODE), {})
        return str(dig(node, "status", "nodeInfo", "bootID", default=""))
