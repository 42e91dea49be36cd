"""What `maintain` does after a failed trial boot, and with maintain_rollback after failed tests."""

from __future__ import annotations

from ..._boot.trial import TrialStage
from ..._core.data import listing
from ..._patching.kernel_packages import is_kernel
from ..host import Host, HostLost, StepFailed
from ..replies import Reply
from ..spec import FIRMWARE, GOING_BACK, PACKAGES, TASKS
from ..steps import boot, node, power, tasks, updates
from . import trial_boot
from .reboot import reboot

_BY_REQUEST = "The playbook rollback was run."
_EARLIER = "Its work failed in an earlier run."


def resume(host: Host) -> None:
    """Raises StepFailed if an earlier run was on the way back, or should have been."""
    trial_boot.resume(host)
    if host.spec.takes_back:
        _end_earlier_trial(host)
    elif (why := updates.was_going_back(host)) or GOING_BACK in host.state.done:
        raise StepFailed(trial_boot.TRIAL, Reply(msg=why or _EARLIER))


def was_cut_short(host: Host) -> bool:
    """Whether an earlier run has left its node with only a part of its packages taken back. It asks the host."""
    state = host.state
    return host.holds_node and not (state.node.restarting or state.is_down) and bool(updates.was_going_back(host))


def resume_return(host: Host) -> None:
    """For a node that an earlier run has taken back and begun to return to service."""
    host.fail(StepFailed(trial_boot.TRIAL, Reply(msg=updates.was_going_back(host) or _EARLIER)))
    host.state.goes_back, host.state.way_back = True, "It is back in service on what it ran before."


def finish_earlier_trial(host: Host) -> None:
    """For the playbook rollback, once the packages are back."""
    if host.spec.takes_back and host.state.trial.failure:
        boot.fall_back(host, is_undone=True)


def is_open(host: Host, failure: StepFailed) -> bool:
    """A failure of any other step, such as a write to the cluster, shows nothing about the update."""
    if host.check_mode or failure.step == trial_boot.TRIAL:
        return not host.check_mode
    # Outside the window, only a kernel on trial must go back at once.
    if _takes_all(host) and not host.state.closed:
        return failure.step in ("prove", "test_tasks")
    # A proof that finds a fault has reached the host, and one without has lost it.
    judges_kernel = failure.step == "test_tasks" or (failure.step == "prove" and not failure.reply.blockers)
    return judges_kernel and host.state.trial.stage == TrialStage.ON_TRIAL


def go_back(host: Host, failure: StepFailed) -> None:
    """Raises StepFailed unless the host is then fit for service on what it ran before."""
    spec, state = host.spec, host.state
    # The failure stops the rollout now, and not only when the way back has ended.
    host.fail(failure)
    state.goes_back, why = True, state.headline
    if had_trial := state.trial.stage != TrialStage.NONE:
        _boot_old_kernel(host, why)
    if spec.takes_back:
        # It was the older kernel that failed, and there is nothing further to go back to.
        boot.fall_back(host, is_undone=False)
        raise failure
    taken = updates.take_back(host, kernel_only=not _takes_all(host), why=why)
    if not (taken.packages or had_trial or failure.step == trial_boot.TRIAL):
        raise StepFailed(failure.step, Reply(msg=taken.why_left or "It had installed no package to take back."))
    node.record_done(host, GOING_BACK)
    if had_trial:
        boot.fall_back(host, is_undone=bool(taken.packages))

    names = [*(row["name"] for row in taken.packages), *taken.left]
    # After a cut, the packages that the earlier run took back are not among the names.
    had_packages = not all(map(is_kernel, names)) or (_takes_all(host) and not had_trial)
    if had_packages and _takes_all(host) and spec.reboots and updates.needs_reboot(host):
        _reboot_again(host)
    # The old kernel is exactly what it was. But other work may have stayed, and a downgrade undoes no migration.
    if "test_tasks" in spec.files and (had_packages or {TASKS, FIRMWARE}.intersection(spec.work)):
        if isinstance(failure, HostLost):
            raise StepFailed(failure.step, Reply(msg="It went back, and its tests could not be run again. Run again."))
        try:
            tasks.test(host)
        except StepFailed as again:
            again.message = f"It went back as far as it could, and its tests still fail. {again.message}"
            raise
    state.way_back = " ".join(filter(None, _account(host, taken, had_trial)))


def _end_earlier_trial(host: Host) -> None:
    """Before the playbook rollback removes a kernel, the pin must not be on it, and it must not be on trial."""
    trial = host.state.trial
    if trial.by_request and trial.stage == TrialStage.ON_TRIAL:
        boot.confirm(host)
    elif trial.stage != TrialStage.NONE and not trial.by_request and not host.check_mode:
        _boot_old_kernel(host, _BY_REQUEST)
        power.allow_another(host)


def _takes_all(host: Host) -> bool:
    return host.change.rollback and PACKAGES in host.spec.asked and not host.spec.takes_back


def _boot_old_kernel(host: Host, why: str) -> None:
    # One that no longer answers comes back through its timer.
    boot.disarm(host, why, also_waits=host.change.boot_timeout)
    if host.state.trial.stage == TrialStage.ON_TRIAL:
        _reboot_again(host)
        boot.disarm(host, why)
    if (trial := host.state.trial).running != trial.known:
        message = f"It was to go back to kernel {trial.known}, and runs {trial.running}. Check its boot loader."
        raise StepFailed("reset", Reply(msg=message))


def _reboot_again(host: Host) -> None:
    try:
        node.drain_late(host, "its way back needs a reboot")
    except StepFailed as failure:
        failure.message = f"Its packages were taken back, and it lacks the reboot for that. {failure.message}"
        raise
    power.allow_another(host)
    reboot(host)


def _account(host: Host, taken: updates.TakenBack, had_trial: bool) -> list[str]:
    trial = host.state.trial
    return [
        f"It is back in service on kernel {trial.running}." if had_trial else "It is back in service.",
        f"Taken back: {listing(row['name'] for row in taken.packages)}." if taken.packages else "",
        taken.why_left,
        trial_boot.held(trial) if trial.stage == TrialStage.HELD else "",
    ]
