# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

import contextlib
import functools
import getpass
import resource
from dataclasses import asdict, replace
from pathlib import Path

from ..module_utils._core.data import Json, listing
from ..module_utils._core.errors import MaintenanceError
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._rollout import console, sites, status
from ..module_utils._rollout.board import Board
from ..module_utils._rollout.change import ERRANDS
from ..module_utils._rollout.crews import place_after
from ..module_utils._rollout.driver import HandBack
from ..module_utils._rollout.engine import REPORTS, Engine, began_now, report_of
from ..module_utils._rollout.steps import Stage, Step
from ..module_utils._rollout.variables import flag, is_blank
from ..modules import rollout
from ..plugin_utils import _journal, _notify
from ..plugin_utils._in_process import InProcessAction, display
from ..plugin_utils._report.artifacts import artifacts_of
from ..plugin_utils._report.folder import FILES, ReportFolder
from ..plugin_utils._report.history import last_rows
from ..plugin_utils._report.tables import as_text
from ..plugin_utils._rollout import command_line, playbook_run
from ..plugin_utils._rollout.plan_file import publish_plan
from ..plugin_utils._rollout.reading import Reader
from ..plugin_utils._rollout.task_failure import task_failure
from ..plugin_utils._rollout.tools import TaskTools

_NOT_IN_STEP = ("free", "host_pinned")
_ENDS_OF_PLAYS = {"asked": "ask", "schedule": "plan", "downloaded": "open"}
_OPEN_FILES = 2**16


class ActionModule(InProcessAction):
    operation = rollout.OPERATION
    controller_only = True
    read_back = ("place", "tasks", "journal", "rounds", "outcome")

    def chosen_operation(self) -> Operation:
        return replace(self.operation, perform=self._perform)

    def _perform(self, options: Json, run: Run) -> Json:
        _allow_many_connections()
        stage, alone = options["stage"], options["play"] == "alone"
        # Where hosts do not go in step, each is a run of its own, as an AWX slice is.
        apart = alone or str(self._task.get_play().strategy).endswith(_NOT_IN_STEP)
        if stage == "join":
            batch = self.variables["ansible_play_batch"]
            if self._task.run_once:
                playbook_run.join(dict(enumerate(batch)))
            elif not apart:
                playbook_run.join({batch.index(self.host): self.host})
            return {}
        if stage == "read":
            if hosts := [self.host] if apart else playbook_run.take_joined():
                partial = apart or len(self.variables["ansible_play_batch"]) < len(self.variables["ansible_play_hosts"])
                self._read(options["preset"], hosts, alone, partial)
            return {}
        board = playbook_run.board_of(self.host, alone)
        if stage in (*_ENDS_OF_PLAYS, "report") and options["play"] == "users" and not self._leads(board):
            return {"artifacts": {}}
        if stage == "conclude":
            return self._conclude(board, strict=options["play"] != "ours")
        engine = Engine(board, TaskTools(self, board, Reader(self, board.rollout.preset)))
        gone = set(self.variables["ansible_play_hosts_all"]).difference(self.variables["ansible_play_hosts"])
        # After an include that failed, Ansible counts a host as gone although its rescue runs.
        engine.notice(gone.intersection(board.rollout.hosts) - {self.host})
        if stage in _ENDS_OF_PLAYS:
            engine.end_play(_ENDS_OF_PLAYS[stage])
            return {}
        if stage == "report":
            engine.close()
            return self._report(board)
        if stage == "rescue":
            engine.fail(self.host, task_failure(self.variables))
            return {}
        if stage == "close":
            engine.end_the_work()
        needed = None
        if board.seen(self.host).away in (Step.CHECK_TASKS, Step.RECHECK):
            try:
                needed = self._needed()
            except MaintenanceError as error:
                engine.fail(self.host, str(error))
        result = self._handed_back(board, engine.drive(self.host, Stage[stage.upper()], needed))
        return result | ({"rounds": board.get("rounds")} if stage == "open" and options["play"] == "users" else {})

    def _needed(self) -> bool | None:
        value = self.variable("maintain_needed")
        return None if is_blank(value) else bool(flag(str(value).strip(), "maintain_needed"))

    def _leads(self, board: Board) -> bool:
        """In a play of the user's, run_once could fall to a host that takes no part."""
        alive = set(self.variables["ansible_play_hosts"])
        return self.host == next(host for host in board.rollout.hosts if host in alive)

    def _read(self, preset: str, hosts: list[str], alone: bool, partial: bool) -> None:
        """`partial` if the play itself parts its hosts, by serial or by its strategy."""
        board, reader, began = playbook_run.new_board(hosts, alone), Reader(self, preset), began_now()
        tools = TaskTools(self, board, reader)
        first = tools.change(hosts[0])
        lookup = (lambda name: None) if alone else functools.partial(reader.variable, hosts[0])
        fleet = sites.read_fleet(preset, first.action, (lambda name: None) if preset in ERRANDS else lookup, partial)
        receivers = reader.receivers(hosts[0]) if preset in ("maintain", "upgrade", "restore") and not alone else []
        _notify.check_urls(receivers)
        outlines = {host: reader.outline(tools.change(host), began) for host in hosts}
        if alone:
            # Only the upgrade playbook waits for a window, as the role has no report in which to say so.
            outlines = {host: replace(outline, heeds_window=False) for host, outline in outlines.items()}
            if early := [f"maintain_{n}" for n in ("check_tasks", "stage_tasks") if n in outlines[self.host].files]:
                raise MaintenanceError(
                    f"The upgrade role does not run {listing(early)}. Use the playbook edgeops.maintenance.upgrade."
                )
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
        for name, plan in reader.plans.items():
            board.put("plan", plan, name)
        known = {"groups": groups, "earlier": earlier, "notifies": bool(receivers), "user": self._user()}
        if report and preset in ("maintain", "upgrade"):
            folders = [Path(first.report_dir).expanduser()] if first.report_dir else list(Path(REPORTS).glob("*"))
            known["last"] = last_rows([folder for folder in folders if not folder.name.startswith("preview-")], hosts)
        Engine(board, tools).begin(outlines, report, fleet, known)

    def _user(self) -> str:
        with contextlib.suppress(KeyError, OSError):
            return str(self.variable("awx_user_name") or getpass.getuser())
        return ""

    def _handed_back(self, board: Board, back: HandBack | None) -> Json:
        seen, report = board.seen(self.host), board.rollout.report
        if back and back.tasks and report and not self._task.check_mode and not board.get("written"):
            # Ansible ends the playbook, with no report, if the user's tasks can reach none of its hosts.
            board.put("written", True)
            with contextlib.suppress(MaintenanceError):
                ReportFolder(report["dir"], report["id"]).write(report["title"], board.rollout.hosts, [], so_far=True)
        place = back.place if back else place_after(self.host, board.outline(self.host), seen)
        return {
            "place": asdict(place) if place else {"delegate_to": "localhost", "become": False},
            "handed_back": bool(back),
            "tasks": back.tasks if back else "",
            "asks_again": bool(back and back.step == Step.RECHECK),
            "journal": report and report | {"site": seen.site_name},
        }

    def _report(self, board: Board) -> Json:
        playbook_run.forget_latest()
        hosts, previews = board.rollout.hosts, board.rollout.preset == "preview"
        if board.rollout.preset == "status":
            display.display(status.table(console.statuses(board)))
        elif not previews:
            in_awx, half_done = "awx_job_id" in self.variables, console.left_half_done(board)
            commands = command_line.commands(in_awx, half_done, board.outline(hosts[0]))
            display.display(console.summary(board, commands, bool(self._task.check_mode)))
        if not (settings := board.rollout.report):
            return {"artifacts": {}}
        folder = ReportFolder(settings["dir"], settings["id"])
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
        plan = publish_plan(board, folder, bool(self._task.check_mode)) if previews else {}
        return {"artifacts": artifacts_of(report, hosts) | plan}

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
