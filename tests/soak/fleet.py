"""Plays a scenario: the day's events, then the real playbooks, then a look at every host."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from lab.playbooks import Ansible
from lab.processes import until
from lab.site import Site

from .clock import Clock
from .evidence import Did, HostFacts, Night, Run
from .machines import TEST, Cluster, Machine, Mirror
from .scenario import CLUSTER, Kill, Moment, Scenario, SitePlan

_LONGEST_RUN = 900
_BEFORE_AND_AFTER = timedelta(hours=2)
_EVENTS = {Moment.INSTALL: {Did.INSTALL}, Moment.REBOOT: {Did.REBOOT}, Moment.TEST: {Did.PASS, Did.FAIL}}
_NOTHING_NEW = {"events": [], "requests": [], "undrained_reboots": 0}
_HEALTH = {"api_version": "apps/v1", "kind": "Deployment", "name": "web", "condition": "Available"}


class Fleet:
    """`collections` is a path with another copy of the product."""

    def __init__(self, folder: Path, scenario: Scenario, collections: Path | None = None) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._scenario = folder, scenario
        self._clock = Clock(folder)
        # Always ahead of the real time, in which the mirror's Release files are dated.
        self._eve = datetime.now(UTC).replace(hour=2, minute=0, second=0, microsecond=0) + timedelta(days=1)
        self._ansible = Ansible(folder / "ansible")
        if collections:
            self._ansible.env["ANSIBLE_COLLECTIONS_PATH"] = str(collections)
        self._machines: dict[str, Machine] = {}
        self._cluster: Cluster | None = None
        self._kills: list[Kill] = []
        self._banned: set[tuple[str, int]] = set()
        self._recover = False
        self._running = contextlib.ExitStack()

    def __enter__(self) -> Fleet:
        sites = self._scenario.sites
        self._mirror = Mirror(self._folder / "mirror", {package for site in sites for package in site.packages})
        with contextlib.ExitStack() as running:
            running.callback(self._kill_all)
            for site in sites:
                for name in site.hosts:
                    machine = running.enter_context(
                        Machine(self._folder / "hosts" / name, self._clock, site.is_cluster)
                    )
                    machine.install(self._mirror, site.packages)
                    self._machines[name] = machine
                if site.is_cluster:
                    lab = running.enter_context(Site(self._folder / CLUSTER))
                    self._cluster = Cluster(lab, {name: self._machines[name] for name in site.hosts})
                    running.callback(self._cluster.stop)
            self._write_inventory()
            self._running = running.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._running.close()

    def night(self, number: int) -> Night:
        cordoned = self._live_the_day(number)
        # A timer is a little late, and by another amount each night.
        began = self._eve + timedelta(days=number, seconds=number * 211 % 600)
        self._clock.set(began)
        maintain = self._play(number, "maintain", "report.json", self._kills[0] if self._kills else None)
        if maintain.killed:
            self._kills.pop(0)
        hosts = self._facts()
        audit = self._play(number, "audit", "audit.json")
        changed = [name for name, facts in self._facts().items() if facts != replace(hosts[name], **_NOTHING_NEW)]
        night = Night(number, began.timestamp(), hosts, maintain, audit, changed, set(self._banned), cordoned)
        self._answer_as_the_operator(night)
        return night

    def _live_the_day(self, number: int) -> set[str]:
        """It returns the nodes that people have cordoned."""
        plan = self._scenario.nights[number - 1]
        self._kills += [plan.kill] if plan.kill else []
        for release in plan.releases:
            self._mirror.publish(release)
        for name, machine in self._machines.items():
            if plan.releases:
                machine.follow(self._mirror)
            machine.set_offline(self._scenario.site_of(name).name in plan.offline)
            machine.hold({package for host, package in plan.held if host == name})
        if not self._cluster:
            return set()
        self._cluster.set_offline(CLUSTER in plan.offline)
        return self._cluster.cordon(plan.cordoned)

    def _answer_as_the_operator(self, night: Night) -> None:
        """The two things that the manual asks of a person: to confirm a reset, and to name the bad one of a batch."""
        if not night.maintain.killed:
            rows = (night.maintain.result or {}).get("hosts", ())
            self._recover = any("maintain_recover" in row.get("message", "") for row in rows)
        bad = {(new.package, new.version) for _, new in self._scenario.releases(night.number) if new.is_bad}
        for facts in night.hosts.values():
            gone = {(event.package, event.old) for event in facts.events if event.new < event.old}
            if gone - bad:
                self._banned |= gone & bad

    def _write_inventory(self) -> None:
        policy = self._scenario.policy
        # By default, Ansible spends a quarter of a core on looking for results.
        (self._ansible.folder / "ansible.cfg").write_text("[defaults]\ninternal_poll_interval = 0.01\n")
        test = self._ansible.folder / "test.yml"
        test.write_text(json.dumps([{"name": "Test the host", "ansible.builtin.raw": TEST}]))
        shared = {
            "maintain_packages": "security",
            "maintain_action": "reboot_if_needed",
            "maintain_canaries": policy.canaries,
            "maintain_rollback": policy.rollback,
            "maintain_test_tasks": str(test),
        }
        if policy.min_age_days:
            shared["maintain_packages_min_age"] = f"{policy.min_age_days}d"
        groups = {
            site.name: {"hosts": {name: self._machines[name].variables for name in site.hosts}, "vars": self._own(site)}
            for site in self._scenario.sites
        }
        self._ansible.inventory.write_text(json.dumps({"all": {"vars": shared, "children": groups}}, indent=1))

    def _own(self, site: SitePlan) -> dict[str, Any]:
        """Its window is four hours around the timer, in its local time. A closed night is a freeze."""
        zone = ZoneInfo(site.zone)
        opens = (self._eve - _BEFORE_AND_AFTER).astimezone(zone)
        closed = [number for number, night in enumerate(self._scenario.nights, 1) if site.name in night.closed]
        window = {
            "name": "nightly",
            "start": f"{opens:%H:%M}",
            "end": f"{opens + 2 * _BEFORE_AND_AFTER:%H:%M}",
            "timezone": site.zone,
            "repeat": "FREQ=DAILY",
            "freeze": [f"{opens + timedelta(days=number):%F}" for number in closed],
        }
        own: dict[str, Any] = {"maintain_site": site.name, "maintain_window": window}
        if site.is_cluster and self._cluster:
            own |= {"maintain_kubeconfig": str(self._cluster.kubeconfig), "maintain_health": [_HEALTH]}
        return own

    def _play(self, number: int, playbook: str, result: str, kill: Kill | None = None) -> Run:
        variables: dict[str, Any] = {"maintain_recover": True} if self._recover and playbook == "maintain" else {}
        if self._banned:
            variables["maintain_packages_exclude"] = [f"{name}={version}" for name, version in sorted(self._banned)]
        began, before, killed = time.monotonic(), self._results(result), False
        with (self._folder / f"night-{number:02}-{playbook}.log").open("w") as log:
            process = subprocess.Popen(
                self._ansible.command(f"edgeops.maintenance.{playbook}", **variables),
                cwd=self._ansible.folder,
                env=self._ansible.env | self._clock.for_python,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        if kill:
            until(lambda: process.poll() is not None or self._has_come(kill), "the run", _LONGEST_RUN)
            if killed := process.poll() is None:
                process.kill()
                if kill.with_coordinator:
                    self._kill_all()
        code = process.wait(_LONGEST_RUN)
        until(self._is_idle, "the end of all that the run has started", _LONGEST_RUN)
        written = [file for file, stamp in self._results(result).items() if before.get(file) != stamp]
        said = json.loads(max(written, key=lambda file: file.stat().st_mtime).read_text()) if written else None
        return Run(code, said, time.monotonic() - began, killed)

    def _results(self, name: str) -> dict[Path, int]:
        return {file: file.stat().st_mtime_ns for file in self._ansible.folder.glob(f"maintenance-reports/*/{name}")}

    def _has_come(self, kill: Kill) -> bool:
        if kill.moment is Moment.CORDON:
            return bool(self._cluster) and any(what == "cordon" for _, what in self._cluster.requests())
        if kill.moment is Moment.DOWNGRADE:
            return any(e.new < e.old for machine in self._machines.values() for e in machine.events())
        having = (any(e.did in _EVENTS[kill.moment] for e in machine.events()) for machine in self._machines.values())
        return sum(having) > kill.after

    def _is_idle(self) -> bool:
        parts = [*self._machines.values(), *([self._cluster] if self._cluster else [])]
        return not self._processes() and all(part.is_idle for part in parts)

    def _processes(self) -> list[int]:
        """Those of this fleet's playbooks, with their coordinators. No other process has their HOME."""
        mark, found = f"\0HOME={self._ansible.folder}\0".encode(), []
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):
                if mark in b"\0" + Path(f"/proc/{pid}/environ").read_bytes():
                    found.append(int(pid))
        return found

    def _kill_all(self) -> None:
        while pids := self._processes():
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def _facts(self) -> dict[str, HostFacts]:
        hosts = {name: machine.facts() for name, machine in self._machines.items()}
        if self._cluster:
            self._cluster.add_facts(hosts)
        return hosts
