"""What a night leaves behind: the hosts' and the cluster's own records, and what the product says of them."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


class Did(StrEnum):
    INSTALL = "install"
    PASS = "pass"
    FAIL = "fail"
    REBOOT = "reboot"
    # No package had asked for it.
    NEEDLESS_REBOOT = "needless-reboot"


@dataclass(frozen=True)
class Event:
    """A line of a host's log, which dpkg, the tests and the reboot all write."""

    # In Unix seconds, on the host's clock.
    time: float
    did: Did
    package: str = ""
    old: int = 0
    new: int = 0

    @property
    def is_reboot(self) -> bool:
        return self.did in (Did.REBOOT, Did.NEEDLESS_REBOOT)


@dataclass
class HostFacts:
    """After the night."""

    # From dpkg's status file. A package that is not fully installed has version 0.
    versions: dict[str, int]
    events: list[Event] = field(default_factory=list)
    needs_reboot: bool = False
    kernel: str = ""
    ledger_bytes: int = 0
    cordoned: bool = False
    # From the API server's audit log: the product's "cordon", "uncordon" and "evict".
    requests: list[str] = field(default_factory=list)
    # Tonight's reboots of a node that was not cordoned, or still had pods.
    undrained_reboots: int = 0


@dataclass
class Run:
    """One playbook's word."""

    code: int
    # Its report.json or audit.json, if it wrote one.
    result: dict[str, Any] | None
    seconds: float = 0
    killed: bool = False


@dataclass
class Night:
    number: int
    # In Unix seconds, on the moved clock.
    began: float
    hosts: dict[str, HostFacts]
    maintain: Run
    audit: Run
    # The hosts whose facts changed while the audit ran.
    changed_by_audit: list[str] = field(default_factory=list)
    # The operator's maintain_packages_exclude, as (package, version).
    banned: set[tuple[str, int]] = field(default_factory=set)
    # The nodes that people have cordoned.
    cordoned: set[str] = field(default_factory=set)
