"""Downloading and installing the updates that a check has shown."""

from __future__ import annotations

from collections.abc import Callable

from .._core.data import Json, listing
from .._core.errors import Finding, MaintenanceError, Refused
from . import bans, job, keeping, ledger_file, ledger_undo, reboot_signs, room, scriptlets
from .bans import Ban
from .inventory import Change, differences, rows
from .keeping import Occasion
from .manager import Manager, RpmManager
from .selection import Limit, Rules, Selection, select
from .shell import Parts, Shell
from .survey import PackageSurvey, Survey, look, look_at_packages, refuse_unless_writable

_OF_OLD_LISTS = ("mirror_failed", "wrong_checksum", "package_manager_failed", "script_failed")
_SCRIPT = room.SCRIPT + keeping.SCRIPT + job.READ_BEFORE + ledger_file.READ
# Is told the changes just before they are made.
Announce = Callable[[list[Change]], None]
NOT_APPROVED, NOT_PROVED = "the approved plan does not have", "no canary has proved"


def stage(shell: Shell, options: Json) -> Json:
    survey = look_at_packages(shell, options["packages"], also=_SCRIPT)
    # A record that the install could not read must fail now, and not after the drain.
    job.read_before(shell.label, survey.parts)
    selection = selected(shell, survey, options)
    parts = _make_fit(shell, survey, selection)
    # apt downloads nothing until dpkg is repaired, and a repair may restart services: that waits for the drain.
    if selection.changes and not survey.damaged:
        what, why = f"download {_counted(selection)}", "the install then needs no mirror"
        after = shell.run.do(shell.label, what, why, lambda: _download(shell, survey.manager, selection, what))
        keeping.keep(shell, survey, selection, after or parts, Occasion.STAGE)
    return {}


def _download(shell: Shell, manager: Manager, selection: Selection, what: str) -> Parts:
    """Returns what the disks hold after it."""
    try:
        job.run_job(shell, manager.download(selection.order), what, (0,))
    except MaintenanceError as error:
        if "blockers" not in error.details:
            raise
        blockers = room.for_the_download(shell, manager, selection)
        if _has_made_room(shell, error, lacks_room=bool(blockers)):
            return _download(shell, manager, selection, what)
        if not blockers:
            raise
        raise Refused("update packages", blockers) from None
    parts = _without_kept_if_in_the_way(shell, selection, shell.ask(room.SCRIPT + keeping.SCRIPT))
    if blockers := room.for_the_install(shell.label, selection, parts):
        raise Refused("update packages", blockers)
    return parts


def _has_made_room(shell: Shell, error: MaintenanceError, lacks_room: bool = False) -> bool:
    """Deletes the kept packages, if there are any and the package manager itself has found a disk full."""
    codes = [] if isinstance(error, Refused) else [blocker["code"] for blocker in error.details.get("blockers", ())]
    if not (lacks_room or "disk_full" in codes) or not keeping.kept_folders(shell.ask(keeping.SCRIPT)):
        return False
    return keeping.discard(shell)


def _without_kept_if_in_the_way(shell: Shell, selection: Selection, parts: Parts) -> Parts:
    if room.is_made_by(sum(keeping.kept_folders(parts).values()), parts["free_var"].text, selection, parts):
        keeping.discard(shell)
        return shell.ask(room.SCRIPT + keeping.SCRIPT)
    return parts


def install(shell: Shell, options: Json, announce: Announce = lambda changes: None) -> Json:
    """A drained node gets no new check, and the mirror may since have replaced a package, or corrected a bad one."""
    survey = look_at_packages(shell, options["packages"], also=_SCRIPT)
    try:
        return _install_offered(shell, survey, options, announce)
    except MaintenanceError as error:
        if _has_made_room(shell, error):
            survey = look_at_packages(shell, options["packages"], also=_SCRIPT)
            return _install_offered(shell, survey, options, announce, may_keep=False)
        curable = any(blocker["code"] in _OF_OLD_LISTS for blocker in error.details.get("blockers", ()))
        # Nothing has shown that newer packages can be installed in service too.
        if options["may_serve"] or not (curable and (fresh := _with_newer_offers(shell, survey, options["packages"]))):
            raise
    return _install_offered(shell, fresh, options, announce)


def _with_newer_offers(shell: Shell, survey: PackageSurvey, packages: str) -> PackageSurvey | None:
    try:
        fresh = look_at_packages(shell, packages, refresh=True, also=_SCRIPT)
    except MaintenanceError:
        # The install's own failure says more.
        return None
    return fresh if fresh.offers.wanted.items() - survey.offers.wanted.items() else None


def _install_offered(
    shell: Shell, survey: PackageSurvey, options: Json, announce: Announce, may_keep: bool = True
) -> Json:
    run, label, change = shell.run, shell.label, job.digest(options["id"])
    manager, running = survey.manager, reboot_signs.kernels_of(survey.parts).running
    before = job.read_before(label, survey.parts)
    resumed = before is not None and (survey.unreported or (bool(change) and before.change == change))
    if not (before and resumed):
        before = job.Before(change, running, survey.inventory)
    if survey.damaged:
        # It fails on a package that was half unpacked, which the install then puts right.
        what = "finish the interrupted install"
        run.do(label, what, "dpkg was stopped half way", lambda: job.run_job(shell, manager.repair, what, None))
        survey = look_at_packages(shell, options["packages"], also=_SCRIPT)
    selection = selected(shell, survey, options)
    parts = _make_fit(shell, survey, selection)
    # Mostly the stage has done it. A node that was out had none.
    if selection.changes and may_keep:
        keeping.keep(shell, survey, selection, parts, Occasion.AFTER_STAGE if options["staged"] else Occasion.INSTALL)
    has_work = bool(selection.changes or survey.damaged or survey.unfinished)
    if has_work:
        what = f"install {_counted(selection)}"
        if survey.unfinished:
            again = f"reinstall {listing(survey.unfinished)}"
            what = f"{what} and {again}" if selection.changes else again

        def begin() -> None:
            announce(selection.changes)
            job.begin_record(shell, manager, change, running, anew=not resumed)
            # A failed install has changed the host too.
            run.changed = True
            _run_install(shell, survey, selection, what)

        why = listing(f"{name} {new or 'removed'}" for name, _old, new in selection.changes)
        run.do(label, what, why or "an earlier install was not finished", begin)
        if run.check_mode:
            return {"packages": rows(selection.changes)}
    after = look(shell) if run.changed else survey
    if not run.check_mode:
        _prove(label, selection, after)
        if survey.unreported or has_work:
            job.end_record(shell)
    kernel = {"old": before.kernel, "new": reboot_signs.kernels_of(after.parts).newest}
    return {"packages": rows(differences(before.inventory, after.inventory)), "kernel": kernel}


def _run_install(shell: Shell, survey: PackageSurvey, selection: Selection, what: str) -> None:
    manager = survey.manager
    command = manager.install(selection.order)
    if isinstance(manager, RpmManager):
        planned = {name: new for name, _old, new in selection.changes if new}
        # Without names, dnf would update everything.
        command = scriptlets.recorded(manager, command if selection.order.names else "true", planned, survey.unfinished)
    try:
        job.run_job(shell, command, what, manager.good_codes)
    except MaintenanceError as error:
        if not (survey.unfinished and "blockers" in error.details):
            raise
        way_out = f"If you finish the work of those scripts by hand, remove {job.SCRIPTS} there."
        raise MaintenanceError(f"{error} {way_out}", **error.details) from None


def selected(shell: Shell, survey: PackageSurvey, options: Json) -> Selection:
    """`survey` has the answers to ledger_file.READ. Raises Refused."""
    known = ledger_undo.with_bans(ledger_file.read(shell.label, survey.parts).ledger, survey.inventory)
    limits = []
    if (approved := options["approved_packages"]) is not None:
        limits.append(Limit(versions_in(approved), NOT_APPROVED))
    if (allowed := options["versions"]) is not None:
        # What an earlier run was allowed to begin is finished.
        begun = {(name, new) for name, _old, new in known.unproven.packages} if known.unproven else set()
        limits.append(Limit(versions_in(allowed) | begun, NOT_PROVED))
    rules = Rules(options["exclude"], bans.joined(known.taken_back, told_of(options)), limits)
    selection = select(shell, survey, options["packages"], rules)
    if approved is not None and selection.gone:
        gone = listing(f"{name} {version}" for name, version in selection.gone)
        offered = listing(f"{name} {survey.offers.wanted[name] or 'removed'}" for name, _version in selection.gone)
        message = f"The approved plan has {gone}, which its repositories no longer have. They offer {offered}."
        remedy = "Run the preview again, and approve its plan."
        raise Refused("update packages", [Finding("packages_not_approved", shell.label, message, remedy)])
    return selection


def versions_in(packages: list[Json]) -> frozenset[tuple[str, str | None]]:
    return frozenset((row["name"], row["new"] or None) for row in packages)


def told_of(options: Json) -> list[Ban]:
    """What other hosts have taken back."""
    return [Ban(row["name"], row["version"], row["id"] or "", row["batch"], row["host"]) for row in options["bans"]]


def _make_fit(shell: Shell, survey: PackageSurvey, selection: Selection) -> Parts:
    """Returns what the disks hold then. Raises Refused."""
    if not selection.changes:
        return survey.parts
    refuse_unless_writable(shell.label, survey)
    parts = _without_kept_if_in_the_way(shell, selection, survey.parts)
    if blockers := room.for_the_install(shell.label, selection, parts):
        raise Refused("update packages", blockers)
    return parts


def _prove(label: str, selection: Selection, after: Survey) -> None:
    missing = {name for name, _old, new in selection.changes if new and not after.inventory.has(name, new)}
    if missing := missing | after.inventory.half_installed:
        raise MaintenanceError(
            f"The package manager of {label} reported success, but these are not installed as planned: "
            f"{listing(sorted(missing))}. See {job.LOG} on the host."
        )


def _counted(selection: Selection) -> str:
    return "1 package" if len(selection.changes) == 1 else f"{len(selection.changes)} packages"
