"""The beginning of a host's turn, which brings its machine back first if that is down."""

from __future__ import annotations

from dataclasses import replace

from ..._power.rescue_rules import Life
from ..host import Host
from ..spec import FIRMWARE, PACKAGES, TASKS
from ..steps import hung, node, power, rescue, tasks, updates
from ..steps.common import Deferred
from . import look, trial_boot


def admit(host: Host) -> str:
    """As `node.admit`. A node that needs no more than to be brought back is `leaving`."""
    state, status = host.state, node.admit(host)
    is_awaited = state.node.restarting and host.spec.reboots and "revive" not in state.taken
    if status not in ("drained", "leaving") or not (state.is_down or is_awaited):
        return status
    seen = rescue.observe(host, bmc=None)
    resets = host.change.recover and seen.is_not_ready
    if resets and status == "drained" and _only_reboot_is_due(host):
        state.is_down = False
        return status
    # With maintain_recover, a node that runs on is restarted again in its usual way, and at the usual time.
    if resets or (is_awaited and (seen.node == Life.NEW_BOOT or not host.change.recover)):
        _revive(host, resets)
    was_down, state.is_down = state.is_down, False
    if status == "leaving" or state.done or not (was_down or state.restart.revives):
        return status
    state.node = replace(state.node, change=None)
    if not _needs_work(host):
        state.done = host.spec.work
        return "leaving"
    # Its workloads could not be moved while it hung.
    return node.admit(host)


def needs_work_once_back(host: Host) -> bool:
    """For a host without a Node. True also if it was not down."""
    state = host.state
    if not state.is_down:
        return True
    is_silent = hung.hangs(host)
    ends_with_reboot = is_silent and host.change.recover and _only_reboot_is_due(host)
    if is_silent and not ends_with_reboot:
        _revive(host, resets=host.change.recover)
    state.is_down = False
    return ends_with_reboot or _needs_work(host)


def _only_reboot_is_due(host: Host) -> bool:
    """Then the reset that ends the hang is the change's reboot."""
    spec = host.spec
    due = set(spec.work) - set(host.state.done)
    return spec.action_part in due and not spec.asks_host and due.isdisjoint((FIRMWARE, TASKS))


def _revive(host: Host, resets: bool) -> None:
    hung.revive(host, resets)
    if host.check_mode and host.state.is_down:
        raise Deferred("It would be brought back first. Only then can it say what it needs.")


def _needs_work(host: Host) -> bool:
    """Does for one host what the first stages have done for the others."""
    spec = host.spec
    if not look.needs_work(host):
        return False
    tasks.hold_to_plan(host)
    power.check_reboot(host)
    trial_boot.check(host)
    if PACKAGES in spec.asked:
        updates.download(host)
    if FIRMWARE in spec.asked:
        power.download_firmware(host)
    return True
