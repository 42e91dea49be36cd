"""The steps for a machine that is down before its work: it hangs, or is not back from an earlier run's restart."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace

from ..._core.errors import MaintenanceError
from ..._nodes.records.hold import is_same_change
from ..._power.host_access import AFTER_A_REBOOT
from ..._power.rescue_rules import Life, Restart
from .. import needs
from ..host import Host, StepFailed
from ..replies import Reply
from ..spec import KERNEL_PINNED, TASKS
from . import power, rescue
from .site import Locator

_BETWEEN_TRIES = 1.0


def locate(locator: Locator, hosts: Sequence[Host], host: Host) -> None:
    """Finds the host's cluster. If that is down with the host's machine, the machine is brought back first."""
    _recall_restart(host)
    try:
        locator.locate(host)
    except StepFailed as failure:
        is_alone = not any(other.spec.way == host.spec.way for other in hosts if other is not host)
        if not (failure.reply.no_answer and _revive_api_server(host, is_alone)):
            raise


def find_out_if_down(host: Host) -> bool:
    """Sets `is_down`. For a host without a Node, that needs a BMC that answers, or else its link may be down."""
    state, change = host.state, host.change
    if not (host.spec.reboots and host.spec.preset in ("maintain", "preview")):
        return False
    if state.has_cluster:
        state.is_down = change.recover and hangs(host)
        is_over = not state.node.restarting
    elif change.bmc and (change.recover or state.restart.is_open):
        is_over = not hangs(host)
        state.is_down = not is_over and (change.recover or _is_resumed(host)) and not rescue.observe(host).bmc_trouble
    else:
        return False
    if is_over and state.restart.is_open and host.spec.preset == "maintain":
        rescue.close(host)
    if state.is_down:
        state.suspect = needs.is_suspect(host.spec, state)
        # To have finished this change does not end its hang. But a Node that begins it again would repeat its tasks.
        state.finished = False
        state.outdated = state.node.finished is not None and TASKS not in host.spec.work
    return state.is_down


def hangs(host: Host) -> bool:
    if host.state.has_cluster:
        return rescue.observe(host, bmc=None).is_not_ready
    return rescue.ask_host(host) == Life.SILENT


def revive(host: Host, resets: bool) -> None:
    """Waits for the machine, after the reset of maintain_recover if it `resets`."""
    state = host.state
    if state.has_cluster or resets:
        ticket = power.intend_to_revive(host, resets)
        try:
            before = power.prepare_host(host, ticket) if ticket.uses_host else None
        except StepFailed as failure:
            power.withdraw(host, ticket, failure)
            raise
        state.on_trial = KERNEL_PINNED in state.done
        power.reset(host, ticket, before)
        state.on_trial = False
    if host.check_mode:
        return
    if not state.has_cluster:
        rescue.await_return(host, lambda seconds: _await_answer(host, seconds))
        host.tell("answers again")
    elif host.spec.asks_host or KERNEL_PINNED in state.done:
        rescue.ask_host(host, min(AFTER_A_REBOOT, host.change.timeout))


def _recall_restart(host: Host) -> None:
    if host.change.bmc and host.spec.preset == "maintain" and host.spec.reboots:
        try:
            stored = host.run.runtime.stored_restart(host.name)
        except MaintenanceError as error:
            raise StepFailed("recall_restart", Reply(msg=str(error))) from None
        host.state.restart, host.state.has_stored_restart = stored or Restart(), stored is not None


def _is_resumed(host: Host) -> bool:
    restart = host.state.restart
    return restart.is_open and is_same_change(restart.change, host.spec.id)


def _await_answer(host: Host, seconds: float) -> list[str]:
    if (life := rescue.ask_host(host, seconds)) == Life.UNKNOWN:
        time.sleep(_BETWEEN_TRIES)
    return [f"Host {host.name} to answer after its reboot"] if life in (Life.SILENT, Life.UNKNOWN) else []


def _revive_api_server(host: Host, is_alone: bool) -> bool:
    """False if nothing shows that the API server is down with this machine. Where several may be, none is reset."""
    change, spec, state = host.change, host.spec, host.state
    if not (change.bmc and spec.preset == "maintain" and spec.reboots) or host.check_mode or spec.faults:
        return False
    is_resumed = _is_resumed(host) and state.restart.serves_api
    resets = change.recover and (is_resumed or is_alone) and not (is_resumed and state.restart.recovered)
    if not (resets or (is_resumed and not state.restart.rescued)) or state.restart.fenced:
        return False
    if rescue.observe(host).bmc_trouble or not hangs(host):
        return False
    if resets:
        known = state.restart if is_resumed else Restart(spec.id, is_open=True, serves_api=True)
        cause = "it hangs together with its API server"
        if obstacle := rescue.force_reset(host, replace(known, recovered=True), cause, on_node=False):
            raise StepFailed("revive", Reply(msg=obstacle.message))
    rescue.await_return(host, lambda seconds: _await_cluster(host, seconds))
    return True


def _await_cluster(host: Host, seconds: float) -> list[str]:
    deadline, missing = time.monotonic() + seconds, "its API server to answer"
    while True:
        try:
            Locator().locate(host)
        except StepFailed:
            if time.monotonic() >= deadline:
                return [missing]
            host.printer.wait(f"waiting for {missing}")
            time.sleep(_BETWEEN_TRIES)
        else:
            return []
