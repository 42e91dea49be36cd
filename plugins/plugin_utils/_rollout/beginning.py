"""How a run begins: its hosts' variables and earlier reports are read, and its coordinator is started."""

from __future__ import annotations

import functools
import re
import secrets
import socket
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from ...module_utils._core.data import listing, timestamp
from ...module_utils._core.errors import MaintenanceError
from ...module_utils._core.login import login
from ...module_utils._nodes.records.finished import BEGAN
from ...module_utils._nodes.settings import LONGEST_ID
from ...module_utils._rollout import sites
from ...module_utils._rollout.change import ERRANDS, Change
from ...module_utils._rollout.host import Host, RunContext
from ...module_utils._rollout.replies import from_json
from ...module_utils._rollout.rollout import Rollout
from ...module_utils._rollout.state import History
from .. import _journal, _notify
from .._in_process import InProcessAction
from .._report.audit_files import AuditFolder
from .._report.history import last_rows
from .._report.index import REPORTS
from .._secrets import MASKER
from .._variable_secrets import secrets_of
from . import coordinator
from .channel import Channel
from .connections import OWN_PROCESS, Connections
from .ending import Closing
from .exchange import Exchange
from .reading import Reader
from .runtime import AnsibleRuntime, ReportName

_TITLES = {
    "maintain": "Maintenance",
    "rollback": "Rollback",
    "restore": "Maintenance",
    "preview": "Preview",
    "audit": "Audit",
    "upgrade": "Image based upgrade",
}
_LONGEST_FOLDER_NAME = 255
_WITH_METRICS = ("maintain", "audit")


def begin(action: InProcessAction, preset: str, play: str, names: list[str], partial: bool) -> None:
    """`partial` if the play itself parts its hosts, by serial or by its strategy."""
    alone, began = play == "alone", datetime.now(UTC).strftime(BEGAN)
    reader, connections, exchange = Reader(action, preset), Connections(action), Exchange()
    runtime = AnsibleRuntime(action, reader, connections, exchange)
    run = RunContext(runtime, exchange, secrets.token_hex(8), _user(action))

    hosts, runtime.metrics.inventory = [], _inventory(action)
    for name in names:
        change = reader.change(name)
        spec = reader.spec(change, began, _own_environment(action, connections, name))
        hosts.append(Host(change, spec, run, reader.approved(name) if spec.plan else None))
        if preset in _WITH_METRICS:
            runtime.metrics.add(name, reader.variable(name, "maintain_metrics"))
    first, lookup = hosts[0], functools.partial(reader.variable, names[0])
    fleet = sites.read_fleet(
        preset, first.change.action, (lambda name: None) if alone or preset in (*ERRANDS, "audit") else lookup, partial
    )
    if alone:
        _fit_for_the_upgrade_role(first)
    elif preset == "audit":
        place = _report_name(preset, first.change, began)
        runtime.audit_folder = AuditFolder(place.dir, place.id)
    elif preset not in ERRANDS:
        runtime.receivers = [] if preset == "preview" else reader.receivers(first.name)
        MASKER.add(*secrets_of("maintain_notify", runtime.receivers))
        _notify.check_urls(runtime.receivers)
        runtime.report = _report_name(preset, first.change, began)
        _read_history(hosts, runtime.report)
        if not runtime.check_mode:
            # A report that cannot be written refuses the run now.
            _journal.Journal(runtime.report.journal_settings(), first.name).add(
                {"run": {"by": run.user, "time": timestamp()}}
            )

    groups = {name: members for name, members in action.variables["groups"].items() if name not in ("all", "ungrouped")}
    runtime.rollout = exchange.rollout = Rollout(run, hosts, fleet, groups, list(action.variables["groups"]["all"]))
    exchange.on_facts = connections.learn
    exchange.journal_of = lambda site: runtime.report.journal_settings(site) if runtime.report else {}
    channel = Channel.create(names, alone, "" if play == "ours" else action._task.get_play()._uuid)
    coordinator.start(channel, exchange, runtime, Closing(play, "awx_job_id" in action.variables))


def _inventory(action: InProcessAction) -> str:
    """The same for all runs over one inventory. In AWX, each job has a machine of its own, and the same paths."""
    if number := action.variables.get("awx_inventory_id"):
        return f"awx:{number}"
    return f"{socket.gethostname()}:{','.join(action.variables.get('ansible_inventory_sources') or ())}"


def _own_environment(action: InProcessAction, connections: Connections, host: str) -> str:
    """The coordinator has the environment of the task that forks it, and the play's may differ from host to host."""
    if host == action.host or not any(action._task.environment or ()):
        return ""
    own = connections.to(host, OWN_PROCESS).environment
    return "" if own == action._environment else repr(own)


def _fit_for_the_upgrade_role(host: Host) -> None:
    if early := [f"maintain_{name}" for name in ("check_tasks", "stage_tasks") if name in host.spec.files]:
        raise MaintenanceError(
            f"The upgrade role does not run {listing(early)}. Use the playbook edgeops.maintenance.upgrade."
        )
    # Only the upgrade playbook waits for a window, as the role has no report in which to say so.
    host.spec = replace(host.spec, heeds_window=False)


def _report_name(preset: str, first: Change, began: str) -> ReportName:
    name = first.id or (f"upgrade-{began}" if preset == "upgrade" else began)
    if preset in ("preview", "rollback", "audit"):
        name = f"{preset}-{name}"
    folder = re.sub(r"^[.]|[^\w.-]", "_", name).encode()[:_LONGEST_FOLDER_NAME].decode(errors="ignore")
    return ReportName(first.report_dir or f"{REPORTS}/{folder}", name, _TITLES[preset], first.report_dir or REPORTS)


def _read_history(hosts: list[Host], report: ReportName) -> None:
    names, first = [host.name for host in hosts], hosts[0]
    earlier = {row["name"]: row for row in report.folder.current(hosts=names)["hosts"]}
    last = {}
    if first.spec.preset in ("maintain", "upgrade"):
        folders = [Path(report.dir).expanduser()] if first.change.report_dir else list(Path(REPORTS).glob("*"))
        last = last_rows([folder for folder in folders if not folder.name.startswith("preview-")], names)
    for host in hosts:
        host.state.earlier = from_json(History, earlier.get(host.name, {}))
        host.state.last = from_json(History, last.get(host.name, {}))


def _user(action: InProcessAction) -> str:
    """A job that a schedule of AWX has started has no user, and its container's account says nothing."""
    in_awx = {
        "awx_user_name": "{}",
        "awx_schedule_name": "AWX schedule {}",
        "awx_parent_job_schedule_name": "AWX schedule {}",
        "awx_job_id": "AWX job {}",
    }
    named = (form.format(value) for name, form in in_awx.items() if (value := action.variable(name)))
    return (next(named, "") or login())[:LONGEST_ID]
