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
from .canaries import schedule_of
from .change import ERRANDS, Change
from .crews import PLAYS, crews_for_the_work, forked, needs_fork
from .driver import Driver, HandBack, Tools, announce, note, step_of
from .outline import PACKAGES, Outline
from .schedule import Schedule, Site
from .seen import Seen
from .steps import Stage, Step, drains

_TITLES = {"maintain": "Maintenance", "restore": "Maintenance", "preview": "Preview", "upgrade": "Image based upgrade"}
_LONGEST_FOLDER_NAME = 255
_HISTORY = ("outcome", "work", "begun", "change")
REPORTS = "maintenance-reports"


def began_now() -> str:
    return datetime.now(UTC).strftime(BEGAN)


def report_of(preset: str, first: Change, began: str) -> Json:
    if preset in ERRANDS:
        return {}
    name = first.id or f"{'upgrade-' * (preset == 'upgrade')}{began}"
    name = f"{'preview-' * (preset == 'preview')}{name}"
    folder = re.sub(r"^[.]|[^\w.-]", "_", name).encode()[:_LONGEST_FOLDER_NAME].decode(errors="ignore")
    return {"id": name, "dir": first.report_dir or f"{REPORTS}/{folder}", "title": _TITLES[preset]}


class Engine:
    def __init__(self, board: Board, tools: Tools) -> None:
        self.board, self._tools = board, tools

    def begin(self, outlines: Mapping[str, Outline], report: Json, fleet: Json, known: Json) -> None:
        """`known` has the inventory's `groups`, the `user`, `notifies`, and each host's row in the `earlier` report of
        this change and in the `last` report of any.

        Like each of the methods that end a play, this goes on by itself until a host needs a fork.
        """
        board, preset = self.board, next(iter(outlines.values())).preset
        notifies = bool(known.get("notifies")) and not self._tools.check_mode
        holder, user = secrets.token_hex(8), known.get("user", "")
        board.put("rollout", Rollout(preset, holder, list(outlines), report, fleet, user, notifies))
        board.put("groups", known["groups"])
        places = sites.places_of(outlines, known["groups"])
        board.put("places", {host: groups[0] for host, groups in places.items() if groups})
        for host, outline in outlines.items():
            board.put("outline", outline, host)
            earlier, last = (_history(known.get(name, {}).get(host, {})) for name in ("earlier", "last"))
            # A site keeps its hosts together, and so its name, also while its cluster does not answer.
            site = f"host {host}" if outline.action == "upgrade" else f"silent {outline.site or outline.way}"
            place = f"plain {outline.site or places[host]}"
            board.put("seen", Seen(site=site, place=place, site_name=outline.site, earlier=earlier, last=last), host)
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
        if acts := board.rollout.preset in ("maintain", "upgrade"):
            candidates = [sites.candidate_of(site, self._seens(site)) for site in planned]
            board.put("schedule", schedule_of(candidates, board.rollout.fleet))
        else:
            board.put("schedule", Schedule(planned))
        if acts:
            self._tools.say(console.plan(board, self._tools.check_mode))
        self._tell(notices.start)
        for host in board.rollout.hosts if acts else ():
            if "packages" in (seen := board.seen(host)).pending:
                board.put("seen", replace(seen, pending=seen.pending | {"packages": []}), host)

    def _open(self) -> None:
        """Stops the sites whose downloads failed, opens the others' windows, and shares the work out to the forks."""
        board = self.board
        self._finish(Stage.DOWNLOAD)
        for site in board.schedule.sites:
            for host, seen in (sites.halted(self._seens(site)) or sites.deferred(self._seens(site))).items():
                note(board, self._tools, host, seen)
        crews = crews_for_the_work(board)
        board.put("crews", {crew.hosts[0]: crew.hosts for crew in crews})
        rounds: dict[tuple[int, int], list[str]] = {}
        for crew in crews:
            rounds.setdefault((crew.batch, crew.wave), []).append(crew.hosts[0])
        board.put("rounds", list(rounds.values()))
        self._drive_together(Stage.OPEN)
        announce(board, self._tools, board.rollout.hosts)

    def _seens(self, site: Site) -> dict[str, Seen]:
        return {host: self.board.seen(host) for host in site.hosts}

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
                board.put("outline", outline := self._once_located(host, entry["hosts"]), host)
                board.put("seen", sites.with_history(outline, seen), host)
                asked = {"asked": _request(board, host)} if board.rollout.preset != "restore" else {}
                self._tools.journal(host, seen.site_name, progress="waiting", **asked)
        return Driver(board, self._tools, stage).drive(crew, needed)

    def _once_located(self, host: str, peers: list[str]) -> Outline:
        """A run that finishes a site's unfinished change takes over its id, so that no host does that work twice."""
        board = self.board
        outline, seen = board.outline(host), board.seen(host)
        if seen.has_cluster:
            # Whether a reboot is needed can be asked without root, which the ledger needs.
            uses_ledger = outline.asks_host and (outline.become or PACKAGES in outline.asked)
            return replace(outline, id=seen.node["id"], uses_ledger=uses_ledger)
        change = sites.unfinished_id(outline, (board.seen(peer).last for peer in peers))
        return replace(outline, id=change, uses_ledger=True)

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


def _history(row: Json) -> Json:
    return {key: value for key, value in row.items() if key in _HISTORY}


def _request(board: Board, host: str) -> Json:
    outline = board.outline(host)
    return outline.asked | ({"plan": f"made {board.get('plan', outline.plan).get('made')}"} if outline.plan else {})


def _given_name(board: Board, host: str) -> str:
    outline, seen = board.outline(host), board.seen(host)
    if Step.LOCATE in seen.taken and seen.failed_at != Step.LOCATE and not seen.has_cluster:
        return outline.site or board.get("places").get(host, "standalone")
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
