"""What maintain_notify's receivers are told: the start, each failure and the end, in a few lines each."""

from __future__ import annotations

from collections import Counter

from .._core.data import listing
from . import console
from .host import Host
from .progress import counted, printable
from .rollout import Rollout
from .runtime import Message
from .state import BEHIND, CURRENT, NOT_STARTED, ROLLED_BACK, SKIPPED, TROUBLES

# The last message names all that have failed.
_MOST_FAILURES = 10
_MOST_LINES = 8
_LONGEST_LINE = 500
_NAMES = {"maintain": "Maintenance", "upgrade": "Upgrade", "restore": "Restore"}


class Notifier:
    def __init__(self, rollout: Rollout) -> None:
        self._rollout = rollout
        self._send = rollout.run.runtime.notify
        self._told: set[str] = set()
        self._failures_sent = 0

    def start(self) -> None:
        """A night on which nothing is needed wakes nobody."""
        rollout = self._rollout
        if hosts := [host for site in rollout.schedule.sites for wave in site.waves for host in wave]:
            body = console.plan(rollout, False) if rollout.preset != "restore" else f"Restoring {listing(hosts)}."
            self._send(Message(f"{self._name()} has started on {counted(len(hosts), 'host')}", _short(body)))

    def failures(self, hosts: list[Host]) -> None:
        """Those among these hosts that nobody has been told of."""
        for what, cause, group in console.causes([host for host in hosts if host.name not in self._told]):
            self._told.update(group)
            after = "Fix the cause, and run the playbook again."
            if self._rollout.by_name[group[0]].state.outcome != ROLLED_BACK:
                after += " Or run edgeops.maintenance.restore to undo it."
            if self._failures_sent < _MOST_FAILURES:
                self._failures_sent += 1
                self._send(Message(f"{self._name()}: {listing(group)} {what}", f"{_short(cause)}\n{after}", "failure"))

    def end(self, stopped_by: str = "") -> None:
        """`stopped_by` is why the run did not come to its end, if it did not."""
        hosts = self._rollout.hosts
        self.failures(hosts)
        counts = Counter(host.state.outcome for host in hosts)
        is_quiet = counts.keys() <= {CURRENT, BEHIND, SKIPPED} and not any(host.state.started_at for host in hosts)
        if is_quiet and not stopped_by:
            return
        lines = [
            f"{outcome.replace('_', ' ')} ({count}): {listing(h.name for h in hosts if h.state.outcome == outcome)}"
            for outcome, count in counts.items()
        ]
        failed = bool(stopped_by or counts.keys() & {*TROUBLES, NOT_STARTED})
        title = f"{self._name()} has ended with failures" if failed else f"{self._name()} has ended"
        self._send(
            Message(
                title, _short("\n".join([*lines, stopped_by]).strip()), "failure" if failed else "success", is_last=True
            )
        )

    def _name(self) -> str:
        first, what = self._rollout.hosts[0].spec, _NAMES.get(self._rollout.preset, "The run")
        if first.takes_back:
            what = "The rollback of" if first.named else "The rollback"
        return printable(f"{what} {first.id}" if first.named else what)


def _short(text: str) -> str:
    lines = text.splitlines()
    shown = [line[:_LONGEST_LINE] for line in lines[:_MOST_LINES]]
    if len(lines) > _MOST_LINES:
        shown.append(f"({len(lines) - _MOST_LINES} more lines are in the job's output.)")
    return "\n".join(shown)
