"""Which task drives which hosts. A host has a fork of its own only where it needs Ansible."""

from __future__ import annotations

from dataclasses import dataclass

from .board import Board
from .outline import PACKAGES, Outline
from .seen import Seen
from .steps import USERS_TASKS, Stage, Step, is_on_the_host, is_with_the_upgrade, next_step, recalls

# The stages of each play that comes before the work.
PLAYS = {"ask": (Stage.LOCATE, Stage.ASK), "plan": (Stage.CHECK,), "open": (Stage.DOWNLOAD, Stage.OPEN)}
_FILES_OF = {
    Stage.ASK: ("check_tasks",),
    Stage.DOWNLOAD: ("stage_tasks",),
    Stage.WORK: ("tasks", "switch_tasks", "test_tasks", "verify_tasks", "check_tasks"),
}


@dataclass(frozen=True)
class Place:
    """The connection that a task has, as its keywords name it."""

    delegate_to: str
    become: bool = False


@dataclass(frozen=True)
class Crew:
    """The task of its first host drives them all."""

    hosts: list[str]
    batch: int
    wave: int


def place_of(step: Step, host: str, change: Outline) -> Place | None:
    """None if any task can take the step."""
    if is_on_the_host(step, change):
        needs_root = step is not Step.PROVE_ON_HOST and (step is not Step.RECALL or change.asks_host)
        return Place(host, change.become and needs_root)
    bastion = change.upgrade_bastion if is_with_the_upgrade(step, change) else change.bastion
    return Place(bastion) if bastion and step not in USERS_TASKS and not step.calls_nothing else None


def place_after(host: str, change: Outline, seen: Seen) -> Place | None:
    """Where the host's next task is best run. A wrong guess costs only one more task."""
    if not (change.bastion or change.upgrade_bastion):
        return Place(host, change.become) if change.asks_host or _reboots_on_the_host(change, seen) else None
    step = next_step(change, seen.record, seen)
    bastion = change.upgrade_bastion if change.action == "upgrade" else change.bastion
    return (step and place_of(step, host, change)) or Place(bastion or "localhost")


def needs_fork(change: Outline, seen: Seen, stage: Stage) -> bool:
    apart = change.alone or bool(change.bastion)
    if stage is Stage.CLOSE:
        return change.opens_window and (apart or "window_test_tasks" in change.files)
    if change.preset == "restore":
        elsewhere = bool(change.upgrade_bastion) or (PACKAGES in change.asked and seen.has_cluster)
        return (apart or (elsewhere and stage is Stage.WORK)) and stage is not Stage.CHECK
    acts = change.preset in ("maintain", "upgrade")
    if (stage > Stage.CHECK and not acts) or (Stage.ASK < stage < Stage.WORK and seen.outcome):
        return False
    if any(name in change.files for name in _FILES_OF.get(stage, ())):
        return True
    if change.preset == "upgrade" and stage < Stage.WORK:
        return False
    if stage in (Stage.ASK, Stage.WORK) and recalls(change, seen) and not seen.failed_at:
        return True
    if stage in (Stage.CHECK, Stage.WORK) and (change.checks or stage is Stage.WORK):
        apart |= bool(change.upgrade_bastion) if change.action == "upgrade" else _reboots_on_the_host(change, seen)
    if stage is Stage.DOWNLOAD:
        return PACKAGES in change.asked or (apart and "firmware" in change.asked)
    return apart or (change.asks_host and stage in (Stage.ASK, Stage.WORK))


def _reboots_on_the_host(change: Outline, seen: Seen) -> bool:
    return change.reboots and change.checks and (change.touches_host or not seen.has_cluster)


def forked(board: Board, *stages: Stage) -> list[str]:
    hosts = board.rollout.hosts
    return [host for host in hosts if any(needs_fork(board.outline(host), board.seen(host), s) for s in stages)]


def crews_for_the_work(board: Board) -> list[Crew]:
    """In the order in which forks must go to them: no crew waits for one that comes after it."""
    crews: list[Crew] = []
    shared: dict[int, list[str]] = {}
    for site in board.schedule.sites:
        hosts = [host for wave in site.waves for host in wave]
        if any(needs_fork(board.outline(host), board.seen(host), Stage.WORK) for host in hosts):
            crews += [Crew([host], site.batch, number) for number, wave in enumerate(site.waves) for host in wave]
        elif hosts:
            shared.setdefault(site.batch, []).extend(hosts)
    crews = [*(Crew(hosts, batch, 0) for batch, hosts in shared.items()), *crews]
    return sorted(crews, key=lambda crew: (crew.batch, crew.wave))
