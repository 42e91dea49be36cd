"""The part of a change that the order of its steps depends on. It holds no secret, and is fixed when the run begins."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._clients.bmc import address
from .._core.data import Json
from .._core.errors import MaintenanceError
from .._nodes.records.finished import TESTS
from .._nodes.settings import PER_NODE_OPTIONS
from .change import CONTROLLER, Change

# The parts of the work, as a Node's record names them.
TASKS, ACTION = "tasks", "action"


@dataclass(frozen=True)
class Outline:
    preset: str = "maintain"
    action: str = "none"
    id: str = ""
    named: bool = False
    node: str = ""
    site: str = ""
    context: str = ""
    faults: list[str] = field(default_factory=list)
    # The user's task files that were found, by their variable's name without its prefix.
    files: dict[str, str] = field(default_factory=dict)
    # The window is opened and closed, or for the upgrade playbook only heeded.
    opens_window: bool = False
    heeds_window: bool = False
    # Whether the BMC, the host and the seed are checked before the first write.
    checks: bool = True
    fails_on_blockers: bool = False
    upgrade_reboots: bool = True
    finalizes: bool = True
    rolls_back: bool = True
    max_unavailable: int = 1
    turn_timeout: int = 21600
    # The options in which the site's plan may differ for this node.
    own_options: Json = field(default_factory=dict)
    # The hosts that real modules run on. Empty, they run in the driver's own process.
    bastion: str = ""
    upgrade_bastion: str = ""
    # Whether its modules cannot share a process with those of other hosts.
    alone: bool = False
    become: bool = True
    # Whether a reboot may have to reach the host, if it is a cluster's node.
    touches_host: bool = False
    may_power_off: bool = False

    @property
    def work(self) -> list[str]:
        parts = {TASKS: "tasks" in self.files, ACTION: self.action != "none", TESTS: "test_tasks" in self.files}
        return [name for name, wanted in parts.items() if wanted]


def outline_of(
    change: Change, preset: str, began: str, files: dict[str, str], in_process: bool, alone: bool
) -> Outline:
    """`alone` is for a task with an environment of its own."""

    def runs_on(bastion: str) -> str:
        return "" if in_process and bastion == CONTROLLER else bastion

    upgrade = change.upgrade
    allows_power_off = change.disable_power_off is False or (change.bmc or {}).get("disable_power_off") is not None
    return Outline(
        preset=preset,
        action=change.action,
        id=change.id or change.made_up_id(began),
        named=bool(change.id),
        node=change.node,
        site=change.site,
        context=change.context or "",
        faults=list(change.faults),
        files=files,
        opens_window=bool(change.window) and preset != "preview",
        heeds_window=preset == "upgrade" and upgrade.reboots and bool(upgrade.window),
        checks=preset == "maintain" or (preset == "preview" and change.presets.preview_check_hosts),
        fails_on_blockers=change.presets.preview_fail_on_blockers,
        upgrade_reboots=upgrade.reboots,
        finalizes=upgrade.state == "finalized",
        rolls_back=upgrade.on_failed_test == "rollback",
        max_unavailable=change.max_unavailable,
        turn_timeout=change.turn_timeout or Outline.turn_timeout,
        own_options={name: getattr(change, name) for name in PER_NODE_OPTIONS if name != "work"},
        bastion=runs_on(change.bastion),
        upgrade_bastion=runs_on(upgrade.bastion),
        # IPMI is spoken in a fork, which a process with many threads cannot safely make.
        alone=alone or (change.action == "reboot" and _speaks_ipmi(change.bmc)),
        become=change.become,
        touches_host=change.action == "reboot" and (change.lockdown is not False or not change.bmc),
        may_power_off=change.action == "reboot" and allows_power_off,
    )


def _speaks_ipmi(bmc: Json | None) -> bool:
    try:
        return bool(bmc) and address.parse(str((bmc or {}).get("address"))).transport == "ipmi"
    except MaintenanceError:
        return False
