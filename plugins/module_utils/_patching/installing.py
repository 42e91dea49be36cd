"""Downloading and installing the updates that a check has shown."""

from __future__ import annotations

from collections.abc import Callable

from .._core.data import Json, listing
from .._core.errors import MaintenanceError, Refused
from . import job, reboot_signs, room, scriptlets
from .inventory import Change, differences, rows
from .manager import Manager, RpmManager
from .selection import Selection, select, unapproved
from .shell import Shell
from .survey import PackageSurvey, Survey, look, look_at_packages

_OF_OLD_LISTS = ("mirror_failed", "wrong_checksum", "package_manager_failed", "script_failed")
# Is told the changes just before they are made.
Announce = Callable[[list[Change]], None]


def stage(shell: Shell, options: Json) -> Json:
    survey = look_at_packages(shell, options["packages"], also=room.SCRIPT + job.READ_BEFORE)
    # A record that the install could not read must fail now, and not after the drain.
    job.read_before(shell.label, survey.parts)
    selection = selected(shell, survey, options)
    _refuse_if_unfit(shell, survey, selection, options)
    # apt downloads nothing until dpkg is repaired, and a repair may restart services: that waits for the drain.
    if selection.changes and not survey.damaged:
        what, why = f"download {_counted(selection)}", "the install then needs no mirror"
        shell.run.do(shell.label, what, why, lambda: _download(shell, survey.manager, selection, what))
    return {}


def _download(shell: Shell, manager: Manager, selection: Selection, what: str) -> None:
    try:
        job.run_job(shell, manager.download(selection.wanted), what, (0,))
    except MaintenanceError as error:
        if "blockers" not in error.details or not (blockers := room.for_the_download(shell, manager, selection)):
            raise
    else:
        blockers = room.for_the_install(shell.label, selection, shell.ask(room.SCRIPT))
    if blockers:
        raise Refused("update packages", blockers)


def install(shell: Shell, options: Json, announce: Announce = lambda changes: None) -> Json:
    """A drained node gets no new check, and the mirror may since have replaced a package, or corrected a bad one."""
    survey = look_at_packages(shell, options["packages"], also=room.SCRIPT + job.READ_BEFORE)
    try:
        return _install_offered(shell, survey, options, announce)
    except MaintenanceError as error:
        curable = any(blocker["code"] in _OF_OLD_LISTS for blocker in error.details.get("blockers", ()))
        if not (curable and (fresh := _with_newer_offers(shell, survey, options["packages"]))):
            raise
    return _install_offered(shell, fresh, options, announce)


def _with_newer_offers(shell: Shell, survey: PackageSurvey, packages: str) -> PackageSurvey | None:
    try:
        fresh = look_at_packages(shell, packages, refresh=True, also=room.SCRIPT + job.READ_BEFORE)
    except MaintenanceError:
        # The install's own failure says more.
        return None
    return fresh if fresh.offers.wanted.items() - survey.offers.wanted.items() else None


def _install_offered(shell: Shell, survey: PackageSurvey, options: Json, announce: Announce) -> Json:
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
        survey = look_at_packages(shell, options["packages"], also=room.SCRIPT)
    selection = selected(shell, survey, options)
    _refuse_if_unfit(shell, survey, selection, options)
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
    command = manager.install(selection.wanted)
    if isinstance(manager, RpmManager):
        planned = {name: new for name, _old, new in selection.changes if new}
        # Without names, dnf would update everything.
        command = scriptlets.recorded(manager, command if selection.wanted else "true", planned, survey.unfinished)
    try:
        job.run_job(shell, command, what, manager.good_codes)
    except MaintenanceError as error:
        if not (survey.unfinished and "blockers" in error.details):
            raise
        way_out = f"If you finish the work of those scripts by hand, remove {job.SCRIPTS} there."
        raise MaintenanceError(f"{error} {way_out}", **error.details) from None


def selected(shell: Shell, survey: PackageSurvey, options: Json) -> Selection:
    return select(shell, survey, options["packages"], options["exclude"])


def _refuse_if_unfit(shell: Shell, survey: Survey, selection: Selection, options: Json) -> None:
    blockers = unapproved(shell.label, selection.changes, options["approved_packages"])
    if selection.changes:
        blockers += room.for_the_install(shell.label, selection, survey.parts)
    if blockers:
        raise Refused("update packages", blockers)


def _prove(label: str, selection: Selection, after: Survey) -> None:
    missing = {name for name, _old, new in selection.changes if new and not after.inventory.has(name, new)}
    if missing := missing | after.inventory.half_installed:
        raise MaintenanceError(
            f"The package manager of {label} reported success, but these are not installed as planned: "
            f"{listing(sorted(missing))}. See {job.LOG} on the host."
        )


def _counted(selection: Selection) -> str:
    return "1 package" if len(selection.changes) == 1 else f"{len(selection.changes)} packages"
