"""The status that the Lifecycle Agent writes: its conditions, its history and the valid next stages."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta

from .api import Json


def now(later: timedelta = timedelta()) -> str:
    return (datetime.now(UTC) + later).strftime("%Y-%m-%dT%H:%M:%SZ")


class Status:
    """Edits the status of `ibu` in place."""

    def __init__(self, ibu: Json) -> None:
        self.ibu = ibu
        self.fields = ibu.setdefault("status", {})
        self.conditions = self.fields.setdefault("conditions", [])

    def get(self, kind: str) -> Json:
        return next((item for item in self.conditions if item["type"] == kind), {})

    def holds(self, kind: str) -> bool:
        return self.get(kind).get("status") == "True"

    def reason(self, kind: str) -> str:
        return self.get(kind).get("reason", "")

    def set(self, kind: str, holds: bool, reason: str, message: str) -> None:
        wanted = {"type": kind, "status": str(holds), "reason": reason, "message": message}
        if not wanted.items() <= self.get(kind).items():
            self.drop(kind)
            stamp = {"lastTransitionTime": now(), "observedGeneration": self.ibu["metadata"]["generation"]}
            self.conditions.append(wanted | stamp)

    def drop(self, kind: str) -> None:
        self.conditions[:] = [item for item in self.conditions if item["type"] != kind]

    def idle(self) -> None:
        self.conditions[:] = [item for item in self.conditions if item["type"] == "Idle"]
        self.set("Idle", True, "Idle", "Idle")
        self.fields.pop("rollbackAvailabilityExpiration", None)

    def cleaning(self, reason: str, message: str = "") -> None:
        self.fields.pop("history", None)
        self.set("Idle", False, reason, message or reason)

    def begin(self, stage: str) -> None:
        self.set("Idle", False, "InProgress", "In progress")
        self.progress(stage, "In progress")
        self.fields.setdefault("history", []).append({"stage": stage, "startTime": now()})
        if stage == "Rollback":
            self.set("UpgradeCompleted", False, "Failed", "Rollback requested")
            self.set("UpgradeInProgress", False, "Failed", "Rollback requested")
            self.fields.pop("rollbackAvailabilityExpiration", None)

    def progress(self, stage: str, message: str, phase: str = "") -> None:
        self.set(f"{stage}InProgress", True, "InProgress", message)
        for entry in self.fields.get("history", [])[-1:] if phase else ():
            if phase not in [item["phase"] for item in entry.setdefault("phases", [])]:
                entry["phases"].append({"phase": phase, "startTime": now()})

    def complete(self, stage: str) -> None:
        self.set(f"{stage}InProgress", False, "Completed", f"{stage} completed")
        message = "Prep stage completed successfully" if stage == "Prep" else f"{stage} completed"
        self.set(f"{stage}Completed", True, "Completed", message)
        for entry in self.fields.get("history", [])[-1:]:
            entry["completionTime"] = now()

    def fail(self, stage: str, cause: str) -> None:
        self.set(f"{stage}Completed", False, "Failed", f"{stage} failed")
        self.set(f"{stage}InProgress", False, "Failed", cause)

    def running(self) -> str:
        """The stage that is in progress."""
        if self.reason("Idle") in ("Aborting", "Finalizing", "AbortFailed", "FinalizeFailed"):
            return "Idle"
        return next((stage for stage in ("Rollback", "Upgrade", "Prep") if self.holds(f"{stage}InProgress")), "")

    def next_stages(self, pivoted: bool) -> list[str]:
        running = self.running()
        failed = [stage for stage in ("Prep", "Upgrade", "Rollback") if self.reason(f"{stage}Completed") == "Failed"]
        if running in ("Idle", "Rollback") or "Rollback" in failed:
            return []
        if self.holds("RollbackCompleted") or "Prep" in (running, *failed):
            return ["Idle"]
        if "Upgrade" in (running, *failed):
            return ["Rollback" if pivoted else "Idle"]
        if self.holds("UpgradeCompleted"):
            return ["Idle", "Rollback"]
        return ["Idle", "Upgrade"] if self.holds("PrepCompleted") else ["Prep"]

    def stamp(self, pivoted: bool) -> Json:
        """Only the conditions of the present stage get the new generation."""
        generation = self.fields["observedGeneration"] = self.ibu["metadata"]["generation"]
        for item in self.conditions:
            if item["type"].startswith(self.ibu["spec"]["stage"]):
                item["observedGeneration"] = generation
        self.fields.pop("validNextStages", None)
        if stages := self.next_stages(pivoted):
            self.fields["validNextStages"] = stages
        return self.ibu
