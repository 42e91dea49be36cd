"""How the steps on a host read its state and write its ledger."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from .._core.data import Json
from . import (
    kubelet,
    ledger,
    ledger_file,
    reboot_signs,
)
from .ledger import Entry, Ledger
from .ledger_file import QUICK, Reading
from .proof import HostState
from .shell import Parts, Shell
from .survey import Survey, unless_controller

_LONGEST_NAME, _LONGEST_WHY = 256, 600


def state_script(options: Json) -> str:
    return ledger_file.READ + reboot_signs.script(options["reboot_check"])


def read_state(shell: Shell, survey: Survey, options: Json) -> tuple[HostState, Reading]:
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


def ask_ledger(shell: Shell, also: str = "") -> Parts | None:
    """None if the host is the controller itself. It waits for no package manager."""
    limit = min(QUICK, shell.run.timeout)
    parts = shell.ask(f"{unless_controller()}root=\n{ledger_file.READ}{also}", limit)
    return parts if parts["controller"].code else None


def recalled(parts: Parts, known: Ledger, options: Json) -> Json:
    owed = ledger.owed_by(known, name_of(options, "work"))
    going = known.going_back
    return {
        "kubelet": kubelet.runs(parts),
        "unproven": owed.as_dict() if owed else None,
        "going_back": {"why": going.why, "in_vain": going.in_vain} if going else None,
        "bans": [ban._asdict() for ban in known.taken_back],
    }


def record(shell: Shell, options: Json, edit: Callable[[Ledger, Entry], Ledger]) -> bool:
    """Writes what must not be lost, or fails. Returns whether that changes the ledger.

    `edit` is also given the entry of a change that begins now.
    """
    if (parts := ask_ledger(shell, reboot_signs.SCRIPT)) is None:
        return False
    reading = ledger_file.read(shell.label, parts)
    names = (name_of(options, "id"), name_of(options, "by"), name_of(options, "work"))
    running = reboot_signs.kernels_of(parts).running
    entry = Entry(*names, reading.now, running, reboot_signs.passed_over(parts), stamp=math.ceil(time.time()))
    if edit(reading.ledger, entry) == reading.ledger:
        return False
    ledger_file.refuse_if_read_only(shell.label, reading)
    if not shell.run.check_mode:
        ledger_file.update(shell, reading, lambda known: edit(known, entry))
    return True


def note(shell: Shell, reading: Reading, edit: Callable[[Ledger], Ledger]) -> None:
    """Writes down an observation, where that is allowed. It is no change of the host."""
    if reading.is_writable and not shell.run.check_mode:
        ledger_file.update(shell, reading, edit)


def why_of(shell: Shell, options: Json) -> str:
    return str(shell.run.masked(options["why"] or ""))[:_LONGEST_WHY]


def name_of(options: Json, option: str) -> str:
    return str(options[option] or "")[:_LONGEST_NAME]
