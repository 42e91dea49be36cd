"""How long a roll will take, by how long earlier changes held the nodes."""

from __future__ import annotations

from statistics import median_high

from ..._core.records import UnreadableRecord
from ..observe.snapshot import Snapshot
from ..records.finished import durations
from ..settings import Settings

_CHANGES_HEEDED = 3


def estimate(snapshot: Snapshot, waves: list[list[str]], settings: Settings) -> int | None:
    """In seconds. A node with no record is taken to be as slow as the others. None if no node has one."""
    known = {name: seconds for name in snapshot.nodes if (seconds := _usual(snapshot, name, settings)) is not None}
    if not known:
        return None
    typical = median_high(known.values())
    return sum(max(known.get(name, typical) for name in wave) for wave in waves)


def _usual(snapshot: Snapshot, name: str, settings: Settings) -> int | None:
    """By its last changes that did the same work, or else by its last changes."""
    try:
        history = durations(snapshot.nodes[name].raw)
    except UnreadableRecord:
        return None
    wanted = set(settings.for_node(name).work or ())
    alike = [seconds for work, seconds in history if wanted and wanted <= set(work)]
    recent = (alike or [seconds for _, seconds in history])[-_CHANGES_HEEDED:]
    return median_high(recent) if recent else None
