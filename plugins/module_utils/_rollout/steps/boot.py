"""The steps of a trial boot, over the host's own connection."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass

from ..._boot.trial import TrialStage, TrialStatus
from ..._core.bounded import in_background
from ..._core.operation import LONGEST_TIMEOUT
from ..._power.host_access import AFTER_A_REBOOT
from ..host import Host, StepFailed
from ..replies import Reply, from_json
from ..runtime import Place, Request
from ..spec import KERNEL_PINNED
from .common import held_node_of
from .node import NodeReply

_LONGEST_RENEWAL = 60


@dataclass(frozen=True)
class _Looked(Reply):
    trial: dict[str, object] | None = None


def look(host: Host, expects_kernel: bool = False) -> None:
    """A host that does not answer is left to the steps that need it."""
    request = _request(
        host, "look", enabled=host.change.trial_boot and host.spec.reboots, expects_kernel=expects_kernel
    )
    if (reply := host.attempt(request, _Looked)).failed and not reply.silent:
        raise StepFailed(request.step, reply)
    _learn(host, reply)


def pin(host: Host) -> None:
    _take(host, "pin")


def arm(host: Host, release: str = "") -> None:
    """`release` is the kernel to try, if not the boot loader's default."""
    _take(host, "arm", release=release, node=host.change.node if host.state.has_cluster else "")
    if (trial := host.state.trial).stage == TrialStage.ARMED:
        host.tell(f"will try kernel {trial.tried} once, and keeps {trial.known} as its default")


def disarm(host: Host, failure: str = "", also_waits: int = 0) -> None:
    """Waits for the host to answer. Its next boot starts the old kernel."""
    patience = min(AFTER_A_REBOOT, host.change.timeout) + also_waits
    timeout = min(host.change.timeout + patience, LONGEST_TIMEOUT)
    _take(host, "disarm", failure=failure, patience=patience, timeout=timeout)


def confirm(host: Host) -> None:
    was_on_trial = host.state.trial.stage == TrialStage.ON_TRIAL
    _take(host, "confirm", patience=AFTER_A_REBOOT)
    if was_on_trial and host.state.trial.stage == TrialStage.NONE:
        host.tell(f"has kernel {host.state.trial.running} as its default")


def stop_timer(host: Host) -> None:
    """If that fails, the timer brings the old kernel back."""
    host.attempt(_request(host, "stop_timer"), Reply)


def fall_back(host: Host, is_undone: bool) -> None:
    """Where the work `is_undone`, the old kernel gets its old initramfs again."""
    _take(host, "fall_back", is_undone=is_undone)


def take_node_over(host: Host) -> NodeReply:
    """Only one whose host may have a pin. The status is taken, untouched, or held if a live run has it."""
    change = host.change
    options = held_node_of(host) | {"id": change.id, "force": change.presets.restore_force, "timeout": change.timeout}
    return host.call(Request("take_over", "node_hold", options | {"if_done": KERNEL_PINNED}), NodeReply)


@contextlib.contextmanager
def renewals(host: Host) -> Iterator[None]:
    """Puts off the timer of a trial boot for as long as this run lives and reaches the host."""
    ended = threading.Event()
    request = Request("heartbeat", "trial_boot", {"step": "renew"}, Place.HOST_AS_ROOT)

    def renew() -> None:
        runtime = host.run.runtime
        while not (ended.wait(min(host.change.boot_timeout / 4, _LONGEST_RENEWAL)) or runtime.is_cancelled()):
            if host.state.trial.stage == TrialStage.ON_TRIAL and not host.state.goes_back:
                with contextlib.suppress(Exception):
                    runtime.perform(host.name, request, lambda line: None, lambda action: None, ended.is_set)

    if host.spec.asks_host or host.spec.reboots:
        in_background(renew)
    try:
        yield
    finally:
        ended.set()


def _take(host: Host, step: str, **more: object) -> None:
    _learn(host, host.call(_request(host, step, **more), _Looked))


def _learn(host: Host, reply: _Looked) -> None:
    host.state.trial = from_json(TrialStatus, reply.trial or {"is_known": not reply.failed})


def _request(host: Host, step: str, **more: object) -> Request:
    change = host.change
    options = {"step": step, "enabled": change.trial_boot, "boot_timeout": change.boot_timeout}
    options |= {"timeout": change.timeout} | more
    return Request(f"{step}_boot", "trial_boot", options, Place.HOST_AS_ROOT, "" if step == "look" else "reboot")
