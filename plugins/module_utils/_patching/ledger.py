"""What a host remembers of our work on it, and how each event changes that. Times are seconds on its own clock."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import NamedTuple

from .._core.data import Json, timestamp
from .._nodes.records.unproven import kind_of
from .bans import Ban
from .inventory import Change, Inventory, rows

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
    # It has ended with the host well, on what it ran before.
    went_back: bool = False
    # The host still needed a reboot at its proof.
    reboot_due: bool = False
    # When it began or, once it has, when it ended, on the controller's clock.
    stamp: int = 0


@dataclass(frozen=True)
class GoingBack:
    """Work that is being taken back."""

    id: str
    why: str
    # The kernel that ran before that work.
    kernel: str
    # As that work has changed them.
    packages: tuple[Change, ...]
    # All that could go has gone. And a check has failed since, so going back was no cure.
    ended: bool = False
    in_vain: bool = False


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


class Trial(NamedTuple):
    """A version that a canary was given. Times are on the controller's clock."""

    name: str
    version: str
    # In a host's own ledger, that host is not named.
    host: str
    since: int
    # For how many seconds it had run when its checks last passed.
    proved: int = 0
    # Why it is over, if the canary no longer runs it or its checks have failed.
    ended: str = ""
    # The canary has been seen to run it, so `since` is no longer only when it was given.
    runs: bool = False


@dataclass(frozen=True)
class Ledger:
    # Oldest first.
    history: tuple[Entry, ...] = ()
    unproven: Unproven | None = None
    failed_versions: tuple[FailedVersion, ...] = ()
    pending: tuple[Pending, ...] = ()
    # The keys of the reboot signs that have outlasted a reboot.
    futile: tuple[str, ...] = ()
    going_back: GoingBack | None = None
    # Here, or on another host that a run has told this one of.
    taken_back: tuple[Ban, ...] = ()
    # Its own, and those of other hosts that it waits for.
    trials: tuple[Trial, ...] = ()

    def under_way(self, change: str) -> Entry | None:
        """The latest entry, if it is of this change and its checks have not ended."""
        return next((last for last in self.history[-1:] if last.id == change and last.ended_at is None), None)


def begun(ledger: Ledger, entry: Entry, checks: Sequence[str]) -> Ledger:
    same = ledger.under_way(entry.id)
    if not (same and same.id and same.work == entry.work):
        ledger = with_entry(ledger, entry)
    if earlier := ledger.unproven:
        owed = distinct([*earlier.checks, *checks])
        taken = replace(earlier, id=entry.id, by=entry.by, work=entry.work, time=entry.began_at, checks=owed)
        if not earlier.packages and (earlier.failed or earlier.work != entry.work):
            taken = replace(taken, outlives_packages=True)
        return replace(ledger, unproven=taken)
    return replace(ledger, unproven=unproven_of(ledger.history[-1], checks) if checks else None)


def installed(ledger: Ledger, entry: Entry, changes: Sequence[Change], ended: bool) -> Ledger:
    """`entry` is for an install that no `begun` came before. Once it has `ended`, `changes` is all that it did."""
    now, same = entry.began_at, ledger.under_way(entry.id)
    if changes and not ended:
        # The user has asked for these again, or they would not be installed.
        coming = {(name, new) for name, _old, new in changes}
        bans = tuple(ban for ban in ledger.taken_back if (ban.name, ban.version) not in coming)
        ledger = replace(ledger, going_back=None, taken_back=bans)
    if same and (same.id or not same.install_ended):
        entry = same
    elif changes:
        ledger = with_entry(ledger, entry)
    else:
        return ledger
    if ended:
        changes = _of_this_attempt(ledger, entry, changes)
    # A run that finds the install over has nothing to correct.
    packages = tuple(changes) if ended and not entry.install_ended else merged(entry.packages, changes)
    moment = entry.installed_at if entry.install_ended and packages == entry.packages else now
    entry = replace(entry, packages=packages, installed_at=moment if packages else None, install_ended=ended)
    unproven = ledger.unproven and replace(ledger.unproven, packages=merged(ledger.unproven.packages, changes))
    return replace(with_latest(ledger, entry), unproven=unproven)


def leaving(ledger: Ledger, change: str, deployment: str) -> Ledger:
    if entry := ledger.under_way(change):
        ledger = with_latest(ledger, replace(entry, leaving=deployment))
    return replace(ledger, unproven=ledger.unproven and replace(ledger.unproven, leaving=deployment))


def with_reboot_due(ledger: Ledger, change: str, is_due: bool) -> Ledger:
    entry = ledger.under_way(change)
    return with_latest(ledger, replace(entry, reboot_due=is_due)) if entry and entry.reboot_due != is_due else ledger


def settled(ledger: Ledger, entry: Entry, passed: bool, checks: Sequence[str], why: str) -> Ledger:
    """`entry` is for checks that no `begun` came before."""
    now, stamp, unproven = entry.began_at, entry.stamp, ledger.unproven
    if (going := ledger.going_back) and going.ended:
        banned = {(ban.name, ban.version) for ban in ledger.taken_back}
        has_gone = any((name, new) in banned for name, _old, new in going.packages)
        ledger = replace(ledger, going_back=replace(going, in_vain=True) if has_gone and not passed else None)
    if same := ledger.under_way(entry.id):
        entry = same
    elif passed and not unproven:
        return ledger
    else:
        ledger = with_entry(ledger, entry)
    ended = replace(entry, ended_at=now, stamp=stamp, passed=passed, checks=distinct(checks), why=why)
    ledger = with_latest(ledger, ended)
    if passed:
        if unproven and (owed := tuple(check for check in unproven.checks if check not in checks)):
            return replace(ledger, unproven=replace(unproven, checks=owed))
        well = {(name, new) for name, _old, new in unproven.packages} if unproven else set()
        still = tuple(row for row in ledger.failed_versions if (row.name, row.version) not in well)
        return replace(ledger, unproven=None, failed_versions=still)
    unproven = unproven or unproven_of(entry, TESTS)
    unproven = replace(unproven, checks=distinct(checks) or unproven.checks, failed=True, why=why or "a check failed")
    known = {(failed.name, failed.version) for failed in ledger.failed_versions}
    versions = [(name, new) for name, _old, new in unproven.packages if new and (name, new) not in known]
    failed = (*ledger.failed_versions, *(FailedVersion(name, new, now, unproven.id) for name, new in versions))
    return replace(
        ledger, unproven=unproven, failed_versions=failed[-max(MOST_FAILED_VERSIONS, len(unproven.packages)) :]
    )


def rebooted_in_vain(ledger: Ledger, signs: Iterable[str]) -> Ledger:
    unproven = ledger.unproven and replace(ledger.unproven, rebooted_in_vain=True)
    return replace(ledger, unproven=unproven, futile=distinct([*ledger.futile, *signs])[-MOST_FUTILE_SIGNS:])


def owed_by(ledger: Ledger, work: str) -> Unproven | None:
    """The unproven work. Or else the last failure of work of this kind, if other work has passed since."""
    kind = kind_of(work)
    last = next((entry for entry in reversed(ledger.history) if kind and kind_of(entry.work) == kind), None)
    is_other = ledger.unproven is None or not (ledger.unproven.packages or kind_of(ledger.unproven.work) == kind)
    if is_other and last and last.passed is False and not (last.packages or last.went_back):
        return replace(unproven_of(last, last.checks or TESTS), failed=True, why=last.why)
    return ledger.unproven


def with_pending(
    ledger: Ledger, offered: Iterable[tuple[str, str]], inventory: Inventory, security: bool, now: int
) -> Ledger:
    """A package keeps the first version that it was offered and the latest, so that a newer one hides no old debt."""
    versions = dict(offered)
    by_name: dict[str, list[Pending]] = {}
    for row in ledger.pending:
        not_asked_about = security and not row.security
        installed = inventory.newest(row.name)
        is_unchanged = installed == row.installed and (row.name in versions or not_asked_about)
        # A host may get a proved or approved version, and go on lacking the newest.
        if is_unchanged or versions.get(row.name) == row.version:
            by_name.setdefault(row.name, []).append(row._replace(installed=installed))
    for name, version in versions.items():
        seen = by_name.get(name, [])
        new = Pending(name, inventory.newest(name), version, now, security)
        latest = next((row for row in seen if row.version == version), new)
        first = [row for row in seen[:1] if row.version != version]
        by_name[name] = [*first, latest._replace(security=security or latest.security)]
    return replace(ledger, pending=tuple(row for name in sorted(by_name) for row in by_name[name]))


def _of_this_attempt(ledger: Ledger, entry: Entry, changes: Sequence[Change]) -> list[Change]:
    """An install tells all that was done under its id, and a part of that may have passed on an earlier night."""
    earlier = (one for one in ledger.history if entry.id and one.id == entry.id and (one.passed or one.went_back))
    settled = {(name, new) for one in earlier for name, _old, new in one.packages}
    announced = {name: old for name, old, _new in entry.packages}
    return [
        Change(name, announced.get(name, old), new)
        for name, old, new in changes
        if name in announced or (name, new) not in settled
    ]


def unproven_of(entry: Entry, checks: Sequence[str]) -> Unproven:
    named = Unproven(entry.id, entry.by, entry.work, entry.began_at, distinct(checks))
    return replace(named, packages=entry.packages, passed_over=entry.passed_over, leaving=entry.leaving)


def with_latest(ledger: Ledger, entry: Entry) -> Ledger:
    return with_entry(replace(ledger, history=ledger.history[:-1]), entry)


def with_entry(ledger: Ledger, entry: Entry) -> Ledger:
    """The oldest entries make room. The new one is kept whatever its size."""
    kept, size = [entry], 0
    for older in reversed(ledger.history[1 - MOST_ENTRIES :]):
        if (size := size + len(json.dumps(vars(older)))) > MOST_HISTORY_BYTES and len(kept) > 1:
            break
        kept.append(older)
    return replace(ledger, history=tuple(reversed(kept)))


def merged(earlier: Iterable[Change], later: Iterable[Change]) -> tuple[Change, ...]:
    """Each package from its first old version to its last new one."""
    by_name = {change.name: change for change in earlier}
    for change in later:
        by_name[change.name] = by_name.get(change.name, change)._replace(new=change.new)
    return tuple(by_name[name] for name in sorted(by_name))


def distinct(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))
