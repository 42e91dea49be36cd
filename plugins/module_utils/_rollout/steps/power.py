"""The steps of a reboot and of a firmware update."""

from __future__ import annotations

import contextlib
import hashlib
import math
import time
import uuid
from dataclasses import asdict, dataclass, field, replace

from ..._core.data import listing
from ..._core.errors import MaintenanceError
from ..._core.operation import LONGEST_TIMEOUT
from ..._power.host import Before
from ..._power.rescue_rules import Restart
from ..._power.ticket import Ticket
from .. import proof
from ..change import Options
from ..host import Host, StepFailed
from ..progress import duration
from ..replies import FirmwareRow, Pending, Reply, from_json
from ..runtime import Place, Request
from ..spec import FIRMWARE
from . import rescue
from .common import cluster_of, held_node_of

_CHECK_TIMEOUT = 180


@dataclass(frozen=True)
class _RebootReply(Reply):
    ticket: dict[str, object] = field(default_factory=dict)
    before: dict[str, object] = field(default_factory=dict)
    restart: dict[str, object] = field(default_factory=dict)
    # What the step still waited for when its patience ended.
    missing: list[str] = field(default_factory=list)
    confirmed: bool = False
    reset_type: str = ""


@dataclass(frozen=True)
class _FirmwareReply(Reply):
    pending: Pending = field(default_factory=Pending)
    firmware: list[FirmwareRow] = field(default_factory=list)
    reboot: bool = False


def check_reboot(host: Host) -> None:
    """Finds out, before the first write, whether the BMC and the host can do the reboot."""
    change = host.change
    options = _machine(host) | {"step": "check", "allow_disabling_power_off": change.allow_disabling_power_off}
    options["timeout"] = min(change.timeout, _CHECK_TIMEOUT)
    ticket = from_json(Ticket, host.call(Request("check_bmc", "reboot_step", options), _RebootReply).ticket)
    host.state.reboots_on_host = ticket.uses_host
    if ticket.uses_host and not host.state.is_down:
        options = _lockdown(host, ticket) | {"step": "check", "timeout": _CHECK_TIMEOUT}
        host.call(Request("check_host", "reboot_host", options, Place.HOST_AS_ROOT), Reply)


def intend(host: Host) -> Ticket:
    """Records that a reset is about to be sent, so that no run sends a second."""
    return _begin(host, "intend", {})


def intend_to_revive(host: Host, resets: bool) -> Ticket:
    """As `intend`, for a machine that is down before its work. Unless it `resets`, an earlier restart is taken up."""
    return _begin(host, "revive", {"revives": True, "recover": resets, "switches_network": False})


def allow_another(host: Host) -> None:
    """Lets a node reboot again in this change. A reset that may still be on its way stays recorded."""
    host.state.taken.add("allow_another")
    if host.state.has_cluster:
        options = held_node_of(host) | {"allow_reboot": True, "timeout": host.change.timeout}
        host.call(Request("allow_another", "node_progress", options), Reply)


def prepare_host(host: Host, ticket: Ticket) -> Before:
    """Locks the host down, or tells it to reboot."""
    # This step runs on the controller, which may have no way to the cluster.
    options = _lockdown(host, ticket) | ({} if host.spec.runs_elsewhere else _node(host))
    options |= {"step": "prepare", "id": None if host.state.has_cluster else _name_of_the_reboot(host)}
    reply = host.call(Request("prepare_host", "reboot_host", options, Place.HOST_AS_ROOT, "reboot"), _RebootReply)
    before = from_json(Before, reply.before)
    if before.boot_id and host.change.bmc:
        with contextlib.suppress(MaintenanceError):
            rescue.keep(host, replace(host.state.restart, boot_id=before.boot_id))
    if before.boot_id and not before.rebooted and (ticket.lockdown or ticket.in_band):
        host.tell("locked down" if ticket.lockdown else "told to reboot")
    return before


def reset(host: Host, ticket: Ticket, before: Before | None) -> None:
    """Sends the reset if one is due, and waits for the Node to show its new boot."""
    options = _machine(host) | {"step": "finish", "holder": host.run.holder, "ticket": asdict(ticket)}
    options["lockdown_left"] = before.locked_until - time.time() if before and before.locked_until else None
    options["host_silent"] = before is not None and not before.boot_id
    first = Request("reset", "reboot_step", options, phase="reboot")
    if host.state.has_cluster:
        later = replace(first, step="await_node", options=options | {"step": "await"})
        _await_boot(host, first, later, ticket, before)
    else:
        host.call(replace(first, options=options | {"timeout": rescue.time_to_come_back(host)}), Reply)


def prove_on_host(host: Host, ticket: Ticket, before: Before | None) -> None:
    options: Options = {"step": "prove", "ticket": asdict(ticket), "before": asdict(before) if before else {}}
    request = Request("prove_boot", "reboot_host", options, Place.HOST, "reboot")
    _await_boot(host, request, request, ticket, before)


def withdraw(host: Host, ticket: Ticket, failure: StepFailed) -> None:
    """Takes back the intent of a reset that was not sent, and adds to the failure what became of the machine."""
    rescue.close(host)
    headline = failure.message.partition("\n")[0]
    options = _machine(host) | {"step": "withdraw", "holder": host.run.holder, "ticket": asdict(ticket)}
    reply = host.attempt(Request("withdraw", "reboot_step", options | {"cause": headline}), Reply)
    failure.message = failure.message.replace(headline, reply.msg or headline, 1)


def power_on(host: Host) -> str:
    """For a machine that its reboot has left off. Returns the status of its record."""
    change = host.change
    options = _machine(host) | {"step": "power_on", "holder": host.run.holder}
    options |= {"id": change.id, "force": change.presets.restore_force}
    reply = host.call(Request("power_on", "reboot_step", options, phase="recovery"), Reply)
    if reply.status == "powered_on":
        host.tell("powered on, as its reboot had left it off")
    return reply.status


def find_firmware(host: Host) -> None:
    reply = host.call(Request("find_firmware", "firmware_step", _firmware(host, "check")), _FirmwareReply)
    host.state.pending = host.state.pending | reply.pending


def download_firmware(host: Host) -> None:
    host.call(Request("download_firmware", "firmware_step", _firmware(host, "stage"), phase="stage"), Reply)


def send_firmware(host: Host) -> None:
    options = _firmware(host, "send") | {"holder": host.run.holder}
    request = Request("send_firmware", "firmware_step", options, phase="firmware", is_work=True)
    host.state.needs_reboot = host.call(request, _FirmwareReply).reboot


def prove_firmware(host: Host) -> None:
    options = _firmware(host, "prove") | {"holder": host.run.holder, "pending": host.state.pending.get("firmware")}
    reply = host.call(Request("prove_firmware", "firmware_step", options, phase="firmware"), _FirmwareReply)
    if reply.firmware:
        host.tell("runs the firmware " + listing(f"{row['component']} {row['new']}" for row in reply.firmware))


def _begin(host: Host, step: str, more: Options) -> Ticket:
    options = _machine(host) | {"step": "begin", "holder": host.run.holder} | more
    reply = host.call(Request(step, "reboot_step", options, phase="reboot", is_work=True), _RebootReply)
    if host.change.bmc:
        _note_restart(host, from_json(Restart, reply.restart))
    else:
        host.state.restart = from_json(Restart, reply.restart)
    return from_json(Ticket, reply.ticket)


def _await_boot(host: Host, first: Request, later: Request, ticket: Ticket, before: Before | None) -> None:
    """With a BMC, the wait is cut into parts, between which the machine is looked at. `later` sends nothing."""
    replies: list[_RebootReply] = []
    began, timeout = time.monotonic(), rescue.time_to_come_back(host)

    def wait(seconds: float | None) -> list[str]:
        request = later if replies else first
        # The step must outlast its part of the wait, also where maintain_timeout is shorter than that.
        more: Options = {"patience": seconds, "timeout": min(timeout + math.ceil(seconds or 0), LONGEST_TIMEOUT)}
        if host.state.has_cluster:
            more["rescued"] = host.state.restart.rescued
        replies.append(host.call(replace(request, options={**request.options, **more}), _RebootReply))
        return replies[-1].missing

    if host.change.bmc and not host.check_mode:
        rescue.await_return(host, wait, told_in_band=ticket.in_band and bool(before and before.boot_id))
    else:
        wait(None)
    # A reboot that was waited for before the work has had its line.
    if replies[-1].confirmed and not (
        "revive" in host.state.taken and "intend" in host.state.taken and not ticket.reset
    ):
        sent = f" ({replies[0].reset_type})" if replies[0].reset_type else ""
        host.tell(f"rebooted{sent}, and up again after {duration(time.monotonic() - began)}")


def _note_restart(host: Host, found: Restart) -> None:
    """A note that cannot be stored holds up no reboot. The rescue itself is sent only once it is recorded."""
    state = host.state
    earlier = state.restart
    sends_firmware = FIRMWARE not in state.done and "send_firmware" in state.taken
    waits_for_boot = any(
        dict(row).get("needs") in ("reboot", "power_cycle") for row in state.pending.get("firmware", ())
    )
    restart = replace(
        found,
        change=host.spec.id,
        is_open=True,
        flashes=found.flashes or (sends_firmware and waits_for_boot),
        rescued=found.rescued or (earlier.rescued and (earlier.is_open or earlier.change == host.spec.id)),
    )
    with contextlib.suppress(MaintenanceError):
        rescue.keep(host, restart)


def _name_of_the_reboot(host: Host) -> str:
    """A host without a cluster reboots once for each name, so other work under the same id needs another."""
    spec, state = host.spec, host.state
    if "allow_another" in state.taken:
        return uuid.uuid4().hex
    if state.needs_reboot or (state.outdated and not proof.owed(spec, state)):
        return f"{spec.id} {host.run.holder}"
    packages = hashlib.sha256(repr(state.installed).encode()).hexdigest()[:16] if state.installed else ""
    return " ".join(filter(None, (spec.id, spec.tasks_digest, packages, state.trial.token)))


def _node(host: Host) -> Options:
    if not host.state.has_cluster:
        return {}
    return {**cluster_of(host), **(host.change.etcd or {}), "node": host.change.node}


def _machine(host: Host) -> Options:
    change = host.change
    return _node(host) | {
        "bmc": change.bmc,
        "lockdown": change.lockdown,
        "restart": change.restart,
        "disable_power_off": change.disable_power_off,
        "recover": change.recover,
        "prefer_shutdown": True,
        "switches_network": "switch_tasks" in host.spec.files,
        "timeout": change.timeout,
    }


def _lockdown(host: Host, ticket: Ticket) -> Options:
    change = host.change
    return {
        "ticket": asdict(ticket),
        "links": change.lockdown_links,
        "keep_links": change.lockdown_keep_links,
        "services": change.lockdown_services,
        "undo_after": change.lockdown_undo_after,
        "timeout": change.timeout,
    }


def _firmware(host: Host, step: str) -> Options:
    change = host.change
    node = cluster_of(host) | {"node": change.node} if host.state.has_cluster else {}
    return node | {
        "step": step,
        "bmc": change.bmc,
        "firmware": change.firmware,
        "disable_power_off": change.disable_power_off,
        "recover": change.recover,
        "reboots": host.spec.reboots,
        "timeout": change.timeout,
    }
