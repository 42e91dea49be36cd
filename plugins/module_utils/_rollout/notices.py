"""What maintain_notify's receivers are told: the start, each failure and the end, in a few lines each. Pure."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from .._core.data import listing
from . import console
from .board import Board
from .seen import BEHIND, CURRENT, NOT_STARTED, SKIPPED, TROUBLES

# The last message names all that have failed.
MOST_FAILURES = 10
_MOST_LINES = 8
_LONGEST_LINE = 500


@dataclass(frozen=True)
class Message:
    title: str
    body: str
    kind: str = "info"
    hosts: list[str] = field(default_factory=list)
    is_last: bool = False


def start(board: Board) -> list[Message]:
    """A night on which nothing is needed wakes nobody."""
    if not (hosts := [host for site in board.schedule.sites for wave in site.waves for host in wave]):
        return []
    body = console.plan(board, False) if board.rollout.preset != "restore" else f"Restoring {listing(hosts)}."
    return [Message(f"{_name(board)} has started on {console.counted(len(hosts), 'host')}", _short(body))]


def failures(board: Board, hosts: list[str]) -> list[Message]:
    after = "Fix the cause, and run the playbook again. Or run edgeops.maintenance.restore to undo it."
    return [
        Message(f"{_name(board)}: {listing(group)} {what}", f"{_short(cause)}\n{after}", "failure", group)
        for what, cause, group in console.causes(board, hosts)
    ]


def end(board: Board) -> list[Message]:
    seens = {host: board.seen(host) for host in board.rollout.hosts}
    counts = Counter(seen.outcome for seen in seens.values())
    if counts.keys() <= {CURRENT, BEHIND, SKIPPED} and not any(seen.started_at for seen in seens.values()):
        return []
    lines = [
        f"{outcome.replace('_', ' ')} ({count}): {listing(h for h, seen in seens.items() if seen.outcome == outcome)}"
        for outcome, count in counts.items()
    ]
    failed = bool(counts.keys() & {*TROUBLES, NOT_STARTED})
    title = f"{_name(board)} has ended{' with failures' * failed}"
    return [Message(title, _short("\n".join(lines)), "failure" if failed else "success", is_last=True)]


def _name(board: Board) -> str:
    first = board.outline(board.rollout.hosts[0])
    what = {"maintain": "Maintenance", "upgrade": "Upgrade", "restore": "Restore"}[board.rollout.preset]
    return console.printable(f"{what} {first.id}" if first.named else what)


def _short(text: str) -> str:
    lines = text.splitlines()
    rest = [f"({len(lines) - _MOST_LINES} more lines are in the job's output.)"] * (len(lines) > _MOST_LINES)
    return "\n".join([*(line[:_LONGEST_LINE] for line in lines[:_MOST_LINES]), *rest])
