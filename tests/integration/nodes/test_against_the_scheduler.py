from lab.random_sites import TARGET, all_placed, populate

SEEDS = range(24)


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
