"""All hosts of a run: their sites, their schedule, and the threads in which their steps go side by side."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field, replace

from .._core.bounded import in_background
from .._core.data import listing
from .._core.errors import Cancelled
from . import needs, sites
from .approval import differences
from .canaries import Fleet, schedule_of
from .host import Host, HostLost, RunContext, SiteState, StepFailed, message_of
from .replies import Reply
from .runtime import FILES_OF, Stage
from .schedule import Schedule, Site, Turn, turns
from .state import DEFERRED, FAILED, NOT_STARTED, UNFINISHED

HostStep = Callable[[Host], None]
# How often a silence is broken and the report is updated. All else follows news.
_TICK = 0.25
# With no host at work, Ansible comes to the next one's task well within this many seconds, unless it skips that task.
_LONGEST_IDLE = 300
_SKIPPED = "Ansible runs no task for it. Check that no condition or tag leaves out a part of the role."
_STRANDED = "An earlier run has left it cordoned, and this one may not finish it. restore puts it back in service."
_ABANDONED = "Ansible ended the playbook before its turn."


@dataclass
class Rollout:
    run: RunContext
    hosts: list[Host]
    fleet: Fleet
    # The inventory's groups, which name the sites.
    groups: Mapping[str, list[str]] = field(default_factory=dict)
    # All its hosts, also those that are not in this run.
    inventory: list[str] = field(default_factory=list)
    sites: list[SiteState] = field(default_factory=list)
    schedule: Schedule = field(default_factory=lambda: Schedule([]))
    _turns: dict[str, Turn] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.preset = self.hosts[0].spec.preset
        self.by_name = {host.name: host for host in self.hosts}

    def enter(self, stage: Stage) -> None:
        self.run.tasks.enter(stage)
        self.run.stop_if_cancelled()
        self.run.stage = stage

    def each(self, step: HostStep, hosts: Iterable[Host] | None = None) -> None:
        """Takes the step on all these hosts at once, or else on all that have no outcome yet."""
        if hosts is None:
            for host in self.hosts if self.run.tasks.have_ended() else ():
                if not host.state.outcome:
                    host.give_up(NOT_STARTED, _ABANDONED)
            hosts = [host for host in self.hosts if not host.state.outcome]
        running = {host: self._start(step, host) for host in hosts}
        while running:
            self._await_news(running)

    def in_turns(self, step: HostStep, on_end: HostStep) -> None:
        """Takes the step on each host when the schedule allows it."""
        waiting = [host for host in self.hosts if not host.state.outcome]
        for host in self.hosts:
            if host.state.outcome:
                self.run.tasks.release(host.name)
        running: dict[Host, Future[None]] = {}
        has_news, busy_at = True, time.monotonic()
        while waiting or running:
            if has_news:
                self._turns = self._work_out_turns()
                for host in waiting:
                    if self._may_start(host):
                        host.printer.waits_for = ""
                        host.start_work()
                        running[host] = self._start(step, host)
                    elif host.state.outcome:
                        self.run.tasks.release(host.name)
                        on_end(host)
                waiting = [host for host in waiting if not (host.state.started_at or host.state.outcome)]
            for host in waiting:
                if (turn := self._turns[host.name]).is_next:
                    host.printer.wait(f"waiting for its turn, after {listing(turn.after, most=4)}")
                    host.printer.break_silence()
            if running or has_news:
                busy_at = time.monotonic()
            elif time.monotonic() - busy_at > _LONGEST_IDLE:
                for host in (host for host in waiting if not self._turns[host.name].after):
                    host.conclude(UNFINISHED, _SKIPPED)
            self.run.runtime.update_report()
            has_news = self._await_news(running, on_end)

    def stop_if_due(self, host: Host) -> bool:
        """Gives the host its outcome if the rollout, or its site, has stopped before its work."""
        turn = self._turns[host.name]
        if turn.outcome and needs.is_stranded(host.state, (peer.state for peer in host.site.hosts)):
            host.conclude(FAILED, f"{_STRANDED} {turn.message}")
        elif turn.outcome:
            host.conclude(turn.outcome, turn.message)
        elif self.run.tasks.have_ended():
            host.give_up(NOT_STARTED, _ABANDONED)
        elif not turn.after and (why := needs.deferred_with(host.spec, host.state, (h.state for h in host.site.hosts))):
            host.conclude(DEFERRED, why)
        return bool(host.state.outcome)

    def group_into_sites(self) -> None:
        """Once all hosts are located."""
        places = sites.places_of(self.by_name, self.groups)
        members: dict[str, list[Host]] = {}
        for host in self.hosts:
            members.setdefault(sites.key_of(host.name, host.spec, host.state, places[host.name]), []).append(host)
        given = {key: sites.given_name(h.spec, h.state, places[h.name]) for key, (h, *_others) in members.items()}
        names = sites.name_sites({key: [h.name for h in hosts] for key, hosts in members.items()}, given, self.groups)
        self.sites = [SiteState(names[key], hosts) for key, hosts in members.items()]
        for site in self.sites:
            for host in site.hosts:
                host.site, host.state.site_name = site, site.name

    def judge_sites(self) -> None:
        """Gives each site its verdict and its waves, and puts the sites in order."""
        planned = [self._judge(site) for site in self.sites]
        if self.preset in ("maintain", "upgrade"):
            specs = {host.name: host.spec for host in self.hosts}
            states = [{host: self.by_name[host].state for host in site.hosts} for site in planned]
            candidates = [sites.candidate_of(site, specs, own) for site, own in zip(planned, states, strict=True)]
            self.schedule = schedule_of(candidates, self.fleet)
        else:
            self.schedule = Schedule(planned)

    def stop_sites_that_cannot_start(self) -> None:
        """Those at which a host has failed already, and those whose window is closed."""
        for site in self.sites:
            states = {host.name: host.state for host in site.hosts}
            for name, state in (sites.halted(states) or sites.deferred(states)).items():
                self.by_name[name].update(state)

    def rounds(self) -> list[list[str]]:
        """The hosts with task files for their work, by batch and wave. None waits for a host of a later round."""
        rounds: dict[tuple[int, int], list[str]] = {}
        for site in self.schedule.sites:
            for number, wave in enumerate(site.waves):
                for host in map(self.by_name.__getitem__, wave):
                    if self.needs_tasks(host, Stage.WORK) and not host.state.outcome:
                        rounds.setdefault((site.batch, number), []).append(host.name)
        return [rounds[key] for key in sorted(rounds)]

    def needs_tasks(self, host: Host, stage: Stage) -> bool:
        if stage is Stage.TRIAL and not host.spec.is_in_rings:
            return False
        return self.preset != "restore" and not FILES_OF[stage].isdisjoint(host.spec.files)

    def _judge(self, site: SiteState) -> Site:
        specs = {host.name: host.spec for host in site.hosts}
        states = {host.name: replace(host.state) for host in site.hosts}
        drift = {host.name: differences(host.approved, host.spec, host.state) for host in site.hosts if host.spec.plan}
        verdict = sites.judge(specs, states, site.survey, drift)
        for name, state in verdict.states.items():
            self.by_name[name].update(state)
        if verdict.blockers:
            site.hosts[0].journal(blockers=[blocker.as_dict() for blocker in verdict.blockers])
        return Site(site.name, list(specs), verdict.waves)

    def _work_out_turns(self) -> dict[str, Turn]:
        # The outcomes are read first, as a host's work has begun before it fails.
        outcomes = {host.name: host.state.outcome for host in self.hosts}
        started = {host.name for host in self.hosts if host.state.started_at}
        worked = {host.name for host in self.hosts if host.state.worked}
        return turns(self.schedule, outcomes, started, worked)

    def _may_start(self, host: Host) -> bool:
        if host.state.outcome or self.stop_if_due(host):
            return False
        needs_tasks = self.needs_tasks(host, Stage.WORK)
        if needs_tasks and self.run.tasks.is_lost(host.name):
            host.fail(HostLost("turn", Reply(msg="Ansible has dropped it from the play. Its output says why.")))
            return False
        return not self._turns[host.name].after and (not needs_tasks or self.run.tasks.is_ready(host.name))

    def _start(self, step: HostStep, host: Host) -> Future[None]:
        def guarded() -> None:
            try:
                step(host)
            except StepFailed as failure:
                host.fail(failure)
            except Cancelled:
                return
            except Exception as error:
                host.fail(StepFailed("", Reply(msg=message_of(error))))

        future = in_background(guarded)
        future.add_done_callback(lambda done: self.run.tasks.news.set())
        return future

    def _await_news(self, running: dict[Host, Future[None]], on_end: HostStep | None = None) -> bool:
        """Takes the hosts whose step has ended out of `running`."""
        if has_news := self.run.tasks.news.wait(_TICK):
            self.run.tasks.news.clear()
        self.run.stop_if_cancelled()
        for host in [host for host, future in running.items() if future.done()]:
            running.pop(host).result()
            if on_end:
                self.run.tasks.release(host.name)
                on_end(host)
        for host in running:
            # Before the work, most hosts only queue for a connection.
            if host.printer.waits_for or self.run.stage >= Stage.WORK or host is next(iter(running)):
                host.printer.break_silence()
        return has_news
