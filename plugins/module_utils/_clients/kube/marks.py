"""The marks that say a Node is in maintenance: ours, and Harvester's."""

from __future__ import annotations

from ..._core import records
from ..._core.data import Json
from .kinds import annotations_of, condition

STATE = records.PREFIX + "state"
HARVESTER_STATUS = "harvesterhci.io/maintain-status"
HARVESTER_REQUEST = "harvesterhci.io/drain-requested"
HARVESTER_FORCED = "harvesterhci.io/drain-forced"


def in_maintenance(node: Json) -> bool:
    """In it or asked into it, by us or by Harvester."""
    marked = not annotations_of(node).keys().isdisjoint((STATE, HARVESTER_STATUS, HARVESTER_REQUEST))
    return marked or condition(node, "MaintenanceMode").get("status") == "True"
