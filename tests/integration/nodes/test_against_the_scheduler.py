import pytest

from lab.random_sites import TARGET, all_placed, populate
from seeded_rolls import roll_of

SEEDS = range(24)


@pytest.mark.slow
def test_what_the_planner_calls_safe_does_drain(site, tasks):
    verdicts = []
    for seed in SEEDS:
        site.reset()
        count = populate(site, seed)
        verdicts.append(tasks.preview(TARGET)["safe"])
        if verdicts[-1]:
            tasks.enter(TARGET)
            assert all_placed(site, count, patience=60), f"seed {seed}"
    assert len(SEEDS) / 4 < sum(verdicts) < len(SEEDS)


@pytest.mark.slow
def test_a_roll_does_no_more_than_its_plan_shows_and_is_not_refused_by_it(site):
    rolls = [roll_of(site, seed) for seed in range(3)]
    assert [(rolled.beyond_the_plan(), rolled.stopped) for rolled in rolls] == [({}, [])] * len(rolls)
    assert sum(outages for rolled in rolls for outages, _ in rolled.measured.values()) > 0
