"""A lockdown, in its order."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import Any

from . import containers, disks, freezer, network, services, staged, systemd, volumes
from .guardian import Guardian
from .identity import LockdownError, identity, is_controller
from .mounts import present_mounts

HOST_OPTIONS: dict[str, Any] = {
    "links": {"type": "list", "elements": "str"},
    "keep_links": {"type": "list", "elements": "str", "default": []},
    "services": {"type": "list", "elements": "str"},
    "undo_after": {"type": "int", "default": 300},
}
LONGEST = 24 * 3600
MOST_NAMES = 1000


def lock_down(options: dict[str, Any], check_mode: bool, result: dict[str, Any]) -> None:
    """`result` is filled in on the way, so that it tells how far a failure came."""
    _check(options)
    deadline = time.monotonic() + options["timeout"]
    cut = network.plan_cut(network.present_links(), options["links"], options["keep_links"])
    running = services.running_services(options["services"])
    finalizers = staged.finalizers() if options["hard_reset"] else []
    devices = disks.block_devices()
    count = containers.count_containers()
    result.update(
        boot_id=identity()["boot_id"],
        links=[link.name for link in cut.down],
        kept_links=[link.name for link in cut.stripped],
        services=running,
        kubelet_stays=services.leaves_a_kubelet(running) or (count > 0 and not running),
        containers=count if options["stop_containers"] else 0,
        finalized=finalizers,
        devices=devices,
        frozen=[mount.path for mount in freezer.file_systems()] if options["hard_reset"] else [],
        unflushed={},
        undo_after=options["undo_after"],
    )
    if check_mode:
        result["changed"] = True
        return
    # It waits longer than we can take, so it never starts the services while we still go on.
    guardian = Guardian(cut, running, options["hard_reset"], options["undo_after"], patience=options["timeout"] + 60)
    result["changed"] = True

    def left() -> float:
        return max(deadline - time.monotonic(), 1.0)

    try:
        systemd.stop(running, left())
        if options["stop_containers"]:
            result["unflushed"] = _stop_pods(devices, options["container_grace"], left)
            # A flush of a device whose server has ended would hang.
            devices = [device for device in devices if disks.is_local(device)]
        # After all that may change /etc, which the new deployment takes over.
        staged.finalize(finalizers, left())
        result["unflushed"] |= disks.flush(devices, left())
        guardian.proceed()
    except LockdownError as error:
        raise LockdownError(f"{error} The links stay up, and the services are being started again.") from None


def _stop_pods(devices: list[str], grace: float, left: Callable[[], float]) -> dict[str, str]:
    """Stops the users of volumes, and only then the pods that may serve them. Returns what could not be flushed."""
    for turn in volumes.plan_rounds(present_mounts()):
        containers.stop_containers(min(grace, left() / 2), turn.pods)
        disks.flush(devices, left())
        volumes.unmount(turn.devices, left())
    unflushed = disks.flush(devices, left())
    containers.stop_containers(min(grace, left() / 2))
    return unflushed


def _check(options: dict[str, Any]) -> None:
    for name, least in (("undo_after", 1), ("timeout", 1), ("container_grace", 0)):
        if not least <= options[name] <= LONGEST:
            raise LockdownError(f"{name} is {options[name]}. Give it in seconds, from {least} to {LONGEST}.")
    for name in ("links", "keep_links", "services"):
        if len(options[name] or ()) > MOST_NAMES:
            raise LockdownError(f"{name} has more than {MOST_NAMES} names. Check the variable.")
    if not identity()["boot_id"]:
        raise LockdownError("Lockdown works on Linux only. Turn it off for this host.")
    if not options["controller"]:
        raise LockdownError("Lockdown cannot tell this host from the controller. Run it through its action plugin.")
    if is_controller(options["controller"]):
        raise LockdownError(
            "Refused to lock down the controller itself, or the machine that it runs on. "
            "Check the host's connection, or run from another machine."
        )
    if os.geteuid() != 0:
        raise LockdownError("Lockdown needs root on the host. Use become.")
