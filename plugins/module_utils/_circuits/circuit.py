"""A circuit of mef_eline, reduced to what decisions rest on."""

from __future__ import annotations

from dataclasses import dataclass

from .._core.data import Json
from .topology import Outage, Path, switch_of

TEST_KEY = "maintenance_test"
_NO = ("false", "no", "off", "0", "n")


@dataclass(frozen=True, slots=True)
class Circuit:
    id: str
    name: str
    owner: str
    unis: tuple[str, str]
    enabled: bool
    active: bool
    primary: Path
    backup: Path
    current: Path
    failover: Path
    # Whether Kytos may look for a route by itself.
    dynamic_backup: bool
    # The blueprint's "open mind": a route that misses the requirements is better than none.
    flexible: bool
    constraints: Json
    level: int
    # The name of the window that it was made to test.
    tests: str
    # The entries of its circuit_scheduler.
    schedule: tuple[Json, ...] = ()

    @classmethod
    def read(cls, raw: Json) -> Circuit:
        metadata = raw.get("metadata") or {}
        return cls(
            id=str(raw["id"]),
            name=str(raw.get("name") or raw["id"]),
            owner=str(raw.get("owner") or metadata.get("owner") or ""),
            unis=(raw["uni_a"]["interface_id"], raw["uni_z"]["interface_id"]),
            enabled=bool(raw.get("enabled")),
            active=bool(raw.get("active")),
            primary=_path(raw, "primary_path"),
            backup=_path(raw, "backup_path"),
            current=_path(raw, "current_path"),
            failover=_path(raw, "failover_path"),
            dynamic_backup=bool(raw.get("dynamic_backup_path")),
            flexible=str(metadata.get("flexible_backup_path")).strip().lower() not in _NO,
            constraints=raw.get("primary_constraints") or {},
            level=raw.get("service_level") or 0,
            tests=str(metadata.get(TEST_KEY) or ""),
            schedule=tuple(raw.get("circuit_scheduler") or ()),
        )

    @property
    def label(self) -> str:
        return f"Circuit {self.name} ({self.id})"

    @property
    def static(self) -> bool:
        return bool(self.primary or self.backup)

    @property
    def ends(self) -> tuple[str, str]:
        return switch_of(self.unis[0]), switch_of(self.unis[1])

    def ends_in(self, outage: Outage) -> bool:
        return not (outage.interfaces.isdisjoint(self.unis) and outage.switches.isdisjoint(self.ends))

    def is_among(self, names: list[str]) -> bool:
        return self.id in names or self.name in names


def read_all(raw: dict[str, Json]) -> dict[str, Circuit]:
    return {circuit.id: circuit for circuit in (Circuit.read(one) for one in raw.values() if not one.get("archived"))}


def _path(raw: Json, key: str) -> Path:
    # Only the ids count: the links here are stale copies, which read DISABLED while they carry traffic.
    return tuple([link["id"] for link in raw.get(key) or ()])
