"""The parts of `maintain` and `restore` by which a new kernel is booted once, while the old one stays the default."""

from __future__ import annotations

from ..._boot.trial import TrialStage, TrialStatus
from ..._patching.kernel_packages import is_kernel
from .. import needs
from ..host import Host, StepFailed
from ..replies import Reply
from ..spec import KERNEL_PINNED, PACKAGES, TASKS
from ..steps import boot, node, power, updates
from .reboot import reboot

# The step that has failed when a boot on trial has not lasted.
TRIAL = "trial"
_NOT_TRIED = (
    "Its boot loader started kernel {0.running} again, and not the one that was to be tried. Run again. "
    "If that does not help, set maintain_trial_boot to false to boot it with no way back."
)
_UNREACHABLE = (
    "It does not answer, and a trial boot may be under way on it, whose timer would reboot it in service. "
    "Check its connection, and run this again. To uncordon it all the same, set restore_force."
)


def check(host: Host) -> None:
    """Before the first write. A kernel that has failed and is still installed stops the rollout."""
    spec, state = host.spec, host.state
    if needs.is_out(state) or not _is_reached(host):
        return
    boot.look(host, _expects_kernel(host))
    if state.trial.stage == TrialStage.HELD and host.change.trial_boot and not (spec.takes_back or _may_mend(host)):
        state.suspect = True
        raise StepFailed(TRIAL, Reply(msg=f"{state.trial.failure} {held(state.trial)}"))


def resume(host: Host) -> None:
    """Raises StepFailed if an earlier run's trial has failed."""
    state = host.state
    if state.trial.stage != TrialStage.NONE or (needs.is_out(state) and _is_reached(host)):
        boot.look(host, _expects_kernel(host))
    # The playbook rollback is the way back from a trial of an update.
    if state.trial.has_failed and (state.trial.by_request or not host.spec.takes_back):
        raise StepFailed(TRIAL, Reply(msg=_why_failed(state.trial)))


def pin(host: Host, due: set[str]) -> None:
    """Before any work that may replace what the host boots."""
    spec, state = host.spec, host.state
    installs = PACKAGES in due and (needs.is_out(state) or state.pending.get("packages"))
    may_reboot = spec.reboots and spec.action_part in due
    may_try = state.trial.can_try or (_is_reached(host) and not state.trial.is_known)
    if may_reboot and (installs or TASKS in due) and host.change.trial_boot and may_try:
        _mark(host)
        boot.pin(host)


def is_due(host: Host) -> bool:
    """Whether only the pin shows that a reboot is needed, once the work is done.

    That is so after a power cut, where it has started the old kernel, and when the work has changed the running
    kernel's initramfs or arguments. Those must not be left for a power cut to try.
    """
    state = host.state
    if host.change.reboot_check:
        return False
    if not state.trial.is_overdue and state.trial.stage == TrialStage.PINNED and not host.check_mode:
        boot.look(host)
        if state.trial.is_untried and not state.trial.has_other_default:
            host.tell("needs a reboot: its initramfs or its kernel arguments have changed")
            return True
    return state.trial.is_overdue


def do_without(host: Host) -> None:
    """No reboot is needed, so there is nothing to try."""
    if host.state.trial.stage in (TrialStage.PINNED, TrialStage.ARMED):
        boot.confirm(host)


def reboot_on_trial(host: Host, release: str = "") -> None:
    """An ordinary reboot where there is nothing to try. Raises StepFailed if the old kernel has come back."""
    state = host.state
    if _is_reached(host) and not state.trial.is_known:
        boot.look(host)
    if state.trial.stage != TrialStage.NONE or (state.trial.can_try and host.change.trial_boot):
        if state.trial.has_other_default or release:
            _mark(host)
        boot.arm(host, release)
    # A host that did not answer may be in the middle of an earlier run's trial.
    is_unknown = KERNEL_PINNED in state.done and not state.trial.is_known
    state.on_trial = is_unknown or state.trial.stage != TrialStage.NONE
    reboot(host)
    if not state.on_trial or host.check_mode:
        return
    state.on_trial = False
    boot.disarm(host)
    if (trial := state.trial).stage in (TrialStage.FELL_BACK, TrialStage.HELD):
        raise StepFailed(TRIAL, Reply(msg=_why_failed(trial)))
    if trial.stage == TrialStage.PINNED and trial.is_untried:
        power.allow_another(host)
        raise StepFailed("reset", Reply(msg=_NOT_TRIED.format(trial)))


def confirm(host: Host) -> None:
    """Once the tests have passed, and before the uncordon."""
    state = host.state
    if state.no_late_drain and state.trial.stage != TrialStage.NONE:
        # It has not had its reboot, so what it would boot is still untried.
        boot.fall_back(host, is_undone=False)
        return
    was_missed = not state.trial.is_known and (KERNEL_PINNED in state.done or state.has_trial)
    if state.trial.stage != TrialStage.NONE or was_missed:
        boot.confirm(host)
    stage = state.trial.stage
    if not host.check_mode and (stage == TrialStage.FELL_BACK or (stage == TrialStage.HELD and host.change.trial_boot)):
        raise StepFailed(TRIAL, Reply(msg=_why_failed(state.trial)))


def suspend(host: Host, failure: StepFailed) -> None:
    """The host runs and answers, and what has failed is no fault of its kernel."""
    if host.state.trial.stage == TrialStage.ON_TRIAL and failure.step in ("prove", "prove_version", "prove_firmware"):
        boot.stop_timer(host)


def undo(host: Host) -> bool:
    """For restore, before the uncordon. False if a live run holds the node."""
    spec, state = host.spec, host.state
    if spec.action == "upgrade":
        return True
    if state.has_cluster:
        if (reply := boot.take_node_over(host)).status != "taken":
            return reply.status != "held"
        state.done = reply.done
    elif not (spec.reboots or PACKAGES in spec.asked or state.earlier.begun):
        return True
    boot.look(host)
    if not state.trial.is_known and state.has_cluster and not host.change.presets.restore_force:
        raise StepFailed(TRIAL, Reply(msg=_UNREACHABLE))
    if (trial := state.trial).stage == TrialStage.ON_TRIAL:
        boot.confirm(host)
    elif trial.stage not in (TrialStage.NONE, TrialStage.HELD):
        # A kernel that has never booted must not be left as the default of a node in service.
        why = _why_failed(trial) if trial.has_failed else ""
        boot.disarm(host, why)
        if why:
            # The next run finds that in the ledger, tests the host, and reports it as rolled back.
            is_undone = bool(updates.take_back(host, kernel_only=True, why=why).packages)
        else:
            removed = updates.remove_untried_kernel(host)
            is_undone = bool(removed.packages) and not (removed.left or TASKS in (*spec.work, *state.done))
        boot.fall_back(host, is_undone)
    return True


def held(trial: TrialStatus) -> str:
    remedy = f"Remove or repair kernel {trial.tried}, or install a newer one, and run again."
    if trial.tried in ("", trial.known):
        remedy = "Repair its initramfs or its kernel arguments and run again, or run the playbook rollback."
    return f"What failed is still installed, so a copy of kernel {trial.known} stays pinned as its default. {remedy}"


def _may_mend(host: Host) -> bool:
    """Whether this run may have something new to try on a host whose old kernel stays pinned."""
    spec, state, trial = host.spec, host.state, host.state.trial
    has_fix = _expects_kernel(host) or (trial.tried == trial.known and bool(state.pending.get("packages")))
    return spec.reboots and (has_fix or trial.is_overdue or TASKS in spec.work)


def _why_failed(trial: TrialStatus) -> str:
    return trial.failure or (
        f"Its trial boot of kernel {trial.tried} failed or was not confirmed within maintain_boot_timeout, "
        f"so it went back to kernel {trial.running} by itself."
    )


def _is_reached(host: Host) -> bool:
    """A node that its BMC restarts needs no login, and is not asked."""
    return host.spec.asks_host or host.state.reboots_on_host or KERNEL_PINNED in host.state.done


def _expects_kernel(host: Host) -> bool:
    return any(row["new"] and is_kernel(row["name"]) for row in host.state.pending.get("packages") or ())


def _mark(host: Host) -> None:
    """Tells restore that it must ask this node's host."""
    if KERNEL_PINNED not in host.state.done and "mark_pinned" not in host.state.taken:
        host.state.taken.add("mark_pinned")
        node.record_done(host, KERNEL_PINNED)
