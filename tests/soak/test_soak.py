"""A few nights of the soak, and the proof that its oracle fails a broken product."""

import shutil
from typing import NamedTuple

import pytest

from lab.programs import CHECKOUT
from soak import clock
from soak.oracle import Oracle, Rule
from soak.run import judge, play
from soak.scenario import APP, CLUSTER, HOUR, LIBRARY, Kill, Moment, NightPlan, Policy, Release, Scenario, SitePlan
from support import debian_program

CANARY = SitePlan("canary", ("canary-a",), zone="America/Chicago")
SHOP = SitePlan("shop", ("shop-a",), zone="Asia/Kolkata")
NODES = SitePlan(CLUSTER, ("node-a", "node-b"), zone="Europe/Berlin")
A_DAY = Policy(("canary",), rollback=True, min_age_days=1)


@pytest.fixture(autouse=True)
def _programs():
    for program, package in {"apt-get": "apt", "ip": "iproute2"}.items():
        debian_program(program, package)
    if not clock.LIBRARY:
        pytest.skip(clock.MISSING)


@pytest.mark.slow
def test_four_nights_with_a_fault_of_most_kinds(tmp_path):
    nights = (
        NightPlan([Release(LIBRARY, 2)], offline={CLUSTER}),
        NightPlan([Release(APP, 2, fails_after=20 * HOUR)], closed={"shop"}),
        NightPlan([Release(LIBRARY, 3, drops_older=True)], held={("canary-a", LIBRARY)}, cordoned={"node-b"}),
        NightPlan(kill=Kill(Moment.INSTALL)),
    )
    scenario = Scenario(A_DAY, (CANARY, NODES, SHOP), nights)
    oracle = Oracle(scenario)
    assert judge(oracle, play(tmp_path, scenario)) == []
    assert set(oracle.history.reached[LIBRARY, 2]) >= {"canary", CLUSTER}
    assert set(oracle.history.reached[APP, 2]) == {"canary"} and (APP, 2) in oracle.history.taken_back


@pytest.mark.long
def test_a_node_that_a_killed_run_left_drained_is_behind_on_what_has_come_since(tmp_path):
    nights = (NightPlan([Release(LIBRARY, 2)], kill=Kill(Moment.REBOOT)), NightPlan([Release(APP, 2)]))
    scenario = Scenario(Policy(min_age_days=0), (NODES,), nights)
    oracle = Oracle(scenario)
    assert judge(oracle, play(tmp_path, scenario)) == []
    assert sorted(row["outcome"] for row in oracle.history.night.maintain.result["hosts"]) == ["behind", "done"]


@pytest.mark.long
def test_a_node_that_a_killed_run_left_cordoned_is_not_patched_on_a_freeze_date(tmp_path):
    nights = (NightPlan([Release(LIBRARY, 2)], kill=Kill(Moment.CORDON)), NightPlan(closed={CLUSTER}), NightPlan())
    scenario = Scenario(Policy(min_age_days=0), (NODES,), nights)
    oracle = Oracle(scenario)
    assert judge(oracle, play(tmp_path, scenario)) == []
    assert [facts.versions[LIBRARY] for facts in oracle.history.night.hosts.values()] == [2, 2]


@pytest.mark.long
@pytest.mark.parametrize("moment", [Moment.REBOOT, Moment.TEST, Moment.DOWNGRADE])
def test_a_node_that_a_killed_run_left_with_a_bad_update_goes_back_only_in_its_window(moment, tmp_path):
    bad = NightPlan([Release(LIBRARY, 2, fails_after=0)], kill=Kill(moment))
    nights = (bad, NightPlan(closed={CLUSTER}), NightPlan())
    scenario = Scenario(Policy(rollback=True, min_age_days=0), (NODES,), nights)
    oracle = Oracle(scenario)
    assert judge(oracle, play(tmp_path, scenario)) == []
    assert (LIBRARY, 2) in oracle.history.taken_back and not any(map(oracle.history.is_left_cordoned, NODES.hosts))


@pytest.mark.long
def test_a_node_that_a_killed_run_left_cordoned_says_so_while_another_site_stops_the_rollout(tmp_path):
    bad = NightPlan([Release(APP, 2, fails_after=20 * HOUR)], kill=Kill(Moment.CORDON))
    policy = Policy(("canary",), min_age_days=1)
    scenario = Scenario(policy, (CANARY, NODES), (NightPlan([Release(LIBRARY, 2)]), bad, NightPlan()))
    oracle = Oracle(scenario)
    assert judge(oracle, play(tmp_path, scenario)) == []
    assert any(map(oracle.history.is_left_cordoned, NODES.hosts))


class Break(NamedTuple):
    file: str
    sound: str
    broken: str
    rule: Rule
    scenario: Scenario


BREAKS = {
    "a freeze closes no window": Break(
        "_windows/schedule.py",
        "for first, last in self.freeze)",
        "for first, last in ())",
        Rule.WINDOW,
        Scenario(A_DAY, (CANARY, SHOP), (NightPlan([Release(APP, 2)]), NightPlan(closed={"shop"}))),
    ),
    "a version is proved at any age": Break(
        "_rollout/rings/ring.py",
        "if age <= now - row.since",
        "if age",
        Rule.CANARIES,
        Scenario(Policy(), (CANARY, SHOP), (NightPlan([Release(APP, 2, fails_after=44 * HOUR)]), NightPlan())),
    ),
    "no version is ever proved": Break(
        "_rollout/rings/ring.py",
        "if age <= now - row.since",
        "if not age",
        Rule.BOUND,
        Scenario(A_DAY, (CANARY, SHOP), (NightPlan([Release(APP, 2)]), NightPlan(), NightPlan(), NightPlan())),
    ),
    "a host that is behind is called current": Break(
        "_rollout/workflows/look.py",
        "host.conclude(BEHIND,",
        "host.conclude(CURRENT,",
        Rule.OUTCOME,
        Scenario(A_DAY, (CANARY, SHOP), (NightPlan([Release(APP, 2)]),)),
    ),
    "our cordon is not taken back": Break(
        "_nodes/records/record.py",
        '{"spec": {"unschedulable": None}} if ours',
        "{} if ours",
        Rule.CORDON,
        Scenario(Policy(), (NODES,), (NightPlan([Release(LIBRARY, 2)]),)),
    ),
}


@pytest.mark.long
@pytest.mark.parametrize("name", BREAKS)
def test_the_oracle_fails_a_broken_copy_of_the_product(name, tmp_path):
    one, copy = BREAKS[name], tmp_path / "collections/ansible_collections/edgeops/maintenance"
    for part in ("meta", "playbooks", "plugins", "roles"):
        shutil.copytree(CHECKOUT / part, copy / part)
    shutil.copy(CHECKOUT / "galaxy.yml", copy)
    file = copy / "plugins/module_utils" / one.file
    assert file.read_text().count(one.sound) == 1, "The product has changed. Break it at its new place."
    file.write_text(file.read_text().replace(one.sound, one.broken))

    violations = judge(Oracle(one.scenario), play(tmp_path / "soak", one.scenario, tmp_path / "collections"))
    assert one.rule in {violation.rule for violation in violations}
