"""The steps that run the user's task files, and the one that checks that those are still the approved ones."""

from __future__ import annotations

from ..._core.errors import Refused
from .. import approval, needs
from ..host import Host, StepFailed
from ..replies import Reply, from_json

_STILL_NEEDED = (
    "maintain_check_tasks still set maintain_needed after the work, so the work has not helped. "
    "Make them set it only while the host needs work, or correct maintain_tasks."
)


def check(host: Host) -> None:
    host.state.wanted = host.run_tasks("check_tasks")


def stage(host: Host) -> None:
    """Once in a run, and only for a host that will get maintain_tasks."""
    is_due = "stage_tasks" in host.spec.files and "stage_tasks" not in host.state.taken
    if is_due and not needs.skips_tasks(host.spec, host.state):
        _run_and_note(host, "stage_tasks", "ran", "stage", is_work=False)


def work(host: Host) -> None:
    _run_and_note(host, "tasks", "ran", "tasks")


def switch_network(host: Host) -> None:
    host.run_tasks("switch_tasks", phase="reboot")


def test(host: Host) -> None:
    _run_and_note(host, "test_tasks", "passed", "tests")


def check_again(host: Host) -> None:
    # In check mode, the work was not done.
    if host.run_tasks("check_tasks", "recheck", "tests", is_work=True) and not host.check_mode:
        raise StepFailed("recheck", Reply(msg=_STILL_NEEDED))


def verify(host: Host) -> None:
    _run_and_note(host, "verify_tasks", "passed", "verify")


def test_window(host: Host) -> None:
    host.run_tasks("window_test_tasks")


def hold_to_plan(host: Host) -> None:
    """Refuses files that were edited since the run began, and any work beyond maintain_plan."""
    spec = host.spec
    if edits := approval.edits(spec, host.run.runtime.task_digests(host.name) if spec.files else {}):
        error = Refused("run what has changed since this run began", edits)
    elif spec.plan and (found := approval.differences(host.approved, spec, host.state)):
        error = Refused("do more than maintain_plan shows", found)
    else:
        return
    host.journal(error.details)
    raise StepFailed("hold_to_plan", from_json(Reply, error.details | {"msg": str(error)}), is_gate=True)


def _run_and_note(host: Host, file: str, verb: str, phase: str, is_work: bool = True) -> None:
    host.run_tasks(file, phase=phase, is_work=is_work)
    host.note(f"{verb} maintain_{file}", host.spec.files[file].rpartition("/")[2])
