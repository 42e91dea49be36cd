"""The wait for a machine that has a BMC, with the rescue if it shows no sign of life."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ..._core.errors import MaintenanceError
from ..._core.operation import LONGEST_TIMEOUT
from ..._power.rescue_rules import NOT_BACK, Life, Observation, Obstacle, Restart, has_moved, obstacle_to
from ..change import Options
from ..host import Host, StepFailed
from ..progress import duration
from ..replies import Reply, from_json
from ..runtime import Place, Request
from .common import cluster_of

# Waits for this many seconds at most. Returns what is still missing, which is nothing once the machine is back.
Wait = Callable[[float], list[str]]

_STEP_TIMEOUT = 120
_SHORTEST_WAIT = 1.0
_STILL_BOOTING = Obstacle("It was not reset, as its boot may still be advancing. Run this again to wait longer.", True)


@dataclass(frozen=True)
class _RescueReply(Reply):
    seen: dict[str, object] = field(default_factory=dict)
    life: str = Life.UNKNOWN
    # Unless the step says that nothing was sent, something may have been.
    sent: bool = True
    reset_type: str = ""
    lines: list[str] = field(default_factory=list)


def time_to_come_back(host: Host) -> int:
    """A trial that is not confirmed takes maintain_boot_timeout, and only then the boot that counts begins."""
    change = host.change
    return min(change.timeout + (change.boot_timeout if host.state.on_trial else 0), LONGEST_TIMEOUT)


def await_return(host: Host, wait: Wait, told_in_band: bool = False) -> None:
    """Returns once the machine is back. Its failure has what the BMC knows."""
    try:
        _watch(host, wait, told_in_band)
    except StepFailed as failure:
        if failure.reply.status == NOT_BACK:
            _add_the_bmcs_word(host, failure)
        raise
    close(host)


def observe(host: Host, **options: object) -> Observation:
    reply = host.attempt(_at_the_site(host, "look", **options), _RescueReply)
    # A bastion that does not answer shows nothing.
    return Observation(reply.msg, node=Life.UNKNOWN) if reply.failed else from_json(Observation, reply.seen)


def ask_host(host: Host, patience: float = 0) -> Life:
    """With `patience`, it first waits that long for an answer."""
    options = {"step": "ask", "boot_id": host.state.restart.boot_id, "patience": patience}
    options["timeout"] = min(int(patience) + _STEP_TIMEOUT, LONGEST_TIMEOUT)
    reply = host.attempt(Request("ask_host", "reboot_host", options, Place.HOST, _phase(host)), _RescueReply)
    return Life(reply.life) if reply.life in list(Life) else Life.UNKNOWN


def force_reset(host: Host, recorded: Restart, cause: str, on_node: bool) -> Obstacle | None:
    """Stores `recorded`, and sends the reset. Returns why it was not sent."""
    earlier = host.state.restart
    try:
        keep(host, recorded)
    except MaintenanceError as error:
        if not on_node:
            host.state.restart = earlier
            return Obstacle(f"It was not reset, as that could not be recorded first. {error}", True)
    options: Options = {"cause": cause} | ({} if on_node else {"node": None})
    reply = host.attempt(_at_the_site(host, "rescue", **options), _RescueReply)
    if reply.sent:
        host.printer.tell(
            f"{cause}, so it was reset through its BMC{f' ({reply.reset_type})' if reply.reset_type else ''}"
        )
        return None
    with contextlib.suppress(MaintenanceError):
        keep(host, earlier)
    return Obstacle(f"It was not reset. {reply.msg or 'Its Node has changed meanwhile. Run this again.'}", True)


def keep(host: Host, restart: Restart) -> None:
    """Stores for a next run what it could not learn from a Node. Raises MaintenanceError."""
    state = host.state
    state.restart = restart
    is_needed = restart.rescued or (restart.is_open and (restart.serves_api or not state.has_cluster))
    if not host.check_mode and (is_needed or state.has_stored_restart):
        host.run.runtime.store_restart(host.name, restart if is_needed else None)
        state.has_stored_restart = is_needed


def close(host: Host) -> None:
    """The restart is over, or was never sent."""
    with contextlib.suppress(MaintenanceError):
        keep(host, replace(host.state.restart, is_open=False))


def _watch(host: Host, wait: Wait, told_in_band: bool) -> None:
    boot_timeout, timeout, began = host.change.boot_timeout, time_to_come_back(host), time.monotonic()
    # The BMC has to answer, and show no progress, for this long. A boot that is over sooner is never looked at.
    quiet_for, interval = boot_timeout / 2, boot_timeout / 10
    first = min(quiet_for, timeout)
    missing = wait(first)
    # That step may have taken a while to send the restart.
    began = max(began, time.monotonic() - first)
    deadline = began + timeout
    # What may pass is waited out for this long, even beyond maintain_timeout.
    last_chance = max(deadline, began + 2 * boot_timeout)
    earlier: Observation | None = None
    due, last_obstacle = began + boot_timeout, _STILL_BOOTING
    while missing:
        seen = observe(host)
        obstacle = obstacle_to(host.state.restart, seen, ask_host(host), told_in_band)
        now = time.monotonic()
        is_quiet = obstacle is None and (earlier is None or not has_moved(earlier, seen))
        if earlier is None or not is_quiet:
            due = max(due, now + quiet_for)
        earlier = None if obstacle else seen
        if is_quiet and now >= due:
            cause = f"it showed no sign of life {duration(now - began)} after its restart"
            on_node = seen.node not in ("", Life.UNKNOWN)
            earlier, obstacle = None, force_reset(host, replace(host.state.restart, rescued=True), cause, on_node)
            if not obstacle:
                deadline = time.monotonic() + max(timeout, boot_timeout)
                missing = wait(max(interval, _SHORTEST_WAIT))
                continue
        if obstacle and not obstacle.passes:
            limit = deadline
        else:
            # A machine that has fallen quiet in time gets its rescue, however long the looks take.
            limit = due if is_quiet and not obstacle and due <= last_chance + quiet_for else last_chance
        if obstacle or not is_quiet:
            last_obstacle = obstacle or _STILL_BOOTING
        missing = wait(max(min(interval, limit - now), _SHORTEST_WAIT))
        if missing and now >= limit:
            raise _not_back(now - began, last_obstacle, missing)


def _not_back(seconds: float, obstacle: Obstacle, missing: list[str]) -> StepFailed:
    waited = "".join(f"\n- {item}" for item in missing)
    message = (
        f"It is not back {duration(seconds)} after its restart. {obstacle.message}\nThe run was waiting for:{waited}"
    )
    return StepFailed("reset", Reply(msg=message, status=NOT_BACK, seconds=seconds))


def _add_the_bmcs_word(host: Host, failure: StepFailed) -> None:
    reply = host.attempt(_at_the_site(host, "describe", log=host.state.restart.log), _RescueReply)
    failure.message = "\n".join([failure.message, *reply.lines])


def _at_the_site(host: Host, step: str, **more: object) -> Request:
    change = host.change
    node = {**cluster_of(host), **(change.etcd or {}), "node": change.node} if host.state.has_cluster else {}
    options = node | {"step": step, "bmc": change.bmc, "holder": host.run.holder, "timeout": _STEP_TIMEOUT}
    return Request(step, "reboot_step", options | more, phase=_phase(host))


def _phase(host: Host) -> str:
    return "reboot" if host.state.started_at else ""
