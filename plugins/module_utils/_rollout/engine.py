"""A rollout from its variables to its outcome. Each method is one task, and picks up where the board says."""

from __future__ import annotations

import re
import secrets
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import UTC, datetime

from .._core.data import Json
from .._core.errors import MaintenanceError
from .._nodes.records.finished import BEGAN
from . import console, results, sites
from .board import Board, Rollout
from .change import Change
from .crews import PLANNING, crews_for_the_work, forked, needs_fork
from .driver import Driver, HandBack, Tools, note, step_of
from .outline import Outline
from .schedule import Schedule, Site
from .seen import Seen
from .steps import Stage, Step, drains

_TITLES = {"maintain": "Maintenance", "restore": "Maintenance", "preview": "Preview", "upgrade": "Image based upgrade"}
_LONGEST_FOLDER_NAME = 255


def began_now() -> str:
    return datetime.now(UTC).strftime(BEGAN)


def report_of(preset: str, first: Change, began: str) -> Json:
    name = first.id or f"{'upgrade-' * (preset == 'upgrade')}{began}"
    name = f"{'preview-' * (preset == 'preview')}{name}"
    folder = re.sub(r"^[.]|[^\w.-]", "_", name).encode()[:_LONGEST_FOLDER_NAME].decode(errors="ignore")
    return {"id": name, "dir": first.report_dir or f"maintenance-reports/{folder}", "title": _TITLES[preset]}


class Engine:
    def __init__(self, board: Board, tools: Tools) -> None:
        self.board, self._tools = board, tools

    def begin(self, outlines: Mapping[str, Outline], report: Json, fleet: Json, known: Json) -> None:
        """`known` has the inventory's `groups`, and the `earlier` report's row of each host.

        If no host needs a fork to be planned, this goes on until the work can begin.
        """
        board, preset = self.board, next(iter(outlines.values())).preset
        board.put("rollout", Rollout(preset, secrets.token_hex(8), list(outlines), report, fleet))
        board.put("groups", known["groups"])
        for host, outline in outlines.items():
            board.put("outline", outline, host)
            earlier = {
                key: value for key, value in known["earlier"].get(host, {}).items() if key in ("outcome", "work")
            }
            board.put("seen", Seen(site=f"host {host}", site_name=outline.site, earlier=earlier), host)
        self._drive_together(Stage.LOCATE)
        if not forked(board, *PLANNING):
            self.schedule()

    def drive(self, host: str, stage: Stage) -> HandBack | None:
        """The task of one host, which may have no part in this stage."""
        board = self.board
        if stage is Stage.WORK:
            crew = board.get("crews").get(host, [])
        else:
            crew = [host] * needs_fork(board.outline(host), board.seen(host), stage)
        return self._drive(crew, stage)

    def schedule(self) -> None:
        """Judges each site, puts the sites in order, prints that plan, and opens the windows."""
        board = self.board
        if board.get("crews") is not None:
            return
        self._drive_together(Stage.CHECK)
        self._lose([host for host in board.rollout.hosts if (step := step_of(board, host)) and step.stage < Stage.OPEN])
        planned = [self._judged(site, entry) for site, entry in self._sites().items()]
        acts = board.rollout.preset in ("maintain", "upgrade")
        board.put("schedule", sites.schedule_of(planned, board.rollout.fleet) if acts else Schedule(planned))
        crews = crews_for_the_work(board)
        board.put("crews", {crew.hosts[0]: crew.hosts for crew in crews})
        rounds: dict[tuple[int, int], list[str]] = {}
        for crew in crews:
            rounds.setdefault((crew.batch, crew.wave), []).append(crew.hosts[0])
        board.put("rounds", list(rounds.values()))
        if told := console.plan(board, self._tools.check_mode) if acts else "\n".join(console.no_cluster(board)):
            self._tools.say(told)
        self._drive_together(Stage.OPEN)

    def end_the_work(self) -> None:
        """Whoever still has work to do by now has dropped out of the play."""
        self._lose(self.board.rollout.hosts, Stage.WORK)

    def close(self) -> None:
        self.end_the_work()
        self._drive_together(Stage.CLOSE)
        self._lose(self.board.rollout.hosts)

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

    def _drive(self, crew: list[str], stage: Stage) -> HandBack | None:
        board = self.board
        for host in crew if stage is Stage.CHECK else ():
            entry = self._sites()[(seen := board.seen(host)).site]
            if Step.JUDGE_VARIABLES not in seen.taken:
                seen = replace(seen, site_name=entry["name"], surveys=entry["surveyor"] == host)
                board.put("seen", sites.with_history(board.outline(host), seen), host)
                self._tools.journal(host, seen.site_name, {})
        return Driver(board, self._tools, stage).drive(crew)

    def _sites(self) -> Json:
        """Each site's name, its hosts, and which of them asks for its plan. Any task works out the same."""
        board = self.board
        if board.get("sites") is None:
            hosts: dict[str, list[str]] = {}
            for host in board.rollout.hosts:
                hosts.setdefault(board.seen(host).site, []).append(host)
            given = {site: _given_name(board, members[0]) for site, members in hosts.items()}
            names = sites.name_sites(hosts, given, board.get("groups"))
            found = {s: {"name": names[s], "hosts": m, "surveyor": _surveyor(board, m)} for s, m in hosts.items()}
            board.put("sites", found)
        known: Json = board.get("sites")
        return known

    def _judged(self, site: str, entry: Json) -> Site:
        board, hosts = self.board, entry["hosts"]
        seens = {host: replace(board.seen(host), site_name=entry["name"]) for host in hosts}
        verdict = sites.judge({host: board.outline(host) for host in hosts}, seens, board.get("survey", site))
        for host, seen in verdict.seen.items():
            if seen != board.seen(host):
                note(board, self._tools, host, seen)
        if verdict.blockers:
            self._tools.journal(
                hosts[0], entry["name"], {"result": {"blockers": [b.as_dict() for b in verdict.blockers]}}
            )
        return Site(entry["name"], hosts, verdict.waves)


def _given_name(board: Board, host: str) -> str:
    outline, seen = board.outline(host), board.seen(host)
    if Step.LOCATE in seen.taken and seen.failed_at != Step.LOCATE and not seen.has_cluster:
        return outline.site or "standalone"
    return outline.site or outline.context


def _surveyor(board: Board, hosts: list[str]) -> str:
    """The first to get a fork, as the others wait for it."""
    able = [host for host in hosts if not (board.outline(host).faults or board.seen(host).failed_at == Step.LOCATE)]
    asks = [
        h
        for h in able
        if board.rollout.preset == "preview"
        or (board.rollout.preset == "maintain" and drains(board.outline(h), board.seen(h)))
    ]
    return min(asks, key=lambda host: not needs_fork(board.outline(host), board.seen(host), Stage.CHECK), default="")
