# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

import contextlib
import functools
import resource
from dataclasses import asdict, replace

from ..module_utils._core.data import Json
from ..module_utils._core.errors import MaintenanceError
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._rollout import console, sites
from ..module_utils._rollout.board import Board
from ..module_utils._rollout.driver import HandBack, place_after
from ..module_utils._rollout.engine import Engine, began_now, report_of
from ..module_utils._rollout.steps import Stage
from ..modules import rollout
from ..plugin_utils import _journal
from ..plugin_utils._in_process import InProcessAction, display
from ..plugin_utils._report.artifacts import artifacts_of
from ..plugin_utils._report.folder import FILES, ReportFolder
from ..plugin_utils._report.tables import as_text
from ..plugin_utils._rollout import command_line, playbook_run
from ..plugin_utils._rollout.reading import Reader
from ..plugin_utils._rollout.tools import TaskTools

_NOT_IN_STEP = ("free", "host_pinned")
_LONGEST_STDERR = 2000
_OPEN_FILES = 2**16


class ActionModule(InProcessAction):
    operation = rollout.OPERATION
    controller_only = True

    def chosen_operation(self) -> Operation:
        return replace(self.operation, perform=self._perform)

    def _perform(self, options: Json, run: Run) -> Json:
        _allow_many_connections()
        if (stage := options["stage"]) == "read":
            return self._read(options["preset"], options["play"] == "alone")
        board = playbook_run.board_of(self.host, options["play"] == "alone")
        if stage == "conclude":
            return self._conclude(board, strict=options["play"] != "ours")
        engine = Engine(board, TaskTools(self, board, Reader(self, board.rollout.preset)))
        gone = set(self.variables["ansible_play_hosts_all"]).difference(self.variables["ansible_play_hosts"])
        engine.notice(gone.intersection(board.rollout.hosts))
        if stage == "schedule":
            engine.schedule()
            return {}
        if stage == "report":
            engine.close()
            return self._report(board)
        if stage == "rescue":
            engine.fail(self.host, self._failure())
            return {}
        if stage == "close":
            engine.end_the_work()
        result = self._handed_back(board, engine.drive(self.host, Stage[stage.upper()]))
        return result | ({"rounds": board.get("rounds")} if stage == "open" and options["play"] == "users" else {})

    def _read(self, preset: str, alone: bool) -> Json:
        # Where no task is run once for all, each host is a run of its own, as an AWX slice is.
        apart = alone or str(self._task.get_play().strategy).endswith(_NOT_IN_STEP)
        hosts = [self.host] if apart else [str(host) for host in self.variables["ansible_play_batch"]]
        board, reader, began = playbook_run.new_board(hosts, alone), Reader(self, preset), began_now()
        tools = TaskTools(self, board, reader)
        first = tools.change(hosts[0])
        fleet = sites.read_fleet(
            preset, first.action, (lambda name: None) if apart else functools.partial(reader.variable, hosts[0])
        )
        outlines = {host: reader.outline(tools.change(host), began) for host in hosts}
        report, earlier = {} if alone else report_of(preset, first, began), {}
        if report:
            earlier = {
                row["name"]: row for row in ReportFolder(report["dir"], report["id"]).current(hosts=hosts)["hosts"]
            }
        if report and not self._task.check_mode:
            # A report that cannot be written refuses the run now.
            _journal.Journal(report, hosts[0]).add({})
        groups = {
            name: members for name, members in self.variables["groups"].items() if name not in ("all", "ungrouped")
        }
        Engine(board, tools).begin(outlines, report, fleet, {"groups": groups, "earlier": earlier})
        return {}

    def _handed_back(self, board: Board, back: HandBack | None) -> Json:
        seen, report = board.seen(self.host), board.rollout.report
        if back and back.tasks and report and not self._task.check_mode and not board.get("written"):
            # Ansible ends the playbook, with no report, if the user's tasks can reach none of its hosts.
            board.put("written", True)
            with contextlib.suppress(MaintenanceError):
                ReportFolder(report["dir"], report["id"]).write(report["title"], board.rollout.hosts, [], so_far=True)
        place = back.place if back else place_after(board, self.host, seen)
        return {
            "place": asdict(place) if place else {"delegate_to": "localhost", "become": False},
            "handed_back": bool(back),
            "tasks": back.tasks if back else "",
            "journal": report and report | {"site": seen.site_name},
        }

    def _failure(self) -> str:
        task, result = (self.variables[f"ansible_failed_{name}"] for name in ("task", "result"))
        name = f"The task '{task['name']}'" if task.get("name") else "A task"
        if task.get("no_log") or result.get("_ansible_no_log") or "censored" in result:
            return f"{name} failed. Its message is hidden by no_log."
        failed = [item for item in result.get("results") or () if isinstance(item, dict) and item.get("failed")]
        told = [str(item.get(key) or "").strip() for item in (result, *failed[:1]) for key in ("msg", "stderr")]
        return "\n".join(
            [f"{name} failed: {told[0] or 'it gave no message.'}", *(t[-_LONGEST_STDERR:] for t in told[1:] if t)]
        )

    def _report(self, board: Board) -> Json:
        playbook_run.forget_latest()
        if not (settings := board.rollout.report):
            return {"artifacts": {}}
        folder, hosts = ReportFolder(settings["dir"], settings["id"]), board.rollout.hosts
        previews = board.rollout.preset == "preview"
        if not previews:
            display.display(console.summary(board, command_line.commands("awx_job_id" in self.variables)))
        if self._task.check_mode:
            report = folder.current(settings["title"], hosts)
        else:
            report = folder.write(settings["title"], hosts, [])
        if previews:
            display.display(as_text(report))
        elif cautions := console.cautions(report, hosts):
            display.display(cautions)
        if not self._task.check_mode:
            display.display(f"\nThe report is in {folder.path / FILES['html']}")
        return {"artifacts": artifacts_of(report, hosts)}

    def _conclude(self, board: Board, strict: bool) -> Json:
        seen = board.seen(self.host)
        result: Json = {"changed": seen.changed, "outcome": seen.outcome}
        if seen.diff:
            result["diff"] = {"prepared": seen.diff}
        failure = console.failure_of(board, self.host, strict)
        return result | ({"failed": True, "msg": failure} if failure else {})


def _allow_many_connections() -> None:
    """One task may hold a few for each of hundreds of clusters."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < (wanted := _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)):
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
