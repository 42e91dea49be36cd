"""The saved setup of a circuit that a window has changed. Windows that touch the same circuit share one."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from datetime import datetime

from .._core.data import Json, timestamp
from .circuit import Circuit
from .topology import Path

Paths = tuple[Path, Path]


@dataclass(frozen=True)
class Saved:
    paths: Paths
    enabled: bool
    # Where it ran before.
    route: Path
    end_action: str
    # What we may have set. There are two while a write is under way, as it may or may not have happened.
    our_paths: tuple[Paths, ...]
    our_enabled: tuple[bool, ...]
    # Digests of what we never write: what saved paths depend on, and the requirements.
    frame: str
    terms: str
    # When it was saved, by the controller's clock. Older records lack it.
    since: str = ""

    @classmethod
    def of(cls, circuit: Circuit, since: str = "") -> Saved:
        paths, enabled = (circuit.primary, circuit.backup), circuit.enabled
        digests = _frame(circuit), _terms(circuit)
        return cls(paths, enabled, circuit.current, "leave", (paths,), (enabled,), *digests, since)

    @classmethod
    def read(cls, record: Json) -> Saved:
        def paths(pair: list[list[str]]) -> Paths:
            return tuple(pair[0]), tuple(pair[1])

        return cls(
            paths(record["paths"]),
            record["enabled"],
            tuple(record["route"]),
            record["end_action"],
            tuple(map(paths, record["our_paths"])),
            tuple(record["our_enabled"]),
            record["frame"],
            record["terms"],
            timestamp(datetime.fromisoformat(record["since"])) if record.get("since") else "",
        )

    def as_record(self) -> Json:
        return asdict(self)

    def edits(self, circuit: Circuit) -> list[str]:
        """What someone else has changed."""
        paths = (circuit.primary, circuit.backup)
        # A redeploy that finds no path leaves the circuit stored as disabled.
        dropped = not circuit.enabled and paths == self.our_paths[-1] != self.our_paths[0]
        changed = {
            "paths": paths not in self.our_paths or _frame(circuit) != self.frame,
            "enabled flag": circuit.enabled not in self.our_enabled and not dropped,
            "constraints": _terms(circuit) != self.terms,
        }
        return [what for what, differs in changed.items() if differs]

    def adopting(self, circuit: Circuit) -> Saved:
        """With other people's edits as the setup to keep."""
        edits, now = self.edits(circuit), Saved.of(circuit, self.since)
        kept = replace(
            now, end_action=self.end_action, enabled=now.enabled if "enabled flag" in edits else self.enabled
        )
        return kept if "paths" in edits else replace(kept, paths=self.paths, route=self.route)

    def intending(self, wanted: Circuit) -> Saved:
        paths = (*self.our_paths, (wanted.primary, wanted.backup))
        return replace(self, our_paths=paths, our_enabled=(*self.our_enabled, wanted.enabled))

    def original(self, circuit: Circuit) -> Circuit:
        """The circuit as its owner set it up, on the route that it had."""
        return replace(circuit, primary=self.paths[0], backup=self.paths[1], enabled=self.enabled, current=self.route)

    def differs(self, circuit: Circuit) -> bool:
        return (circuit.primary, circuit.backup) != self.paths or circuit.enabled != self.enabled


def _frame(circuit: Circuit) -> str:
    return _digest([circuit.unis, circuit.dynamic_backup])


def _terms(circuit: Circuit) -> str:
    return _digest(circuit.constraints)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
