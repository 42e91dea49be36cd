"""The steps of an update of packages. The check refreshes the lists, and the others install what it showed."""

from __future__ import annotations

from .._core.data import Json, listing
from .._core.errors import MaintenanceError
from .._core.run import Run
from .._power.host_access import Host, Silent
from . import reboot_signs
from .failures import when_free
from .holds import check_patterns
from .installing import install, selected, stage
from .inventory import rows
from .shell import Shell
from .survey import Survey, look, look_at_packages


def take_step(host: Host, options: Json, run: Run) -> Json:
    check_patterns(options["exclude"], "maintain_packages_exclude (exclude)")
    step = {"check": _check, "stage": stage, "install": install, "reboot_check": _reboot_check}[options["step"]]
    if step in (stage, install) and options["packages"] == "none":
        return {"packages": []}
    try:
        return when_free(run, lambda: step(Shell(host, run), options))
    except Silent as error:
        raise MaintenanceError(f"{error} Check its connection, and that it can reach its package mirrors.") from None


def _check(shell: Shell, options: Json) -> Json:
    also = _users_check(options) if options["reboot"] else ""
    pending: Json = {"packages": [], "interrupted": False}
    forecast: list[str] = []
    if options["packages"] == "none":
        survey = look(shell, also=also)
    else:
        survey = found = look_at_packages(shell, refresh=True, also=also)
        changes = selected(shell, found, options).changes
        pending = {"packages": rows(changes), "interrupted": found.damaged or found.unreported}
        forecast = reboot_signs.matching((change.name for change in changes), found.manager.rebooting)
    now = _reason(shell, survey) if options["reboot"] else ""
    later = f"it will update {listing(forecast)}" if forecast and options["reboot"] else ""
    pending |= {"reboot": bool(now), "reboot_expected": bool(now or later), "reboot_reason": now or later}
    return {"pending": pending}


def _reboot_check(shell: Shell, options: Json) -> Json:
    reason = _reason(shell, look(shell, also=_users_check(options)))
    return {"reboot": bool(reason), "reason": reason}


def _users_check(options: Json) -> str:
    return reboot_signs.users_check(options["reboot_check"]) if options["reboot_check"] else ""


def _reason(shell: Shell, survey: Survey) -> str:
    shell.run.caution(*reboot_signs.kernel_cautions(shell.label, survey.parts))
    return reboot_signs.reason_to_reboot(shell.label, survey.parts, survey.manager, survey.inventory)
