"""The steps that take an update back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, replace

from .._core.data import Json, listing
from .._core.errors import Finding, Refused
from . import (
    installing,
    keeping,
    kubelet,
    ledger_file,
    ledger_undo,
    reboot_signs,
    taking_back,
    way_back,
)
from .bookkeeping import ask_ledger, name_of, note, read_state, recalled, record, state_script, why_of
from .inventory import Change, rows
from .kernel_packages import is_kernel
from .ledger import Entry, GoingBack, Ledger
from .offers import Behind
from .shell import Shell
from .survey import look
from .taking_back import Situation


def _find_way_back(shell: Shell, options: Json) -> Json:
    """The check of the playbook rollback. It writes nothing."""
    now = taking_back.look_back(shell, state_script(options) + kubelet.SCRIPT)
    state, reading = read_state(shell, now.survey, options)
    known = ledger_undo.without_gone_versions(ledger_undo.with_bans(reading.ledger, state.inventory), state.inventory)
    shell.run.result |= recalled(now.survey.parts, known, options)
    if reading.is_damaged:
        message = f"Its ledger {ledger_file.FILE} is damaged, so nothing shows what a change has installed."
        raise Refused("take back", [Finding("no_way_back", shell.label, message, "Put the packages back by hand.")])
    if not (work := way_back.work_named(reading.ledger, name_of(options, "change"))):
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
        if not (changes or any(ledger_undo.is_undone(one, state.inventory) for one in work.packages)):
            raise Refused("take back the change", [replace(finding, message=message.replace("Not all", "None", 1))])
        shell.run.caution(finding)
    return {"pending": pending, "change": work.id, "kernel_to_return_to": kernel}


def _take_back(shell: Shell, options: Json) -> Json:
    now, kernel_only = taking_back.look_back(shell), options["kernel_only"]
    if not (work := _work_to_take_back(now, options)):
        return {"packages": [], "left": [], "why_left": ""}
    asked = [one for one in work.packages if is_kernel(one.name) or not kernel_only]
    intent = replace(work, why=why_of(shell, options), packages=tuple(asked), ended=False, in_vain=False)
    record(shell, options, lambda known, entry: ledger_undo.going_back(known, intent, now.host.inventory))
    # With what an earlier run has begun to take back, and may have left half done.
    packages = (ledger_undo.going_back(now.reading.ledger, intent, now.host.inventory).going_back or intent).packages
    plan, after = taking_back.take_back(shell, now, packages)
    inventory = after.host.inventory
    changes = plan.changes
    if not shell.run.check_mode:
        record(shell, options, lambda known, entry: ledger_undo.gone_back(known, inventory))
        changes = [Change(one.name, one.new, one.old) for one in packages if ledger_undo.is_undone(one, inventory)]
    gone = {change.name for change in changes}
    return {
        "packages": rows(changes),
        "left": [
            one.name for one in work.packages if one.name not in gone and not ledger_undo.is_undone(one, inventory)
        ],
        "why_left": keeping.explained({one.name: plan.left[one.name] for one in asked if one.name in plan.left}),
    }


def _remove_untried_kernel(shell: Shell, options: Json) -> Json:
    """It has not failed, so it is not banned, and the next run installs it again."""
    now = taking_back.look_back(shell)
    work = way_back.failed_work(now.reading.ledger, now.host, kernel_only=True)
    packages = work.packages if work else ()
    if kernel := [one for one in packages if is_kernel(one.name)]:
        _plan, now = taking_back.take_back(shell, now, kernel)
    gone = [one for one in kernel if ledger_undo.is_undone(one, now.host.inventory)]
    note(shell, now.reading, lambda known: ledger_undo.never_installed(known, gone))
    return {"packages": rows(gone), "left": [one.name for one in packages if one not in gone]}


def _work_to_take_back(now: Situation, options: Json) -> GoingBack | None:
    if options["by_request"]:
        return way_back.work_named(now.reading.ledger, name_of(options, "change"))
    return way_back.failed_work(now.reading.ledger, now.host, options["kernel_only"])


def _settle_back(shell: Shell, options: Json) -> Json:
    """Returns the bans that the host has then."""
    inventory = look(shell).inventory

    def settle(known: Ledger, entry: Entry) -> Ledger:
        failed = not options["by_request"]
        known = ledger_undo.well_again(known, entry, inventory, options["checks"], why_of(shell, options), failed)
        shell.run.result["bans"] = [ban._asdict() for ban in known.taken_back]
        return known

    shell.run.changed = record(shell, options, settle)
    return {}


def _learn(shell: Shell, options: Json) -> Json:
    if (parts := ask_ledger(shell)) and not (reading := ledger_file.read(shell.label, parts)).is_damaged:
        note(shell, reading, lambda known: ledger_undo.told_of(known, installing.told_of(options)))
    return {}


STEPS: dict[str, Callable[[Shell, Json], Json]] = {
    "find_way_back": _find_way_back,
    "take_back": _take_back,
    "remove_untried_kernel": _remove_untried_kernel,
    "settle_back": _settle_back,
    "learn": _learn,
}
