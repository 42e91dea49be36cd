import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import MaintenanceError
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.canaries import Candidate, schedule_of
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.schedule import Site, turns
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.sites import (
    name_sites,
    read_fleet,
)
from hypothesis import given
from hypothesis import strategies as st


def fleet_of(shapes):
    sites = []
    for number, shape in enumerate(shapes):
        waves = [[f"s{number}-{wave}-{place}" for place in range(size)] for wave, size in enumerate(shape)]
        sites.append(Site(f"s{number}", [host for wave in waves for host in wave], waves))
    return sites


def scheduled(sites, preset="maintain", *, work=None, held_up=(), suspects=(), last=None, **variables):
    candidates = [
        Candidate(
            site,
            frozenset((work or {}).get(site.name, "x")),
            site.name in held_up,
            site.name in suspects,
            (last or {}).get(site.name, ""),
        )
        for site in sites
    ]
    return schedule_of(candidates, read_fleet(preset, "none", variables.get))


def batches(schedule):
    found = {}
    for site in schedule.sites:
        found.setdefault(site.batch, []).append(site.name)
    return list(found.values())


@given(
    st.lists(st.lists(st.integers(1, 2), min_size=1, max_size=3), min_size=1, max_size=7),
    st.integers(0, 2),
    st.lists(st.integers(1, 3), min_size=1, max_size=2),
    st.integers(0, 2),
    st.randoms(use_true_random=False),
)
def test_every_host_gets_an_outcome_and_none_starts_out_of_turn(shapes, canaries, sizes, budget, dice):
    variables = {"maintain_canaries": canaries, "maintain_batches": sizes, "maintain_max_failures": budget}
    sites = fleet_of(shapes)
    work = {site.name: {"x", *dice.sample("abc", dice.randrange(3))} for site in sites}
    schedule = scheduled(sites, work=work, **variables)
    site_of = {host: site for site in schedule.sites for host in site.hosts}
    outcomes, started, worked = dict.fromkeys(site_of, ""), [], []
    while pending := turns(schedule, outcomes, started, worked):
        free = [host for host, turn in pending.items() if host in started or not turn.after]
        assert free, "everyone waits"
        host = dice.choice(free)
        site = site_of[host]
        failed = {site_of[name].name: site_of[name] for name, outcome in outcomes.items() if outcome == "failed"}
        troubled = {site_of[name].name for name, outcome in outcomes.items() if outcome in ("failed", "refused")}
        spent = any(other.canary for other in failed.values()) or len(failed) > budget
        is_first = set(started).isdisjoint(site.hosts)
        if host in started:
            outcomes[host] = dice.choice(["done"] * 6 + ["failed", "deferred", "refused"])
            worked += [host] if outcomes[host] in ("done", "failed") else []
        elif pending[host].outcome == "not_started":
            assert site.name in troubled or (failed and is_first)
            outcomes[host] = "not_started"
        elif pending[host].outcome:
            assert canaries and is_first and {"deferred", "refused"} & set(outcomes.values())
            outcomes[host] = pending[host].outcome
        else:
            earlier = [name for name, other in site_of.items() if other.batch < site.batch]
            earlier += [name for wave in site.waves[: int(host.split("-")[1])] for name in wave]
            assert all(outcomes[name] for name in earlier) and site.name not in troubled
            assert not (is_first and spent)
            if is_first and canaries and not site.canary:
                passed = [s for s in schedule.sites if all(outcomes[name] == "done" for name in s.hosts)]
                untried = work[site.name].difference(*(work[s.name] for s in passed))
                going = {site_of[name].name for name in started if not outcomes[name]}
                assert not any(untried & work[name] for name in going), "untried work is at two sites"
            started.append(host)
    assert all(outcomes.values())


def test_each_playbook_has_its_own_defaults():
    sites = fleet_of([[1]] * 20)
    plain, upgrade = scheduled(sites), scheduled(sites, "upgrade")
    assert (list(map(len, batches(plain))), plain.budget) == ([1, 2, 17], 0)
    assert (list(map(len, batches(upgrade))), upgrade.budget) == ([1, 5, 14], 0)


def test_a_canary_is_named_by_its_site_or_by_a_host():
    schedule = scheduled(fleet_of([[1, 1]] * 3), maintain_canaries="s2-1-0, s1")
    assert [(site.name, site.canary) for site in schedule.sites] == [("s2", True), ("s1", True), ("s0", False)]


def test_work_that_the_canary_does_not_get_is_tried_at_one_other_site():
    schedule = scheduled(fleet_of([[1]] * 5), work={"s0": "xa", "s1": "xb", "s2": "xb"}, maintain_batches="100%")
    assert batches(schedule) == [["s0"], ["s1"], ["s2", "s3", "s4"]]


def test_a_site_with_unproven_work_goes_first_and_one_that_cannot_work_goes_last():
    schedule = scheduled(fleet_of([[1]] * 4), held_up=["s0"], suspects=["s3"], maintain_batches="100%")
    assert batches(schedule) == [["s3"], ["s1", "s2"], ["s0"]]


def test_sites_with_unproven_work_do_not_all_get_a_new_update_at_once():
    schedule = scheduled(fleet_of([[1]] * 3), suspects=["s0", "s1", "s2"])
    assert batches(schedule) == [["s0"], ["s1", "s2"]]


@pytest.mark.parametrize(("other", "outcome"), [("not_started", "not_started"), ("done", "")])
def test_a_canary_that_fails_again_stops_the_rollout_whatever_the_budget(other, outcome):
    last = {"s0": other, "s1": "failed", "s2": "not_started"}
    schedule = scheduled(fleet_of([[1]] * 3), suspects=["s1"], last=last, maintain_max_failures=1)
    found = turns(schedule, {"s0-0-0": "", "s1-0-0": "failed", "s2-0-0": ""}, ["s1-0-0"], ["s1-0-0"])
    assert found["s0-0-0"].outcome == outcome


def test_a_canary_that_is_refused_in_its_turn_gives_way_to_one_other_site():
    schedule = scheduled(fleet_of([[1]] * 3), maintain_batches="100%")
    found = turns(schedule, {"s0-0-0": "refused", "s1-0-0": "", "s2-0-0": ""}, ["s0-0-0"], [])
    assert [(turn.outcome, list(turn.after)) for turn in found.values()] == [("", []), ("", ["s1"])]


@given(st.integers(1, 200), st.integers(0, 5), st.lists(st.integers(1, 30), min_size=1, max_size=4))
def test_every_site_gets_one_turn_in_batches_of_the_sizes_asked(count, canaries, sizes):
    planned = batches(scheduled(fleet_of([[1]] * count), maintain_canaries=canaries, maintain_batches=sizes))
    asked = ([canaries] if canaries else []) + sizes + sizes[-1:] * count
    assert [site for batch in planned for site in batch] == [f"s{number}" for number in range(count)]
    assert list(map(len, planned[:-1])) == asked[: len(planned) - 1]
    assert 0 < len(planned[-1]) <= asked[len(planned) - 1]


def test_a_mistyped_canary_is_refused_with_the_nearest_names():
    with pytest.raises(MaintenanceError, match="nearest names are: s1"):
        scheduled(fleet_of([[1]] * 2), maintain_canaries="s11")


@pytest.mark.parametrize(
    "variables", [{"maintain_batches": "0"}, *({"maintain_max_failures": value} for value in ("some", "-1", "101%"))]
)
def test_a_bad_amount_is_refused_by_its_variables_name(variables):
    with pytest.raises(MaintenanceError, match=next(iter(variables))):
        read_fleet("maintain", "none", variables.get)


def test_sites_get_names_that_people_know():
    hosts = {1: ["a", "b"], 2: ["c", "d"], 3: ["e"], 4: ["f"], 5: ["g"]}
    given = {1: "", 2: "", 3: "", 4: "default", 5: "default"}
    groups = {"maintenance_in_service": ["a", "b"], "role_worker": ["c", "d"], "edge": list("abcde")}
    names = name_sites(hosts, given, groups | {"north": ["a", "b", "not-in-this-run"]})
    assert list(names.values()) == ["north", "site of c", "e", "default (f)", "default (g)"]
