"""How a host's ledger changes when work is taken back, by us or by another hand."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace

from .bans import Ban, joined
from .inventory import Change, Inventory, rpm_order
from .ledger import (
    MOST_FAILED_VERSIONS,
    Entry,
    FailedVersion,
    GoingBack,
    Ledger,
    distinct,
    merged,
    with_entry,
    with_latest,
)


def going_back(ledger: Ledger, work: GoingBack, inventory: Inventory) -> Ledger:
    """Before `work` is taken back. What never arrived is no part of it, and what was begun earlier still is."""
    begun = ledger.going_back
    packages = merged(begun.packages if begun else (), (one for one in work.packages if not is_undone(one, inventory)))
    return replace(ledger, going_back=replace(work, why=(begun and begun.why) or work.why, packages=packages))


def never_installed(ledger: Ledger, removed: Sequence[Change]) -> Ledger:
    """These were removed before they ran, so no failure of the unproven work is theirs."""
    if not (unproven := ledger.unproven):
        return ledger
    versions = {(one.name, one.new) for one in removed}
    stay = tuple(one for one in unproven.packages if (one.name, one.new) not in versions)
    failed = tuple(row for row in ledger.failed_versions if (row.name, row.version) not in versions)
    return replace(ledger, unproven=replace(unproven, packages=stay), failed_versions=failed)


def gone_back(ledger: Ledger, inventory: Inventory) -> Ledger:
    """Once all that can go has gone."""
    return replace(
        with_bans(ledger, inventory), going_back=ledger.going_back and replace(ledger.going_back, ended=True)
    )


def well_again(
    ledger: Ledger, entry: Entry, inventory: Inventory, checks: Sequence[str], why: str, failed: bool
) -> Ledger:
    """The host has passed `checks` on what it ran before. `failed` is false where the user has asked to go back."""
    ledger, unproven = with_bans(ledger, inventory), ledger.unproven
    work = merged(unproven.packages if unproven else (), ledger.going_back.packages if ledger.going_back else ())
    if not (same := ledger.under_way(entry.id)):
        ledger = with_entry(ledger, entry)
    ended = replace(same or entry, ended_at=entry.began_at, passed=not failed, checks=distinct(checks), why=why)
    ledger = with_latest(ledger, replace(ended, stamp=entry.stamp, went_back=True))
    owed = tuple(check for check in unproven.checks if check not in checks) if unproven else ()
    stayed = {(one.name, one.new) for one in work if not (owed or is_undone(one, inventory))}
    known = {(row.name, row.version): row for row in ledger.failed_versions if (row.name, row.version) not in stayed}
    for name, _old, new in ledger.going_back.packages if ledger.going_back and failed else ():
        if new and not inventory.has(name, new):
            known.setdefault((name, new), FailedVersion(name, new, entry.began_at, entry.id))
    ledger = replace(
        ledger,
        going_back=None,
        unproven=replace(unproven, checks=owed) if unproven and owed else None,
        failed_versions=tuple(known.values())[-max(MOST_FAILED_VERSIONS, len(work)) :],
    )
    return without_gone_versions(ledger, inventory)


def with_bans(ledger: Ledger, inventory: Inventory) -> Ledger:
    """Bans what we have taken back, and what has failed and was taken off by another hand."""
    if not inventory.versions:
        return ledger
    works = [(ledger.unproven.id, _failed_and_arrived(ledger))] if ledger.unproven else []
    if going := ledger.going_back:
        works.insert(0, (going.id, list(going.packages)))
    for change, packages in works:
        # An id will not do, as one may serve for many nights.
        batch = hashlib.sha256(json.dumps(packages).encode()).hexdigest()[:8]
        gone = (one for one in packages if is_taken_back(one, inventory))
        ledger = told_of(ledger, [Ban(name, new, change, batch) for name, _old, new in gone if new])
    return ledger


def told_of(ledger: Ledger, bans: Sequence[Ban]) -> Ledger:
    known = joined(ledger.taken_back, bans)
    if known == ledger.taken_back:
        return ledger
    return replace(ledger, taken_back=known[-max(MOST_FAILED_VERSIONS, len(bans)) :])


def without_gone_versions(ledger: Ledger, inventory: Inventory) -> Ledger:
    """Work owes no check once every version that it installed has been taken back."""
    if not ledger.unproven or ledger.unproven.outlives_packages or ledger.going_back or not inventory.versions:
        return ledger
    added = [change for change in ledger.unproven.packages if change.new]
    if added and all(is_taken_back(change, inventory) for change in added):
        return replace(ledger, unproven=None)
    return ledger


def is_undone(change: Change, inventory: Inventory) -> bool:
    """Also for a package that the change has removed."""
    if change.new is None:
        return change.name in inventory.versions
    return change.new == change.old or is_taken_back(change, inventory)


def is_taken_back(change: Change, inventory: Inventory) -> bool:
    """Whether the package is removed, or no newer than before. A later version may still have the fault."""
    if not change.new or inventory.has(change.name, change.new):
        return False
    present = inventory.newest(change.name)
    if present is None or change.old is None:
        return present is None
    # dpkg has the same rules for epochs, numbers and tildes.
    return rpm_order(present) <= rpm_order(change.old)


def _failed_and_arrived(ledger: Ledger) -> list[Change]:
    if not (ledger.unproven and ledger.unproven.failed):
        return []
    arrived = {(name, new) for entry in ledger.history if entry.install_ended for name, _old, new in entry.packages}
    return [one for one in ledger.unproven.packages if (one.name, one.new) in arrived]
