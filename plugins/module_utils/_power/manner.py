"""Whether a node is locked down and how it is restarted, from what the user asked for and what the node is. Pure."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from .._core.data import Json
from .._core.errors import Finding

WITHOUT_LOCKDOWN = (
    "Set maintain_lockdown to false, and maintain_restart to graceful so that the disks are flushed "
    "(in the reboot action, lockdown and restart)."
)
_FENCING = "It is one of two nodes with fencing, whose peer powers it off if its link is cut or it is reset hard."
_HARVESTER = re.compile(r"Harvester v(\d+)\.(\d+)")
_FIRST_HARVESTER_WITH_NEW_PYTHON = (1, 7)


@dataclass(frozen=True, slots=True)
class Asked:
    """None where the user has left the choice to us."""

    lockdown: bool | None
    restart: str | None
    has_bmc: bool

    @classmethod
    def of(cls, options: Json) -> Asked:
        said = (options["restart"], (options["bmc"] or {}).get("restart"))
        # Whoever asks for graceful wins, so that a setting elsewhere never escalates.
        restart = next((kind for kind in ("graceful", "force") if kind in said), None)
        return cls(options["lockdown"], restart, bool(options["bmc"]))


@dataclass(slots=True)
class Manner:
    lockdown: bool
    restart: str
    blockers: list[Finding] = field(default_factory=list)
    cautions: list[Finding] = field(default_factory=list)


def manner_of(target: str, asked: Asked, fenced: bool, hung: bool, switches: bool) -> Manner:
    """`switches` says that the machine's network is switched before its reset."""
    wanted = not fenced if asked.lockdown is None else asked.lockdown
    manner = Manner(wanted and asked.has_bmc and not hung, asked.restart or ("graceful" if fenced else "force"))
    if not (fenced and asked.has_bmc):
        return manner
    if hung and asked.restart is None:
        message = f"{_FENCING} It hangs, and would ignore a graceful restart."
        manner.blockers.append(Finding("fencing", target, message, "Set maintain_restart to force to reset it hard."))
    if switches and asked.lockdown is None:
        message = f"{_FENCING} Switching its network cuts its link."
        manner.blockers.append(Finding("fencing", target, message, "Set maintain_lockdown to true to accept that."))
    if manner.lockdown or manner.restart == "force":
        remedy = "Leave maintain_lockdown and maintain_restart unset for a clean reboot."
        manner.cautions.append(Finding("may_be_fenced", target, f"{_FENCING} That was asked for.", remedy))
    elif not manner.blockers:
        remedy = "To overrule that, set maintain_lockdown to true or maintain_restart to force."
        manner.cautions.append(
            Finding("fencing", target, f"{_FENCING} So it gets a graceful restart, and no lockdown.", remedy)
        )
    return manner


def needs_graceful(target: str) -> Finding:
    """Goes with the refusal of a BMC that offers no graceful restart."""
    remedy = "Leave its BMC out to reboot it in-band, or set maintain_restart to force."
    return Finding("fencing", target, f"{_FENCING} So it needs a graceful restart.", remedy)


def system_blockers(target: str, os_image: str, asked: Asked, lockdown: bool) -> list[Finding]:
    """What a Node's osImage shows that its host cannot run."""
    if os_image.startswith("Talos") and (lockdown or not asked.has_bmc):
        what = "be locked down" if lockdown else "be rebooted in-band"
        remedy = WITHOUT_LOCKDOWN if lockdown else f"Give its BMC in maintain_bmc. {WITHOUT_LOCKDOWN}"
        message = f"It runs {os_image}, which has no SSH and no shell, so it cannot {what}."
        return [Finding("no_shell", target, message, remedy)]
    release = _HARVESTER.match(os_image)
    old_python = release and (int(release[1]), int(release[2])) < _FIRST_HARVESTER_WITH_NEW_PYTHON
    # Whoever asks for lockdown may have installed another Python, and the host itself is asked then.
    if old_python and lockdown and asked.lockdown is None:
        message = f"It runs {os_image}, which comes with Python 3.6, and lockdown needs 3.9 or later."
        remedy = f"{WITHOUT_LOCKDOWN} If it has a newer Python, set maintain_lockdown to true."
        return [Finding("python_too_old", target, message, remedy)]
    return []
