"""What a run says of each host in maintain_metrics, and how that joins what earlier runs have said. Pure."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from .spec import PACKAGES, HostSpec
from .state import CURRENT, DONE, PARKED, HostState

PREFIX = "edgeops_maintenance_"


class Metric(Enum):
    """Each is a gauge. Its help, and the label that carries its value if that is a text."""

    HOST_INFO = "The inventory that the host is in.", "inventory"
    LAST_RUN_TIMESTAMP_SECONDS = "When the last maintenance run that had the host ended.", ""
    LAST_AUDIT_TIMESTAMP_SECONDS = "When the last audit that had the host ended.", ""
    LAST_OUTCOME = "The host's outcome in the last maintenance run.", "outcome"
    LAST_CHECK_TIMESTAMP_SECONDS = "When the host last said what it needs.", ""
    PENDING_FIXES = "The updates that were asked for, and that the host lacks.", ""
    PENDING_SECURITY_FIXES = "The security updates among the pending fixes.", ""
    OLDEST_FIX_AGE_SECONDS = "For how long the oldest pending fix had been offered at the last check. 0 with none.", ""
    REBOOT_PENDING = "1 if the host needs a reboot, and else 0.", ""

    def __init__(self, description: str, label: str) -> None:
        self.description, self.label = description, label

    @property
    def full_name(self) -> str:
        return PREFIX + self.name.lower()


class Subject(NamedTuple):
    site: str
    host: str


Readings = dict[Metric, float | str]


@dataclass(frozen=True)
class Update:
    """`changes` replace the stored readings of their metrics, and the others stay. The `former` names go whole."""

    changes: dict[Subject, Readings]
    former: list[Subject]

    def applied_to(self, stored: Mapping[Subject, Readings]) -> dict[Subject, Readings]:
        gone = set(self.former)
        kept = {subject: readings for subject, readings in stored.items() if subject not in gone}
        return kept | {subject: kept.get(subject, {}) | readings for subject, readings in self.changes.items()}


def readings_of(spec: HostSpec, state: HostState, inventory: str, now: float) -> Readings:
    """Only what this run has observed. An audit says nothing of the maintenance."""
    readings: Readings = {Metric.HOST_INFO: inventory}
    if spec.preset == "audit":
        readings[Metric.LAST_AUDIT_TIMESTAMP_SECONDS] = round(now)
    else:
        readings |= {Metric.LAST_RUN_TIMESTAMP_SECONDS: round(now), Metric.LAST_OUTCOME: state.outcome}
    checked_at = state.ended_at or now
    if _was_checked(spec, state):
        readings[Metric.LAST_CHECK_TIMESTAMP_SECONDS] = round(checked_at)
    if (fixes := state.open_fixes) is not None:
        readings[Metric.PENDING_FIXES] = len(fixes)
        readings[Metric.PENDING_SECURITY_FIXES] = sum(fix.security for fix in fixes)
        readings[Metric.OLDEST_FIX_AGE_SECONDS] = round(max([0, *(checked_at - fix.since for fix in fixes)]))
    if state.reboot_pending is not None:
        readings[Metric.REBOOT_PENDING] = int(state.reboot_pending)
    return readings


def _was_checked(spec: HostSpec, state: HostState) -> bool:
    if PACKAGES in spec.asked:
        return state.open_fixes is not None
    return state.reboot_pending is not None or state.outcome in (DONE, CURRENT, PARKED)


def update_of(stored: Mapping[Subject, Readings], observed: Mapping[Subject, Readings]) -> Update:
    """A host whose site has a new name takes its readings along. In another inventory, its name is another host's."""
    now_at = {(subject.host, readings[Metric.HOST_INFO]): subject for subject, readings in observed.items()}
    changes, former = dict(observed), []
    for subject, readings in stored.items():
        if (new := now_at.get((subject.host, readings.get(Metric.HOST_INFO, "")), subject)) != subject:
            changes[new] = readings | stored.get(new, {}) | changes[new]
            former.append(subject)
    return Update(changes, former)
