"""A workload whose Ready pods are all on the node that is drained."""

import pytest

from lab import manifests as m
from lab.api import path_to
from lab.processes import until
from lab.stock import Outages, serving
from support import codes, succeed


@pytest.mark.parametrize(("kind", "driver"), [("Deployment", "harvester"), ("StatefulSet", "direct")])
def test_one_pod_serves_throughout(trio, harvester, tasks, kind, driver):
    trio.add(m.workload(kind, "dns", 3), on="node-a")
    trio.kubelet.start_seconds = 0.5
    with Outages(trio.api) as outages:
        rows = tasks.enter(driver=driver)["workloads"]
    assert outages.down == set() and trio.pods("node-a") == []
    assert not any(row["outage"] for row in rows) and sum("goes last" in row["reason"] for row in rows) == 1


def test_it_stays_while_no_replacement_gets_ready_and_goes_once_none_is_wanted(trio, tasks):
    trio.add(m.workload("Deployment", "dns", 2), on="node-a")
    trio.kubelet.start_seconds = 1000

    def waits_for_that_alone():
        left = tasks.refused(timeout=2).get("waiting_for", ())
        return len(left) == 1 and "the last Ready pod of Deployment default/dns" in left[0]

    for _ in ("the first run", "the one that resumes it"):
        until(waits_for_that_alone, "the drain to time out on the last pod")
        assert serving(trio.pods("node-a")) == {"default/dns": 1}
    trio.api.patch("/apis/apps/v1/namespaces/default/deployments/dns", {"spec": {"replicas": 1}})
    assert tasks.enter()["status"] == "drained"


def test_pods_leave_together_if_their_budget_allows_it_or_they_share_a_volume(trio, tasks):
    disk = [{"name": "disk", "persistentVolumeClaim": {"claimName": "disk"}}]
    free, tied = m.workload("Deployment", "free", 2), m.workload("Deployment", "tied", 2, volumes=disk)
    trio.add(*m.bound_claim("disk", "ReadWriteOnce"), free, tied, m.budget("free", maxUnavailable="100%"), on="node-a")
    trio.kubelet.start_seconds = 1000
    assert all(row["outage"] for row in tasks.enter()["workloads"])


def test_a_node_waits_while_another_has_taken_the_rest_of_its_workload(site, tasks):
    for name in ("node-a", "node-b"):
        site.add_node(name)
    site.add(m.workload("Deployment", "web", 2, affinity=m.apart("web")))
    for name in ("node-c", "node-d"):
        site.add_node(name)
    site.kubelet.start_seconds = 1000
    rolling = {"max_unavailable": 2, "wait_turn": True}
    tasks.enter(id="one", **rolling)
    assert tasks.enter("node-b", turn_timeout=1, **rolling)["status"] == "waiting"
    succeed("node_progress", kubeconfig=site.kubeconfig, name="node-a", id="one", failure="its tasks failed")
    assert codes(tasks.refused("node-b", **rolling)["blockers"]) == ["last_ready_pod"]
    assert serving(site.pods("node-b")) == {"default/web": 1}
    site.kubelet.start_seconds = 0
    until(lambda: serving(site.pods()) == {"default/web": 2}, "the replacement")
    assert tasks.enter("node-b", **rolling)["status"] == "drained"


@pytest.mark.parametrize("starting_on", ["node-a", "node-b"])
def test_the_only_ready_pod_stays_while_the_second_is_starting(trio, tasks, starting_on):
    web = m.workload("Deployment", "web")
    trio.add(web, on="node-a")
    trio.kubelet.start_seconds = 1000
    with trio.placing_on(starting_on):
        trio.api.patch(path_to(web), {"spec": {"replicas": 2}})
        until(lambda: sum(bool(pod["spec"].get("nodeName")) for pod in trio.pods()) == 2, "the second pod")
    assert not any(row["outage"] for row in tasks.preview()["workloads"])
    with Outages(trio.api) as outages:
        assert "the last Ready pod of Deployment default/web" in tasks.refused(timeout=2)["msg"]
        trio.kubelet.start_seconds = 0
        rows = tasks.enter()["workloads"]
    assert outages.down == set() and "outage" not in [row["measured"] for row in rows]


@pytest.mark.parametrize("budgeted", [False, True])
def test_a_replacement_counts_only_when_it_has_been_ready_for_its_minimum(trio, tasks, budgeted):
    database = m.workload("StatefulSet", "db", 2)
    database["spec"]["podManagementPolicy"] = "Parallel"
    trio.add(database, *([m.budget("db", maxUnavailable=1)] if budgeted else []), on="node-a")
    trio.api.patch(path_to(database), {"spec": {"minReadySeconds": 1000}})
    assert "Pod default/db-0" in tasks.refused(timeout=4)["msg"]
    assert serving(trio.pods("node-a")) == serving(trio.pods("node-b")) == {"default/db": 1}
    trio.api.patch(path_to(database), {"spec": {"minReadySeconds": 1}})
    assert tasks.enter()["status"] == "drained"
