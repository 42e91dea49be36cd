"""What maintain_notify's receivers are told: the start of work, each failure and the end, by site."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator

from .._core.data import listing
from . import console
from .host import Host
from .progress import counted, printable
from .rollout import Rollout
from .runtime import Message
from .state import BEHIND, CURRENT, DEFERRED, DONE, NOT_STARTED, ROLLED_BACK, SKIPPED, TROUBLES

# The last message names all that have failed.
_MOST_FAILURES = 10
_MOST_LINES = 8
_MOST_IN_A_TITLE = 4
_LONGEST_LINE = 500
_NAMES = {"maintain": "Maintenance", "upgrade": "Upgrade", "restore": "Restore"}
_BAD = (*TROUBLES, NOT_STARTED)
_IDLE = (CURRENT, BEHIND, SKIPPED, DEFERRED)


class Notifier:
    """A run in which no work begins and nothing goes wrong sends nothing."""

    def __init__(self, rollout: Rollout) -> None:
        self._rollout = rollout
        self._send = rollout.run.runtime.notify
        self._told: set[str] = set()
        self._failures_sent = 0
        self._has_started = False
        # Hosts begin their work in threads of their own.
        self._lock = threading.Lock()

    def start(self) -> None:
        """Only the first call counts."""
        rollout = self._rollout
        with self._lock:
            if self._has_started or not (hosts := [host for host in rollout.hosts if not host.state.outcome]):
                return
            self._has_started = True
            if rollout.preset == "restore":
                body = f"Restoring {listing(host.name for host in hosts)}."
            else:
                body = console.plan(rollout, False, only={host.state.site_name for host in hosts})
            self._send(
                Message(f"{self._name()} has started on {counted(len(hosts), 'host')}{_at(hosts)}", _short(body))
            )

    def failures(self, hosts: list[Host]) -> None:
        """Those among these hosts that nobody has been told of. Where no work follows, the last message has them."""
        with self._lock:
            if not self._has_started and all(host.state.outcome for host in self._rollout.hosts):
                return
            for headline, cause, group in self._untold(hosts):
                after = "Fix the cause, and run the playbook again."
                if any(map(_may_be_undone, group)):
                    after += " Or run edgeops.maintenance.restore to undo it."
                if got := _installed(host for host in group if host.state.outcome != ROLLED_BACK):
                    after += f"\nIt has {got}, which only edgeops.maintenance.rollback takes back."
                if self._failures_sent < _MOST_FAILURES:
                    self._failures_sent += 1
                    self._send(Message(f"{self._name()}: {headline}", f"{_short(cause)}\n{after}", "failure"))

    def end(self, stopped_by: str = "") -> None:
        """`stopped_by` is why the run did not come to its end, if it did not."""
        hosts = self._rollout.hosts
        self.failures(hosts)
        if not (self._has_started or stopped_by) and all(host.state.outcome in _IDLE for host in hosts):
            return
        causes = "\n".join(f"{headline}: {cause}" for headline, cause, _group in self._untold(hosts))
        patched = [host for host in hosts if host.state.installed and host.state.outcome in (DONE, BEHIND)]
        installed = f"Installed{_at(patched)}: {_installed(patched)}" if patched else ""
        body = "\n".join(filter(None, [*_outcomes(hosts), _short(installed), _short(causes), _short(stopped_by)]))
        if stopped_by or any(host.state.outcome in _BAD for host in hosts):
            where = _at(host for host in hosts if host.state.outcome in TROUBLES)
            self._send(Message(f"{self._name()} has ended with failures{where}", body, "failure", is_last=True))
        else:
            where = _at(host for host in hosts if _was_worked_on(host))
            self._send(Message(f"{self._name()} has ended{where}", body, "success", is_last=True))

    def _untold(self, hosts: list[Host]) -> Iterator[tuple[str, str, list[Host]]]:
        """Who has failed where, and why. They count as told afterwards."""
        for what, cause, names in console.causes([host for host in hosts if host.name not in self._told]):
            self._told.update(names)
            group = [self._rollout.by_name[name] for name in names]
            yield f"{listing(names, _MOST_IN_A_TITLE)} {what}{_at(group)}", cause, group

    def _name(self) -> str:
        first, what = self._rollout.hosts[0].spec, _NAMES.get(self._rollout.preset, "The run")
        if first.takes_back:
            what = "The rollback of" if first.named else "The rollback"
        return printable(f"{what} {first.id}" if first.named else what)


def _was_worked_on(host: Host) -> bool:
    return host.state.worked or host.state.outcome not in _IDLE


def _installed(hosts: Iterable[Host]) -> str:
    return listing(sorted({package for host in hosts for package in host.state.installed}))


def _may_be_undone(host: Host) -> bool:
    state = host.state
    return (state.touched or state.begun) and state.outcome != ROLLED_BACK and not state.is_given_back


def _at(hosts: Iterable[Host]) -> str:
    sites = dict.fromkeys(filter(None, (host.state.site_name for host in hosts)))
    return f" at {listing(sites, _MOST_IN_A_TITLE)}" if sites else ""


def _outcomes(hosts: list[Host]) -> Iterator[str]:
    """A line for each outcome: trouble, then work, then the rest. Hosts are named where their site's differ."""
    found: dict[str, dict[str, list[Host]]] = {}
    for host in sorted(hosts, key=lambda h: (h.state.outcome not in TROUBLES, not _was_worked_on(h))):
        found.setdefault(host.state.outcome, {}).setdefault(host.state.site_name, []).append(host)
    for outcome, sites in found.items():
        places = listing(_place(site, members) for site, members in sites.items())
        yield f"{outcome.replace('_', ' ')} ({sum(map(len, sites.values()))}): {places}"[:_LONGEST_LINE]


def _place(site: str, hosts: list[Host]) -> str:
    if len(hosts) == len(hosts[0].site.hosts):
        return site
    names = listing((host.name for host in hosts), _MOST_IN_A_TITLE)
    return f"{site} ({names})" if site else names


def _short(text: str) -> str:
    lines = text.splitlines()
    shown = [line[:_LONGEST_LINE] for line in lines[:_MOST_LINES]]
    if len(lines) > _MOST_LINES:
        shown.append(f"({len(lines) - _MOST_LINES} more lines are in the job's output.)")
    return "\n".join(shown)
