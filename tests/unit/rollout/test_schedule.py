import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import MaintenanceError
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.schedule import Site, turns
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.sites import (
    name_sites,
    read_fleet,
    schedule_of,
)
from hypothesis import given
from hypothesis import strategies as st


def fleet_of(shapes):
    sites = []
    for number, shape in enumerate(shapes):
        waves = [[f"s{number}-{wave}-{place}" for place in range(size)] for wave, size in enumerate(shape)]
        sites.append(Site(f"s{number}", [host for wave in waves for host in wave], waves))
    return sites


def scheduled(sites, preset="maintain", **variables):
    return schedule_of(sites, read_fleet(preset, "none", variables.get))


@given(
    st.lists(st.lists(st.integers(1, 2), min_size=1, max_size=3), min_size=1, max_size=7),
    st.integers(0, 2),
    st.lists(st.integers(1, 3), min_size=1, max_size=2),
    st.none() | st.integers(0, 2),
    st.randoms(use_true_random=False),
)
def test_every_host_gets_an_outcome_and_none_starts_out_of_turn(shapes, canaries, batches, budget, dice):
    variables = {"maintain_canaries": canaries, "maintain_batches": batches, "maintain_max_failures": budget}
    schedule = scheduled(fleet_of(shapes), **variables)
    site_of = {host: site for site in schedule.sites for host in site.hosts}
    outcomes, started = dict.fromkeys(site_of, ""), []
    while pending := turns(schedule, outcomes, started):
        free = [host for host, turn in pending.items() if host in started or not turn.after]
        assert free, "everyone waits"
        host = dice.choice(free)
        site = site_of[host]
        failed = {site_of[name].name: site_of[name] for name, outcome in outcomes.items() if outcome == "failed"}
        canary_deferred = any(site_of[name].canary for name, outcome in outcomes.items() if outcome == "deferred")
        spent = any(other.canary for other in failed.values()) or (budget is not None and len(failed) > budget)
        if host in started:
            outcomes[host] = dice.choice(["done"] * 6 + ["failed", "deferred"])
        elif pending[host].outcome:
            assert site.name in failed or ((spent or canary_deferred) and set(started).isdisjoint(site.hosts))
            outcomes[host] = pending[host].outcome
        else:
            earlier = [name for name, other in site_of.items() if other.batch < site.batch]
            earlier += [name for wave in site.waves[: int(host.split("-")[1])] for name in wave]
            assert all(outcomes[name] for name in earlier) and site.name not in failed
            assert not set(started).isdisjoint(site.hosts) or not (spent or (canary_deferred and not site.canary))
            started.append(host)
    assert all(outcomes.values())


def test_each_playbook_has_its_own_defaults():
    sites = fleet_of([[1]] * 8)
    plain, upgrade = scheduled(sites), scheduled(sites, "upgrade")
    assert ([site.batch for site in plain.sites], plain.budget) == ([0] * 8, None)
    assert ([site.batch for site in upgrade.sites], upgrade.budget) == ([0, 1, 1, 1, 1, 1, 2, 2], 0)


def test_a_canary_is_named_by_its_site_or_by_a_host():
    schedule = scheduled(fleet_of([[1, 1]] * 3), maintain_canaries="s2-1-0, s1")
    assert [(site.name, site.canary) for site in schedule.sites] == [("s2", True), ("s1", True), ("s0", False)]


def test_a_site_that_the_plan_refused_counts_once_its_batch_is_over():
    schedule = scheduled(fleet_of([[1]] * 4), maintain_batches=2, maintain_max_failures=0)
    found = turns(schedule, {"s0-0-0": "refused", "s1-0-0": "", "s2-0-0": "", "s3-0-0": ""}, [])
    assert {host: turn.outcome for host, turn in found.items()} == {
        "s1-0-0": "",
        "s2-0-0": "not_started",
        "s3-0-0": "not_started",
    }


@pytest.mark.parametrize("variables", [{"maintain_batches": "0"}, {"maintain_max_failures": "some"}])
def test_a_bad_amount_is_refused_by_its_variables_name(variables):
    with pytest.raises(MaintenanceError, match=next(iter(variables))):
        read_fleet("maintain", "none", variables.get)


def test_sites_get_names_that_people_know():
    hosts = {1: ["a", "b"], 2: ["c", "d"], 3: ["e"], 4: ["f"], 5: ["g"]}
    given = {1: "", 2: "", 3: "", 4: "default", 5: "default"}
    groups = {"maintenance_in_service": ["a", "b"], "role_worker": ["c", "d"], "edge": list("abcde")}
    names = name_sites(hosts, given, groups | {"north": ["a", "b", "not-in-this-run"]})
    assert list(names.values()) == ["north", "site of c", "e", "default (f)", "default (g)"]
