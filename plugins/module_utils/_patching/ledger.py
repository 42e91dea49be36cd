"""What a host remembers of our work on it, and how each event changes that. Times are seconds on its own clock."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import NamedTuple

from .._core.data import Json, timestamp
from .._nodes.records.unproven import kind_of
from .inventory import Change, Inventory, rows, rpm_order

# What is owed when nothing says which checks are.
TESTS = ("tests",)
MOST_ENTRIES, MOST_HISTORY_BYTES, MOST_FAILED_VERSIONS, MOST_FUTILE_SIGNS = 100, 64_000, 500, 10


@dataclass(frozen=True)
class Entry:
    """One attempt at a change."""

    id: str
    by: str
    work: str
    began_at: int
    # The kernel that ran when it began.
    kernel: str
    # A newer kernel that the host had passed over at a boot before then. The change is not to blame for that one.
    passed_over: str
    packages: tuple[Change, ...] = ()
    installed_at: int | None = None
    # Until then, `packages` is only what the install set out to do.
    install_ended: bool = False
    # On an image based host, the deployment that its reboot is to replace.
    leaving: str = ""
    ended_at: int | None = None
    passed: bool | None = None
    # Those that passed or, after a failure, those that are still owed.
    checks: tuple[str, ...] = ()
    why: str = ""


@dataclass(frozen=True)
class Unproven:
    """Work whose checks have failed, or have not ended. A later change takes it over."""

    id: str
    by: str
    work: str
    time: int
    checks: tuple[str, ...]
    why: str = ""
    failed: bool = False
    packages: tuple[Change, ...] = ()
    # As in the Entry that began it.
    passed_over: str = ""
    leaving: str = ""
    rebooted_in_vain: bool = False
    # It has taken over work that installed nothing, so taking back the packages does not end it.
    outlives_packages: bool = False

    def as_dict(self) -> Json:
        return {
            "id": self.id,
            "by": self.by,
            "work": self.work,
            "checks": list(self.checks),
            "time": timestamp(datetime.fromtimestamp(self.time, UTC)),
            "why": self.why or "its checks did not end",
            "failed": self.failed,
            "packages": rows(self.packages),
        }


class FailedVersion(NamedTuple):
    name: str
    version: str
    at: int
    id: str


class Pending(NamedTuple):
    name: str
    installed: str | None
    version: str
    since: int
    # A check for security updates has listed it.
    security: bool


@dataclass(frozen=True)
class Ledger:
    # Oldest first.
    history: tuple[Entry, ...] = ()
    unproven: Unproven | None = None
    failed_versions: tuple[FailedVersion, ...] = ()
    pending: tuple[Pending, ...] = ()
    # The keys of the reboot signs that have outlasted a reboot.
    futile: tuple[str, ...] = ()

    def under_way(self, change: str) -> Entry | None:
        """The latest entry, if it is of this change and its checks have not ended."""
        return next((last for last in self.history[-1:] if last.id == change and last.ended_at is None), None)


def begun(ledger: Ledger, entry: Entry, checks: Sequence[str]) -> Ledger:
    same = ledger.under_way(entry.id)
    if not (same and same.id and same.work == entry.work):
        ledger = _with_entry(ledger, entry)
    if earlier := ledger.unproven:
        owed = _distinct([*earlier.checks, *checks])
        taken = replace(earlier, id=entry.id, by=entry.by, work=entry.work, time=entry.began_at, checks=owed)
        if not earlier.packages and (earlier.failed or earlier.work != entry.work):
            taken = replace(taken, outlives_packages=True)
        return replace(ledger, unproven=taken)
    return replace(ledger, unproven=_unproven(ledger.history[-1], checks) if checks else None)


def installed(ledger: Ledger, entry: Entry, changes: Sequence[Change], ended: bool) -> Ledger:
    """`entry` is for an install that no `begun` came before. Once it has `ended`, `changes` is all that it did."""
    now, same = entry.began_at, ledger.under_way(entry.id)
    if same and (same.id or not same.install_ended):
        entry = same
    elif changes:
        ledger = _with_entry(ledger, entry)
    else:
        return ledger
    packages = tuple(changes) if ended else _merged(entry.packages, changes)
    moment = entry.installed_at if entry.install_ended and packages == entry.packages else now
    entry = replace(entry, packages=packages, installed_at=moment if packages else None, install_ended=ended)
    unproven = ledger.unproven and replace(ledger.unproven, packages=_merged(ledger.unproven.packages, changes))
    return replace(_with_latest(ledger, entry), unproven=unproven)


def leaving(ledger: Ledger, change: str, deployment: str) -> Ledger:
    if entry := ledger.under_way(change):
        ledger = _with_latest(ledger, replace(entry, leaving=deployment))
    return replace(ledger, unproven=ledger.unproven and replace(ledger.unproven, leaving=deployment))


def settled(ledger: Ledger, entry: Entry, passed: bool, checks: Sequence[str], why: str) -> Ledger:
    """`entry` is for checks that no `begun` came before."""
    now, unproven = entry.began_at, ledger.unproven
    if same := ledger.under_way(entry.id):
        entry = same
    elif passed and not unproven:
        return ledger
    else:
        ledger = _with_entry(ledger, entry)
    ledger = _with_latest(ledger, replace(entry, ended_at=now, passed=passed, checks=_distinct(checks), why=why))
    if passed:
        owed = tuple(check for check in unproven.checks if check not in checks) if unproven else ()
        return replace(ledger, unproven=replace(unproven, checks=owed) if unproven and owed else None)
    unproven = unproven or _unproven(entry, TESTS)
    unproven = replace(unproven, checks=_distinct(checks) or unproven.checks, failed=True, why=why or "a check failed")
    known = {(failed.name, failed.version) for failed in ledger.failed_versions}
    versions = [(name, new) for name, _old, new in unproven.packages if new and (name, new) not in known]
    failed = (*ledger.failed_versions, *(FailedVersion(name, new, now, unproven.id) for name, new in versions))
    return replace(
        ledger, unproven=unproven, failed_versions=failed[-max(MOST_FAILED_VERSIONS, len(unproven.packages)) :]
    )


def rebooted_in_vain(ledger: Ledger, signs: Iterable[str]) -> Ledger:
    unproven = ledger.unproven and replace(ledger.unproven, rebooted_in_vain=True)
    return replace(ledger, unproven=unproven, futile=_distinct([*ledger.futile, *signs])[-MOST_FUTILE_SIGNS:])


def without_gone_versions(ledger: Ledger, inventory: Inventory) -> Ledger:
    """Work owes no check once every version that it installed has been taken back."""
    if not ledger.unproven or ledger.unproven.outlives_packages or not inventory.versions:
        return ledger
    added = [change for change in ledger.unproven.packages if change.new]
    if added and all(is_taken_back(change, inventory) for change in added):
        return replace(ledger, unproven=None)
    return ledger


def owed_by(ledger: Ledger, work: str) -> Unproven | None:
    """The unproven work. Or else the last failure of work of this kind, if other work has passed since."""
    kind = kind_of(work)
    last = next((entry for entry in reversed(ledger.history) if kind and kind_of(entry.work) == kind), None)
    is_other = ledger.unproven is None or not (ledger.unproven.packages or kind_of(ledger.unproven.work) == kind)
    if is_other and last and last.passed is False and not last.packages:
        return replace(_unproven(last, last.checks or TESTS), failed=True, why=last.why)
    return ledger.unproven


def failed_and_taken_back(ledger: Ledger, inventory: Inventory) -> list[Change]:
    """What the work that failed had installed, and the host no longer has."""
    if not (ledger.unproven and ledger.unproven.failed):
        return []
    arrived = {(name, new) for entry in ledger.history if entry.install_ended for name, _old, new in entry.packages}
    return [one for one in ledger.unproven.packages if (one.name, one.new) in arrived and is_taken_back(one, inventory)]


def is_taken_back(change: Change, inventory: Inventory) -> bool:
    """Whether the package is removed, or no newer than before. A later version may still have the fault."""
    if not change.new or inventory.has(change.name, change.new):
        return False
    present = inventory.newest(change.name)
    if present is None or change.old is None:
        return present is None
    # dpkg has the same rules for epochs, numbers and tildes.
    return rpm_order(present) <= rpm_order(change.old)


def with_pending(
    ledger: Ledger, offered: Iterable[tuple[str, str]], inventory: Inventory, security: bool, now: int
) -> Ledger:
    """A package keeps the first version that it was offered and the latest, so that a newer one hides no old debt."""
    versions = dict(offered)
    by_name: dict[str, list[Pending]] = {}
    for row in ledger.pending:
        not_asked_about = security and not row.security
        if inventory.newest(row.name) == row.installed and (row.name in versions or not_asked_about):
            by_name.setdefault(row.name, []).append(row)
    for name, version in versions.items():
        seen = by_name.get(name, [])
        new = Pending(name, inventory.newest(name), version, now, security)
        latest = next((row for row in seen if row.version == version), new)
        first = [row for row in seen[:1] if row.version != version]
        by_name[name] = [*first, latest._replace(security=security or latest.security)]
    return replace(ledger, pending=tuple(row for name in sorted(by_name) for row in by_name[name]))


def _unproven(entry: Entry, checks: Sequence[str]) -> Unproven:
    named = Unproven(entry.id, entry.by, entry.work, entry.began_at, _distinct(checks))
    return replace(named, packages=entry.packages, passed_over=entry.passed_over, leaving=entry.leaving)


def _with_latest(ledger: Ledger, entry: Entry) -> Ledger:
    return _with_entry(replace(ledger, history=ledger.history[:-1]), entry)


def _with_entry(ledger: Ledger, entry: Entry) -> Ledger:
    """The oldest entries make room. The new one is kept whatever its size."""
    kept, size = [entry], 0
    for older in reversed(ledger.history[1 - MOST_ENTRIES :]):
        if (size := size + len(json.dumps(vars(older)))) > MOST_HISTORY_BYTES and len(kept) > 1:
            break
        kept.append(older)
    return replace(ledger, history=tuple(reversed(kept)))


def _merged(earlier: Iterable[Change], later: Iterable[Change]) -> tuple[Change, ...]:
    """Each package from its first old version to its last new one."""
    merged = {change.name: change for change in earlier}
    for change in later:
        merged[change.name] = merged.get(change.name, change)._replace(new=change.new)
    return tuple(merged[name] for name in sorted(merged))


def _distinct(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))
