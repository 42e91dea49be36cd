"""Whether a node is locked down and how it is restarted, from what the user asked for and what the node is. Pure."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

from .._core.data import Json, listing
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
    """What the user has set. None leaves the choice to us."""

    lockdown: bool | None
    restart: str | None
    has_bmc: bool
    # The playbooks shut a machine down cleanly unless they are told otherwise. The reboot action resets it.
    prefer_shutdown: bool = False
    # The machine's network is switched before its reset.
    switches: bool = False

    @classmethod
    def of(cls, options: Json) -> Asked:
        restart = _restart_of(options["restart"], options["bmc"])
        prefer_shutdown, switches = (bool(options.get(name)) for name in ("prefer_shutdown", "switches_network"))
        return cls(options["lockdown"], restart, bool(options["bmc"]), prefer_shutdown, switches)


@dataclass(slots=True)
class Manner:
    # Whether the host itself is told to reboot. If not, its BMC gets a request of the kind `restart`.
    in_band: bool
    lockdown: bool
    restart: str
    blockers: list[Finding] = field(default_factory=list)
    cautions: list[Finding] = field(default_factory=list)


def manner_of(target: str, asked: Asked, fenced: bool = False, hung: bool = False, cold: bool = False) -> Manner:
    """Chooses the restart. `cold` says that the user has allowed a power-off, and that nothing forbids it."""
    if not asked.has_bmc:
        return Manner(in_band=True, lockdown=False, restart="graceful")
    lockdown, restart = _defaults(asked, fenced, hung)
    if asked.lockdown is not None:
        lockdown = asked.lockdown
    # A power cycle is the one clean restart that a host cannot do by itself.
    needs_bmc = asked.lockdown is not None or asked.restart is not None or asked.switches or hung or cold
    # The inventory names the restart of a system that runs. One that hangs ignores all but a hard reset.
    overruled = hung and asked.prefer_shutdown and not fenced
    restart = "force" if overruled else asked.restart or restart
    manner = Manner(asked.prefer_shutdown and not needs_bmc, lockdown and not hung, restart)
    if fenced and not manner.in_band:
        _heed_fencing(manner, target, asked, hung)
    return manner


def _restart_of(restart: str | None, bmc: Json | None) -> str | None:
    said = (restart, (bmc or {}).get("restart"))
    # Whoever asks for graceful wins, so that a setting elsewhere never escalates.
    return next((kind for kind in ("graceful", "force") if kind in said), None)


def _defaults(asked: Asked, fenced: bool, hung: bool) -> tuple[bool, str]:
    """The lockdown and the kind of restart, for whichever of them the user has left open."""
    if fenced:
        return False, "graceful"
    if not asked.prefer_shutdown or hung:
        return True, "force"
    if asked.lockdown is not False and (asked.lockdown or asked.restart == "force" or asked.switches):
        return True, "force"
    return False, "graceful"


def _heed_fencing(manner: Manner, target: str, asked: Asked, hung: bool) -> None:
    if hung and (asked.restart is None or (asked.prefer_shutdown and asked.restart != "force")):
        message = f"{_FENCING} It hangs, and would ignore a graceful restart."
        manner.blockers.append(Finding("fencing", target, message, "Set maintain_restart to force to reset it hard."))
    if asked.switches and asked.lockdown is None:
        message = f"{_FENCING} Switching its network cuts its link."
        manner.blockers.append(Finding("fencing", target, message, "Set maintain_lockdown to true to accept that."))
    if manner.lockdown or manner.restart == "force":
        remedy = "Leave maintain_lockdown and maintain_restart unset for a clean reboot."
        manner.cautions.append(Finding("may_be_fenced", target, f"{_FENCING} That was asked for.", remedy))
    elif not (manner.blockers or asked.prefer_shutdown):
        remedy = "To overrule that, set lockdown to true or restart to force."
        manner.cautions.append(
            Finding("fencing", target, f"{_FENCING} So it gets a graceful restart, and no lockdown.", remedy)
        )


def with_ways_out(blocker: Finding) -> Finding:
    """Gives the remedies of a playbook to the refusal of a BMC that cannot shut the machine down cleanly."""
    if blocker.code not in ("no_restart_type", "no_power_off_type"):
        return blocker
    remedy = (
        "To reboot it in-band, leave maintain_restart, maintain_lockdown and maintain_disable_power_off unset. "
        "For a lockdown and a hard reset, set maintain_restart to force and maintain_lockdown to true. "
        "A host without SSH can only be reset bare, with maintain_restart force and maintain_lockdown false, "
        "which loses what is not on its disks."
    )
    return replace(blocker, remedy=remedy)


def unclean_stop(target: str, workloads: list[str]) -> Finding:
    message = f"{listing(workloads)} stays on it, and would not stop cleanly at a hard reset without lockdown."
    return Finding("unclean_stop", target, message, "Set maintain_lockdown to true, or maintain_restart to graceful.")


def needs_graceful(target: str) -> Finding:
    """Goes with the refusal of a BMC that offers no graceful restart."""
    remedy = "Leave its BMC out to reboot it in-band, or set maintain_restart to force."
    return Finding("fencing", target, f"{_FENCING} So it needs a graceful restart.", remedy)


def system_blockers(target: str, os_image: str, asked: Asked, lockdown: bool, in_band: bool) -> list[Finding]:
    """What a Node's osImage shows that its host cannot run."""
    if os_image.startswith("Talos") and (lockdown or in_band):
        what = "be locked down" if lockdown else "be rebooted in-band"
        remedy = WITHOUT_LOCKDOWN if asked.has_bmc else f"Give its BMC in maintain_bmc. {WITHOUT_LOCKDOWN}"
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
