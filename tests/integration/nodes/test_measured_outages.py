"""A drain says what happened to each workload, beside what its plan expected."""

from concurrent.futures import ThreadPoolExecutor

from lab import manifests as m
from lab.api import path_to
from lab.processes import until


def outcomes(result):
    return {(row["name"].partition("-")[0], row["outage"], row["measured"]) for row in result["workloads"]}


def test_each_kind_of_workload(trio, tasks):
    alone, pair = m.workload("Deployment", "alone"), m.workload("Deployment", "pair", 2)
    trio.add(alone, pair, m.vm("router"), m.vm("scratch", "Shutdown"), on="node-a")
    assert {measured for _, _, measured in outcomes(tasks.enter(check_mode=True))} == {""}
    expected = {("alone", True, "outage"), ("pair", False, "moved"), ("router", False, "moved")}
    assert outcomes(tasks.enter()) == expected | {("scratch", True, "outage")}
    assert outcomes(tasks.enter()) == set()


def test_an_outage_that_the_plan_could_not_foresee(trio, tasks):
    slow = {"annotations": {"lab/stop-seconds": "4"}}
    trio.add(m.workload("StatefulSet", "shop", 2, slow, affinity=m.apart("shop")))
    trio.add_node("worker")
    (leaving,), (sibling,) = trio.pods(on="node-a"), trio.pods(on="node-b")
    with ThreadPoolExecutor(1) as pool:
        entering = pool.submit(tasks.enter)
        until(lambda: "deletionTimestamp" in trio.api.get(path_to(leaving))["metadata"], "the eviction")
        trio.api.delete(path_to(sibling))
        assert outcomes(entering.result()) == {("shop", False, "outage")}


def test_a_drain_that_fails_says_what_it_had_done(trio, tasks):
    stuck = m.vm("stuck", metadata={"annotations": {"lab/migration": "fails"}})
    trio.add(stuck, m.vm("scratch", "Shutdown"), on="node-a")
    assert outcomes(tasks.refused()) == {("stuck", False, ""), ("scratch", True, "outage")}
