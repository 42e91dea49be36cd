"""Whether a machine that is not back from its restart may get the rescue, its one forced reset. Pure."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum, auto

from .._clients.bmc.base import LogMarks

# The status of a step that has waited for a machine in vain.
NOT_BACK = "not_back"


class Life(StrEnum):
    """What a machine's Node, or its own connection, shows of it."""

    # It could not be asked, which is no evidence.
    UNKNOWN = auto()
    SILENT = auto()
    # Its SSH server runs, and refuses the login.
    REFUSES = auto()
    NEW_BOOT = auto()
    # The boot that was to end goes on. Only systemd tells the last two from the first.
    OLD_BOOT = auto()
    RUNNING = auto()
    STOPPING = auto()


@dataclass(frozen=True, slots=True)
class Restart:
    """What a rescue has to know of a machine's restart. It is stored where no Node may be there to keep it."""

    change: str = ""
    # It may have been sent, and is not proved.
    is_open: bool = False
    # The boot that is to end. Empty if the machine did not answer.
    boot_id: str = ""
    log: LogMarks = field(default_factory=list)
    # The API server goes down with the machine.
    serves_api: bool = False
    # It is one of two nodes with fencing, and no hard reset was asked for.
    fenced: bool = False
    # Firmware of this change is written during the boot, which a BMC need not show.
    flashes: bool = False
    # It ends a hang before the change's work, and is not the change's own reboot.
    revives: bool = False
    # The change has had the reset of maintain_recover, and the rescue.
    recovered: bool = False
    rescued: bool = False


@dataclass(frozen=True, slots=True)
class Observation:
    """One look at a machine, through its BMC and its cluster."""

    # Why the BMC could not be read.
    bmc_trouble: str = ""
    power: str = "unknown"
    progress: dict[str, str] = field(default_factory=dict)
    flashing: bool = False
    can_reset: bool = True
    # A Life, or empty for a machine that has no Node.
    node: str = ""
    is_not_ready: bool = False
    is_deleted: bool = False
    # Whether its API server has given no answer at all.
    api_is_away: bool = False


@dataclass(frozen=True, slots=True)
class Obstacle:
    """Why the rescue is not sent. It `passes` if waiting may remove it."""

    message: str
    passes: bool = False


_RECOVER = "run again with maintain_recover, which permits one further reset"
_BY_HAND = "reset it with bmc_power, and run this again"


def way_on(restart: Restart) -> str:
    """How the user gets one more reset."""
    return f"{_BY_HAND}, as maintain_recover has had its one reset" if restart.recovered else _RECOVER


def obstacle_to(restart: Restart, seen: Observation, host: Life, told_in_band: bool) -> Obstacle | None:
    """`told_in_band` says that the system itself has taken the order to reboot, from this run."""
    return _sign_of_life(restart, seen, host, told_in_band) or _ban(restart, seen) or _doubt(restart, seen, host)


def has_moved(before: Observation, after: Observation) -> bool:
    """Whether the boot has advanced between two looks."""
    return (before.power, before.progress) != (after.power, after.progress)


def _sign_of_life(restart: Restart, seen: Observation, host: Life, told_in_band: bool) -> Obstacle | None:
    if seen.node == Life.NEW_BOOT:
        return Obstacle("It has rebooted, and its Node is not Ready. Check its kubelet, and run this again.")
    if host == Life.NEW_BOOT and not seen.node:
        return Obstacle("It answers on its own connection, so it was not reset. Look at its journal, and run again.")
    if host == Life.NEW_BOOT:
        return Obstacle("It has rebooted, and answers on its own connection. Check its kubelet, and run this again.")
    if host == Life.REFUSES:
        return Obstacle("Its SSH server runs, and refuses the login. Check its host key and its login.")
    shutdown_hangs = host == Life.STOPPING or (told_in_band and host != Life.RUNNING)
    if not shutdown_hangs and (seen.node == Life.OLD_BOOT or host in (Life.OLD_BOOT, Life.RUNNING)):
        return Obstacle(
            f"It did not reboot: its boot id has stayed the same. If the restart was ignored, {way_on(restart)}."
        )
    return None


def _ban(restart: Restart, seen: Observation) -> Obstacle | None:
    if restart.flashes:
        return Obstacle(
            "It was not reset, as it may be writing the firmware of this change. Look at its console. "
            f"Only if nothing is being written, {way_on(restart)}."
        )
    if restart.rescued:
        return Obstacle(f"It has had the one forced reset of this change. Look at its console, or {way_on(restart)}.")
    if restart.fenced:
        return Obstacle(
            "It was not reset, as it is one of two nodes with fencing. "
            f"To reset it hard, set maintain_restart to force, and {way_on(restart)}."
        )
    if seen.is_deleted:
        return Obstacle("It was not reset, as its Node was deleted, and cannot record that. Look at its console.")
    if not seen.can_reset:
        return Obstacle("It was not reset, as its BMC offers no ForceRestart. Look at its console.")
    return None


def _doubt(restart: Restart, seen: Observation, host: Life) -> Obstacle | None:
    if seen.bmc_trouble:
        return Obstacle(
            "It was not reset, as its BMC does not answer. Check the link to its site, and run again.", True
        )
    if seen.flashing:
        return Obstacle("It was not reset, as its BMC is writing firmware. Run this again when that has ended.", True)
    if seen.node == Life.UNKNOWN and not (seen.api_is_away and restart.serves_api):
        return Obstacle("It was not reset, as its cluster does not answer. Check the link, and run this again.", True)
    # Where a Node says that the machine is down, no login is needed.
    if host == Life.UNKNOWN and seen.node in ("", Life.UNKNOWN):
        return Obstacle("It was not reset, as Ansible could not try its connection. Check its variables.", True)
    return None
