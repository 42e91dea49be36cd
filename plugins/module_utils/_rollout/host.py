"""One host of a run: how a step is taken on it, and how its outcome is recorded."""

from __future__ import annotations

import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from .._core.data import Json, dig, timestamp
from .._core.errors import Cancelled, MaintenanceError
from .._nodes.records.finished import extended, with_digest
from . import needs, proof
from .approval import ApprovedPart
from .change import Change
from .progress import ProgressPrinter, duration
from .replies import Reply, Survey, from_json
from .runtime import Request, Runtime, Stage, Tasks
from .spec import TASKS, HostSpec
from .state import (
    BEHIND,
    DEFERRED,
    DONE,
    FAILED,
    NOT_STARTED,
    REFUSED,
    STOPPED,
    TROUBLES,
    UNFINISHED,
    UNREACHABLE,
    HostState,
)
from .wording import reworded

R = TypeVar("R", bound=Reply)
_UNREACHABLE = "Ansible lost its connection during maintain_{}. Check its connection."
_LEFT_OUT = "Ansible did not run maintain_{} to its end. Check that no condition or meta task ends the role early."


@dataclass
class RunContext:
    """What all hosts of a run share."""

    runtime: Runtime
    tasks: Tasks
    # The run's name in the records of the nodes that it holds.
    holder: str
    # Who runs it, for a pause, a parked node and the ledger.
    user: str = ""
    stage: Stage = Stage.LOOK
    # Called for each host that has passed its gates.
    before_work: Callable[[], None] = lambda: None

    def stop_if_cancelled(self) -> None:
        if self.runtime.is_cancelled():
            raise Cancelled("The job was cancelled. Run it again to finish, or run the restore playbook.")


@dataclass
class SiteState:
    name: str = ""
    hosts: list[Host] = field(default_factory=list)
    # The host that asks for the whole site, and what it has found.
    surveyor: Host | None = None
    survey: Survey | None = None


class StepFailed(Exception):
    def __init__(self, step: str, reply: Reply, is_gate: bool = False) -> None:
        super().__init__(reply.msg)
        self.step, self.reply, self.is_gate = step, reply, is_gate
        self.message = reply.msg


class HostLost(StepFailed):
    """Ansible runs no more tasks for the host."""


class Host:
    def __init__(self, change: Change, spec: HostSpec, run: RunContext, approved: ApprovedPart | None = None) -> None:
        self.name, self.change, self.spec, self.run = change.host, change, spec, run
        # Its part of maintain_plan. None if there is no plan, or the host is not in it.
        self.approved = approved
        self.state = HostState(site_name=spec.site)
        self.site = SiteState()
        self.printer = ProgressPrinter(self.name, run.runtime.say)
        self.check_mode = run.runtime.check_mode
        self._recorded = ("", "")

    @property
    def holds_node(self) -> bool:
        return needs.holds_node(self.spec, self.state)

    @property
    def may_stay_in_service(self) -> bool:
        return self.holds_node and not needs.why_drained(self.spec, self.state)

    def call(self, request: Request, kind: type[R]) -> R:
        """Takes a step, and raises StepFailed if it fails."""
        if (reply := self.attempt(request, kind)).failed:
            raise StepFailed(request.step, reply, request.is_gate)
        return reply

    def attempt(self, request: Request, kind: type[R], report: Callable[[Json], Json] = dict) -> R:
        """Takes a step, and keeps the books on it. `report` chooses what the report gets of the result."""
        state, began = self.state, time.monotonic()
        self.run.stop_if_cancelled()
        had_worked = self._begin_step(request.step, request.is_work)
        result = self.perform(request)
        self.run.stop_if_cancelled()
        reply = from_json(kind, result | {"seconds": time.monotonic() - began})
        if reply.failed or not request.is_rehearsal:
            self.journal(report({key: value for key, value in result.items() if key != "pending"}))
        if not request.is_rehearsal:
            state.changed |= reply.changed
            state.diff += dig(result, "diff", "prepared", default="")
        if request.step == "upgrade" and reply.no_answer and not reply.changed:
            state.worked = had_worked
        state.touched |= state.changed and self.run.stage >= Stage.WORK
        self.count_time("wait" if reply.status == "waiting" else request.phase, reply.seconds)
        return reply

    def perform(self, request: Request, is_over: Callable[[], bool] = lambda: False) -> Json:
        def on_action(action: Json) -> None:
            if not request.is_rehearsal:
                self.journal(actions=[action])
            if request.step == "upgrade" and action["what"].startswith("request stage"):
                self.tell(action["what"].replace("request", "requested the"))

        try:
            result = self.run.runtime.perform(self.name, request, self.printer.wait, on_action, is_over)
        except Exception as error:
            return {"failed": True, "msg": message_of(error)}
        return reworded(result, request)

    def run_tasks(self, file: str, step: str = "", phase: str = "", is_work: bool = False) -> bool | None:
        """Has Ansible run one of the user's files, and returns the fact maintain_needed."""
        step, began = step or file, time.monotonic()
        self._begin_step(step, is_work)
        self.state.touched |= self.run.stage >= Stage.WORK
        result = self.run.tasks.run(self.name, file, self.spec.files[file])
        self.run.stop_if_cancelled()
        self.count_time(phase, time.monotonic() - began)
        if result.is_lost:
            cause = _UNREACHABLE if result.is_unreachable else _LEFT_OUT
            raise HostLost(step, Reply(msg=cause.format(file)))
        if failure := result.failure or (result.bad_answer if file == "check_tasks" else ""):
            raise StepFailed(step, Reply(msg=failure))
        return result.needed

    def start_work(self) -> None:
        self.state.started_at = time.time()
        self.journal(progress="working")

    def conclude(self, outcome: str, message: str = "") -> None:
        self.update(replace(self.state, outcome=outcome, message=message))

    def give_up(self, outcome: str, message: str) -> None:
        """For a run that ends early, which must not lift the doubt that an earlier one has left on the host."""
        self.state.suspect |= needs.is_suspect(self.spec, self.state)
        self.conclude(outcome, message)

    def fail(self, failure: StepFailed) -> None:
        """Gives the host the outcome that this failure means. A second failure is added to the first."""
        state, reply = self.state, failure.reply
        if state.outcome in TROUBLES:
            if failure.message not in state.message:
                self.conclude(state.outcome, f"{state.message}\nThen: {failure.message}")
            return
        if reply.seconds:
            self.tell(f"failed after {duration(reply.seconds)}. The cause is at the end.")
        state.suspect |= needs.is_suspect(self.spec, state)
        is_silent = reply.no_answer or (reply.silent and not state.has_cluster)
        if isinstance(failure, HostLost):
            is_untouched = self.run.stage < Stage.WORK and not state.has_cluster
            self.conclude(UNREACHABLE if is_untouched else UNFINISHED, failure.message)
        elif is_silent and self.spec.preset != "restore" and not (state.worked or "admit" in state.taken):
            self.conclude(UNREACHABLE, failure.message)
        elif failure.is_gate and reply.blockers and not reply.changed:
            self.conclude(REFUSED, failure.message)
        else:
            self.conclude(FAILED, failure.message)

    def update(self, new: HostState) -> None:
        """Takes over a changed copy of the state, and puts its outcome in the journal, which outlives a killed run."""
        state, had_outcome = self.state, bool(self._recorded[0])
        # Steps that are under way hold the state itself.
        vars(state).update(vars(_with_earlier_doubt(self.spec, new)))
        if (state.outcome, state.message) == self._recorded:
            return
        self._recorded = state.outcome, state.message
        entry: dict[str, object] = {"outcome": {"outcome": state.outcome, "message": state.message, **self._history()}}
        if not had_outcome:
            state.ended_at = time.time()
            if state.phases:
                entry["phases"] = [{"phase": name, "seconds": round(took, 1)} for name, took in state.phases.items()]
            if state.outcome in TROUBLES and state.started_at:
                # As an action, it stays in the report when a later run has finished the host.
                entry["actions"] = [self._action(STOPPED, state.message, FAILED)]
        if state.suspect and state.outcome in (*TROUBLES, NOT_STARTED):
            # The next run reads only the newest report, so a host that is still in doubt is marked in each.
            entry["begun"] = True
        self.journal(None, **entry)
        self.run.tasks.news.set()

    def tell(self, line: str) -> None:
        """Prints what was done. Check mode does nothing, and the plan speaks for the first stage."""
        if line and not self.check_mode and self.run.stage > Stage.LOOK:
            self.printer.tell(line)

    def note(self, what: str, why: str) -> None:
        self.journal(actions=[self._action(what, why)])

    def journal(self, result: Json | None = None, **entry: object) -> None:
        self.run.runtime.journal(self.name, self.state.site_name, result, **entry)

    def count_time(self, phase: str, seconds: float) -> None:
        if phase:
            self.state.phases[phase] = self.state.phases.get(phase, 0.0) + seconds

    def _begin_step(self, step: str, is_work: bool) -> bool:
        """Returns whether the host's work had begun before."""
        had_worked = self.state.worked
        self.state.taken.add(step)
        if is_work and not had_worked:
            self.journal(begun=True, change=self.spec.id)
            self.state.worked = True
        return had_worked

    def _history(self) -> dict[str, object]:
        """What a later run of the change must know of a host that has no Node to keep it."""
        spec, state = self.spec, self.state
        if state.has_cluster or spec.preset not in ("maintain", "upgrade"):
            return {}
        if state.worked and state.outcome in (DONE, BEHIND):
            tasks = [with_digest(TASKS, spec.tasks_digest)] if TASKS in spec.work else []
            return {"change": spec.id, "work": extended(state.done, [*spec.work, *tasks])}
        if state.earlier.work is not None:
            return {"change": spec.id, "work": state.earlier.work}
        return {"change": spec.id}

    def _action(self, what: str, why: str, outcome: str = DONE) -> dict[str, str]:
        return {"time": timestamp(), "object": f"Host {self.name}", "what": what, "why": why, "outcome": outcome}


def message_of(error: Exception) -> str:
    """Any error but our own is a fault of ours, and must neither pass unseen nor end the other hosts' work."""
    if isinstance(error, MaintenanceError):
        return str(error)
    return f"This is a fault in the collection. Please report it.\n{''.join(traceback.format_exception(error))}"


def _with_earlier_doubt(spec: HostSpec, state: HostState) -> HostState:
    """A host whose earlier work has not passed has failed, also where this run could not look at it again."""
    if state.outcome == UNREACHABLE and state.last.begun:
        earlier = "Its work had begun in an earlier run, and it has not been seen well since."
        remedy = "Repair it, or leave it out of the run to let the other sites go on."
        return replace(state, outcome=FAILED, suspect=True, message=f"{earlier} {remedy}\n{state.message}")
    if state.outcome == DEFERRED and state.suspect:
        earlier = proof.doubt_about(spec, state)
        return replace(state, outcome=FAILED, message=f"{earlier} It cannot be checked again now. {state.message}")
    if state.outcome == NOT_STARTED and (unproven := proof.owed(spec, state)) and unproven.failed:
        return replace(state, outcome=FAILED, message=f"{proof.doubt_about(spec, state)} {state.message}")
    return state
