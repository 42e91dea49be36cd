# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

import functools
import sys
from dataclasses import asdict, replace

from ..module_utils._core.data import Json
from ..module_utils._core.errors import MaintenanceError
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._rollout.runtime import FILES_OF, Stage, TasksResult
from ..module_utils._rollout.variables import flag, is_blank
from ..modules import rollout
from ..plugin_utils._in_process import InProcessAction
from ..plugin_utils._rollout import roster
from ..plugin_utils._rollout.beginning import begin
from ..plugin_utils._rollout.channel import Channel
from ..plugin_utils._rollout.exchange import Exchange, Forks, Turn, counted_as_waiting
from ..plugin_utils._rollout.reading import Reader
from ..plugin_utils._rollout.task_failure import task_failure
from ..plugin_utils._secrets import MASKER
from ..plugin_utils._tasks import guard
from ..plugin_utils._tasks.fleet_files import runs_in_step
from ..plugin_utils._variable_secrets import VariableSecrets, evaluated_for


class ActionModule(InProcessAction):
    """A task of our playbooks and roles. It starts the run's coordinator, or serves it."""

    operation = rollout.OPERATION
    controller_only = True
    read_back = ("tasks", "journal", "rounds", "first", "outcome")

    def chosen_operation(self) -> Operation:
        return replace(self.operation, perform=self._perform)

    def _perform(self, options: Json, run: Run) -> Json:
        self._play: str = options["play"]
        # Where hosts do not go in step, each is a run of its own, as an AWX slice is.
        self._is_apart = self._play == "alone" or (self._play == "users" and not runs_in_step(self._task))
        if options["call"] in ("begin", "serve", "fail"):
            self._learn_secrets()
        match options["call"]:
            case "join":
                return self._join()
            case "begin":
                return self._begin(options["preset"])
            case "serve":
                return self._serve(Stage[options["stage"].upper()])
            case "fail":
                self._channel.ask(
                    Exchange.end_tasks, self.host, TasksResult(task_failure(self.variables)), self._facts()
                )
                return {}
            case "plan":
                return self._await_plan()
            case "report":
                return self._report()
        return self._conclude()

    @property
    def _channel(self) -> Channel:
        return Channel.of(self.host, self._play == "alone")

    def _join(self) -> Json:
        batch = self.variables["ansible_play_batch"]
        if self._task.run_once:
            roster.join([roster.Member(place, host) for place, host in enumerate(batch)])
            return {"looks": False, "vouches": False, "closes": False}
        # A template is not evaluated, as only a run that uses the variable may fail on it.
        looks = any(self.variables.get(f"maintain_{name}") for name in ("check_tasks", "stage_tasks"))
        has_checks = any(self.variables.get(f"maintain_{name}") for name in FILES_OF[Stage.TRIAL])
        vouches = has_checks and bool(self.variables.get("maintain_packages_min_age"))
        closes = bool(self.variables.get("maintain_window_test_tasks"))
        if not self._is_apart:
            roster.join([roster.Member(batch.index(self.host), self.host, looks or vouches, closes)])
        return {"looks": looks, "vouches": vouches, "closes": closes}

    def _begin(self, preset: str) -> Json:
        if hosts := [self.host] if self._is_apart else roster.take_joined():
            is_a_part = len(self.variables["ansible_play_batch"]) < len(self.variables["ansible_play_hosts"])
            begin(self, preset, self._play, hosts, partial=self._is_apart or is_a_part)
        return {}

    def _await_plan(self) -> Json:
        rounds = self._channel.ask(Exchange.rounds_of_work) or []
        if self._play == "ours":
            roster.note("work", [host for hosts in rounds for host in hosts])
        if self._is_apart:
            return {"rounds": [[self.host]], "first": self.host}
        return {"rounds": rounds, "first": next(filter(self._channel.is_for, self.variables["ansible_play_batch"]))}

    def _serve(self, stage: Stage) -> Json:
        # A host that is alone waits for no other, and so never has to make room.
        count = sys.maxsize if self._play == "alone" else int(self.variables.get("ansible_forks") or 1)
        channel, forks = self._channel, Forks(count, runs_in_step(self._task))
        channel.ask(Exchange.arrive, self.host, stage, forks.in_step, self._result_of_tasks(), self._facts())
        with counted_as_waiting():
            turn = channel.ask(Exchange.next_turn, self.host, stage, forks) or Turn()
        if self._play == "alone" and not turn.calls:
            # Or there would be a process for each cluster until the last is through.
            channel.ask(Exchange.wait_for_end)
        return asdict(turn)

    def _result_of_tasks(self) -> TasksResult:
        """If they have failed, the coordinator has been told before."""
        value = self.variable("maintain_needed")
        try:
            return TasksResult(needed=None if is_blank(value) else bool(flag(str(value).strip(), "maintain_needed")))
        except MaintenanceError as error:
            return TasksResult(bad_answer=str(error))

    def _facts(self) -> dict[str, object]:
        """For the host's connection, as the coordinator has its variables from when the run began."""
        facts = self._task.get_variable_manager()._nonpersistent_fact_cache.get(self.host) or {}
        return {name: value for name, value in facts.items() if not name.startswith(("__", "ansible_failed_"))}

    def _report(self) -> Json:
        self._channel.ask(Exchange.wait_for_end)
        ending = self._channel.ending()
        if self._play == "ours":
            roster.note("failed", [host for host, result in ending.results.items() if result.failure])
        return {"artifacts": ending.artifacts}

    def _conclude(self) -> Json:
        if self._play == "ours":
            roster.forget()
        self._channel.ask(Exchange.wait_for_end)
        own = self._channel.ending().results[self.host]
        result: Json = {"changed": own.changed, "outcome": own.outcome}
        if own.diff:
            result["diff"] = {"prepared": own.diff}
        return result | ({"failed": True, "msg": own.failure} if own.failure else {})

    def _learn_secrets(self) -> None:
        """Before and after the user's tasks, as they may set facts."""
        typed = self._play_context
        MASKER.add(typed.password, typed.become_pass, *VariableSecrets(self._loader).written_in(self.variables))
        snapshots = guard.snapshots_of(self.host, self._play).values()
        if files := {file for snapshot in snapshots for file in snapshot.loaded_at_once | snapshot.read_later}:
            evaluate = functools.partial(Reader(self, "maintain").variable, self.host)
            MASKER.add(*evaluated_for(files, self.variables, evaluate))
