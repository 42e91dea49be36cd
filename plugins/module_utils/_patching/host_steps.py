"""The steps of the work on a host. The check refreshes the lists, and the others go by what it showed."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace

from .._core.data import Json, listing
from .._core.errors import Finding, MaintenanceError, Refused
from .._core.run import Run
from .._power.host_access import Host, Silent
from . import (
    bans,
    boot_files,
    image_based,
    in_use,
    installing,
    job,
    keeping,
    kubelet,
    ledger,
    ledger_file,
    proof,
    reboot_signs,
    taking_back,
    way_back,
)
from .failures import Busy, when_free
from .holds import check_patterns
from .inventory import Change, rows
from .kernel_packages import is_kernel
from .ledger import Entry, GoingBack, Ledger
from .ledger_file import QUICK, Reading
from .manager import Transaction
from .offers import Behind
from .proof import HostState
from .selection import Selection
from .shell import Parts, Shell
from .survey import PackageSurvey, Survey, look, look_at_packages, unless_controller
from .taking_back import Situation

_LONGEST_NAME, _LONGEST_WHY = 256, 600
# Seconds for sshd to come, after the Node is Ready.
_AFTER_A_REBOOT = 300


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
    survey, selection = _survey(shell, options, also, refresh=options["refresh"])
    changes, behind = selection.changes, list(selection.behind)
    if options["foresee"] and changes and isinstance(survey, PackageSurvey):
        keeping.keep(shell, survey, selection, survey.parts, keeping.Occasion.PREVIEW)
    state, reading = _state(shell, survey, options)
    lacking = _versions(changes, behind)

    def observed(known: Ledger) -> Ledger:
        # So that the ban holds on a night when the host that has taken it back does not answer.
        known = ledger.told_of(known, bans.touching(installing.told_of(options), _offered(survey, lacking)))
        known = _brought_up_to_date(known, state, lacking, options["packages"], reading.now)
        return ledger.without_gone_versions(known, survey.inventory)

    if options["remember"] and not reading.is_damaged:
        _note(shell, reading, observed)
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
    has_trial = survey.parts["has_trial"].code == 0
    return {"pending": pending, "has_trial": has_trial, **_recalled(survey.parts, known, options)}


def _versions(changes: list[Change], behind: list[Behind]) -> dict[str, str]:
    return {name: new for name, _old, new in changes if new} | {row.name: row.version for row in behind if row.version}


def _offered(survey: Survey, lacking: dict[str, str]) -> list[tuple[str, str | None]]:
    """With what comes only as a dependency."""
    if not isinstance(survey, PackageSurvey):
        return []
    return [*lacking.items(), *survey.manager.transaction(survey.parts["offers"].text).incoming.items()]


def _brought_up_to_date(known: Ledger, state: HostState, lacking: dict[str, str], packages: str, now: int) -> Ledger:
    """The proof does this too, so that the night after the work has nothing to write."""
    known = replace(ledger.with_bans(known, state.inventory), futile=state.signs.lasting(known.futile))
    if packages == "none":
        return known
    return ledger.with_pending(known, lacking.items(), state.inventory, packages == "security", now)


def _recall(shell: Shell, options: Json) -> Json:
    try:
        parts = _ask_ledger(shell, kubelet.SCRIPT)
    except Silent:
        return {"kubelet": False, "unproven": None, "silent": True}
    if parts is None:
        return {"kubelet": False, "unproven": None}
    return _recalled(parts, ledger_file.read(shell.label, parts).ledger, options)


def _recalled(parts: Parts, known: Ledger, options: Json) -> Json:
    owed = ledger.owed_by(known, _name(options, "work"))
    going = known.going_back
    return {
        "kubelet": kubelet.runs(parts),
        "unproven": owed.as_dict() if owed else None,
        "going_back": {"why": going.why, "in_vain": going.in_vain} if going else None,
        "bans": [ban._asdict() for ban in known.taken_back],
    }


def _begin(shell: Shell, options: Json) -> Json:
    def begin(known: Ledger, entry: Entry) -> Ledger:
        begun, earlier = ledger.begun(known, entry, options["checks"]), known.unproven
        if options["by_request"] and begun.unproven and earlier and earlier.packages:
            # The playbook rollback finds those packages by that id.
            return replace(begun, unproven=replace(begun.unproven, id=earlier.id))
        return begun

    shell.run.changed = _record(shell, options, begin)
    return {}


def _settle(shell: Shell, options: Json) -> Json:
    def settle(known: Ledger, entry: Entry) -> Ledger:
        return ledger.settled(known, entry, options["passed"], options["checks"], _why(shell, options))

    shell.run.changed = _record(shell, options, settle)
    return {}


def _install(shell: Shell, options: Json) -> Json:
    def record(changes: Sequence[Change], ended: bool = False) -> None:
        _record(shell, options, lambda known, entry: ledger.installed(known, entry, changes, ended))

    result = installing.install(shell, options, record)
    if not shell.run.check_mode:
        record([Change(**row) for row in result["packages"]], ended=True)
    return result


def _find_way_back(shell: Shell, options: Json) -> Json:
    """The check of the playbook rollback. It writes nothing."""
    now = taking_back.look_back(shell, _state_script(options) + kubelet.SCRIPT)
    state, reading = _state(shell, now.survey, options)
    known = ledger.without_gone_versions(ledger.with_bans(reading.ledger, state.inventory), state.inventory)
    shell.run.result |= _recalled(now.survey.parts, known, options)
    if reading.is_damaged:
        message = f"Its ledger {ledger_file.FILE} is damaged, so nothing shows what a change has installed."
        raise Refused("take back", [Finding("no_way_back", shell.label, message, "Put the packages back by hand.")])
    if not (work := way_back.work_named(reading.ledger, _name(options, "change"))):
        return {"pending": {}}
    plan, kernel = taking_back.foreseen(shell, now, work, options["reboot"] and options["may_change_kernel"])
    changes, olds = plan.changes, {name: old for name, old, _new in work.packages}
    behind = [Behind(name, olds[name] or "(removed)", why) for name, why in sorted(plan.left.items())]
    rebooting = now.survey.manager.rebooting if now.survey.manager else ()
    reason = ""
    if options["reboot"] and (forecast := reboot_signs.matching((one.name for one in changes), rebooting)):
        reason = f"it will take back {listing(forecast)}"
    pending = {
        "packages": rows(changes),
        "behind": [asdict(row) for row in behind],
        "interrupted": bool(known.going_back and known.going_back.id == work.id),
        "reboot": bool(kernel),
        "reboot_expected": bool(kernel or reason),
        "reboot_reason": f"it will return to kernel {kernel}" if kernel else reason,
    }
    if behind:
        message = f"Not all of the change {work.id} can be taken back."
        message += f" {keeping.explained(plan.left)}"
        finding = Finding("no_way_back", shell.label, message, "Put those back by hand, or install a fix.")
        if not (changes or any(ledger.is_undone(one, state.inventory) for one in work.packages)):
            raise Refused("take back the change", [replace(finding, message=message.replace("Not all", "None", 1))])
        shell.run.caution(finding)
    return {"pending": pending, "change": work.id, "kernel_to_return_to": kernel}


def _take_back(shell: Shell, options: Json) -> Json:
    now, kernel_only = taking_back.look_back(shell), options["kernel_only"]
    if not (work := _work_to_take_back(now, options)):
        return {"packages": [], "left": [], "why_left": ""}
    asked = [one for one in work.packages if is_kernel(one.name) or not kernel_only]
    intent = replace(work, why=_why(shell, options), packages=tuple(asked), ended=False, in_vain=False)
    _record(shell, options, lambda known, entry: ledger.going_back(known, intent, now.host.inventory))
    # With what an earlier run has begun to take back, and may have left half done.
    packages = (ledger.going_back(now.reading.ledger, intent, now.host.inventory).going_back or intent).packages
    plan, after = taking_back.take_back(shell, now, packages)
    inventory = after.host.inventory
    changes = plan.changes
    if not shell.run.check_mode:
        _record(shell, options, lambda known, entry: ledger.gone_back(known, inventory))
        changes = [Change(one.name, one.new, one.old) for one in packages if ledger.is_undone(one, inventory)]
    gone = {change.name for change in changes}
    return {
        "packages": rows(changes),
        "left": [one.name for one in work.packages if one.name not in gone and not ledger.is_undone(one, inventory)],
        "why_left": keeping.explained({one.name: plan.left[one.name] for one in asked if one.name in plan.left}),
    }


def _remove_untried_kernel(shell: Shell, options: Json) -> Json:
    """It has not failed, so it is not banned, and the next run installs it again."""
    now = taking_back.look_back(shell)
    work = way_back.failed_work(now.reading.ledger, now.host, kernel_only=True)
    packages = work.packages if work else ()
    if kernel := [one for one in packages if is_kernel(one.name)]:
        _plan, now = taking_back.take_back(shell, now, kernel)
    gone = [one for one in kernel if ledger.is_undone(one, now.host.inventory)]
    _note(shell, now.reading, lambda known: ledger.never_installed(known, gone))
    return {"packages": rows(gone), "left": [one.name for one in packages if one not in gone]}


def _work_to_take_back(now: Situation, options: Json) -> GoingBack | None:
    if options["by_request"]:
        return way_back.work_named(now.reading.ledger, _name(options, "change"))
    return way_back.failed_work(now.reading.ledger, now.host, options["kernel_only"])


def _settle_back(shell: Shell, options: Json) -> Json:
    """Returns the bans that the host has then."""
    inventory = look(shell).inventory

    def settle(known: Ledger, entry: Entry) -> Ledger:
        failed = not options["by_request"]
        known = ledger.well_again(known, entry, inventory, options["checks"], _why(shell, options), failed)
        shell.run.result["bans"] = [ban._asdict() for ban in known.taken_back]
        return known

    shell.run.changed = _record(shell, options, settle)
    return {}


def _learn(shell: Shell, options: Json) -> Json:
    if (parts := _ask_ledger(shell)) and not (reading := ledger_file.read(shell.label, parts)).is_damaged:
        _note(shell, reading, lambda known: ledger.told_of(known, installing.told_of(options)))
    return {}


def _reboot_check(shell: Shell, options: Json) -> Json:
    survey = look(shell, also=_state_script(options) + boot_files.SCRIPT + image_based.BOOTED)
    state, reading = _state(shell, survey, options)
    if reason := state.signs.reason(reading.ledger.futile):
        _clear_for_boot(shell, survey.parts, options)
    return {"reboot": bool(reason), "reason": reason}


def _boot_check(shell: Shell, options: Json) -> Json:
    try:
        if _ask_ledger(shell) is None:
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
        parts = _ask_ledger(shell, job.IS_RUNNING)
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
        _note(shell, reading, lambda known: ledger.leaving(known, _name(options, "id"), deployment))


def _prove(shell: Shell, options: Json) -> Json:
    if not _wait_for_answer(shell, options["rebooted"]) and options["packages"] == "none":
        return {"kernel": None, "behind": []}
    survey, selection = _survey(shell, options, image_based.BOOTED, refresh=False)
    offered, behind = selection.changes, list(selection.behind)
    state, reading = _state(shell, survey, options)
    change, rebooted = _name(options, "id"), options["rebooted"]
    lacking = _versions(offered, behind)

    def observed(known: Ledger) -> Ledger:
        known = _brought_up_to_date(known, state, lacking, options["packages"], reading.now)
        lasting = [sign.key for sign in state.signs.deciding] if rebooted else []
        return ledger.rebooted_in_vain(known, lasting) if lasting else known

    known = observed(reading.ledger)
    behind += [Behind(name, new, "it is still on offer after the work") for name, _old, new in offered if new]
    behind += proof.missing_reboot(state, known.futile, may_reboot=False)
    first = next((entry for entry in known.history if change and entry.id == change), known.under_way(change))
    kernel = {"old": first.kernel if first else state.kernels.running, "new": state.kernels.running}
    shell.run.result |= {"kernel": kernel, "behind": [asdict(row) for row in behind]}
    _note(shell, reading, observed)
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
    answers: list[Parts | None] = []

    def pending() -> list[str]:
        try:
            answers.append(_ask_ledger(shell))
        except Silent:
            return [f"{shell.label} to answer"]
        return []

    remedy = "Nothing shows what it runs now. Check its connection, and run again."
    patience = min(_AFTER_A_REBOOT if rebooted else QUICK, shell.run.timeout)
    shell.run.wait(pending, timeout=patience, poll=2, remedy=remedy)
    return answers[0] is not None


def _survey(shell: Shell, options: Json, also: str, refresh: bool) -> tuple[Survey, Selection]:
    """With what would be installed, and what would be left out."""
    also += _state_script(options)
    if options["packages"] == "none":
        return look(shell, also=also), Selection({}, [], Transaction(), [])
    survey = look_at_packages(shell, options["packages"], refresh=refresh, also=also)
    return survey, installing.selected(shell, survey, options)


def _state_script(options: Json) -> str:
    return ledger_file.READ + reboot_signs.script(options["reboot_check"])


def _state(shell: Shell, survey: Survey, options: Json) -> tuple[HostState, Reading]:
    parts, command = survey.parts, options["reboot_check"]
    reading = ledger_file.read(shell.label, parts)
    signs = reboot_signs.read_signs(shell.label, parts, survey.manager, survey.inventory, command, reading.now)
    state = HostState(
        kernels=reboot_signs.kernels_of(parts),
        passed_over=reboot_signs.passed_over(parts),
        signs=signs,
        inventory=survey.inventory,
        running_inventory=reboot_signs.running_inventory(parts, survey.inventory),
        deployment=parts["deployment"].text.strip() if "deployment" in parts else "",
    )
    return state, reading


def _ask_ledger(shell: Shell, also: str = "") -> Parts | None:
    """None if the host is the controller itself. It waits for no package manager."""
    limit = min(QUICK, shell.run.timeout)
    parts = shell.ask(f"{unless_controller()}root=\n{ledger_file.READ}{also}", limit)
    return parts if parts["controller"].code else None


def _record(shell: Shell, options: Json, edit: Callable[[Ledger, Entry], Ledger]) -> bool:
    """Writes what must not be lost, or fails. Returns whether that changes the ledger.

    `edit` is also given the entry of a change that begins now.
    """
    if (parts := _ask_ledger(shell, reboot_signs.SCRIPT)) is None:
        return False
    reading = ledger_file.read(shell.label, parts)
    names = (_name(options, "id"), _name(options, "by"), _name(options, "work"))
    entry = Entry(*names, reading.now, reboot_signs.kernels_of(parts).running, reboot_signs.passed_over(parts))
    if edit(reading.ledger, entry) == reading.ledger:
        return False
    ledger_file.refuse_if_read_only(shell.label, reading)
    if not shell.run.check_mode:
        ledger_file.update(shell, reading, lambda known: edit(known, entry))
    return True


def _note(shell: Shell, reading: Reading, edit: Callable[[Ledger], Ledger]) -> None:
    """Writes down an observation, where that is allowed. It is no change of the host."""
    if reading.is_writable and not shell.run.check_mode:
        ledger_file.update(shell, reading, edit)


def _why(shell: Shell, options: Json) -> str:
    return str(shell.run.masked(options["why"] or ""))[:_LONGEST_WHY]


def _name(options: Json, option: str) -> str:
    return str(options[option] or "")[:_LONGEST_NAME]


STEPS: dict[str, Callable[[Shell, Json], Json]] = {
    "check": _check,
    "recall": _recall,
    "stage": installing.stage,
    "begin": _begin,
    "install": _install,
    "reboot_check": _reboot_check,
    "boot_check": _boot_check,
    "await_install": _await_install,
    "prove": _prove,
    "settle": _settle,
    "find_way_back": _find_way_back,
    "take_back": _take_back,
    "remove_untried_kernel": _remove_untried_kernel,
    "settle_back": _settle_back,
    "learn": _learn,
}
