"""What a host knows of the versions that canaries try, and what it can vouch for itself. Pure.

Times here are on the controller's clock, as a host's own may jump, and an age must not.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from .._core.data import Json
from .inventory import Change, Inventory
from .ledger import Entry, Ledger, Trial, settled, unproven_of
from .reboot_signs import matching

Version = tuple[str, str]


@dataclass(frozen=True)
class Standing:
    """What a host says of itself for the rings."""

    # Its distribution, release and architecture, and its package manager.
    kind: str
    manager: str
    # What it would install if no version had to wait, and the packages that this would remove.
    offered: frozenset[Version]
    removed: frozenset[str]
    # The installed version of each package that has an update.
    outdated: Mapping[str, str]
    # As running_since and failed_here have them.
    running: Mapping[Version, int]
    failed: frozenset[Version]
    trials: tuple[Trial, ...]
    # The folders of the versions that it has downloaded ahead.
    ahead: frozenset[str]
    # The versions that it has had, and is offered again or has banned.
    had: frozenset[Version]

    @classmethod
    def of(cls, told: Json) -> Standing:
        return cls(
            told["kind"],
            told["manager"],
            frozenset((name, new) for name, _old, new in told["offered"] if new),
            frozenset(name for name, _old, new in told["offered"] if not new),
            told["outdated"],
            {(name, version): since for name, version, since in told["running"]},
            frozenset((name, version) for name, version in told["failed"]),
            tuple(Trial(*row) for row in told["trials"]),
            frozenset(told["ahead"]),
            frozenset((name, version) for name, version in told["had"]),
        )


def running_since(
    ledger: Ledger, inventory: Inventory, rebooting: Sequence[str], booted: int, now: int
) -> dict[Version, int]:
    """When each version that we have installed began to run with no failure. It is 0 where that has not begun.

    `rebooting` are the patterns of the packages that run only after a reboot, and `booted` is 0 while one is due.
    """
    own = [row for row in ledger.trials if not (row.host or row.ended)]
    # The history is short, and a trial may be long. When a version was given says nothing of when it came.
    since = {(row.name, row.version): row.since if row.runs else now for row in own}
    in_history = {(name, new) for entry in ledger.history for name, _old, new in entry.packages}
    unbooted = _needing_reboot({(row.name, row.version) for row in own if not row.runs} - in_history, rebooting)
    for entry in ledger.history:
        since |= {(name, new): 0 for name, _old, new in entry.packages if new}
        if entry.passed is False and not entry.went_back:
            since = {version: 0 if moment <= (entry.stamp or moment) else moment for version, moment in since.items()}
        elif entry.passed:
            waiting = {version for version, moment in since.items() if not moment}
            since |= dict.fromkeys(waiting, entry.stamp or entry.ended_at or 0)
            # An entry without a stamp does not say whether a reboot was due.
            if entry.reboot_due or not entry.stamp:
                unbooted |= _needing_reboot(waiting, rebooting)
            else:
                since |= {version: max(since[version], entry.stamp) for version in unbooted}
                unbooted = set()
    since |= {version: booted and since[version] and max(booted, since[version]) for version in unbooted}
    return {version: 0 if ledger.unproven else moment for version, moment in since.items() if inventory.has(*version)}


def _needing_reboot(versions: set[Version], rebooting: Sequence[str]) -> set[Version]:
    names = set(matching((name for name, _version in versions), rebooting))
    return {version for version in versions if version[0] in names}


def failed_here(ledger: Ledger, inventory: Inventory) -> list[Version]:
    """Those that have not passed since. One that was taken back has its ban, which the user can lift."""
    banned = {(ban.name, ban.version) for ban in ledger.taken_back}
    failed = ((row.name, row.version) for row in ledger.failed_versions)
    return [one for one in failed if one not in banned and (ledger.unproven or inventory.newest(one[0]) != one[1])]


def had_before(ledger: Ledger, offered: Sequence[Change]) -> list[Version]:
    arrived = {(name, new) for entry in ledger.history if entry.install_ended for name, _old, new in entry.packages}
    gone = {(name, new) for name, _old, new in offered if new} | {(ban.name, ban.version) for ban in ledger.taken_back}
    return sorted(version for version in gone if version in arrived)


def found_faulty(ledger: Ledger, entry: Entry, versions: Sequence[Version], checks: Sequence[str], why: str) -> Ledger:
    """A check has failed some time after the install of `versions`, which are then unproven work again."""
    installs = {(one.name, one.new): one for earlier in ledger.history for one in earlier.packages}
    packages = tuple(installs.get((name, version), Change(name, version, version)) for name, version in versions)
    unproven = unproven_of(replace(entry, packages=packages), checks)
    return settled(replace(ledger, unproven=unproven), entry, False, checks, why)


def own_versions(trials: Sequence[Trial]) -> set[Version]:
    """Those that are still on trial on this host."""
    return {(row.name, row.version) for row in trials if not (row.host or row.proved or row.ended)}
