"""A reading as users see it: in a task's result, in the report and in cautions."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime

from .._core.data import Json
from .._core.errors import Finding
from . import record
from .status import FAILURES, LABEL, MANIFEST_WARNING, Phase, Reading


def described(now: Reading) -> Json:
    return {
        "stage": now.stage,
        "phase": (now.phase if now.fresh else Phase.UNKNOWN).value,
        "message": now.message,
        "cause": now.message if now.phase in FAILURES else "",
        "valid_next_stages": list(now.next_stages),
        "version": now.running,
        "history": now.history,
        "rollback_expires": now.rollback_expires,
    }


def report_row(now: Reading | None, to_version: str, outcome: str, cause: str) -> Json:
    from_version = ""
    if now:
        to_version = to_version or now.seed_version
        from_version = now.running if now.running != to_version else record.recalled(now, "from_version")
    stage = now.stage if now else ""
    return {"from_version": from_version, "to_version": to_version, "stage": stage, "outcome": outcome, "cause": cause}


def cautions(now: Reading) -> Iterator[Finding]:
    if warning := now.annotations.get(MANIFEST_WARNING):
        remedy = "If the new release does not accept them either, the upgrade rolls back."
        yield Finding("manifest_warning", LABEL, f"The agent doubts the extra manifests: {warning}.", remedy)
    if now.rejection:
        message = f"The agent rejected stage {now.stage}: {now.rejection}."
        yield Finding("invalid_transition", LABEL, message, "It stays in the spec, and runs once it becomes valid.")


def rollback_expired(now: Reading, cluster_time: datetime) -> Iterator[Finding]:
    if now.rollback_expires and datetime.fromisoformat(now.rollback_expires) <= cluster_time:
        message = f"The rollback expired at {now.rollback_expires}, with the old release's kubelet certificates."
        yield Finding("rollback_expired", LABEL, message, "After a rollback, approve the node's new CSRs by hand.")
