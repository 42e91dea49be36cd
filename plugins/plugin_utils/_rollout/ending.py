"""How every run ends: with its table, its report, its message, and a result for each host."""

from __future__ import annotations

from dataclasses import dataclass

from ...module_utils._core.data import Json
from ...module_utils._core.errors import MaintenanceError
from ...module_utils._rollout import audit, console
from ...module_utils._rollout.notices import Notifier
from ...module_utils._rollout.state import NOT_STARTED, UNFINISHED
from .._in_process import display
from .._report.artifacts import artifacts_of, artifacts_of_audit
from .._report.folder import FILES
from .._report.tables import as_text
from .._secrets import masked
from . import command_line
from .channel import Ending, HostResult
from .plan_file import publish_plan
from .runtime import AnsibleRuntime, ReportName


@dataclass(frozen=True)
class Closing:
    """What the end of a run depends on, of the play that began it."""

    # ours, users or alone.
    play: str
    in_awx: bool


def end_run(runtime: AnsibleRuntime, notifier: Notifier, closing: Closing, lost: list[str], stopped_by: str) -> Ending:
    rollout, what_to_do = runtime.rollout, ""
    notifier.end(stopped_by)
    runtime.publish_metrics()
    if closing.play != "alone" and rollout.preset not in ("status", "preview", "audit"):
        display.display(console.summary(rollout.hosts, runtime.check_mode))
        half_done = console.left_half_done(rollout.hosts)
        what_to_do = console.what_to_do(
            rollout.hosts, command_line.commands(closing.in_awx, half_done, rollout.hosts[0].spec)
        )
    artifacts, trouble = {}, stopped_by
    try:
        artifacts = _write_report(runtime, runtime.report) if runtime.report else _write_audit(runtime)
    except MaintenanceError as error:
        trouble = f"{stopped_by}\n{error}".strip()
    results = {
        host.name: HostResult(
            host.state.outcome,
            host.state.changed,
            masked(host.state.diff),
            masked("\n".join(dict.fromkeys(filter(None, [console.failure_of(host, closing.play != "ours"), trouble])))),
        )
        for host in rollout.hosts
    }
    # No task may be left that would fail for these.
    is_abandoned = rollout.run.tasks.have_ended()
    cut_off = [
        name
        for name, result in results.items()
        if name in lost
        or result.outcome == UNFINISHED
        or (is_abandoned and (result.failure or result.outcome == NOT_STARTED))
    ]
    return Ending(results, masked(artifacts), masked(what_to_do), cut_off)


def _write_audit(runtime: AnsibleRuntime) -> Json:
    """If the run has made one. Returns the artifacts for AWX."""
    if not (runtime.audit and (folder := runtime.audit_folder)):
        return {}
    rows = masked(runtime.audit)
    display.display(audit.as_text(rows))
    if not runtime.check_mode:
        display.display(f"The audit is in {folder.write(rows, masked(runtime.rollout.run.user))}")
    return artifacts_of_audit(folder.id, rows)


def _write_report(runtime: AnsibleRuntime, name: ReportName) -> Json:
    """Returns the artifacts for AWX."""
    rollout, folder = runtime.rollout, name.folder
    hosts = list(rollout.by_name)
    report = folder.current(name.title, hosts) if runtime.check_mode else folder.write(name.title, hosts, [])
    written = [row for row in report["cautions"] if row.get("host") in rollout.by_name]
    if rollout.preset == "preview":
        display.display(as_text(report))
    elif cautions := console.cautions(runtime.unwritten_cautions if runtime.check_mode else written):
        display.display(cautions)
    if not runtime.check_mode:
        display.display(f"\nThe report is in {folder.path / FILES['html']}")
    has_plan = rollout.preset == "preview" and not runtime.is_cancelled()
    return artifacts_of(report, hosts) | (publish_plan(rollout, folder, runtime.check_mode) if has_plan else {})
