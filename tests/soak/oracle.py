"""Judges each night by the hosts' and the API server's own records. Its rules are the manual's promises."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple

from .evidence import Did, Night
from .history import History, Version
from .scenario import HOUR, Scenario

_FAILURES = ("failed", "rolled_back")
_ERRORS = (*_FAILURES, "unreachable", "unfinished", "refused")
_WELL = ("current", "done", "behind")
# An audit works out a time from an age in whole seconds, and the answer takes time to arrive.
_ROUNDING = 60


class Rule(StrEnum):
    OUTCOME = "outcome"
    AUDIT = "audit"
    CANARIES = "canaries"
    WINDOW = "window"
    PEOPLE = "people"
    CORDON = "cordon"
    RESET = "reset"
    BOUND = "bound"


class Violation(NamedTuple):
    night: int
    rule: Rule
    text: str

    def __str__(self) -> str:
        return f"night {self.night}, {self.rule}: {self.text}"


class Oracle:
    def __init__(self, scenario: Scenario) -> None:
        self.history = History(scenario)
        self._policy = scenario.policy
        # For each host and each good fix that it lacks, the nights that count against the bound.
        self._waited: Counter[tuple[str, Version]] = Counter()
        self.longest_wait = 0

    def judge(self, night: Night) -> list[Violation]:
        self.history.add(night)
        found = [(Rule.OUTCOME, text) for text in self._exit_code()]
        found += [(Rule.AUDIT, text) for text in self._whole_audit()]
        found += [(Rule.CANARIES, text) for text in self._canaries()]
        rules = {
            Rule.OUTCOME: self._outcome,
            Rule.AUDIT: self._audit,
            Rule.WINDOW: self._window,
            Rule.PEOPLE: self._people,
            Rule.CORDON: self._cordon,
            Rule.RESET: self._reset,
            Rule.BOUND: self._bound,
        }
        for rule, check in rules.items():
            found += [(rule, f"{host} {text}") for host in night.hosts for text in check(host)]
        return [Violation(night.number, *one) for one in found]

    def _row(self, host: str, table: str = "hosts") -> dict[str, Any]:
        return _row_of(self.history.night, host, table)

    def _said(self, host: str) -> str:
        return self._row(host).get("outcome", "")

    def _exit_code(self) -> Iterator[str]:
        night = self.history.night
        outcomes = sorted(set(map(self._said, night.hosts)))
        if not night.maintain.killed and bool(night.maintain.code) != any(one in _ERRORS for one in outcomes):
            yield f"the exit code is {night.maintain.code}, with the outcomes {outcomes}"

    def _outcome(self, host: str) -> Iterator[str]:
        """A killed run may leave a host unfinished or unreported. What it does say must still be true."""
        history, said = self.history, self._said(host)
        if history.night.maintain.killed and (said not in _WELL or "progress" in self._row(host)):
            return
        facts, lacks = history.facts(host), history.lacks(host)
        worked = history.did(host, Did.INSTALL, Did.REBOOT, Did.NEEDLESS_REBOOT)
        is_wanting = bool(lacks or facts.needs_reboot)
        named = {row["name"]: row["version"] for row in self._row(host, "behind").get("lacks", ())}
        true = {name: str(version) for name, version in lacks.items()} | ({"reboot": ""} if facts.needs_reboot else {})
        has_gone_back = history.hosts[host].went_back and bool(worked or self._was_cut_short(host))
        is_true = {
            "current": not is_wanting and not worked,
            "done": not is_wanting and bool(facts.events),
            "behind": is_wanting and named == true,
            "deferred": is_wanting and not worked and self._may_be_deferred(host),
            "not_started": not worked and any(self._said(other) in _ERRORS for other in history.hosts),
            "refused": not worked and (history.has_peoples_cordon(host) or self._site_is_in_trouble(host)),
            "unreachable": history.is_offline(host),
            "failed": self._has_cause_to_fail(host),
            "rolled_back": has_gone_back and not history.is_unproven(host),
        }.get(said, False)
        if said in _WELL and (history.is_offline(host) or history.is_unproven(host) or 0 in facts.versions.values()):
            is_true = False
        # A canary whose version has failed may get its fix in the same run.
        turns = [event for event in facts.events if event.did is Did.FAIL or event.new > event.old]
        if turns and turns[-1].did is Did.FAIL and said not in _FAILURES:
            is_true = False
        if not is_true:
            yield f"is {said or 'not in the report'}{f' on {named}' if named else ''}, but {self._describe(host)}"
        if said in _WELL:
            listed = {row["name"]: row["new"] for row in self._row(host, "installed").get("packages", ())}
            installed = {event.package: str(event.new) for event in history.did(host, Did.INSTALL)}
            has = {(name, str(version)) for name, version in facts.versions.items()}
            if not set(installed.items()) <= set(listed.items()) <= has:
                yield f"has installed {listed} by the report, but {self._describe(host)}"

    def _may_be_deferred(self, host: str) -> bool:
        """For its own window, or for a site that should go first and cannot."""
        history = self.history
        first = {site for sites in history.on_trial.values() for site in sites} | self._named_canaries()
        first |= {history.site(other) for other in history.hosts if self._said(other) in ("failed", "refused")}
        return history.is_closed(host) or any(self._cannot_work(site) for site in first)

    def _has_cause_to_fail(self, host: str) -> bool:
        history = self.history
        if history.hosts[host].is_failing or history.did(host, Did.FAIL):
            return True
        is_half_done = history.is_unproven(host) or history.is_left_cordoned(host) or history.facts(host).needs_reboot
        if history.has_peoples_cordon(host) or self._asks_to_confirm_a_reset(host):
            return True
        elsewhere = (other for other in history.hosts if history.site(other) != history.site(host))
        if history.is_left_cordoned(host) and any(self._said(other) in _FAILURES for other in elsewhere):
            return True
        return (is_half_done or self._was_cut_short(host)) and (history.is_offline(host) or history.is_closed(host))

    def _was_cut_short(self, host: str) -> bool:
        """A run was killed, perhaps between its record of work and the work, and none has seen to the host since."""
        for night in reversed(self.history.nights[:-1]):
            if night.maintain.killed or _row_of(night, host).get("outcome") in (*_WELL, "rolled_back"):
                return night.maintain.killed
        return False

    def _asks_to_confirm_a_reset(self, host: str) -> bool:
        """The manual's limit for a run that is killed between the record of a reset and the reset."""
        return self._was_cut_short(host) and "maintain_recover" in self._row(host).get("message", "")

    def _site_is_in_trouble(self, host: str) -> bool:
        return any(self._said(peer) in _FAILURES for peer in self.history.scenario.site_of(host).hosts)

    def _describe(self, host: str) -> str:
        history, facts = self.history, self.history.facts(host)
        signs = {
            "is offline": history.is_offline(host),
            "is outside its window": history.is_closed(host),
            "needs a reboot": facts.needs_reboot,
            "fails its tests": history.hosts[host].is_failing,
            "has untested work": history.hosts[host].is_untested,
        }
        did = [f"{e.did} {e.package} {e.new}" if e.package else str(e.did) for e in facts.events]
        said = [f"has {facts.versions}", f"lacks {history.lacks(host)}", f"did {did}"]
        return "it " + ", ".join(said + [sign for sign, holds in signs.items() if holds])

    def _whole_audit(self) -> Iterator[str]:
        night = self.history.night
        if night.changed_by_audit:
            yield f"the audit has changed {night.changed_by_audit}"
        rows = (night.audit.result or {}).get("hosts", ())
        if (listed := sorted(row["name"] for row in rows)) != sorted(night.hosts):
            yield f"the audit lists {listed}"
        outcomes = sorted({row["outcome"] for row in rows})
        if bool(night.audit.code) != any(one not in _WELL for one in outcomes):
            yield f"the audit's exit code is {night.audit.code}, with the outcomes {outcomes}"

    def _audit(self, host: str) -> Iterator[str]:
        history, audit = self.history, self.history.night.audit
        rows = (audit.result or {}).get("hosts", ())
        if not (row := next((row for row in rows if row["name"] == host), None)):
            return
        facts, offline = history.facts(host), history.is_offline(host)
        lacks = {name: (str(facts.versions[name]), str(new)) for name, new in history.lacks(host).items()}
        fixes = [fix for fix in row["fixes"] or () if fix["state"] != "needs_reboot"]
        shown = {"site": row["site"], "answered": row["answered"]}
        true: dict[str, object] = {"site": history.site(host), "answered": not offline}
        if not offline:
            shown |= {"fixes": {fix["name"]: (fix["installed"], fix["version"]) for fix in fixes}}
            shown |= {"reboot": row["reboot_pending"], "kernel": row["kernel"]}
            true |= {"fixes": lacks, "reboot": facts.needs_reboot, "kernel": facts.kernel}
        for key in (key for key in true if shown[key] != true[key]):
            yield f"has {key} {shown[key]} in the audit, and in truth {true[key]}"
        if row["outcome"] not in self._audit_outcomes(host):
            yield f"is {row['outcome']} in the audit, but {self._describe(host)}"
        for fix in fixes if shown == true and not offline else ():
            earliest = history.published[fix["name"], int(fix["installed"]) + 1].began - _ROUNDING
            latest = history.hosts[host].lacking_since[fix["name"], int(fix["version"])] + HOUR
            if not earliest <= _seconds(fix["since"]) <= latest:
                yield f"has lacked {fix['name']} since {fix['since']} by the audit, which the mirror's dates rule out"
        if not history.night.maintain.killed:
            works = [*row["history"], *row["unproven"]]
            told = {(package["name"], package["new"]) for work in works for package in work["packages"]}
            for event in history.did(host, Did.INSTALL):
                if event.new > event.old and (event.package, str(event.new)) not in told:
                    yield f"has installed {event.package} {event.new}, which the audit does not tell"

    def _audit_outcomes(self, host: str) -> set[str]:
        history = self.history
        if history.is_offline(host):
            return {"unreachable"}
        well = "behind" if history.lacks(host) or history.facts(host).needs_reboot else "current"
        if history.night.maintain.killed or (self._was_cut_short(host) and self._said(host) not in _WELL):
            # Work is recorded before it begins, but a canary's repeated test only by its result.
            has_no_record = history.hosts[host].fails_unheard and not history.hosts[host].is_untested
            return {"failed", "uncertain"} | ({well} if has_no_record or not history.is_unproven(host) else set())
        if history.hosts[host].is_failing:
            return {"failed"}
        if history.is_unproven(host):
            return {"failed", "uncertain"}
        return {well, "failed", "uncertain"} if self._said(host) == "failed" else {well}

    def _named_canaries(self) -> set[str]:
        return set() if isinstance(self._policy.canaries, int) else set(self._policy.canaries)

    def _canaries_for(self, package: str) -> set[str]:
        """The named ones that have it."""
        return self._named_canaries() & {site.name for site in self.history.scenario.sites if package in site.packages}

    def _canaries(self) -> Iterator[str]:
        """A bad version never, and a good one only when a host has passed its tests with it at the age of min_age."""
        history = self.history
        for version, sites in history.reached.items():
            if max(sites.values()) < history.night.began:
                continue
            is_bad = version in history.bad
            proved = float("inf") if is_bad else history.proved.get(version, float("inf"))
            early = {site for site, time in sites.items() if time < proved}
            named = self._canaries_for(version[0])
            if len(early) > self._policy.most_canaries or (named and early - named):
                yield f"the {'bad' if is_bad else 'unproved'} {version[0]} {version[1]} has reached {sorted(early)}"

    def _window(self, host: str) -> Iterator[str]:
        history = self.history
        work = [str(event.did) for event in history.did(host, Did.INSTALL, Did.REBOOT, Did.NEEDLESS_REBOOT)]
        work += [request for request in history.facts(host).requests if request in ("cordon", "evict")]
        if work and history.is_closed(host):
            yield f"had work outside its window: {work}"

    def _people(self, host: str) -> Iterator[str]:
        history = self.history
        for event in history.did(host, Did.INSTALL):
            if (host, event.package) in history.plan.held:
                yield f"got {event.package} {event.new}, which is held there"
            if (event.package, event.new) in history.night.banned:
                yield f"got {event.package} {event.new}, which is banned"
        if host in history.night.cordoned and not history.facts(host).cordoned:
            yield "has lost the cordon that a person gave it"

    def _cordon(self, host: str) -> Iterator[str]:
        history = self.history
        # While its cluster does not answer, no run can know of the cordon.
        is_told = self._said(host) == "failed" or (history.is_offline(host) and self._said(host) == "unreachable")
        if history.is_left_cordoned(host) and not is_told and not history.night.maintain.killed:
            yield f"is left cordoned, and is {self._said(host)}"

    def _reset(self, host: str) -> Iterator[str]:
        history = self.history
        reboots = history.did(host, Did.REBOOT, Did.NEEDLESS_REBOOT)
        is_told = self._said(host) in _FAILURES or (history.night.maintain.killed and history.hosts[host].went_back)
        if len(reboots) > 1 and not is_told:
            yield f"was reset {len(reboots)} times, and is {self._said(host)}"
        elif history.did(host, Did.NEEDLESS_REBOOT) and not is_told:
            yield f"was reset with nothing new since its last reset, and is {self._said(host)}"
        if history.facts(host).undrained_reboots:
            yield "was reset while it was not drained"

    def _bound(self, host: str) -> Iterator[str]:
        history = self.history
        for package, has in history.facts(host).versions.items():
            fixes = [fix for fix in history.published if fix[0] == package and fix not in history.bad]
            for fix in fixes:
                if package in history.failed_tonight:
                    self._waited[host, fix] = 0
                elif has < fix[1] and self._counts(host, package):
                    self._waited[host, fix] += 1
                    self.longest_wait = max(self.longest_wait, self._waited[host, fix])
                    if self._waited[host, fix] == self._policy.bound:
                        yield f"still lacks {package} {fix[1]} after {self._policy.bound} nights that count"

    def _counts(self, host: str, package: str) -> bool:
        history = self.history
        newest = package, history.newest[package]
        # The operator's ban of the bad one frees those that went back with it.
        is_freed = newest not in history.bad and bool(history.night.banned)
        is_stopped = any(self._said(other) in _FAILURES and self._has_cause_to_fail(other) for other in history.hosts)
        if history.night.maintain.killed or is_stopped or (newest in history.taken_back and not is_freed):
            return False
        sites = {history.site(host)} | history.on_trial[package] | self._canaries_for(package)
        return not any(self._cannot_work(site, package) for site in sites)

    def _cannot_work(self, site: str, package: str = "") -> bool:
        history = self.history
        hosts = next(one.hosts for one in history.scenario.sites if one.name == site)
        is_held = any(host in hosts and package in ("", held) for host, held in history.plan.held)
        return site in history.plan.offline | history.plan.closed or is_held or history.has_peoples_cordon(hosts[0])


def _row_of(night: Night, host: str, table: str = "hosts") -> dict[str, Any]:
    rows = (night.maintain.result or {}).get(table, ())
    return next((row for row in rows if row.get("name", row.get("host")) == host), {})


def _seconds(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()
