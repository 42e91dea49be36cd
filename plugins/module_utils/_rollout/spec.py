"""The part of a change that the order of its steps depends on. It holds no secret, and is fixed when the run begins."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field

from .._clients.bmc import address
from .._core.errors import MaintenanceError
from .._nodes.records.finished import PARK, REBOOT_IF_NEEDED, TESTS
from .._nodes.settings import PER_NODE_OPTIONS
from .._power.firmware_plan import without_secrets
from .binding import Binding
from .change import CONTROLLER, REBOOTS, Change

# The parts of the work, as a Node's record names them. The built-in upgrade of Kubernetes counts as the tasks.
PACKAGES, FIRMWARE, TASKS, ACTION = "packages", "firmware", "tasks", "action"
# Its host may have our entries in its boot loader. And its work has failed, and is being taken back.
KERNEL_PINNED, GOING_BACK = "kernel_pinned", "going_back"
# What a plan shows of the request, and binds the run to.
_ASKED = (
    "packages",
    "reboot_check",
    "kubernetes_version",
    "park",
    "return_vms",
    "migration_fallback",
    "max_unavailable",
)


@dataclass(frozen=True)
class HostSpec:
    preset: str = "maintain"
    action: str = "none"
    id: str = ""
    named: bool = False
    kind: str = ""
    node: str = ""
    site: str = ""
    context: str = ""
    # The same for hosts that name their cluster alike. And whether maintain_cluster says that it is in none.
    way: str = ""
    standalone: bool = False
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
    drain: str = "if_needed"
    min_age: int = 0
    max_unavailable: int = 1
    # The options in which the site's plan may differ for this node.
    own_options: dict[str, object] = field(default_factory=dict)
    # The hosts that real modules run on. Empty, they run in the coordinator.
    bastion: str = ""
    upgrade_bastion: str = ""
    # Whether the play gives it another environment than the coordinator has, and whether its BMC speaks IPMI.
    own_environment: bool = False
    speaks_ipmi: bool = False
    become: bool = True
    # The work is to put back the packages of an earlier change.
    takes_back: bool = False
    may_power_off: bool = False
    # The request, as the plan and the report show it. What was not asked for is left out.
    asked: dict[str, object] = field(default_factory=dict)
    # The digest of each task file, with all that it reads.
    digests: dict[str, str] = field(default_factory=dict)
    # Whether the run is bound to an approved plan, and when that was made.
    plan: bool = False
    plan_made: str = ""
    # What else a plan binds. Empty unless this is a preview, or a run under a plan.
    bound: Binding = field(default_factory=Binding)
    checks_health: bool = False
    soaks: bool = False
    # Of maintain_tasks, with all that they read and the user's variables that their templates use.
    tasks_digest: str = ""

    @property
    def fingerprint(self) -> str:
        """Tells this work from other work, whatever its id."""
        return f"{self.kind}:{self.tasks_digest}"

    @property
    def reboots(self) -> bool:
        return self.action in REBOOTS

    @property
    def action_part(self) -> str:
        return REBOOT_IF_NEEDED if self.action == REBOOT_IF_NEEDED else ACTION

    @property
    def goes_back(self) -> bool:
        return self.asked.get("state") in ("aborted", "rolled_back")

    @property
    def runs_elsewhere(self) -> bool:
        """Whether the operations on its site run outside the coordinator."""
        return bool(self.bastion) or self.own_environment

    @property
    def version(self) -> str:
        return str(self.asked.get("kubernetes_version", ""))

    @property
    def upgrades_kubernetes(self) -> bool:
        """Whether the engine itself installs the version, in place of the user's tasks."""
        return bool(self.version) and "tasks" not in self.files

    @property
    def asks_host(self) -> bool:
        """Whether the host itself says what is pending."""
        return self.preset in ("maintain", "preview") and (PACKAGES in self.asked or self.action == REBOOT_IF_NEEDED)

    @property
    def is_in_rings(self) -> bool:
        return bool(self.min_age) and self.asks_host and PACKAGES in self.asked and not self.takes_back

    @property
    def is_watched(self) -> bool:
        """Whether more follows once the node is back in service."""
        return self.checks_health or self.soaks or "verify_tasks" in self.files

    @property
    def work(self) -> list[str]:
        parts = {
            PACKAGES: PACKAGES in self.asked,
            FIRMWARE: FIRMWARE in self.asked,
            TASKS: "tasks" in self.files or self.upgrades_kubernetes,
            self.action_part: self.action != "none",
            TESTS: "test_tasks" in self.files,
            PARK: PARK in self.asked,
        }
        return [name for name, wanted in parts.items() if wanted]


def spec_of(
    change: Change, preset: str, began: str, files: dict[str, str], in_process: bool = True, environment: str = ""
) -> HostSpec:
    """`environment` stands for the host's own, where that is not the coordinator's."""

    def runs_on(bastion: str) -> str:
        return "" if in_process and bastion == CONTROLLER else bastion

    upgrade, reboots = change.upgrade, change.action in REBOOTS
    allows_power_off = change.disable_power_off is False or (change.bmc or {}).get("disable_power_off") is not None
    return HostSpec(
        preset=preset,
        action=change.action,
        id=change.id or change.made_up_id(began),
        named=bool(change.id),
        kind=change.kind,
        node=change.node,
        site=change.site,
        context=change.context or "",
        way=hashlib.sha256(repr([change.bastion, change.kubeconfig, change.context, environment]).encode()).hexdigest(),
        standalone=change.cluster is False,
        faults=list(change.faults),
        files=files,
        opens_window=bool(change.window) and preset != "preview",
        heeds_window=preset == "upgrade" and upgrade.reboots and bool(upgrade.window),
        checks=preset == "maintain" or (preset == "preview" and change.presets.preview_check_hosts),
        fails_on_blockers=change.presets.preview_fail_on_blockers,
        upgrade_reboots=upgrade.reboots,
        finalizes=upgrade.state == "finalized",
        rolls_back=upgrade.on_failed_test == "rollback",
        drain=change.drain,
        min_age=change.packages_min_age,
        max_unavailable=change.max_unavailable,
        own_options=_own_options(change),
        bastion=runs_on(change.bastion),
        upgrade_bastion=runs_on(upgrade.bastion),
        own_environment=bool(environment),
        speaks_ipmi=_speaks_ipmi(change),
        become=change.become,
        may_power_off=reboots and allows_power_off,
        asked=_asked(change),
        checks_health=bool(change.health),
        soaks=bool(change.soak),
    )


def _own_options(change: Change) -> dict[str, object]:
    own = {name: getattr(change, name) for name in PER_NODE_OPTIONS if name not in ("work", "outdated", "in_service")}
    # Left out, it would be that of the host that plans for the site.
    return own | {"workloads": change.workloads or []}


def _asked(change: Change) -> dict[str, object]:
    asked: dict[str, object] = {
        "action": change.action,
        **{name: getattr(change, name) for name in _ASKED},
        **_own_options(change),
        "exclude": change.packages and change.packages_exclude,
        "firmware": without_secrets(change.firmware or []),
    }
    if change.action == "upgrade":
        # Nothing is drained, so the rest means nothing to it.
        asked = {name: getattr(change.upgrade, name) for name in ("state", "seed_image", "seed_version")}
        asked["action"] = change.action
    return {name: value for name, value in asked.items() if value}


def _speaks_ipmi(change: Change) -> bool:
    try:
        return bool(change.bmc) and address.parse(str((change.bmc or {}).get("address"))).transport == "ipmi"
    except MaintenanceError:
        return False
