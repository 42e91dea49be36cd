"""Where each action sits on the report's timeline."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise

from ...module_utils._core.data import Json

# A longer silence, such as the days between two runs of one change, is drawn this long.
_LONGEST_GAP = 900.0
_TICKS = 6
_SUBJECTS = {
    "Node": "node",
    "Pod": "pod",
    "VirtualMachine": "vm",
    "VirtualMachineInstance": "vm",
    "BMC": "power",
    "Host": "host",
}
# The rest of what is done on a host, such as a download, has nothing to do with its power.
_POWER_ON_A_HOST = ("reboot in-band", "prove the reboot", "send no reset")


@dataclass(slots=True)
class Lane:
    host: str
    # Each mark: its place from 0 to 100, its kind, and its action.
    marks: list[tuple[float, str, Json]] = field(default_factory=list)

    @property
    def span(self) -> tuple[float, float]:
        """From the start of the host's own work to its end. The window's steps lie around that."""
        own = [place for place, kind, _ in self.marks if kind != "other"] or [place for place, _, _ in self.marks]
        return own[0], own[-1]


@dataclass(frozen=True, slots=True)
class Timeline:
    lanes: list[Lane]
    ticks: list[tuple[float, str]]


def timeline(actions: list[Json]) -> Timeline:
    """`actions` are in the order of their times."""
    moments = [datetime.fromisoformat(action["time"]) for action in actions]
    offsets = [0.0]
    for before, after in pairwise(moments):
        offsets.append(offsets[-1] + min((after - before).total_seconds(), _LONGEST_GAP))
    lanes: dict[str, Lane] = {}
    ticks: list[tuple[float, str]] = []
    for action, moment, offset in zip(actions, moments, offsets, strict=False):
        place = 100 * offset / (offsets[-1] or 1)
        lanes.setdefault(action["host"], Lane(action["host"])).marks.append((place, _kind(action), action))
        if not ticks or place - ticks[-1][0] >= 100 / _TICKS:
            ticks.append((place, f"{moment:%H:%M:%S}"))
    return Timeline(sorted(lanes.values(), key=lambda lane: lane.span), ticks)


def _kind(action: Json) -> str:
    if action["outcome"].startswith("failed"):
        return "failed"
    subject = _SUBJECTS.get(action["object"].split(" ")[0], "other")
    return "power" if subject == "host" and action["what"] in _POWER_ON_A_HOST else subject
