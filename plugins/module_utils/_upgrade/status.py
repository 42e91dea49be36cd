"""What an ImageBasedUpgrade object says: one phase, its cause, and whether the status can be believed."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from .._clients.kube.kinds import annotations_of, condition
from .._core.data import Json, dig

NAME = "upgrade"
LABEL = f"ImageBasedUpgrade {NAME}"
TRIGGER_RECONCILE = "lca.openshift.io/trigger-reconcile"
MANUAL_CLEANUP_DONE = "lca.openshift.io/manual-cleanup-done"
MANIFEST_WARNING = "extra-manifest.lca.openshift.io/validation-warning"

_ROLLBACK_SIGNS = ("Rollback due to", "Uncontrolled rollback")


class Phase(StrEnum):
    """The rows of the agent's transition table, with an automatic rollback told from a failure before the pivot."""

    IDLE = "idle"
    ABORTING = "aborting"
    FINALIZING = "finalizing"
    ABORT_FAILED = "abort_failed"
    FINALIZE_FAILED = "finalize_failed"
    PREPARING = "preparing"
    PREP_FAILED = "prep_failed"
    PREPARED = "prepared"
    BEFORE_PIVOT = "before_pivot"
    AFTER_PIVOT = "after_pivot"
    FAILED_BEFORE_PIVOT = "failed_before_pivot"
    FAILED_AFTER_PIVOT = "failed_after_pivot"
    AUTO_ROLLED_BACK = "auto_rolled_back"
    UPGRADED = "upgraded"
    ROLLING_BACK = "rolling_back"
    ROLLBACK_FAILED = "rollback_failed"
    ROLLED_BACK = "rolled_back"
    UNKNOWN = "unknown"


_CLEANUP = {
    "Aborting": Phase.ABORTING,
    "Finalizing": Phase.FINALIZING,
    "AbortFailed": Phase.ABORT_FAILED,
    "FinalizeFailed": Phase.FINALIZE_FAILED,
}
# Latest stage first: running, failed, completed.
_STAGES = {
    "Rollback": (Phase.ROLLING_BACK, Phase.ROLLBACK_FAILED, Phase.ROLLED_BACK),
    "Upgrade": (Phase.BEFORE_PIVOT, Phase.FAILED_BEFORE_PIVOT, Phase.UPGRADED),
    "Prep": (Phase.PREPARING, Phase.PREP_FAILED, Phase.PREPARED),
}
_AFTER_PIVOT = {Phase.BEFORE_PIVOT: Phase.AFTER_PIVOT, Phase.FAILED_BEFORE_PIVOT: Phase.FAILED_AFTER_PIVOT}
REBOOTING = frozenset({Phase.BEFORE_PIVOT, Phase.AFTER_PIVOT, Phase.ROLLING_BACK})
FAILURES = frozenset(
    {Phase.ABORT_FAILED, Phase.FINALIZE_FAILED, Phase.AUTO_ROLLED_BACK, Phase.FAILED_AFTER_PIVOT}
    | {failed for _running, failed, _completed in _STAGES.values()}
)


@dataclass(frozen=True, slots=True)
class Reading:
    obj: Json
    # The release that ClusterVersion shows.
    running: str
    phase: Phase
    # The agent's own words for the phase.
    message: str
    # The agent has seen this generation. A restored object has a lower one than its status, so equality is the test.
    fresh: bool
    next_stages: tuple[str, ...]
    # Why the agent turned down the stage that is in the spec.
    rejection: str = ""

    @property
    def spec(self) -> Json:
        return self.obj.get("spec") or {}

    @property
    def stage(self) -> str:
        return str(self.spec.get("stage", "Idle"))

    @property
    def seed_version(self) -> str:
        return str(dig(self.spec, "seedImageRef", "version", default=""))

    @property
    def annotations(self) -> dict[str, str]:
        return annotations_of(self.obj)

    @property
    def history(self) -> list[Json]:
        return list(dig(self.obj, "status", "history", default=()))

    @property
    def rollback_expires(self) -> str:
        return str(dig(self.obj, "status", "rollbackAvailabilityExpiration", default=""))

    @property
    def armed(self) -> bool:
        """An Upgrade that will reboot the node by itself, whether or not the agent has noticed the request yet."""
        restored = dig(self.obj, "status", "observedGeneration", default=0) > self.obj["metadata"].get("generation", 0)
        unnoticed = self.phase is Phase.PREPARED and self.stage == "Upgrade"
        return (unnoticed or self.phase is Phase.BEFORE_PIVOT) and self.stage != "Idle" and not restored

    @property
    def settled(self) -> bool:
        """No reboot is coming, and the cluster is whole on one release. A late failure leaves the watchdog on."""
        broken = (Phase.FAILED_AFTER_PIVOT, Phase.ROLLBACK_FAILED)
        return self.fresh and self.phase not in REBOOTING and self.phase not in broken


def read(obj: Json, running: str) -> Reading:
    status = obj.get("status") or {}
    next_stages = tuple(status.get("validNextStages") or ())
    phase, message = _phase(obj)
    on_seed = running == dig(obj, "spec", "seedImageRef", "version")
    # Not by the next stages: an automatic rollback brings back the copy from before the pivot, which offers only Idle.
    if phase is Phase.FAILED_BEFORE_PIVOT and message.startswith(_ROLLBACK_SIGNS) and not on_seed:
        phase = Phase.AUTO_ROLLED_BACK
    elif "Rollback" in next_stages or on_seed:
        phase = _AFTER_PIVOT.get(phase, phase)
    asked = _condition_of_stage(obj)
    rejection = asked.get("message", "No reason given") if asked.get("reason") == "InvalidTransition" else ""
    seen = phase is not Phase.UNKNOWN and status.get("observedGeneration") == obj["metadata"].get("generation")
    # Between lifting a block and starting the stage, the agent writes a status that does not show the request.
    fresh = seen and (bool(rejection) or _stage_of(phase) == dig(obj, "spec", "stage", default="Idle"))
    return Reading(obj, running, phase, message, fresh, next_stages, rejection)


def _stage_of(phase: Phase) -> str:
    if phase in (*_AFTER_PIVOT.values(), Phase.AUTO_ROLLED_BACK):
        return "Upgrade"
    return next((stage for stage, phases in _STAGES.items() if phase in phases), "Idle")


def _condition_of_stage(obj: Json) -> Json:
    stage = dig(obj, "spec", "stage", default="Idle")
    return condition(obj, "Idle" if stage == "Idle" else f"{stage}InProgress")


def _phase(obj: Json) -> tuple[Phase, str]:
    asked, idle = _condition_of_stage(obj), condition(obj, "Idle")
    blocked = f"Blocked: {asked.get('message', '')}" if asked.get("reason") == "Blocked" else ""
    # A blocked request starts unattended, so it counts as running.
    if blocked and asked is not idle:
        return _STAGES[obj["spec"]["stage"]][0], blocked
    if idle.get("status") == "True":
        return Phase.IDLE, idle.get("message", "")
    if idle.get("reason") in _CLEANUP:
        return _CLEANUP[idle["reason"]], idle.get("message", "")
    phase, message = _latest_stage(obj)
    if blocked:
        meaning = {Phase.UNKNOWN: Phase.IDLE, Phase.UPGRADED: Phase.FINALIZING, Phase.ROLLED_BACK: Phase.FINALIZING}
        return meaning.get(phase, Phase.ABORTING), blocked
    return phase, message


def _latest_stage(obj: Json) -> tuple[Phase, str]:
    for stage, (running, failed, completed) in _STAGES.items():
        progress, end = condition(obj, f"{stage}InProgress"), condition(obj, f"{stage}Completed")
        if progress.get("status") == "True":
            return running, progress.get("message", "")
        if end.get("status") == "True":
            return completed, end.get("message", "")
        if "Failed" in (progress.get("reason"), end.get("reason")):
            # The Completed condition only says that it failed.
            return failed, progress.get("message") or end.get("message", "")
    return Phase.UNKNOWN, ""
