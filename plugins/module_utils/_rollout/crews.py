"""Which task drives which hosts. A host has a fork of its own only where it needs Ansible."""

from __future__ import annotations

from dataclasses import dataclass

from .board import Board
from .outline import Outline
from .seen import Seen
from .steps import OF_AN_UPGRADE, ON_THE_HOST, USERS_TASKS, Stage, Step

PLANNING = (Stage.LOCATE, Stage.CHECK, Stage.OPEN)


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
    if step in ON_THE_HOST:
        return Place(host, change.become and step is not Step.PROVE_ON_HOST)
    bastion = change.upgrade_bastion if step in OF_AN_UPGRADE else change.bastion
    return Place(bastion) if bastion and step not in USERS_TASKS and not step.calls_nothing else None


def needs_fork(change: Outline, seen: Seen, stage: Stage) -> bool:
    apart = change.alone or bool(change.bastion)
    if stage is Stage.CLOSE:
        return change.opens_window and (apart or "window_test_tasks" in change.files)
    if stage in PLANNING and change.preset == "upgrade":
        return False
    if stage in (Stage.LOCATE, Stage.OPEN) or (stage is Stage.CHECK and not change.checks):
        return apart
    if change.preset == "restore":
        return apart or bool(change.upgrade_bastion)
    if change.action == "upgrade":
        apart |= bool(change.upgrade_bastion)
    elif change.action == "reboot":
        apart |= change.touches_host or not seen.has_cluster
    return apart or (stage is Stage.WORK and bool(change.files.keys() - {"window_test_tasks"}))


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
