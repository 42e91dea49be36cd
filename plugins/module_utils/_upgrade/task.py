"""One task from end to end: reach the cluster, walk, leave no reboot armed, release the hub, and report."""

from __future__ import annotations

import contextlib

from .._clients.kube.cluster import Cluster
from .._clients.kube.transport import ApiError, Unreachable
from .._core.data import Json
from .._core.errors import Cancelled, Finding, MaintenanceError, Refused, TimedOut
from .._core.run import Run
from . import summary
from .agent import Agent, NoAgent, NoObject
from .checks import preflight
from .heartbeat import Heartbeat
from .hub import HUB_OPTIONS, Hub
from .plan import ABORTABLE, RETRYABLE, Goal, failure
from .request import Request
from .status import FAILURES, LABEL, Phase, Reading
from .walk import AbortedByAnother, AgentFailed, Walk

TASK_OPTIONS: Json = {
    **HUB_OPTIONS,
    "timeout": {"type": "int", "default": 7200},
    "connect_timeout": {"type": "int"},
}
_HUB_OVERTIME = 20
_LONGEST_REBOOT = 1200
# The goals of a run that may have been killed while the node rebooted.
_SPAN_A_REBOOT = (Goal.UPGRADED, Goal.ROLLED_BACK)
# The goals that a restore would interfere with.
_SHOW_LIFE = (Goal.PREPARED, *_SPAN_A_REBOOT)


class Aborted(TimedOut):
    """Time ran out before the pivot, and the agent has taken our abort."""


_OUTCOMES: dict[type[MaintenanceError], str] = {
    Refused: "refused",
    TimedOut: "timed_out",
    Aborted: "aborted",
    AbortedByAnother: "aborted",
}


class Task:
    def __init__(self, goal: Goal, request: Request, run: Run) -> None:
        self._goal = goal
        self._request = request
        self._options = request.options
        self._run = run
        self._outcome = "failed"
        self._cause = ""
        for name in ("connect_timeout", "abort_timeout"):
            if (self._options.get(name) or 0) < 0:
                raise MaintenanceError(f"{name} is {self._options[name]}. Give it in seconds, 0 or more.")
        self._patience = self._options["connect_timeout"]
        if self._patience is None:
            self._patience = 0 if run.check_mode else _LONGEST_REBOOT
        self._upgrade_in_sight = False
        self._hub = Hub.given(self._options, run)
        self._agent = self._connect()
        self._heartbeat = Heartbeat(self._agent.cluster)
        self._walk = Walk(self._agent, request, self._hub, self._heartbeat if goal in _SHOW_LIFE else None)

    def perform(self) -> Json:
        try:
            start = self._first_look()
            if self._goal is Goal.RESTORED and not self._options["force"] and self._heartbeat.is_anothers():
                return summary.described(start) | {"outcome": "held", "status": "held"}
            self._release_hub(self._reach_goal(start))
        except Cancelled:
            raise
        except MaintenanceError as error:
            if isinstance(error, (NoAgent, NoObject)) and self._goal is Goal.RESTORED and not self._upgrade_in_sight:
                # An agent that was uninstalled leaves its kind behind, and looks like one that has yet to start.
                if isinstance(error, NoObject):
                    remedy = "If the node has just pivoted, run this again once the agent has started."
                    self._run.caution(Finding("no_agent", LABEL, "It does not exist.", remedy))
                return {"outcome": "no_agent"}
            self._record_failure(error)
            try:
                self._release_hub(None if self._agent.trouble else self._agent.last)
            except MaintenanceError as trouble:
                message = f"Automatic import may still be disabled. {trouble}"
                self._run.caution(Finding("import_disabled", "The hub", message, "Then run restore."))
            if self._heartbeat.is_beating and not self._agent.trouble:
                self._heartbeat.end()
            self._report()
            raise
        # The other goals end an upgrade, and with it the Lease of a run that was killed.
        if self._heartbeat.is_beating or self._goal not in _SHOW_LIFE:
            self._heartbeat.end()
        self._report()
        return {}

    def _connect(self) -> Agent:
        cluster = Cluster(self._options, self._run)
        patient, pivoting = self._goal in _SPAN_A_REBOOT, False
        # Trouble with the hub stops an upgrade before it begins, but never the way back.
        if self._hub and self._goal in (Goal.PREPARED, Goal.UPGRADED):
            patient = pivoting = self._hub.import_disabled()
        return Agent(cluster, self._patience if patient else 0, pivoting=pivoting)

    def _first_look(self) -> Reading:
        """Restore runs on any cluster, so it waits for one only where the hub shows that we began an Upgrade."""
        try:
            return self._agent.first_look()
        except (ApiError, Unreachable, NoAgent, NoObject):
            # The hub is asked only now, so that trouble there never holds up an abort.
            with contextlib.suppress(ApiError, Unreachable):
                self._upgrade_in_sight = bool(self._goal is Goal.RESTORED and self._hub and self._hub.held_by_us())
            if not self._upgrade_in_sight:
                raise
        self._agent.expect_pivot(self._patience)
        return self._agent.first_look()

    def _reach_goal(self, start: Reading) -> Reading:
        self._walk.history = start.history
        # Further back, the checks before each stage find this among the other blockers.
        if (
            self._goal is Goal.UPGRADED
            and start.armed
            and (blockers := list(preflight.window(self._agent.cluster, self._request)))
        ):
            raise Refused("continue the upgrade", blockers)
        if self._options.get("trigger_reconcile"):
            self._walk.nudge(start, "it was asked")
        try:
            end = self._walk.to(self._goal)
        except TimedOut as error:
            end = self._disarm(error)
        if end.phase is Phase.ABORT_FAILED and (finding := failure(end).finding):
            self._run.caution(finding)
        self._outcome = self._outcome_of(start, end)
        self._cause = end.message if end.phase in FAILURES else self._options.get("reason") or ""
        if self._goal is Goal.UPGRADED and self._options["finalize"] and end.phase is Phase.UPGRADED:
            return self._finalize(end)
        return self._clean_up(end) if self._goal is Goal.ROLLED_BACK else end

    def _finalize(self, now: Reading) -> Reading:
        # A finalize waits for health, and the hub need not wait with it.
        self._release_hub(now)
        self._hub = None
        end = self._walk.to(Goal.FINALIZED, now)
        self._outcome = "planned" if self._run.check_mode else "finalized"
        return end

    def _outcome_of(self, start: Reading, end: Reading) -> str:
        if self._run.check_mode and (self._run.changed or end is not start or not end.fresh):
            return "planned"
        if self._goal is Goal.UPGRADED and end.phase is Phase.PREPARED:
            return "deferred"
        if end.phase is not Phase.IDLE:
            return end.phase.value
        if self._goal in (Goal.PREPARED, Goal.UPGRADED):
            return "current"
        if start.phase is Phase.IDLE or self._goal is Goal.ROLLED_BACK:
            return "idle"
        return "finalized" if self._goal is Goal.FINALIZED else "aborted"

    def _record_failure(self, error: MaintenanceError) -> None:
        self._outcome, self._cause = _OUTCOMES.get(type(error), "failed"), str(error)
        if isinstance(error, TimedOut) and (away := self._agent.trouble):
            self._run.caution(Finding("cluster_away", "The cluster", str(away), "In a reboot this is normal."))
        if not isinstance(error, TimedOut) and self._agent.last and self._agent.last.armed:
            message = "An Upgrade still waits before the pivot, and will reboot the node unattended."
            self._run.caution(Finding("reboot_armed", LABEL, message, "Run restore to abort it."))
        if isinstance(error, AgentFailed) and (now := self._agent.last):
            self._outcome, self._cause = now.phase.value, now.message
            try:
                self._clean_up(now)
            except MaintenanceError as trouble:
                self._run.caution(Finding("not_idle", LABEL, "It did not return to Idle.", str(trouble)))

    def _clean_up(self, now: Reading) -> Reading:
        if self._options.get("clean_up") and now.phase in RETRYABLE and not self._run.check_mode:
            return self._walk.to(Goal.ABORTED if now.phase in ABORTABLE else Goal.FINALIZED)
        return now

    def _disarm(self, late: TimedOut) -> Reading:
        """Raises, unless the upgrade turns out to have completed, or to have pivoted with time left to follow it."""
        now = self._agent.last
        unanswered = bool(now and now.phase is Phase.PREPARED and "Upgrade" in self._walk.requested)
        if self._goal is not Goal.UPGRADED or not now or not (now.armed or unanswered):
            raise late
        warning = "The Upgrade was left waiting, and will reboot the node unattended. Run restore to abort it."
        if self._options["abort_on_timeout"]:
            with contextlib.suppress(TimedOut), self._run.overtime(self._options["abort_timeout"]):
                self._walk.to(Goal.DISARMED)
            now = self._agent.last or now
            warning = "No abort could be confirmed, so the node may reboot now or later. Run this again, or restore."
        if now.fresh and not self._agent.trouble and not now.armed:
            if now.phase is Phase.UPGRADED:
                return now
            if now.phase is Phase.AFTER_PIVOT and self._run.remaining() > 0:
                return self._walk.to(self._goal)
            if now.phase in FAILURES and (finding := failure(now).finding):
                raise AgentFailed(f"{finding.message} {finding.remedy}")
            if now.phase in (Phase.IDLE, Phase.ABORTING):
                raise Aborted(f"{late}\nThe Upgrade was aborted, so the node will not reboot.", **late.details)
            warning = "The node has pivoted, so it was too late to abort." if now.phase is Phase.AFTER_PIVOT else ""
        raise TimedOut(f"{late}\n{warning}".strip(), **late.details)

    def _release_hub(self, now: Reading | None) -> None:
        if hub := self._hub:
            with self._run.overtime(_HUB_OVERTIME):
                (hub.release if now and now.settled else hub.leave)()

    def _report(self) -> None:
        now, result = self._agent.last, self._run.result
        if now:
            self._run.caution(*summary.cautions(now))
            result.update(summary.described(now), history=self._walk.history)
        result.update(outcome=self._outcome, cause=self._cause)
        if self._goal is not Goal.RESTORED or self._run.changed:
            result["upgrade"] = summary.report_row(
                now, self._request.seed.get("version", ""), self._outcome, self._cause
            )
