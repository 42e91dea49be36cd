"""What a run has learnt of one host. A new run learns all of it again, so none of it has to survive."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from .._boot.trial import TrialStatus
from .._nodes.records.unproven import Unproven
from .._patching.trials import Standing, Version
from .._power.rescue_rules import Restart
from .replies import BanRow, BehindRow, FindingRow, GoingBack, Pending

# Outcomes. It is empty while the host's work is to come, or under way.
DONE, SKIPPED, DEFERRED, RESTORED = "done", "skipped", "deferred", "restored"
CURRENT, PARKED, PAUSED, UNPAUSED = "current", "parked", "paused", "unpaused"
# It lacks something that was asked for, which this run could or would not give it.
BEHIND = "behind"
SAFE, UNCERTAIN, BLOCKED = "safe", "uncertain", "blocked"
# Its own step failed; it was lost during its work; the plan or the cluster said no; its turn never came.
FAILED, UNFINISHED, REFUSED, NOT_STARTED = "failed", "unfinished", "refused", "not_started"
# Neither it nor its cluster answered, and nothing was done.
UNREACHABLE = "unreachable"
# Its work failed, and it is back in service on what it ran before.
ROLLED_BACK = "rolled_back"
TROUBLES = (FAILED, UNFINISHED, REFUSED, UNREACHABLE, ROLLED_BACK)
# The action by which the report remembers one of them.
STOPPED = "stopped"


@dataclass(frozen=True)
class NodeInfo:
    """The host's Node when the run began."""

    # The id of the maintenance that it is in, which may be empty. None if it is in none.
    change: str | None = None
    # Whether that is this change, and whether any node of its site is in a maintenance.
    ours: bool = False
    site_is_begun: bool = False
    # How far that maintenance has come.
    done: list[str] = field(default_factory=list)
    failed: bool = False
    worked: bool = False
    # It has not been drained for that.
    in_service: bool = False
    # Its record has a restart that is not proved, or one that has ended a hang before the work.
    restarting: bool = False
    # The work that it has finished under this change's id, and a mark of all that it has finished.
    finished: list[str] | None = None
    revision: str | None = None
    kubelet: str = ""
    # The version of its static pods, if that is older than its kubelet's.
    older_control_plane: str = ""
    os_image: str = ""
    # Why our records on it cannot be read.
    unreadable: str = ""


@dataclass(frozen=True)
class History:
    """The host's row in an earlier report."""

    outcome: str = ""
    change: str = ""
    work: list[str] | None = None
    begun: bool = False


@dataclass(frozen=True)
class OpenFix:
    """An update that was asked for, and that the host lacks."""

    name: str
    # None for a package that comes only as a dependency.
    installed: str | None
    version: str
    security: bool
    # When the host was first offered an update of the installed version, in seconds since 1970 on our clock.
    since: float


@dataclass
class HostState:
    outcome: str = ""
    message: str = ""

    # Where it is. `site` is the same for all hosts of one site.
    site: str = ""
    site_name: str = ""
    is_located: bool = False
    has_cluster: bool = False
    node: NodeInfo = field(default_factory=NodeInfo)

    # What earlier runs have left: its row in this change's report and in the newest of any, and its steps.
    earlier: History = field(default_factory=History)
    last: History = field(default_factory=History)
    done: list[str] = field(default_factory=list)
    finished: bool = False
    begun: bool = False
    # Work whose checks have not passed. A suspect has such work, so its site goes first.
    unproven: Unproven | None = None
    suspect: bool = False
    # Whether what it has finished under the change's id is other work than is asked for now.
    outdated: bool = False

    # What it says of itself. `wanted` is what maintain_check_tasks set maintain_needed to, if anything.
    wanted: bool | None = None
    pending: Pending = field(default_factory=Pending)
    behind: list[BehindRow] = field(default_factory=list)
    # As it has last said, before the work or after it. None if it has not said.
    open_fixes: list[OpenFix] | None = None
    reboot_pending: bool | None = None
    kubelet: bool = False
    # What the built-in upgrade would install Kubernetes from, in words.
    kubernetes_from: str = ""
    # The plan shows them, as an upgrade cannot be taken back.
    kubernetes_cautions: list[FindingRow] = field(default_factory=list)
    answered: bool = False
    # The versions that its ledger bans, and those that only other hosts of the run know of.
    bans: list[BanRow] = field(default_factory=list)
    bans_of_others: list[BanRow] = field(default_factory=list)
    going_back: GoingBack | None = None
    # With maintain_packages_min_age: what it says of trials, the only versions that it may get, and by package why
    # the one on offer must wait.
    standing: Standing | None = None
    versions: frozenset[Version] | None = None
    waits: Mapping[str, str] = field(default_factory=dict)
    # For the playbook rollback: the id of the change whose packages it has.
    change_to_take_back: str = ""
    # It has the record of a trial boot, and where that stands once it has been looked at.
    has_trial: bool = False
    trial: TrialStatus = field(default_factory=TrialStatus)
    # It hangs, or is not back from an earlier run's restart. It is asked nothing until its turn has brought it back.
    is_down: bool = False

    # What stands in its way: blockers of its whole site, whether the cluster cannot take the version of Kubernetes,
    # a pause before any window opened, and a closed window.
    blockers: list[FindingRow] = field(default_factory=list)
    wrong_version: bool = False
    paused_at_first: str = ""
    closed: str = ""
    # The pause that it last waited for, and the latest time at which its work may start.
    paused: str = ""
    latest_start: str = ""

    # What this run has done to it. `worked` is more than a drain, and `touched` is what restore may have to undo.
    taken: set[str] = field(default_factory=set)
    worked: bool = False
    touched: bool = False
    changed: bool = False
    diff: str = ""
    # It has its turn and was not drained. And why it cannot have the reboot that it turned out to need.
    in_service: bool = False
    no_late_drain: str = ""
    # It has failed, and its node is in service and out of maintenance all the same.
    is_given_back: bool = False
    # Each package that it was given, with its version.
    installed: list[str] = field(default_factory=list)
    reboots_on_host: bool = False
    needs_reboot: bool = False
    # Its last restart, and whether the controller has a record of that.
    restart: Restart = field(default_factory=Restart)
    has_stored_restart: bool = False
    # Its boot loader starts a kernel once, and its machine ends that boot by itself unless it is confirmed.
    on_trial: bool = False
    # Its work has failed and is being taken back, which may need a second reboot.
    goes_back: bool = False
    # What that has come to, for its outcome's message.
    way_back: str = ""
    # The agent's outcome, the release that it runs, and whether it has pivoted.
    upgrade: str = ""
    version: str = ""
    pivoted: bool = False

    # The seconds that each phase took, and two times in seconds since 1970.
    phases: dict[str, float] = field(default_factory=dict)
    started_at: float = 0.0
    ended_at: float = 0.0

    @property
    def headline(self) -> str:
        """Of a failure: our own words alone, as the later lines may quote a task's output."""
        return self.message.partition("\n")[0]

    @property
    def needs_no_work(self) -> bool:
        return self.outcome in (CURRENT, BEHIND) and not self.started_at
