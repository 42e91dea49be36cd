"""What operations answer, as far as more than one step reads it. The rows are stored in plans and reports too."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import TypedDict, TypeVar

from .._core.data import Json

T = TypeVar("T")


class FindingRow(TypedDict):
    code: str
    object: str
    message: str
    remedy: str


class Versions(TypedDict):
    old: str
    new: str


class PackageRow(Versions):
    name: str


class FirmwareRow(Versions):
    component: str


class BehindRow(TypedDict):
    name: str
    version: str
    reason: str


class BanRow(TypedDict):
    """A version that was taken back on `host`, with the change that had installed it."""

    name: str
    version: str
    id: str
    batch: str
    host: str


class GoingBack(TypedDict):
    """A take-back that has begun, and has not ended well."""

    why: str
    # The host has failed a check on its old packages too.
    in_vain: bool


class OwnerRow(TypedDict):
    owner: str
    outages: int
    moves: int


class WorkloadRow(TypedDict):
    node: str
    workload: str
    restarts_in_place: bool


class Pending(TypedDict, total=False):
    """What a host needs. It has the keys of what it was asked."""

    packages: list[PackageRow]
    behind: list[BehindRow]
    interrupted: bool
    reboot: bool
    reboot_expected: bool
    reboot_reason: str
    # Why its packages cannot be installed in service, apart from a reboot.
    drain_reason: str
    firmware: list[FirmwareRow]
    kubernetes: Versions


@dataclass(frozen=True)
class Reply:
    changed: bool = False
    failed: bool = False
    msg: str = ""
    blockers: list[FindingRow] = field(default_factory=list)
    # The cluster, or the host, did not answer.
    no_answer: bool = False
    silent: bool = False
    # Set while the operation waits for another run, or for the end of this pause.
    status: str = ""
    paused: str = ""
    seconds: float = 0.0


@dataclass(frozen=True)
class Survey(Reply):
    """What was found out about a whole site."""

    safe: bool | None = None
    waves: list[list[str]] = field(default_factory=list)
    already_finished: list[str] = field(default_factory=list)
    begun: list[str] = field(default_factory=list)
    estimate: int | None = None
    owners: list[OwnerRow] = field(default_factory=list)
    workloads: list[WorkloadRow] = field(default_factory=list)
    # In the planner's own stored format, which the engine only passes on.
    harm: object = None


def from_json(kind: type[T], data: Json | Mapping[str, object]) -> T:
    """The dataclass `kind`, from those keys of `data` that it has."""
    names = (item.name for item in fields(kind))  # type: ignore[arg-type]
    return kind(**{name: data[name] for name in names if data.get(name) is not None})
