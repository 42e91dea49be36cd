"""The oracle on written records: it accepts a true story, and each rule finds its own lie."""

import copy
from datetime import UTC, datetime

import pytest

from soak.evidence import Did, Event, HostFacts, Night, Run
from soak.history import DAY
from soak.oracle import Oracle, Rule
from soak.scenario import APP, NightPlan, Policy, Release, Scenario, SitePlan, seeded
from soak.summary import days_to_the_last_site


class Story:
    """App 2 comes on night 1 and goes to a. On night 2 it is proved there, and b gets it."""

    def __init__(self, nights=2):
        self.plans = [NightPlan([Release(APP, 2)]), *(NightPlan() for _ in range(nights - 1))]
        self.policy, self.nights = Policy(1, min_age_days=1), []
        self.add(a=("done", 2, [Did.INSTALL, Did.PASS]), b=("behind", 1, []))
        self.add(a=("current", 2, [Did.PASS]), b=("done", 2, [Did.INSTALL, Did.PASS]))

    def add(self, **hosts):
        number = len(self.nights) + 1
        began, report, audit, facts = number * (DAY + 60), {"hosts": [], "behind": [], "installed": []}, [], {}
        since = datetime.fromtimestamp(DAY + 60, UTC).isoformat()
        for order, (name, (outcome, version, did)) in enumerate(hosts.items()):
            events = [Event(began + order, one, *((APP, 1, 2) if one is Did.INSTALL else ())) for one in did]
            facts[name] = HostFacts({APP: version}, events, kernel="6.1")
            packages = [{"name": APP, "new": "2"}] * (Did.INSTALL in did)
            fixes = [{"name": APP, "installed": "1", "version": "2", "state": "missing", "since": since}] * (
                version < 2
            )
            report["hosts"].append({"name": name, "outcome": outcome})
            report["behind"].append({"host": name, "lacks": copy.deepcopy(fixes)})
            report["installed"].append({"host": name, "packages": packages})
            row = {"name": name, "site": name, "outcome": "behind" if fixes else "current", "answered": True}
            row |= {"fixes": fixes, "reboot_pending": False, "kernel": "6.1", "unproven": []}
            audit.append(row | {"history": [{"packages": list(packages)}]})
        self.nights.append(Night(number, began, facts, Run(0, report), Run(0, {"hosts": audit})))

    def judge(self):
        sites = tuple(SitePlan(name, (name,), (APP,)) for name in "ab")
        self.oracle = Oracle(Scenario(self.policy, sites, tuple(self.plans)))
        return [(found.night, found.rule) for night in self.nights for found in self.oracle.judge(night)]

    def report(self, night, table="hosts"):
        return self.nights[night - 1].maintain.result[table][1]

    def audit(self, night):
        return self.nights[night - 1].audit.result["hosts"][1]

    def host(self, night, name="b"):
        return self.nights[night - 1].hosts[name]


def reboot(story, *kinds):
    story.host(2).events += [Event(story.nights[1].began + 5, kind) for kind in kinds]


def fail_first(story, name):
    story.host(2, name).events.insert(0, Event(story.nights[1].began, Did.FAIL))


LIES = {
    "a failed test that was only repeated": (2, Rule.OUTCOME, lambda s: fail_first(s, "a")),
    "current while it lacks a fix": (1, Rule.OUTCOME, lambda s: s.report(1).update(outcome="current")),
    "behind on nothing": (1, Rule.OUTCOME, lambda s: s.report(1, "behind")["lacks"].clear()),
    "deferred in its window": (1, Rule.OUTCOME, lambda s: s.report(1).update(outcome="deferred")),
    "not started for no cause": (1, Rule.OUTCOME, lambda s: s.report(1).update(outcome="not_started")),
    "failed for no cause": (2, Rule.OUTCOME, lambda s: s.report(2).update(outcome="failed")),
    "done without a test": (2, Rule.OUTCOME, lambda s: s.host(2).events.pop()),
    "an install that is not listed": (2, Rule.OUTCOME, lambda s: s.report(2, "installed")["packages"].clear()),
    "an error for a good night": (2, Rule.OUTCOME, lambda s: setattr(s.nights[1].maintain, "code", 2)),
    "an answer from an offline host": (1, Rule.OUTCOME, lambda s: s.plans[0].offline.add("b")),
    "an audit without the fix": (1, Rule.AUDIT, lambda s: s.audit(1)["fixes"].clear()),
    "a fix older than its release": (1, Rule.AUDIT, lambda s: s.audit(1)["fixes"][0].update(since="1970-01-01T00:00Z")),
    "a fix younger than it is": (1, Rule.AUDIT, lambda s: s.audit(1)["fixes"][0].update(since="1970-01-03T00:00Z")),
    "another kernel": (2, Rule.AUDIT, lambda s: s.audit(2).update(kernel="5.10")),
    "an audit without the work": (2, Rule.AUDIT, lambda s: s.audit(2)["history"].clear()),
    "an audit without the host": (2, Rule.AUDIT, lambda s: s.nights[1].audit.result["hosts"].pop()),
    "an audit that writes": (2, Rule.AUDIT, lambda s: s.nights[1].changed_by_audit.append("b")),
    "a bad version": (2, Rule.CANARIES, lambda s: setattr(s.plans[0], "releases", [Release(APP, 2, 9 * DAY)])),
    "too young a version": (2, Rule.CANARIES, lambda s: setattr(s, "policy", Policy(1, min_age_days=2))),
    "no test at that age": (2, Rule.CANARIES, lambda s: s.host(2, "a").events.clear()),
    "not the named canary": (1, Rule.CANARIES, lambda s: setattr(s, "policy", Policy(("b",), min_age_days=1))),
    "work outside the window": (2, Rule.WINDOW, lambda s: s.plans[1].closed.add("b")),
    "a held package": (2, Rule.PEOPLE, lambda s: s.plans[1].held.add(("b", APP))),
    "a person's cordon lifted": (2, Rule.PEOPLE, lambda s: s.nights[1].cordoned.add("b")),
    "left cordoned": (2, Rule.CORDON, lambda s: setattr(s.host(2), "cordoned", True)),
    "two resets": (2, Rule.RESET, lambda s: reboot(s, Did.REBOOT, Did.REBOOT)),
    "a reset for nothing": (2, Rule.RESET, lambda s: reboot(s, Did.NEEDLESS_REBOOT)),
    "a reset without a drain": (2, Rule.RESET, lambda s: setattr(s.host(2), "undrained_reboots", 1)),
}


def test_a_true_story_passes():
    story = Story()
    assert story.judge() == []
    assert days_to_the_last_site(story.oracle.history) == [1]


def test_a_host_that_fails_and_then_passes_with_a_fix_is_done():
    story = Story()
    fail_first(story, "b")
    assert story.judge() == []


@pytest.mark.parametrize(("killed", "is_a_lie"), [([True], False), ([False], True), ([False, True], True)])
def test_an_audit_may_miss_a_failed_test_only_while_no_run_has_lived_to_hear_of_it(killed, is_a_lie):
    story = Story(nights=2 + len(killed))
    for is_killed in killed:
        story.add(a=("current", 2, [Did.FAIL]), b=("current", 2, []))
        story.nights[-1].maintain.killed = is_killed
    assert ((len(story.nights), Rule.AUDIT) in story.judge()) == is_a_lie


@pytest.mark.parametrize("lie", LIES)
def test_each_lie_is_found(lie):
    story, (night, rule, tell) = Story(), LIES[lie]
    tell(story)
    assert (night, rule) in story.judge()


@pytest.mark.parametrize(("closed", "broken_on"), [("", 4), ("a", 5), ("b", 5)])
def test_the_bound_counts_only_the_nights_on_which_the_site_and_its_canary_can_work(closed, broken_on):
    story = Story(nights=6)
    story.nights.pop()
    for _ in range(5):
        story.add(a=("current", 2, []), b=("behind", 1, []))
    story.plans[2].closed |= set(closed)
    assert story.judge() == [(broken_on, Rule.BOUND)]
    assert days_to_the_last_site(story.oracle.history) == [None]


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_each_usual_seed_has_every_fault_and_a_short_soak_is_its_beginning(seed):
    whole = seeded(seed, 90)
    releases = [release for _, release in whole.releases(90)]
    assert len(whole.sites) == 12 and sum(site.is_cluster for site in whole.sites) == 1
    assert {min(release.fails_after, 1) for release in releases if release.is_bad} == {0, 1}
    assert any(release.drops_older for release in releases)
    for trouble in ("offline", "closed", "held", "cordoned", "kill"):
        assert any(getattr(night, trouble) for night in whole.nights), trouble
    assert seeded(seed, 15).nights == whole.nights[:15]
