"""What a run has learnt of one host. A new run learns all of it again from the cluster, so none of it must survive."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._core.data import Json
from .._nodes.records.unproven import Unproven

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
TROUBLES = (FAILED, UNFINISHED, REFUSED, UNREACHABLE)
# The action by which the report remembers one of them.
STOPPED = "stopped"


@dataclass(frozen=True)
class Progress:
    """What the Node's record said when the node was admitted. For a host without a cluster, the report says it."""

    # As node_maintenance returns it.
    status: str = ""
    done: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Seen:
    taken: list[str] = field(default_factory=list)
    record: Progress = field(default_factory=Progress)
    # The step that was handed to Ansible, and has not come back.
    away: str = ""
    away_since: float = 0.0
    failed_at: str = ""
    outcome: str = ""
    message: str = ""

    # The same for all hosts of one site.
    site: str = ""
    site_name: str = ""
    # What `site` is if it has no cluster.
    place: str = ""
    has_cluster: bool = False
    # Whether this host asks for the plan of its whole site.
    surveys: bool = False
    # The order in which the site's nodes must get a new Kubernetes version.
    order: list[list[str]] = field(default_factory=list)
    # The blockers of its whole site that it has found beside that plan.
    blockers: list[Json] = field(default_factory=list)
    # What that plan said of its node.
    finished: bool = False
    begun: bool = False

    # Its Node when the run began, as site_info gives it.
    node: Json = field(default_factory=dict)
    # What maintain_check_tasks set maintain_needed to, if anything.
    wanted: bool | None = None
    # What it was found to need. It is dropped once the plan is made, as it can be long.
    pending: Json = field(default_factory=dict)
    # Whether `pending` had packages.
    gets_packages: bool = False
    # A digest of the packages that the change has installed on it.
    installed: str = ""
    # What the firmware, and then the host, said about a reboot after the work.
    needs_reboot: bool = False
    # What it lacks and will not get, each with the reason.
    behind: list[Json] = field(default_factory=list)
    # Earlier work whose checks have not passed, as its ledger, its Node or an earlier report has it.
    unproven: Unproven | None = None
    # Whether earlier work has begun on it and has not passed, so that its site goes first.
    suspect: bool = False
    # Whether what it has finished under the change's id is other work than is asked for now.
    outdated: bool = False
    # Whether a kubelet runs on it, and whether it has answered about that and its ledger.
    kubelet: bool = False
    answered: bool = False
    # Whether this run has begun its work, which a drain alone is not.
    worked: bool = False
    # Who has paused its site, and why.
    paused: str = ""
    # The same, as it was before any window opened. And why its window was closed to it then.
    paused_at_first: str = ""
    closed: str = ""

    # The cluster's nodes, where the inventory need not name them.
    nodes: list[str] = field(default_factory=list)
    # Its row in the report of the change's earlier runs, and in the newest report of any run.
    earlier: Json = field(default_factory=dict)
    last: Json = field(default_factory=dict)

    deferral: str = ""
    latest_start: str = ""
    checks_host: bool = False
    # What one step of a reboot tells the next.
    ticket: Json = field(default_factory=dict)
    before: Json = field(default_factory=dict)
    upgrade: str = ""
    version: str = ""
    pivoted: bool = False
    testing: bool = False
    # A live run has a node of its site, so restore leaves the window to that run.
    live_run: bool = False

    # How often it has been given a keeper for its hold, and how often its task has had to make room.
    keeper: int = 0
    stalls: int = 0
    stalled_at: int | None = None

    changed: bool = False
    diff: str = ""
    # The seconds that each phase took.
    phases: dict[str, float] = field(default_factory=dict)
    # Seconds since 1970.
    started_at: float = 0.0
    ended_at: float = 0.0

    @property
    def headline(self) -> str:
        """Of a failure: our own words alone, as the later lines may quote a task's output."""
        return self.message.partition("\n")[0]

    @property
    def needs_no_work(self) -> bool:
        return self.outcome in (CURRENT, BEHIND) and not self.started_at
