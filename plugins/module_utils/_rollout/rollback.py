"""The playbook rollback, as a maintenance whose work is to take packages back. Pure."""

from __future__ import annotations

from dataclasses import replace

from .._nodes.records.finished import REBOOT_IF_NEEDED
from .._nodes.settings import UNNAMED
from . import variables as v
from .spec import HostSpec

PRESET = "rollback"
# An inventory has these for the work that goes forward. Check tasks would ask for that work again.
_FORWARD = frozenset(
    f"maintain_{name}"
    for name in (
        *("tasks", "stage_tasks", "check_tasks", "kubernetes_version", "firmware", "park", "rollback"),
        "packages_exclude",
    )
)
_NO_PLAN = "maintain_plan approves an update, and not its rollback. Leave it out, and see what would go with --check."
_NO_UPGRADE = (
    "The playbook rollback takes back packages, and maintain_action is upgrade. "
    "For an image based upgrade, run edgeops.maintenance.upgrade with upgrade_state=rolled_back."
)


def variables_of(lookup: v.Lookup, has_action: bool) -> v.Lookup:
    """The variables as the playbook maintain would need them. `has_action` if the user has set maintain_action."""

    def changed(name: str) -> object:
        if name == "maintain_packages":
            return "all"
        if name == "maintain_action" and (not has_action or v.is_blank(lookup(name)) or lookup(name) == "upgrade"):
            return "none" if lookup("maintain_drain") == "never" else REBOOT_IF_NEEDED
        return None if name in _FORWARD else lookup(name)

    return changed


def spec_of(spec: HostSpec, lookup: v.Lookup, began: str) -> HostSpec:
    """From the spec of a maintenance with those variables. `lookup` gives the user's own."""
    faults = list(spec.faults)
    if not v.is_blank(lookup("maintain_plan")):
        faults.append(_NO_PLAN)
    if lookup("maintain_action") == "upgrade":
        faults.append(_NO_UPGRADE)
    return replace(
        spec,
        takes_back=True,
        kind=PRESET,
        id=spec.id if spec.named else f"{UNNAMED}{PRESET}-{began}",
        asked=spec.asked | {"packages": "take back"},
        faults=faults,
    )
