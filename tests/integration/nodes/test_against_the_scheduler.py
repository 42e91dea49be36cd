import pytest

from lab import manifests as m
from lab.api import path_to
from lab.processes import until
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


def listening(address=None, place="containers", **container):
    ports = [{"containerPort": 80, "hostPort": 80, "hostIP": address}]
    return {place: [{"name": "port", "image": "app", "ports": ports, **container}]}


def resized(asked, held, reason):
    amounts = {"allocatedResources": {"cpu": held}, "resources": {"requests": {"cpu": held}}}
    return {"requests": {"cpu": asked}}, amounts, reason


TWO_CPUS = {"requests": {"cpu": "2"}}
# What runs on a node of four CPUs: its spec, its container's status, and why its resize waits. Then what wants to come.
NEIGHBOURS = {
    "another-address": (listening("10.0.0.1"), {}, "", listening("10.0.0.2")),
    "the-same-address": (listening("10.0.0.1"), {}, "", listening("10.0.0.1")),
    "all-addresses-taken": (listening("0.0.0.0"), {}, "", listening("10.0.0.2")),
    "all-addresses-wanted": (listening("10.0.0.1"), {}, "", listening()),
    "init-container": (listening(place="initContainers"), {}, "", listening()),
    "sidecar": (listening(place="initContainers", restartPolicy="Always"), {}, "", listening()),
    "infeasible": (*resized("64", "1", "Infeasible"), TWO_CPUS),
    "deferred": (*resized("3", "1", "Deferred"), TWO_CPUS),
    "shrinking": (*resized("1", "3", ""), TWO_CPUS),
}


def test_host_ports_and_resizes_leave_the_room_that_the_scheduler_sees(site, tasks):
    if int(site.api.get("/version")["minor"]) < 34:
        pytest.skip("An older scheduler counts neither resizes nor the ports of sidecars.")
    site.add_node(TARGET)
    for name, (spec, amounts, reason, _) in NEIGHBOURS.items():
        site.add_node(name, cpu="4")
        site.add(resident := m.pod(f"on-{name}", name, **spec))
        status = site.api.get(path_to(resident))["status"]
        status["containerStatuses"][0] |= amounts
        status["conditions"] += [{"type": "PodResizePending", "status": "True", "reason": reason}] if reason else []
        site.api.patch(f"{path_to(resident)}/status", {"status": status})

    def verdict(pod):
        conditions = site.api.get(path_to(pod))["status"].get("conditions", ())
        return next((item["status"] for item in conditions if item["type"] == "PodScheduled"), None)

    planned, scheduled = {}, {}
    for name, (*_, wish) in NEIGHBOURS.items():
        wish = wish | {"nodeSelector": {m.HOSTNAME: name}}
        site.add(mover := m.pod(name, TARGET, {"labels": {"app": name}}, **wish))
        site.add(owner := m.workload("ReplicaSet", name, **wish))
        planned[name] = tasks.preview(TARGET)["safe"]
        site.api.delete(path_to(owner))
        site.api.delete(path_to(mover), gracePeriodSeconds=0)
        probe = site.api.create(m.pod(f"probe-{name}", None, **wish))
        scheduled[name] = until(lambda probe=probe: verdict(probe), "the scheduler") == "True"
    assert planned == scheduled
    assert [name for name, fits in scheduled.items() if fits] == ["another-address", "init-container", "infeasible"]
