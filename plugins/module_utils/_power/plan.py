"""Which power requests reach a wanted state, and what counts as evidence of a restart. Pure."""

from __future__ import annotations

from dataclasses import dataclass

from .._clients.bmc.base import Reading
from .._core.data import listing
from .._core.errors import Finding

RESTARTS = ("ForceRestart", "GracefulRestart")
POWER_ONS = ("On", "ForceOn")
# A forced request may fall back to a graceful one, and never the other way round.
_CANDIDATES = {
    ("restart", "force"): RESTARTS,
    ("restart", "graceful"): ("GracefulRestart",),
    ("power off", "force"): ("ForceOff", "GracefulShutdown"),
    ("power off", "graceful"): ("GracefulShutdown",),
    ("power on", "force"): POWER_ONS,
    ("power on", "graceful"): POWER_ONS,
}
# The stages of a boot, in order.
_STAGES = {
    "BootProgress.LastState": (
        "None",
        "PrimaryProcessorInitializationStarted",
        "BusInitializationStarted",
        "MemoryInitializationStarted",
        "SecondaryProcessorInitializationStarted",
        "PCIResourceConfigStarted",
        "SystemHardwareInitializationComplete",
        "SetupEntered",
        "OSBootStarted",
        "OSRunning",
    ),
    "Oem.Hpe.PostState": ("PowerOff", "Reset", "InPost", "InPostDiscoveryComplete", "FinishedPost"),
}
_STAGE_OF_TIME = {
    "BootProgress.LastStateTime": "BootProgress.LastState",
    "Oem.Hpe.PostDiscoveryCompleteTimeStamp": "Oem.Hpe.PostState",
}


@dataclass(frozen=True, slots=True)
class Plan:
    requests: tuple[str, ...] = ()
    blockers: tuple[Finding, ...] = ()
    cautions: tuple[Finding, ...] = ()


def plan_power(
    target: str, wanted: str, power: str, offered: list[str] | None, restart: str, disable_power_off: bool
) -> Plan:
    """`wanted` is on, off or rebooted, and `power` is the state now."""
    if wanted == "off" and disable_power_off:
        return Plan(blockers=(power_off_disabled(target),))
    requests, blockers, cautions = [], [], []
    for move in _moves(wanted, power, disable_power_off):
        candidates = _CANDIDATES[move, restart]
        chosen = next((request for request in candidates if offered is None or request in offered), None)
        if chosen is None:
            blockers.append(_not_offered(target, move, candidates, offered or []))
            continue
        requests.append(chosen)
        if offered is None:
            message = f"It does not list the requests that it takes, so it may refuse {chosen}."
            cautions.append(Finding("reset_types_unknown", target, message, "Update its firmware if it does."))
        elif chosen != candidates[0] and move != "power on":
            message = f"It does not offer {candidates[0]}, so {chosen} is used."
            cautions.append(Finding("graceful_instead", target, message, "A hung system may ignore that."))
    return Plan(() if blockers else tuple(requests), tuple(blockers), tuple(cautions))


def power_off_disabled(target: str) -> Finding:
    return Finding(
        "power_off_disabled",
        target,
        "It may not be powered off while disable_power_off is set.",
        "Reboot it instead, or set disable_power_off to false if its BMC stays reachable while it is off.",
    )


def evidence(before: Reading, after: Reading) -> list[str]:
    """What shows a restart between two readings. A boot that merely went on shows none."""
    found = []
    if before.power == "on" and after.power in ("off", "powering_on"):
        found.append(f"PowerState went from on to {after.power}")
    for name, old in before.signs.items():
        new = after.signs.get(name, old)
        if name in _STAGES:
            moved = _advance(name, before, after) < 0
        else:
            # A BMC that has lost its own state shows these placeholders.
            placeholder = not new or new.startswith(("0000-", "1970-01-01T00:00:00"))
            moved = new != old and not placeholder and _advance(_STAGE_OF_TIME.get(name, ""), before, after) <= 0
        if moved:
            found.append(f"{name} went from {old} to {new}")
    return found


def _advance(name: str, before: Reading, after: Reading) -> int:
    stages, old, new = _STAGES.get(name, ()), before.signs.get(name), after.signs.get(name)
    return stages.index(new) - stages.index(old) if old in stages and new in stages else 0


def _moves(wanted: str, power: str, disable_power_off: bool) -> tuple[str, ...]:
    if wanted == "off":
        return () if power == "off" else ("power off",)
    if power in ("off", "powering_off"):
        return ("power on",)
    if wanted == "on":
        return () if power in ("on", "powering_on") else ("power on",)
    return ("restart",) if disable_power_off else ("power off", "power on")


def _not_offered(target: str, move: str, candidates: tuple[str, ...], offered: list[str]) -> Finding:
    if not set(offered).isdisjoint(_CANDIDATES[move, "force"]):
        remedy = "Set restart to force, if a forced one is acceptable."
    elif move == "restart":
        remedy = "Reboot it in-band, or set disable_power_off to false if its BMC stays reachable while it is off."
    else:
        remedy = "Check that the address names the right system."
    message = f"It cannot {move} with {' or '.join(candidates)}: it offers {listing(offered, 16) or 'no request'}."
    return Finding(f"no_{move.replace(' ', '_')}_type", target, message, remedy)
