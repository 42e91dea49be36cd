"""What a plan is made of."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from ..._core.data import Json
from ..._core.errors import Finding
from ..observe.guests import VM, VMI, Vmi
from ..observe.model import Pod
from ..permissions import Allow
from .placement import Mover


class Action(StrEnum):
    EVICT = "evict"
    MIGRATE = "migrate"
    # The three ways to stop a VM: for good, until the node is empty, until the node is back.
    SHUTDOWN = "shutdown"
    RESTART_ELSEWHERE = "restart_elsewhere"
    RESTART_AFTER = "restart_after"
    # It is on its way out already.
    AWAIT = "await"
    STAY = "stay"
    BLOCKED = "blocked"


STOPS = (Action.SHUTDOWN, Action.RESTART_ELSEWHERE, Action.RESTART_AFTER)


@dataclass(frozen=True, slots=True)
class Relief:
    """What must serve before a pod may leave: so many other pods of its workload, each Ready for so many seconds."""

    pods: int
    seconds: int
    # The uids of those that are known to have been Ready for that long.
    settled: frozenset[str]


@dataclass(frozen=True, slots=True)
class Step:
    subject: Pod | Vmi
    action: Action
    reason: str
    outage: bool = False
    owner: str = ""
    mover: Mover | None = None
    destinations: tuple[str, ...] = ()
    # Where room is tight, pods of a higher turn are evicted first.
    turn: int = 0
    # Some pod of its workload waits for relief.
    hands_over: bool = False
    waits_for: Relief | None = None
    # Nothing starts it again, or its work is lost.
    for_good: bool = False
    # It is not evicted, and goes down with the node: it restarts in place, or its volume's data is there.
    kept: bool = False
    # The data that it loses, in words.
    loses: str = ""
    # Its budget, if that allows no eviction now and is expected to open.
    shut_budget: str = ""

    @property
    def answerable(self) -> str:
        return self.owner or self.subject.owner or self.subject.namespace

    @property
    def leaves_for_another_node(self) -> bool:
        return bool(self.destinations) and self.action in (Action.EVICT, Action.MIGRATE, Action.RESTART_ELSEWHERE)

    def as_row(self) -> Json:
        subject = self.subject
        return {
            "kind": "Pod" if isinstance(subject, Pod) else (VM if subject.has_vm else VMI).name,
            "namespace": subject.namespace,
            "name": subject.name,
            "workload": subject.maker if isinstance(subject, Pod) else str(subject),
            "node": subject.node,
            "action": self.action.value,
            "reason": self.reason,
            "destinations": list(self.destinations),
            "outage": self.outage,
            "loses": self.loses,
            "restarts_in_place": self.kept and not self.loses,
            "owner": self.answerable,
        }


@dataclass(frozen=True, slots=True)
class Need:
    """A blocker that permissions for these pods would lift. `remedy` is the way out without them, if there is one."""

    code: str
    subject: str
    message: str
    remedy: str
    pods: Sequence[Pod]
    allow: frozenset[Allow]

    def reason_for(self, pod: Pod) -> str:
        return self.message if self.subject == str(pod) else f"{self.subject}: {self.message}"


@dataclass(slots=True)
class Plan:
    steps: list[Step] = field(default_factory=list)
    blockers: list[Finding] = field(default_factory=list)
    cautions: list[Finding] = field(default_factory=list)
    # They become blockers when all are known, so that one entry can meet all of a workload's.
    needs: list[Need] = field(default_factory=list)
    # A one-node cluster is maintained with its pods in place.
    in_place: bool = False
    # No node of the plan is drained.
    in_service: bool = False
    # No node of the plan is Ready, so nothing can be waited for.
    hung: bool = False
    # Volumes on their last replica, which go quiet once their VMs have stopped.
    detaching: list[str] = field(default_factory=list)
    driver: str = "direct"
    # The workloads that compete for room, and how many pods of each must have a node again for the drain to go on.
    placed: dict[str, int] = field(default_factory=dict)

    def block(self, code: str, subject: object, message: str, remedy: str) -> None:
        self.blockers.append(Finding(code, str(subject), message, remedy))

    def need(self, code: str, subject: object, message: str, remedy: str, pods: Sequence[Pod], *allow: Allow) -> None:
        self.needs.append(Need(code, str(subject), message, remedy, pods, frozenset(allow)))

    def kept_pods(self) -> list[Pod]:
        return [step.subject for step in self.steps if step.kept and isinstance(step.subject, Pod)]

    def caution(self, code: str, subject: object, message: str, remedy: str) -> None:
        self.cautions.append(Finding(code, str(subject), message, remedy))

    def rebinding(self) -> set[str]:
        """The controllers whose evicted pods may come straight back."""
        pods = (step.subject for step in self.steps if step.action is Action.EVICT and isinstance(step.subject, Pod))
        return {pod.controller["uid"] for pod in pods if pod.bound_by_maker and pod.controller}

    def rows(self) -> list[Json]:
        return [step.as_row() for step in self.steps]
