"""A rollout from its variables to its outcome. Each method is one task, and picks up where the board says."""

from __future__ import annotations

import re
import secrets
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from datetime import UTC, datetime

from .._core.data import Json
from .._core.errors import MaintenanceError
from .._nodes.records.finished import BEGAN
from . import approval, console, notices, results, sites
from .board import Board, Rollout
from .calls import approved_for
from .change import ERRANDS, Change
from .crews import PLAYS, crews_for_the_work, forked, needs_fork
from .driver import Driver, HandBack, Tools, announce, note, step_of
from .outline import Outline
from .schedule import Schedule, Site
from .seen import CURRENT, Seen
from .steps import Stage, Step, drains

_TITLES = {"maintain": "Maintenance", "restore": "Maintenance", "preview": "Preview", "upgrade": "Image based upgrade"}
_LONGEST_FOLDER_NAME = 255
_HISTORY = ("outcome", "work", "begun")


def began_now() -> str:
    return datetime.now(UTC).strftime(BEGAN)


def report_of(preset: str, first: Change, began: str) -> Json:
    if preset in ERRANDS:
        return {}
    name = first.id or f"{'upgrade-' * (preset == 'upgrade')}{began}"
    name = f"{'preview-' * (preset == 'preview')}{name}"
    folder = re.sub(r"^[.]|[^\w.-]", "_", name).encode()[:_LONGEST_FOLDER_NAME].decode(errors="ignore")
    return {"id": name, "dir": first.report_dir or f"maintenance-reports/{folder}", "title": _TITLES[preset]}


class Engine:
    def __init__(self, board: Board, tools: Tools) -> None:
        self.board, self._tools = board, tools

    def begin(self, outlines: Mapping[str, Outline], report: Json, fleet: Json, known: Json) -> None:
        """`known` has the inventory's `groups`, the `earlier` report's row of each host, the `user`, and `notifies`.

        Like each of the methods that end a play, this goes on by itself until a host needs a fork.
        """
        board, preset = self.board, next(iter(outlines.values())).preset
        notifies = bool(known.get("notifies")) and not self._tools.check_mode
        holder, user = secrets.token_hex(8), known.get("user", "")
        board.put("rollout", Rollout(preset, holder, list(outlines), report, fleet, user, notifies))
        board.put("groups", known["groups"])
        for host, outline in outlines.items():
            board.put("outline", outline, host)
            earlier = {key: value for key, value in known["earlier"].get(host, {}).items() if key in _HISTORY}
            board.put("seen", Seen(site=f"host {host}", site_name=outline.site, earlier=earlier), host)
        self._drive_together(Stage.LOCATE)
        self._go_on("ask")

    def drive(self, host: str, stage: Stage, needed: bool | None = None) -> HandBack | None:
        """The task of one host, which may have no part in this stage."""
        board = self.board
        if stage is Stage.WORK:
            crew = board.get("crews").get(host, [])
        else:
            crew = [host] * needs_fork(board.outline(host), board.seen(host), stage)
        return self._drive(crew, stage, needed)

    def end_play(self, play: str) -> None:
        """Sees to the hosts that had no fork in it. It does so once, however often it is asked."""
        if not self.board.get("ended", play):
            {"ask": self._choose_surveyors, "plan": self._schedule, "open": self._open}[play]()
            self.board.put("ended", True, play)
            if later := list(PLAYS)[list(PLAYS).index(play) + 1 :]:
                self._go_on(later[0])

    def _go_on(self, play: str) -> None:
        if not forked(self.board, *PLAYS[play]):
            self.end_play(play)

    def _choose_surveyors(self) -> None:
        board = self.board
        self._finish(Stage.ASK)
        surveyors = {site: _surveyor(board, entry["hosts"]) for site, entry in self._sites().items()}
        board.put("surveyors", surveyors)
        for host in filter(None, surveyors.values()):
            board.put("seen", replace(board.seen(host), surveys=True), host)

    def _schedule(self) -> None:
        """Judges each site, puts the sites in order, and prints that plan."""
        board = self.board
        self._finish(Stage.CHECK)
        planned = [self._judged(site, entry) for site, entry in self._sites().items()]
        # A canary that needs nothing would prove nothing.
        planned.sort(key=lambda site: all(board.seen(host).outcome == CURRENT for host in site.hosts))
        acts = board.rollout.preset in ("maintain", "upgrade")
        board.put("schedule", sites.schedule_of(planned, board.rollout.fleet) if acts else Schedule(planned))
        if told := console.plan(board, self._tools.check_mode) if acts else "\n".join(console.no_cluster(board)):
            self._tools.say(told)
        self._tell(notices.start)
        for host in board.rollout.hosts if acts else ():
            if "packages" in (seen := board.seen(host)).pending:
                board.put("seen", replace(seen, pending=seen.pending | {"packages": []}), host)

    def _open(self) -> None:
        """Stops the sites whose downloads failed, opens the others' windows, and shares the work out to the forks."""
        board = self.board
        self._finish(Stage.DOWNLOAD)
        for site in board.schedule.sites:
            for host, seen in sites.halted({host: board.seen(host) for host in site.hosts}).items():
                note(board, self._tools, host, seen)
        crews = crews_for_the_work(board)
        board.put("crews", {crew.hosts[0]: crew.hosts for crew in crews})
        rounds: dict[tuple[int, int], list[str]] = {}
        for crew in crews:
            rounds.setdefault((crew.batch, crew.wave), []).append(crew.hosts[0])
        board.put("rounds", list(rounds.values()))
        self._drive_together(Stage.OPEN)
        announce(board, self._tools, board.rollout.hosts)

    def _finish(self, stage: Stage) -> None:
        self._drive_together(stage)
        self._lose(self.board.rollout.hosts, stage)

    def _tell(self, messages: Callable[[Board], list[notices.Message]]) -> None:
        for message in messages(self.board) if self.board.rollout.notifies else ():
            self._tools.notify(message)

    def end_the_work(self) -> None:
        """Whoever still has work to do by now has dropped out of the play."""
        self._lose(self.board.rollout.hosts, Stage.WORK)

    def close(self) -> None:
        self.end_the_work()
        self._drive_together(Stage.CLOSE)
        self._lose(self.board.rollout.hosts)
        announce(self.board, self._tools, self.board.rollout.hosts)
        self._tell(notices.end)

    def fail(self, host: str, message: str) -> None:
        """The user's tasks, which were handed back, have failed."""
        if not (seen := self.board.seen(host)).away:
            return
        failure = {"failed": True, "msg": message}
        note(self.board, self._tools, host, results.after(self.board.outline(host), seen, Step(seen.away), failure))

    def notice(self, gone: Collection[str]) -> None:
        """These hosts have left the play, and so has the task that was to drive their crews."""
        crews = self.board.get("crews") or {}
        self._lose([member for host in gone for member in crews.get(host, ())], Stage.WORK)
        self._lose(gone)

    def _lose(self, hosts: Collection[str], up_to: Stage = Stage.CLOSE) -> None:
        """Ansible runs no rescue for a host that it cannot reach, so we only see that it is gone."""
        for host in hosts:
            if (step := step_of(self.board, host)) and step.stage <= up_to:
                note(self.board, self._tools, host, results.lost(self.board.outline(host), self.board.seen(host), step))

    def _drive_together(self, stage: Stage) -> None:
        own = set(forked(self.board, stage))
        if self._drive([host for host in self.board.rollout.hosts if host not in own], stage):
            raise MaintenanceError(f"A host needs a task of its own in the stage {stage.name}. Please report this.")

    def _drive(self, crew: list[str], stage: Stage, needed: bool | None = None) -> HandBack | None:
        board = self.board
        for host in crew if stage is Stage.ASK else ():
            entry = self._sites()[(seen := board.seen(host)).site]
            if Step.JUDGE_VARIABLES not in seen.taken:
                seen = replace(seen, site_name=entry["name"])
                board.put("seen", sites.with_history(board.outline(host), seen), host)
                asked = {"asked": _request(board, host)} if board.rollout.preset != "restore" else {}
                self._tools.journal(host, seen.site_name, progress="waiting", **asked)
        return Driver(board, self._tools, stage).drive(crew, needed)

    def _sites(self) -> Json:
        """Each site's name and hosts. Any task works out the same."""
        board = self.board
        if board.get("sites") is None:
            hosts: dict[str, list[str]] = {}
            for host in board.rollout.hosts:
                hosts.setdefault(board.seen(host).site, []).append(host)
            given = {site: _given_name(board, members[0]) for site, members in hosts.items()}
            names = sites.name_sites(hosts, given, board.get("groups"))
            board.put("sites", {site: {"name": names[site], "hosts": members} for site, members in hosts.items()})
        known: Json = board.get("sites")
        return known

    def _judged(self, site: str, entry: Json) -> Site:
        board, hosts = self.board, entry["hosts"]
        seens = {host: replace(board.seen(host), site_name=entry["name"]) for host in hosts}
        outlines = {host: board.outline(host) for host in hosts}
        bound = [host for host in hosts if outlines[host].plan]
        drift = {host: approval.differences(approved_for(host, board), outlines[host], seens[host]) for host in bound}
        verdict = sites.judge(outlines, seens, board.get("survey", site), drift)
        for host, seen in verdict.seen.items():
            if seen != board.seen(host):
                note(board, self._tools, host, seen)
        if verdict.blockers:
            self._tools.journal(hosts[0], entry["name"], blockers=[blocker.as_dict() for blocker in verdict.blockers])
        return Site(entry["name"], hosts, verdict.waves)


def _request(board: Board, host: str) -> Json:
    outline = board.outline(host)
    return outline.asked | ({"plan": f"made {board.get('plan', outline.plan).get('made')}"} if outline.plan else {})


def _given_name(board: Board, host: str) -> str:
    outline, seen = board.outline(host), board.seen(host)
    if Step.LOCATE in seen.taken and seen.failed_at != Step.LOCATE and not seen.has_cluster:
        return outline.site or "standalone"
    return outline.site or outline.context


def _surveyor(board: Board, hosts: list[str]) -> str:
    """The first to get a fork, as the others wait for it."""
    able = [host for host in hosts if not board.seen(host).outcome]
    asks = [
        h
        for h in able
        if board.rollout.preset == "preview"
        or (board.rollout.preset in ERRANDS and board.seen(h).has_cluster)
        or (board.rollout.preset == "maintain" and drains(board.outline(h), board.seen(h)))
    ]
    return min(asks, key=lambda host: not needs_fork(board.outline(host), board.seen(host), Stage.CHECK), default="")
