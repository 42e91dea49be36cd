"""Performs the steps of some hosts, side by side, until one of them needs Ansible or the stage is over."""

from __future__ import annotations

import functools
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any, Protocol

from .._core.bounded import in_background
from .._core.crowd import spaced
from .._core.data import Json, listing, timestamp
from .._core.errors import Cancelled, MaintenanceError, Refused
from .._nodes.records.finished import extended, with_digest
from . import approval, console, needs, notices, results
from .board import Board
from .calls import Call, approved_for, call_for
from .change import Change
from .crews import Place, place_after, place_of
from .outline import PACKAGES, TASKS, Outline
from .phases import timed
from .schedule import Turn, turns
from .seen import BEHIND, DEFERRED, DONE, FAILED, NOT_STARTED, STOPPED, TROUBLES, Seen
from .steps import FILE_OF, THE_WORK, USERS_TASKS, Stage, Step, next_step
from .voice import Voice

_POLL = 0.05
# For how long Ansible must have had nothing to do before a waiting task makes room. It doubles each time.
_STALL = 2.0
_MOST_STALLS = 5
_WORTH_A_NOTE = {Step.STAGE_TASKS: "ran", Step.TASKS: "ran", Step.TEST_TASKS: "passed", Step.VERIFY_TASKS: "passed"}
_HEED_A_PAUSE = (Step.HEED_PAUSE, Step.HEED_LATE_PAUSE)
_RUN_WHOLE = "Check that no condition or tag leaves out a part of the role."
_FORECASTS = ("workloads", "owners", "topology", "harm")
_SURVEYED = ("msg", "safe", "blockers", "waves", "already_finished", "begun", "estimate", "status", "paused")
# These can be long, and only the preview's plan needs them.
_FOR_THE_PLAN = ("harm", "owners")


class Tools(Protocol):
    """What the driver has from the task that it runs in."""

    place: Place
    check_mode: bool

    def change(self, host: str) -> Change: ...

    def call(self, host: str, call: Call, say: Callable[[str], None], on_action: Callable[[Json], None]) -> Json:
        """The module's result."""

    def keep(self, host: str, call: Call, is_over: Callable[[Board], bool]) -> None:
        """Runs the call in the background until `is_over`, also while the user's tasks run."""

    def journal(self, host: str, site: str, result: Json | None = None, **entry: Any) -> None:
        """The report's part of a module's `result`, and `entry` whole."""

    def task_files(self, host: str) -> dict[str, str]:
        """The digest of each, as it is now."""

    def update_report(self) -> None:
        """Cheap, unless a host has begun or ended."""

    def notify(self, message: notices.Message) -> None: ...

    def say(self, text: str) -> None: ...

    def cancelled(self) -> bool: ...

    def stalled(self, waiting: bool) -> bool:
        """Whether all of Ansible's tasks only wait, given whether this one does."""


@dataclass(frozen=True)
class HandBack:
    """Ansible runs the user's `tasks`, if there are any, and then the driver again, at `place`."""

    place: Place
    step: str = ""
    tasks: str = ""


def step_of(board: Board, host: str) -> Step | None:
    seen = board.seen(host)
    return next_step(board.outline(host), seen.record, seen)


def note(board: Board, tools: Tools, host: str, seen: Seen) -> None:
    """Puts news of a host on the board, and its outcome in the journal, which outlives a run that is killed."""
    was, outline = board.seen(host), board.outline(host)
    seen = results.concluded(outline, seen)
    if seen.outcome and not was.outcome:
        seen = replace(seen, ended_at=time.time())
    board.put_seen(host, seen)
    if (seen.outcome, seen.message) != (was.outcome, was.message):
        outcome: Json = {"outcome": seen.outcome, "message": seen.message}
        if not seen.has_cluster and outline.preset in ("maintain", "upgrade"):
            outcome |= _history(outline, seen)
        phases = [{"phase": name, "seconds": round(took, 1)} for name, took in seen.phases.items() if not was.outcome]
        # As an action, it stays in the report when a later run has finished the host.
        stopped = seen.outcome in TROUBLES and seen.started_at and not was.outcome
        actions = {"actions": [_action(host, STOPPED, seen.message, FAILED)]} if stopped else {}
        # The next run reads only the newest report, so a host that is still in doubt is marked in each.
        doubt = {"begun": True} if seen.suspect and seen.outcome in (*TROUBLES, NOT_STARTED) else {}
        tools.journal(host, seen.site_name, {"phases": phases}, outcome=outcome, **actions, **doubt)


def _history(outline: Outline, seen: Seen) -> Json:
    """What a later run of the change must know of a host that has no Node to keep it."""
    if seen.worked and seen.outcome in (DONE, BEHIND):
        tasks = [with_digest(TASKS, outline.tasks_digest)] if TASKS in outline.work else []
        return {"change": outline.id, "work": extended(seen.record.done, [*outline.work, *tasks])}
    return {"change": outline.id} | ({"work": seen.earlier["work"]} if "work" in seen.earlier else {})


def _action(host: str, what: str, why: str, outcome: str = DONE) -> Json:
    return {"time": timestamp(), "object": f"Host {host}", "what": what, "why": why, "outcome": outcome}


def announce(board: Board, tools: Tools, hosts: list[str]) -> None:
    """The failures among these hosts that nobody has been told of."""
    if board.rollout.notifies:
        for message in notices.failures(board, [host for host in hosts if not board.get("told", host)]):
            for host in message.hosts:
                board.put("told", True, host)
            if (sent := board.get("failures told") or 0) < notices.MOST_FAILURES:
                board.put("failures told", sent + 1)
                tools.notify(message)


class Driver:
    def __init__(self, board: Board, tools: Tools, stage: Stage) -> None:
        self._board, self._tools, self._stage = board, tools, stage
        self._running: dict[str, Future[None]] = {}
        self._queued: set[str] = set()
        self._news = threading.Event()
        self._turns: tuple[int, dict[str, Turn]] = (-1, {})
        self._voice = functools.cache(lambda host: Voice(host, tools.say))
        self._stalled_since: float | None = None

    def drive(self, crew: list[str], needed: bool | None = None) -> HandBack | None:
        """`needed` is the fact maintain_needed of the host whose task this is."""
        for host in crew:
            if away := self._board.seen(host).away:
                self._come_back(host, Step(away), needed)
        try:
            return self._drive(list(crew))
        finally:
            self._update_report()

    def _update_report(self) -> None:
        if self._stage is Stage.WORK:
            self._tools.update_report()

    def _drive(self, left: list[str]) -> HandBack | None:
        making_room = False
        while left:
            self._update_report()
            if self._tools.cancelled():
                raise Cancelled("The job was cancelled. Run it again to finish, or run the restore playbook.")
            self._news.clear()
            self._board.refresh()
            for host in [host for host, work in self._running.items() if work.done()]:
                self._running.pop(host).result()
            for host in self._running:
                self._voice(host).break_silence()
            if making_room and not self._running:
                return self._hand_back(left[0], None)
            version = self._board.version
            for host in [] if making_room else [host for host in left if host not in self._running]:
                if host in self._queued and self._waits_for_its_turn(host):
                    continue
                if (step := self._advance(host)) is None:
                    left.remove(host)
                    announce(self._board, self._tools, [host] * (self._stage is Stage.WORK))
                elif self._needs_ansible(host, step):
                    return self._hand_back(host, step)
            making_room = making_room or (bool(left) and self._has_stalled(left))
            if left and version == self._board.version:
                self._news.wait(spaced(_POLL))
        return None

    def _advance(self, host: str) -> Step | None:
        """Takes the steps that call nothing, and starts the next. The answer is where the host stands then."""
        while (step := self._due(host)) and not self._needs_ansible(host, step):
            if not step.calls_nothing and step is not Step.SHOW_LIFE:
                self._start(host)
                break
            if (result := self._consult(host, step)) is None:
                break
            self._take(host, step, result)
        return step

    def _due(self, host: str) -> Step | None:
        step = step_of(self._board, host)
        return step if step and step.stage <= self._stage else None

    def _needs_ansible(self, host: str, step: Step) -> bool:
        return step in USERS_TASKS or place_of(step, host, self._board.outline(host)) not in (None, self._tools.place)

    def _start(self, host: str) -> None:
        # Here, as Ansible's templating is not for threads.
        change = self._tools.change(host)
        self._running[host] = work = in_background(lambda: self._perform(change))
        work.add_done_callback(lambda work: self._news.set())

    def _perform(self, change: Change) -> None:
        host, voice = change.host, self._voice(change.host)
        while (step := self._due(host)) and not (step.calls_nothing or step is Step.SHOW_LIFE):
            if self._needs_ansible(host, step):
                break
            began = time.monotonic()
            result = self._call(step, change, voice)
            if self._tools.cancelled():
                break
            self._take(host, step, result, took := time.monotonic() - began)
            seen = self._board.seen(host)
            if not self._tools.check_mode and self._stage > Stage.CHECK:
                voice.tell(console.after_step(step, self._board.outline(host), seen, result, took))

    def _call(self, step: Step, change: Change, voice: Voice) -> Json:
        host, outline, seen = change.host, self._board.outline(change.host), self._board.seen(change.host)

        def on_action(action: Json) -> None:
            if not call.rehearsal:
                self._tools.journal(host, seen.site_name, actions=[action])
                if step is Step.UPGRADE and action["what"].startswith("request stage") and not self._tools.check_mode:
                    voice.tell(action["what"].replace("request", "requested the"))

        if change.faults and step is not Step.LOCATE:
            # A lookup may fail in a later task. A default in its place could mean another cluster.
            return {"failed": True, "msg": "\n".join(change.faults)}
        if step in (Step.SOAK, Step.PROVE_UPDATES) and self._tools.check_mode:
            return {}
        try:
            call = call_for(step, change, self._board)
            result = self._tools.call(host, call, voice.wait, on_action)
        except MaintenanceError as error:
            return {"failed": True, "msg": str(error)}
        except Exception:
            # One host's fault must not end the task that drives the others.
            return {
                "failed": True,
                "msg": f"This is a fault in the collection. Please report it.\n{traceback.format_exc()}",
            }
        # The report shows what was done to the workloads, and not the forecast.
        forecast = step is Step.SURVEY and outline.preset != "preview"
        if not call.rehearsal or result.get("failed"):
            sections = {key: value for key, value in result.items() if key not in ("pending", *_FORECASTS * forecast)}
            sections |= {"planned": result.get("owners")} if forecast else {}
            if step is Step.PROVE_UPDATES and PACKAGES not in outline.asked and not console.has_new_kernel(result):
                sections.pop("kernel", None)
            self._tools.journal(host, result.get("site") or seen.site_name, sections)
        if step in results.OF_THE_SITE:
            kept = (*_SURVEYED, *_FOR_THE_PLAN * (outline.preset == "preview"))
            self._board.put("survey", {key: result[key] for key in kept if key in result}, seen.site)
        if step in _HEED_A_PAUSE and result.get("paused") and not self._tools.check_mode:
            result |= {"status": "waiting"}
        waits = result.get("status") == "waiting" and step.stage is Stage.WORK
        if waits and time.time() - seen.started_at >= outline.turn_timeout:
            return results.turn_never_came(outline, result, voice.waits_for)
        if step is Step.DECIDE_REBOOT and self._tools.check_mode and seen.pending.get("reboot_expected"):
            # The host has not had its updates.
            return result | {"reboot": True}
        if step is Step.UPGRADE and self._tools.check_mode and result.get("outcome") == "upgraded":
            # The test plan would follow, and a failure there would be taken for real.
            return result | {"outcome": "planned"}
        return result | {"diff": {}} if call.rehearsal else result

    def _take(self, host: str, step: Step, result: Json, took: float = 0.0) -> None:
        board = self._board
        seen = results.after(board.outline(host), timed(board.seen(host), step, result, took), step, result)
        if seen.paused and seen.paused != board.seen(host).paused:
            self._tools.journal(host, seen.site_name, actions=[_action(host, "waited", f"paused {seen.paused}")])
        if step is Step.PROVE_UPDATES and self._tools.check_mode:
            seen = replace(seen, behind=board.seen(host).behind)
        if step is Step.SOAK and board.outline(host).soaks and not (seen.outcome or self._tools.check_mode):
            self._tools.journal(host, seen.site_name, actions=[_action(host, "stayed healthy", "maintain_soak")])
        if step is Step.JUDGE_NEED and seen.pending:
            self._tools.journal(host, seen.site_name, pending=seen.pending)
        if step in (Step.JUDGE_NEED, Step.PROVE_UPDATES) and board.outline(host).asks_host:
            self._tools.journal(host, seen.site_name, behind=seen.behind)
        if step.stage is Stage.WORK and not seen.started_at and not seen.outcome:
            seen = replace(seen, started_at=time.time())
            self._tools.journal(host, seen.site_name, progress="working")
        note(board, self._tools, host, seen)
        if not seen.worked and step_of(board, host) in THE_WORK:
            self._tools.journal(host, seen.site_name, begun=True, change=board.outline(host).id)

    def _consult(self, host: str, step: Step) -> Json | None:
        """The result of a step that asks the other hosts of the run. None while it has to wait for them."""
        board, seen, outline = self._board, self._board.seen(host), self._board.outline(host)
        match step:
            case Step.JUDGE_VARIABLES if faults := list(needs.faults_of(outline, seen)):
                return {"failed": True, "msg": "\n".join(faults)}
            case Step.JUDGE_VARIABLES if approval.has_other_check(approved_for(host, board), outline):
                return self._heed_plan(host)
            case Step.AWAIT_SURVEY if seen.has_cluster:
                surveyor = board.seen(board.get("surveyors")[seen.site])
                if not surveyor.outcome and Step.SURVEY not in surveyor.taken:
                    return None
                survey = board.get("survey", seen.site) or {}
                return {"finished": outline.node in survey.get("already_finished", [outline.node])}
            case Step.AWAIT_TURN if self._stalls(host) >= _MOST_STALLS and not self._anyone_is_away():
                ahead = listing(self._turn(host).after)
                return {"failed": True, "msg": f"It waits for {ahead}, for which Ansible runs no task. {_RUN_WHOLE}"}
            case Step.AWAIT_TURN:
                if self._waits_for_its_turn(host):
                    return None
                turn = self._turn(host)
                peers = map(board.seen, board.get("sites")[seen.site]["hosts"])
                if not turn.outcome and (deferral := results.deferred_with(outline, seen, peers)):
                    return {"outcome": DEFERRED, "message": deferral}
                return {"outcome": turn.outcome, "message": turn.message}
            case Step.HEED_PLAN:
                return self._heed_plan(host)
            case Step.SHOW_LIFE if not self._tools.check_mode:
                return self._show_life(host)
            case Step.LOOK_FOR_LIVE_RUNS:
                peers = board.get("sites")[seen.site]["hosts"]
                return {"live_run": any(board.seen(peer).record.status == "held" for peer in peers)}
        return {}

    def _heed_plan(self, host: str) -> Json:
        board, outline = self._board, self._board.outline(host)
        try:
            if edits := approval.edits(outline, self._tools.change(host), self._tools.task_files(host)):
                raise Refused("run what has changed since this run began", edits)
            if outline.plan and (found := approval.differences(approved_for(host, board), outline, board.seen(host))):
                raise Refused("do more than maintain_plan shows", found)
        except MaintenanceError as error:
            self._tools.journal(host, board.seen(host).site_name, error.details)
            return {"failed": True, "msg": str(error), **error.details}
        return {}

    def _turn(self, host: str) -> Turn:
        board = self._board
        if self._turns[0] != (version := board.turning_points):
            seens = {name: board.seen(name) for name in board.rollout.hosts}
            started = {name for name, seen in seens.items() if seen.started_at}
            worked = {name for name, seen in seens.items() if seen.worked}
            outcomes = {name: seen.outcome for name, seen in seens.items()}
            self._turns = version, turns(board.schedule, outcomes, started, worked)
        return self._turns[1][host]

    def _waits_for_its_turn(self, host: str) -> bool:
        """Only the next in line says so."""
        if not (after := self._turn(host).after):
            if host in self._queued:
                self._queued.remove(host)
                self._voice(host).waits_for = ""
            return False
        self._queued.add(host)
        if self._turn(host).is_next:
            self._voice(host).wait(f"waiting for its turn, after {listing(after, most=4)}")
            self._voice(host).break_silence()
        return True

    def _show_life(self, host: str) -> Json:
        keeper = self._board.seen(host).keeper + 1

        def is_over(board: Board) -> bool:
            step = step_of(board, host)
            return board.seen(host).keeper > keeper or step is None or step.stage > Stage.WORK

        self._tools.keep(host, call_for(Step.SHOW_LIFE, self._tools.change(host), self._board), is_over)
        return {"keeper": keeper}

    def _has_stalled(self, left: list[str]) -> bool:
        """Whether what we wait for cannot happen until this task ends.

        The linear strategy holds a peer's tasks back until then, and only a new task learns that a peer is lost.
        """
        board = self._board
        queueing = [board.seen(host).record.status == "waiting" for host in self._running]
        waiting = all(queueing) and (not queueing or self._anyone_is_away())
        if not self._tools.stalled(waiting):
            self._stalled_since = None
            return False
        self._stalled_since = self._stalled_since or time.monotonic()
        return bool(time.monotonic() - self._stalled_since > _STALL * 2 ** self._stalls(left[0]))

    def _stalls(self, host: str) -> int:
        """How often in a row its task has made room, with nothing handed to Ansible in between."""
        seen = self._board.seen(host)
        return seen.stalls if seen.stalled_at == self._board.get("hand-back") else 0

    def _anyone_is_away(self) -> bool:
        return any(self._board.seen(host).away for host in self._board.rollout.hosts)

    def _hand_back(self, host: str, step: Step | None) -> HandBack:
        board, tools = self._board, self._tools
        seen, outline = board.seen(host), board.outline(host)
        if step is None:
            board.put("seen", replace(seen, stalls=self._stalls(host) + 1, stalled_at=board.get("hand-back")), host)
            return HandBack(tools.place)
        board.put("seen", replace(seen, away=step, away_since=time.time()), host)
        board.put("hand-back", board.version)
        if step not in USERS_TASKS:
            return HandBack(place_of(step, host, outline) or tools.place)
        place = place_after(host, outline, results.after(outline, seen, step, {}))
        return HandBack(place or tools.place, step, outline.files[FILE_OF[step]])

    def _come_back(self, host: str, step: Step, needed: bool | None) -> None:
        seen = self._board.seen(host)
        if step not in USERS_TASKS:
            self._board.put("seen", replace(seen, away=""), host)
            return
        if not self._tools.check_mode and step in _WORTH_A_NOTE:
            what = f"{_WORTH_A_NOTE[step]} maintain_{step}"
            file = self._board.outline(host).files[step].rpartition("/")[2]
            self._tools.journal(host, seen.site_name, actions=[_action(host, what, file)])
        if step is Step.RECHECK and self._tools.check_mode:
            # The work was not done.
            needed = None
        self._take(host, step, {"needed": needed}, time.time() - seen.away_since)
