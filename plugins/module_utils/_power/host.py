"""The half of a reboot that talks to the host."""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from .._core.data import Json, listing
from .._core.errors import Cancelled, Finding, MaintenanceError, Refused, TimedOut
from .._core.run import Run
from . import host_mark
from .host_access import Host, Silent, refuses_login
from .host_python import python_blockers
from .lockdown.freezer import PATIENCE
from .lockdown.guardian import GRACE
from .lockdown.identity import BOOT_ID, identity
from .lockdown.procedure import HOST_OPTIONS
from .proof import NO_RESEND, Unmoved, overdue
from .ticket import Ticket, boot_number, drives_itself

_BOOT = re.compile(r"([0-9a-f]{8}-[0-9a-f-]{27})\s+(\d+\.\d+)")
_SBIN = 'PATH="$PATH:/sbin:/usr/sbin"; '
# In case the shutdown hangs. A sync that waits for a dead volume cannot be ended, so it is left behind after 20 s.
_SYNC = (
    "sync < /dev/null > /dev/null 2>&1 & n=0; while [ $((n += 1)) -le 20 ] && kill -0 $! 2> /dev/null; do sleep 1; done"
)
# Or else systemd may only restart user space, or start a loaded kernel without the firmware and the boot loader.
_FULL_REBOOT = "SYSTEMCTL_SKIP_AUTO_SOFT_REBOOT=1 SYSTEMCTL_SKIP_AUTO_KEXEC=1 reboot"
_PODS_HAVE_VOLUMES = "grep -E '/pods/[^ ]*/volumes/|/volumeDevices/' /proc/mounts | grep -qv '^tmpfs '"
_FALLS_SILENT_WITHIN = PATIENCE + 10
# For a reset to take effect before the host would come back by itself.
_MARGIN = 5.0
_LONGEST_LOCKDOWN = 600


class Boot(NamedTuple):
    id: str
    uptime: float


@dataclass(frozen=True, slots=True)
class Before:
    """The host as it was just before its reset. Times are the controller's, in seconds since 1970."""

    # Empty if it did not answer.
    boot_id: str = ""
    time: float = 0.0
    # Zero unless it is locked down.
    locked_until: float = 0.0
    silenced: bool = False
    # An earlier run of this change has ended that boot, so no reset is due.
    rebooted: bool = False


def check(host: Host, ticket: Ticket, options: Json, run: Run) -> None:
    if (boot := _first_look(host, ticket)) is None:
        return
    if ticket.in_band:
        _check_in_band(host, boot)
    elif ticket.lockdown:
        try:
            _lockdown_result(host, _lockdown_arguments(ticket, options, run), check_mode=True)
        except Silent as error:
            raise MaintenanceError(f"{error} Check its connection and its load, and run this again.") from None


def prepare(
    host: Host, ticket: Ticket, options: Json, run: Run, change: str = "", still_due: Callable[[], bool] = lambda: True
) -> Before:
    """Lock the host down, or reboot it in-band. When this fails, the host has not been told to reboot.

    `still_due` is the last look at the cluster before an in-band reboot.
    """
    if (boot := _first_look(host, ticket)) is None:
        skipped = "lock down" if ticket.lockdown else "reboot in-band" if ticket.in_band else "read the boot id"
        run.note(host.label, skipped, "it does not answer", "skipped")
        return Before(time=time.time())
    if change and boot.id != identity()["boot_id"]:
        if (ended := host_mark.marked_boot(host, change)) not in ("", boot.id):
            run.note(host.label, "send no reset", "it has rebooted for this change already", "skipped")
            return Before(ended, time.time(), rebooted=True)
        host_mark.mark(host, change, boot.id, run)
    if ticket.in_band:
        _check_in_band(host, boot)
        began = time.time()
        if still_due():
            _stop_pods_in_order(host, ticket, options, run)
            run.do(
                host.label, "reboot in-band", "its system is to shut down cleanly", lambda: _reboot_in_band(host, boot)
            )
        return Before(boot.id, began)
    if not ticket.lockdown:
        return Before(boot.id, time.time())
    lock_down(host, _lockdown_arguments(ticket, options, run), run)
    locked_until = time.time() + options["undo_after"] - _MARGIN
    silenced = not run.check_mode and _await_silence(host, options["links"] is None, run)
    return Before(boot.id, time.time(), locked_until, silenced)


def lock_down(host: Host, arguments: Json, run: Run) -> Json:
    run.guard()
    result = _lockdown_result(host, arguments, run.check_mode)
    run.did(host.label, "arm the undo timer", f"it comes back after {result['undo_after']} s without a reset")
    if result["services"]:
        run.did(host.label, f"stop {listing(result['services'])}", "nothing may write after the flush")
    if result["containers"]:
        run.did(host.label, f"stop {result['containers']} containers", "nothing may write after the flush")
    if result["finalized"]:
        run.did(host.label, "finalize the staged deployment", "a reset would discard it")
    run.did(host.label, f"flush {listing(result['devices']) or 'the caches'}", "a reset loses what is not on disk")
    if result["frozen"]:
        run.did(host.label, f"freeze {listing(result['frozen'])}", "nothing may write after the flush")
    if result["links"]:
        run.did(host.label, f"take down {listing(result['links'])}", "it is to be silent until its reset")
    if result["kept_links"]:
        run.did(host.label, f"remove the addresses of {listing(result['kept_links'])}", "keep_links keeps them up")
    for name, reason in result["unflushed"].items():
        message = f"After sync, {name} could not be flushed: {reason}."
        run.caution(Finding("flush_incomplete", host.label, message, "Check it, if it holds data."))
    if result["kubelet_stays"]:
        message = "No service that runs its kubelet was stopped, so that may start containers again."
        remedy = "If the kubelet has a systemd unit, add that to services."
        run.caution(Finding("kubelet_not_stopped", host.label, message, remedy))
    return result


def await_boot(
    host: Host, ticket: Ticket, before: Before, run: Run, meanwhile: Callable[[], None], patience: float | None = None
) -> Json:
    unmoved = Unmoved(host.label)
    proof: Json = {}

    def pending() -> list[str]:
        asked = time.time()
        try:
            boot = boot_of(host)
        except Silent:
            unmoved.judge(False)
            meanwhile()
            return [f"{host.label} to answer after its reboot"]
        if before.boot_id and boot.id != before.boot_id:
            found = f"the boot id of {host.label} went from {before.boot_id} to {boot.id}"
        elif not before.boot_id and boot.uptime < asked - before.time:
            found = f"{host.label} has boot id {boot.id}, and has run for only {boot.uptime:.0f} s"
        else:
            unmoved.judge(ticket.forced, certain=before.silenced)
            meanwhile()
            return [f"a new boot id on {host.label} (it is still {boot.id})"]
        run.note(host.label, "prove the reboot", found)
        proof.update(boot_id=boot.id, confirmed=True, evidence=[found])
        return []

    return overdue(run, pending, patience, NO_RESEND, poll=2.0) or proof


def _first_look(host: Host, ticket: Ticket) -> Boot | None:
    try:
        boot = boot_of(host)
    except Silent as error:
        is_alive = refuses_login(error)
        if ticket.host_may_be_silent and not (is_alive and ticket.force_if_silent):
            return None
        remedy = "Check its connection." + ("" if is_alive else " If it hangs, reset it with maintain_recover.")
        if ticket.lockdown or ticket.in_band:
            remedy += " A cluster's node without SSH needs its BMC, and maintain_lockdown set to false."
        raise MaintenanceError(f"{error} {remedy}") from None
    # The controller is refused later, where its network tells it from a namespace on the same kernel.
    if boot_number(boot.id) == ticket.driven_from and boot.id != identity()["boot_id"]:
        raise Refused("reboot", [drives_itself(host.label)])
    return boot


def boot_of(host: Host) -> Boot:
    answer = host.shell(f"cat {BOOT_ID} /proc/uptime")
    if not (found := _BOOT.search(answer.output)):
        # As while logins are barred during a boot or a shutdown.
        raise Silent(f"{host.label} does not tell its boot id.\nIt says: {answer.output or 'nothing'}.")
    return Boot(found[1], float(found[2]))


def _check_in_band(host: Host, boot: Boot) -> None:
    if boot.id == identity()["boot_id"]:
        message = "It is the controller itself, or the machine that the controller runs on."
        remedy = "Check the host's connection, or run from another machine."
        raise Refused("reboot in-band", [Finding("host_is_controller", host.label, message, remedy)])
    if host.shell(_SBIN + '[ "$(id -u)" = 0 ] && command -v reboot', as_root=True).code:
        message = "The task is not root there, or the host has no reboot command."
        remedy = "Use become. Or give its BMC, and set restart to graceful."
        raise Refused("reboot in-band", [Finding("cannot_reboot", host.label, message, remedy)])


def _stop_pods_in_order(host: Host, ticket: Ticket, options: Json, run: Run) -> None:
    """On a host that was not drained, a shutdown would end the pods that serve volumes together with their users."""
    if not ticket.stop_containers or host.shell(_PODS_HAVE_VOLUMES).code:
        return
    arguments: Json = _lockdown_arguments(ticket, options, run) | {"links": [], "keep_links": []}
    try:
        lock_down(host, arguments, run)
    except (Cancelled, Silent):
        raise
    except MaintenanceError as error:
        message = f"Its pods could not be stopped in order, so its shutdown stops them all at once. {error}"
        remedy = "If pods on it serve the volumes of others, check those volumes."
        run.caution(Finding("pods_not_stopped", host.label, message, remedy))


def _reboot_in_band(host: Host, boot: Boot) -> None:
    # A connection plugin may repeat a command whose connection broke, so it only acts on the boot that we saw.
    script = f'{_SBIN}[ "$(cat {BOOT_ID})" = {boot.id} ] || exit 0; {_SYNC}; {_FULL_REBOOT}'
    try:
        answer = host.shell(script, as_root=True)
    except Silent:
        return
    # Higher codes mean that the shutdown ended the command.
    if 0 < answer.code < 128:
        raise MaintenanceError(f"{host.label} refused to reboot. See its journal.\nIt says: {answer.output}")


def _lockdown_arguments(ticket: Ticket, options: Json, run: Run) -> Json:
    if options["undo_after"] <= GRACE + _MARGIN:
        raise MaintenanceError(
            f"undo_after is {options['undo_after']}, so the host would be back before its reset could be sent. "
            "Give it in seconds, such as 300."
        )
    timeout = int(min(max(run.remaining(), 1), _LONGEST_LOCKDOWN))
    return {name: options[name] for name in HOST_OPTIONS} | {
        "stop_containers": ticket.stop_containers,
        "hard_reset": not ticket.graceful,
        "timeout": timeout,
    }


def _lockdown_result(host: Host, arguments: Json, check_mode: bool) -> Json:
    given = {name: value for name, value in arguments.items() if value is not None}
    result = host.lockdown(given | {"controller": identity()}, check_mode)
    if result.get("failed"):
        if not result.get("changed") and (blockers := python_blockers(host)):
            raise Refused("lock down the host", blockers)
        said = " ".join(filter(None, (result.get("msg"), str(result.get("module_stderr", "")).strip())))
        message = f"{host.label} could not be locked down.\n{said}"
        raise MaintenanceError(message, **({"changed": True} if result.get("changed") else {}))
    return result


def _await_silence(host: Host, every_link: bool, run: Run) -> bool:
    def pending() -> list[str]:
        try:
            host.shell("true")
        except Silent:
            return []
        return [f"{host.label} to fall silent"]

    run.sleep(GRACE)
    try:
        run.wait(pending, timeout=_FALLS_SILENT_WITHIN if every_link else 2 * GRACE, poll=0.5)
    except TimedOut:
        if every_link:
            raise MaintenanceError(
                f"{host.label} still answers after its lockdown. Its journal says so if a file system did not freeze. "
                "Or something may be bringing its links back up: "
                "add that to services, or name the links in links. "
                "If a link in keep_links is a port of Open vSwitch, add its bridge, such as br-ex, to keep_links."
            ) from None
        message = "It still answers, over a link that is not in links."
        run.caution(Finding("host_not_silent", host.label, message, "Leave links out, to take them all down."))
        return False
    run.note(host.label, "confirm the silence", "it no longer answers")
    return True
