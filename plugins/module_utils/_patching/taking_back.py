"""Putting back the packages that some work has replaced, and removing those that it has added."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .._core.data import listing
from .._core.errors import MaintenanceError
from . import job, keeping, ledger_file, reboot_signs, scriptlets, way_back
from .failures import Busy, failure
from .inventory import Change, without_zero_epoch
from .keeper import Keeper
from .ledger import GoingBack
from .ledger_file import Reading
from .manager import Manager, RpmManager, Transaction
from .shell import Shell, part
from .survey import Survey, look, refuse_unless_root
from .way_back import Holdings, Plan

_OWNERS = "; ".join(dict.fromkeys(f"( {keeper.kernel_owners} ) 2>/dev/null" for keeper in keeping.KEEPERS.values()))
_SCRIPT = (
    part("root", '[ "$(id -u)" = 0 ]')
    + part("journal", 'ls /var/lib/dpkg/updates | grep -x "[0-9]*"')
    + part("kernel_owners", _OWNERS)
    + keeping.SCRIPT
    + job.IS_UNREPORTED
)
_BY_IMAGE = "this host has no package manager that could put it back"


@dataclass(frozen=True)
class Situation:
    survey: Survey
    reading: Reading
    host: Holdings
    # The package manager was stopped half way.
    damaged: bool
    # RPM packages whose scripts failed or may not have run, with their versions.
    scripts: dict[str, str]

    @property
    def releases(self) -> list[str]:
        return [release for release, _time in reboot_signs.kernel_images(self.survey.parts["kernels"].text)]


def look_back(shell: Shell, also: str = "") -> Situation:
    """Asks no mirror. Raises Busy."""
    survey = look(shell, also=_SCRIPT + scriptlets.READ + (also or ledger_file.READ))
    parts, manager, inventory = survey.parts, survey.manager, survey.inventory
    refuse_unless_root(shell.label, parts)
    scripts = scriptlets.unfinished(shell.label, parts, manager, inventory) if manager else {}
    owners = {without_zero_epoch(version) for version in re.findall(r"^\S+=(\S+)$", parts["kernel_owners"].text, re.M)}
    release = reboot_signs.kernels_of(parts).running
    host = Holdings(inventory, keeping.kept_folders(parts), release, owners, {*inventory.half_installed, *scripts})
    damaged = bool(manager and manager.is_interrupted(parts)) or bool(inventory.half_installed)
    return Situation(survey, ledger_file.read(shell.label, parts), host, damaged, scripts)


def planned(shell: Shell, now: Situation, packages: Sequence[Change]) -> Plan:
    """What the package manager can do of it, without touching any other package."""
    manager = now.survey.manager
    if not (manager and (keeper := keeping.KEEPERS.get(manager.name))):
        plan = way_back.plan(packages, now.host, lambda name: "")
        why = keeping.BY_SNAPSHOT if manager else _BY_IMAGE
        return Plan([], dict.fromkeys([*plan.left, *(change.name for change in plan.changes)], why))

    def forbidden(name: str) -> str:
        return keeping.ONE_WAY if reboot_signs.matching([name], keeper.one_way) else ""

    plan = way_back.plan(packages, now.host, forbidden)
    obstacles: dict[frozenset[Change], str] = {}
    latest: dict[str, str] = {}

    def is_possible(changes: list[Change]) -> bool:
        if (key := frozenset(changes)) not in obstacles:
            lacking = way_back.would_lack(packages, changes, now.host.inventory)
            obstacles[key] = (
                f"it may have taken the place of {listing(lacking)}" if lacking else _obstacle(shell, keeper, changes)
            )
        # A package is left out only after it was the one addition to what is possible, so that obstacle is its own.
        latest[changes[-1].name] = obstacles[key]
        return not obstacles[key]

    possible = way_back.largest_possible(plan.changes, is_possible)
    return Plan(possible, plan.left | {one.name: latest[one.name] for one in plan.changes if one not in possible})


def foreseen(shell: Shell, now: Situation, work: GoingBack, may_reboot: bool) -> tuple[Plan, str]:
    """All that would go in the end, and the kernel that must run for that, if it is another one."""
    if not (may_reboot and (kernel := way_back.kernel_to_return_to(work, now.host, now.releases))):
        return planned(shell, now, work.packages), ""
    plan = planned(shell, replace(now, host=replace(now.host, release=kernel, release_versions=())), work.packages)
    if any(old and not new and now.host.runs(name, old) for name, old, new in plan.changes):
        return plan, kernel
    return plan, ""


def take_back(shell: Shell, now: Situation, packages: Sequence[Change]) -> tuple[Plan, Situation]:
    """Returns what it has set out to do, and the host after that."""
    run, manager = shell.run, now.survey.manager
    if manager and now.damaged and not run.check_mode:
        # It fails on the bad package's script, and on one that was half unpacked. Putting those back mends them.
        what = "finish the interrupted install"
        run.do(shell.label, what, "dpkg was stopped half way", lambda: job.run_job(shell, manager.repair, what, None))
        now = look_back(shell)
    plan = planned(shell, now, packages)
    if manager and plan.changes:
        what = "take back 1 package" if len(plan.changes) == 1 else f"take back {len(plan.changes)} packages"
        why = listing(f"{name} {new}" if new else f"{name} {old} removed" for name, old, new in plan.changes)
        run.do(shell.label, what, why, lambda: _put_back(shell, manager, now, plan.changes, what))
        if not run.check_mode:
            now = look_back(shell)
            _prove(shell.label, plan.changes, now)
    # Also after a run that was killed just before this. A reset may follow, so all must be on the disk.
    if manager and not (run.check_mode or now.damaged or now.scripts):
        job.end_record(shell)
    return plan, now


def _put_back(shell: Shell, manager: Manager, now: Situation, changes: list[Change], what: str) -> None:
    command = keeping.KEEPERS[manager.name].put_back(changes)
    if isinstance(manager, RpmManager):
        again = {name: version for name, version in now.scripts.items() if name not in {one.name for one in changes}}
        command = scriptlets.recorded(manager, command, {name: new for name, _old, new in changes if new}, again)
    # One that fails has changed the host too.
    shell.run.changed = True
    job.run_job(shell, command, what, manager.good_codes)


def _obstacle(shell: Shell, keeper: Keeper, changes: list[Change]) -> str:
    """Empty if the package manager would make these changes, and no other."""
    outcome = keeper.transaction(changes, shell.ask(keeper.simulate(changes)))
    if not isinstance(outcome, Transaction):
        if isinstance(error := failure(shell.label, "plan the way back", outcome), Busy):
            raise error
        if "Held packages" in outcome:
            return "it is held by apt-mark"
        return "the package manager refuses, for a dependency, a conflict, a hold or a damaged file"
    coming = {name: new for name, _old, new in changes if new}
    others = (
        outcome.outgoing - {name for name, _old, new in changes if not new} | outcome.incoming.keys() - coming.keys()
    )
    if others:
        return f"it is needed as it is by {listing(sorted(others))}"
    return "" if outcome.incoming == coming else "the package manager would not install the old package"


def _prove(label: str, changes: list[Change], after: Situation) -> None:
    inventory = after.host.inventory
    wrong = [
        name
        for name, old, new in changes
        if name in inventory.half_installed
        or (new and not inventory.has(name, new))
        or (old and old != new and inventory.has(name, old))
    ]
    if wrong:
        raise MaintenanceError(
            f"The package manager of {label} reported success, but these are not back as they were: "
            f"{listing(wrong)}. See {job.LOG} on the host."
        )
