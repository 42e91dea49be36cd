"""The steps of the work on a host. The check refreshes the lists, and the others go by what it showed."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace

from .._core.data import Json, listing
from .._core.errors import MaintenanceError, Refused
from .._core.run import Run
from .._power.host_access import AFTER_A_REBOOT, Host, Silent
from . import (
    bans,
    boot_files,
    image_based,
    in_use,
    inspection,
    installing,
    job,
    keeping,
    kubelet,
    ledger,
    ledger_file,
    ledger_undo,
    open_fixes,
    proof,
    reboot_signs,
    trial_steps,
    way_back_steps,
)
from .bookkeeping import ask_ledger, name_of, note, read_state, recalled, record, state_script, why_of
from .failures import Busy, when_free
from .holds import check_patterns
from .inventory import Change, rows
from .ledger import Entry, Ledger
from .ledger_file import QUICK
from .offers import Behind
from .proof import HostState
from .selection import Selection
from .shell import Parts, Shell
from .survey import PackageSurvey, Survey, look, look_at_packages, refuse_unless_writable


def take_step(host: Host, options: Json, run: Run) -> Json:
    check_patterns(options["exclude"], "maintain_packages_exclude (exclude)")
    if options["step"] in ("stage", "install") and options["packages"] == "none":
        return {"packages": []}
    shell = Shell(host, run)
    try:
        return when_free(run, lambda: STEPS[options["step"]](shell, options))
    except Silent as error:
        raise MaintenanceError(f"{error} Check its connection.", silent=True) from None
    except MaintenanceError as error:
        if shell.is_silent:
            error.details["silent"] = True
        raise


def _check(shell: Shell, options: Json) -> Json:
    try:
        return _find_pending(shell, options)
    except (Busy, Silent):
        raise
    except MaintenanceError:
        # A failure of an earlier night must still stop the rollout when this host's mirror is down.
        with contextlib.suppress(MaintenanceError):
            shell.run.result |= _recall(shell, options)
        raise


def _find_pending(shell: Shell, options: Json) -> Json:
    also = kubelet.SCRIPT + boot_files.HAS_TRIAL + (keeping.SCRIPT if options["foresee"] else "")
    also += trial_steps.SCRIPT if options["standing"] else ""
    survey, selection = _survey(shell, options, also, refresh=options["refresh"])
    changes, behind = selection.changes, list(selection.behind)
    if changes and isinstance(survey, PackageSurvey):
        refuse_unless_writable(shell.label, survey)
        if options["foresee"]:
            keeping.keep(shell, survey, selection, survey.parts, keeping.Occasion.PREVIEW)
    state, reading = read_state(shell, survey, options)
    lacking = _versions(changes, behind)

    def observed(known: Ledger) -> Ledger:
        # So that the ban holds on a night when the host that has taken it back does not answer.
        known = ledger_undo.told_of(known, bans.touching(installing.told_of(options), _offered(survey, lacking)))
        known = _brought_up_to_date(known, state, lacking, options["packages"], reading.now)
        return ledger_undo.without_gone_versions(known, survey.inventory)

    if options["remember"] and not reading.is_damaged:
        note(shell, reading, observed)
    known = observed(reading.ledger)
    behind += proof.missing_reboot(state, known.futile, may_reboot=options["reboot"])
    now = later = ""
    if options["reboot"]:
        now = state.signs.reason(known.futile)
        rebooting = survey.manager.rebooting if survey.manager else ()
        if forecast := reboot_signs.matching((change.name for change in changes), rebooting):
            later = f"it will update {listing(forecast)}"
    pending = {
        "packages": rows(changes),
        "behind": [asdict(row) for row in behind],
        "interrupted": isinstance(survey, PackageSurvey) and (survey.damaged or survey.unreported),
        "reboot": bool(now),
        "reboot_expected": bool(now or later),
        "reboot_reason": now or later,
    }
    if options["may_serve"] and isinstance(survey, PackageSurvey) and not (now or later):
        pending["drain_reason"] = in_use.reason_to_drain(shell, survey, changes, options["reboot"])
    if options["standing"] and isinstance(survey, PackageSurvey):
        shell.run.result["standing"] = trial_steps.standing(shell, survey, state, known, reading.now, options)
    has_trial = survey.parts["has_trial"].code == 0
    still_open = open_fixes.told(shell, survey, state, known, lacking, reading.now, options)
    return {"pending": pending, "has_trial": has_trial, **still_open, **recalled(survey.parts, known, options)}


def _versions(changes: list[Change], behind: list[Behind]) -> dict[str, str]:
    return {name: new for name, _old, new in changes if new} | {row.name: row.version for row in behind if row.version}


def _offered(survey: Survey, lacking: dict[str, str]) -> list[tuple[str, str | None]]:
    """With what comes only as a dependency."""
    if not isinstance(survey, PackageSurvey):
        return []
    return [*lacking.items(), *survey.manager.transaction(survey.parts["offers"].text).incoming.items()]


def _brought_up_to_date(known: Ledger, state: HostState, lacking: dict[str, str], packages: str, now: int) -> Ledger:
    """The proof does this too, so that the night after the work has nothing to write."""
    known = replace(ledger_undo.with_bans(known, state.inventory), futile=state.signs.lasting(known.futile))
    if packages == "none":
        return known
    return ledger.with_pending(known, lacking.items(), state.inventory, packages == "security", now)


def _recall(shell: Shell, options: Json) -> Json:
    try:
        parts = ask_ledger(shell, kubelet.SCRIPT)
    except Silent:
        return {"kubelet": False, "unproven": None, "silent": True}
    if parts is None:
        return {"kubelet": False, "unproven": None}
    return recalled(parts, ledger_file.read(shell.label, parts).ledger, options)


def _begin(shell: Shell, options: Json) -> Json:
    def begin(known: Ledger, entry: Entry) -> Ledger:
        begun, earlier = ledger.begun(known, entry, options["checks"]), known.unproven
        if options["by_request"] and begun.unproven and earlier and earlier.packages:
            # The playbook rollback finds those packages by that id.
            return replace(begun, unproven=replace(begun.unproven, id=earlier.id))
        return begun

    shell.run.changed = record(shell, options, begin)
    return {}


def _settle(shell: Shell, options: Json) -> Json:
    def settle(known: Ledger, entry: Entry) -> Ledger:
        return ledger.settled(known, entry, options["passed"], options["checks"], why_of(shell, options))

    shell.run.changed = record(shell, options, settle)
    return {}


def _install(shell: Shell, options: Json) -> Json:
    def announce(changes: Sequence[Change], ended: bool = False) -> None:
        record(shell, options, lambda known, entry: ledger.installed(known, entry, changes, ended))

    result = installing.install(shell, options, announce)
    if not shell.run.check_mode:
        announce([Change(**row) for row in result["packages"]], ended=True)
    return result


def _reboot_check(shell: Shell, options: Json) -> Json:
    survey = look(shell, also=state_script(options) + boot_files.SCRIPT + image_based.BOOTED)
    state, reading = read_state(shell, survey, options)
    if reason := state.signs.reason(reading.ledger.futile):
        _clear_for_boot(shell, survey.parts, options)
    return {"reboot": bool(reason), "reason": reason}


def _boot_check(shell: Shell, options: Json) -> Json:
    try:
        if ask_ledger(shell) is None:
            return {}
    except Silent:
        # A host that hangs is what a BMC is for.
        return {"silent": True}
    also = boot_files.SCRIPT + image_based.STAGED + image_based.BOOTED + ledger_file.READ
    _clear_for_boot(shell, look(shell, also=also).parts, options)
    return {}


def _await_install(shell: Shell, options: Json) -> Json:
    """Only for our own. A host that cannot be asked is no reason to keep its node out of service."""
    try:
        parts = ask_ledger(shell, job.IS_RUNNING)
    except MaintenanceError:
        return {"silent": True}
    if parts and parts["job"].code == 0:
        raise job.running(shell.label)
    return {}


def _clear_for_boot(shell: Shell, parts: Parts, options: Json) -> None:
    if blockers := boot_files.blockers(shell.label, parts):
        raise Refused("reboot", blockers)
    if parts["staged"].text.strip() and (deployment := parts["deployment"].text.strip()):
        reading = ledger_file.read(shell.label, parts)
        note(shell, reading, lambda known: ledger.leaving(known, name_of(options, "id"), deployment))


def _prove(shell: Shell, options: Json) -> Json:
    if not _wait_for_answer(shell, options["rebooted"]) and options["packages"] == "none":
        return {"kernel": None, "behind": []}
    survey, selection = _survey(shell, options, image_based.BOOTED, refresh=False)
    offered, behind = selection.changes, list(selection.behind)
    state, reading = read_state(shell, survey, options)
    change, rebooted = name_of(options, "id"), options["rebooted"]
    lacking = _versions(offered, behind)

    def observed(known: Ledger) -> Ledger:
        known = _brought_up_to_date(known, state, lacking, options["packages"], reading.now)
        known = ledger.with_reboot_due(known, change, bool(state.signs.reason(known.futile)))
        lasting = [sign.key for sign in state.signs.deciding] if rebooted else []
        return ledger.rebooted_in_vain(known, lasting) if lasting else known

    known = observed(reading.ledger)
    behind += [Behind(name, new, "it is still on offer after the work") for name, _old, new in offered if new]
    behind += proof.missing_reboot(state, known.futile, may_reboot=False)
    first = next((entry for entry in known.history if change and entry.id == change), known.under_way(change))
    kernel = {"old": first.kernel if first else state.kernels.running, "new": state.kernels.running}
    shell.run.result |= {"kernel": kernel, "behind": [asdict(row) for row in behind]}
    shell.run.result |= open_fixes.told(shell, survey, state, known, lacking, reading.now, options)
    note(shell, reading, observed)
    # A version that is found gone only now is banned from here on, and its loss is still news.
    found_gone = [
        Change(ban.name, None, ban.version) for ban in known.taken_back if ban not in reading.ledger.taken_back
    ]
    if faults := proof.faults(shell.label, state, known, change, [*offered, *found_gone], rebooted):
        lines = "".join(f"\n- {fault}" for fault in faults)
        raise MaintenanceError(f"The work did not take effect:{lines}", blockers=[one.as_dict() for one in faults])
    return {}


def _wait_for_answer(shell: Shell, rebooted: bool) -> bool:
    """False if the host is the controller itself."""
    patience = min(AFTER_A_REBOOT if rebooted else QUICK, shell.run.timeout)
    return shell.when_it_answers(lambda: ask_ledger(shell), patience, "what it runs now") is not None


def _survey(shell: Shell, options: Json, also: str, refresh: bool) -> tuple[Survey, Selection]:
    """With what would be installed, and what would be left out."""
    also += state_script(options)
    if options["packages"] == "none":
        return look(shell, also=also), Selection()
    survey = look_at_packages(shell, options["packages"], refresh=refresh, also=also)
    return survey, installing.selected(shell, survey, options)


STEPS: dict[str, Callable[[Shell, Json], Json]] = {
    "check": _check,
    "recall": _recall,
    "inspect": inspection.inspect,
    "stage": installing.stage,
    "begin": _begin,
    "install": _install,
    "reboot_check": _reboot_check,
    "boot_check": _boot_check,
    "await_install": _await_install,
    "prove": _prove,
    "settle": _settle,
    **trial_steps.STEPS,
    **way_back_steps.STEPS,
}
