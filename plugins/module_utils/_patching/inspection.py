"""The step of the audit: all that a host can say of itself. It writes nothing but the package lists.

What cannot be read is named, and hides nothing else. Times leave the host only as ages, as its clock may be wrong.
"""

from __future__ import annotations

import contextlib
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypedDict

from .._core.data import Json, listing
from .._core.errors import MaintenanceError
from .._power.host_access import Silent
from . import advisories, installing, ledger, ledger_file, ledger_undo, open_fixes, proof, reboot_signs, replaced_files
from .advisories import Advisory, Span
from .apt import Apt
from .bookkeeping import ask_ledger, read_state, state_script
from .failures import Busy
from .inventory import Change
from .ledger import Entry, Ledger
from .open_fixes import FixRow
from .proof import HostState
from .selection import Selection
from .shell import Shell, part
from .survey import PackageSurvey, Survey, look, look_at_packages

# Where a fix stands: a run may install it, something keeps it out, or it is installed and does not run yet.
MISSING, WITHHELD, NEEDS_REBOOT = "missing", "withheld", "needs_reboot"
# A busy package manager is asked this often, with this many seconds between. An install may last for an hour.
_TRIES, _BETWEEN_TRIES = 3, 2.0
# Systems that have no packages which we could list.
_NOT_BY_PACKAGES = {"image_based", "unknown_package_manager"}


class SeenFix(FixRow):
    state: str
    reason: str
    advisories: list[Advisory]


class PackageRow(TypedDict):
    name: str
    old: str | None
    new: str | None


class SeenWork(TypedDict):
    id: str
    by: str
    age: int
    result: str
    why: str
    packages: list[PackageRow]


@dataclass
class Inspection:
    system: str = ""
    kernel: str = ""
    newest_kernel: str = ""
    reboot_pending: bool | None = None
    reboot_reason: str = ""
    # None if they were not listed. They are stale if they come from package lists that could not be refreshed.
    fixes: list[SeenFix] | None = None
    is_stale: bool = False
    # Why it may lack more than its fixes show.
    gaps: list[str] = field(default_factory=list)
    # Why its updates were not looked for, and what should have been read and could not.
    not_asked: str = ""
    unread: list[str] = field(default_factory=list)
    # The oldest first. And the work that has failed or has not passed its checks.
    history: list[SeenWork] = field(default_factory=list)
    unproven: SeenWork | None = None
    bans: list[Json] = field(default_factory=list)


def inspect(shell: Shell, options: Json) -> Json:
    found = Inspection()
    if survey := _survey(shell, options, found):
        parts = survey.parts
        found.system = parts["system"].text.strip()
    elif not (parts := ask_ledger(shell, reboot_signs.SCRIPT) or {}):
        return {"inspection": vars(found)}
    found.kernel, found.newest_kernel, _ = reboot_signs.kernels_of(parts)
    reading = ledger_file.read(shell.label, parts)
    known = Ledger() if reading.is_damaged else reading.ledger
    if reading.is_damaged and reading.ledger.unproven:
        found.unread.append(_sentence(reading.ledger.unproven.why))
    if survey:
        state = _state(shell, survey, options, known, found)
        known = ledger_undo.with_bans(known, survey.inventory)
        if isinstance(survey, PackageSurvey):
            with _noting(found):
                _find_fixes(shell, survey, state, known, options, reading.now, found)
        known = ledger_undo.without_gone_versions(known, survey.inventory)
    found.history = [_work(entry, reading.now) for entry in known.history]
    found.unproven = _unproven(known, reading.now)
    found.bans = [ban._asdict() for ban in known.taken_back]
    return {"inspection": vars(found)}


def _survey(shell: Shell, options: Json, found: Inspection) -> Survey | None:
    """The fullest that can be had. None if the package manager cannot be asked at all."""
    also, packages = state_script(options) + advisories.DOWNLOADED, options["packages"]
    try:
        for _ in range(_TRIES - 1):
            with contextlib.suppress(Busy):
                return _first_look(shell, packages, also)
            shell.run.sleep(_BETWEEN_TRIES)
        return _first_look(shell, packages, also)
    except Silent:
        raise
    except Busy as error:
        found.unread.append(f"It is busy, so its updates were not listed. Run the audit again after {error}.")
        return None
    except MaintenanceError as error:
        blockers = error.details.get("blockers", ())
        if cause := next((one["message"] for one in blockers if one["code"] in _NOT_BY_PACKAGES), ""):
            found.not_asked = cause
        elif blockers:
            found.unread += [f"Its updates could not be listed. {one['message']} {one['remedy']}" for one in blockers]
        else:
            raise
    if packages != "none" and not found.not_asked:
        with _noting(Inspection()):
            survey, found.is_stale = look_at_packages(shell, packages, also=also), True
            return survey
    with _noting(Inspection()):
        return look(shell, also=also)
    return None


def _first_look(shell: Shell, packages: str, also: str) -> Survey:
    return look(shell, also=also) if packages == "none" else look_at_packages(shell, packages, refresh=True, also=also)


@contextlib.contextmanager
def _noting(found: Inspection) -> Iterator[None]:
    try:
        yield
    except Silent:
        raise
    except Busy as error:
        found.unread.append(f"It is busy, so not all was read. Run the audit again after {error}.")
    except MaintenanceError as error:
        if not found.is_stale:
            found.unread.append(" ".join(str(error).split()))


def _state(shell: Shell, survey: Survey, options: Json, known: Ledger, found: Inspection) -> HostState:
    """Also notes whether it needs a reboot. If the user's command fails, only the system's own signs are left."""
    try:
        state, _ = read_state(shell, survey, options)
    except MaintenanceError as error:
        found.unread.append(str(error))
        return read_state(shell, survey, options | {"reboot_check": None})[0]
    found.reboot_reason = state.signs.reason(known.futile)
    found.reboot_pending = bool(found.reboot_reason)
    found.gaps += [_sentence(row.reason) for row in proof.missing_reboot(state, known.futile, may_reboot=True)]
    return state


def _find_fixes(
    shell: Shell, survey: PackageSurvey, state: HostState, known: Ledger, options: Json, now: int, found: Inspection
) -> None:
    if survey.damaged or survey.unreported or survey.unfinished:
        found.gaps.append("An install was not finished. The next maintenance finishes it.")
    selection = installing.selected(shell, survey, options)
    found.gaps += [f"{row.name}: {row.reason}." for row in selection.behind if not row.version]
    fixes = _lacking(survey, selection, known, options["packages"] == "security", now)
    spans = {fix["name"]: Span(fix["installed"], fix["version"]) for fix in fixes}
    if found.reboot_pending or state.passed_over:
        replaced = {(name, new): old for entry in known.history for name, old, new in entry.packages}
        for name in _not_running(shell, survey, state):
            version = survey.inventory.newest(name) or ""
            running = state.running_inventory.newest(name)
            old = running if running != version else replaced.get((name, version))
            spans[name] = Span(old, spans[name].new if name in spans else version)
            if not any(fix["name"] == name for fix in fixes):
                age = max(now - (survey.inventory.installed_at.get(name) or now), 0)
                row = FixRow(name=name, installed=version, version=version, security=False, age=age)
                fixes.append(SeenFix(**row, state=NEEDS_REBOOT, reason="it runs only after a reboot", advisories=[]))
    found.fixes = fixes
    advised = advisories.of_fixes(shell, survey, spans)
    # The others mark their security fixes by the advisories alone.
    marked = advisories.security_fixes(shell, survey) if fixes and isinstance(survey.manager, Apt) else set()
    for fix in fixes:
        fix["advisories"] = advised.get(fix["name"], [])
        fix["security"] |= bool(fix["advisories"]) or fix["name"] in marked


def _lacking(survey: PackageSurvey, selection: Selection, known: Ledger, security: bool, now: int) -> list[SeenFix]:
    withheld = {row.name: row for row in selection.behind if row.version}
    versions = {name: new for name, _old, new in selection.changes if new}
    versions |= {name: row.version for name, row in withheld.items()}
    known = ledger.with_pending(known, versions.items(), survey.inventory, security, now)
    return [
        SeenFix(**row, state=WITHHELD, reason=withheld[row["name"]].reason, advisories=[])
        if row["name"] in withheld
        else SeenFix(**row, state=MISSING, reason="", advisories=[])
        for row in open_fixes.rows(known, versions, now)
    ]


def _not_running(shell: Shell, survey: PackageSurvey, state: HostState) -> list[str]:
    """The installed packages that wait for the reboot."""
    parts, inventory, running = survey.parts, survey.inventory, state.running_inventory
    if running.versions != inventory.versions:
        return sorted(name for name, versions in inventory.versions.items() if versions != running.versions.get(name))
    booted = reboot_signs.booted_at(parts)
    recent = [name for name, moment in inventory.installed_at.items() if moment > booted]
    names = {*reboot_signs.matching(recent, survey.manager.rebooting), *parts["askers"].text.split()}
    files = replaced_files.in_use(parts).files
    if state.passed_over:
        files += [f"/boot/vmlinuz-{state.passed_over}", f"/lib/modules/{state.passed_over}/vmlinuz"]
    return sorted((names | _owners(shell, files)) & inventory.versions.keys())


def _owners(shell: Shell, files: list[str]) -> set[str]:
    if not files:
        return set()
    # Where /lib is a link into /usr, dpkg may know a file by either path.
    paths = shlex.join({*files, *(file.removeprefix("/usr") for file in files)})
    ask = rf"""dpkg-query -S {paths} 2>/dev/null | cut -d: -f1; rpm -qf --qf "%{{NAME}}\n" {paths} 2>/dev/null"""
    return set(shell.ask(part("owners", ask))["owners"].text.splitlines())


def _work(entry: Entry, now: int) -> SeenWork:
    result = "rolled_back" if entry.went_back else {True: "passed", False: "failed", None: "unproven"}[entry.passed]
    age = max(now - entry.began_at, 0)
    return SeenWork(id=entry.id, by=entry.by, age=age, result=result, why=entry.why, packages=_rows(entry.packages))


def _unproven(known: Ledger, now: int) -> SeenWork | None:
    if not (work := known.unproven):
        return None
    result = "failed" if work.failed or known.going_back else "unproven"
    why = work.why or f"it still owes: {listing(work.checks)}"
    age = max(now - work.time, 0)
    return SeenWork(id=work.id, by=work.by, age=age, result=result, why=why, packages=_rows(work.packages))


def _rows(changes: Iterable[Change]) -> list[PackageRow]:
    return [PackageRow(name=name, old=old, new=new) for name, old, new in changes]


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."
