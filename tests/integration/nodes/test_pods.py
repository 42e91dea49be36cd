import pytest

from lab import manifests as m
from lab.api import path_to
from lab.processes import until
from support import codes

EMPTY_DIR = [{"name": "scratch", "emptyDir": {}}]


def evictions(site):
    return [w for w in site.plane.writes() if w["objectRef"].get("subresource") == "eviction"]


def names_on(site, node):
    return sorted(pod["metadata"]["name"].partition("-")[0] for pod in site.pods(node))


def test_all_blockers_come_together_and_nothing_is_written(trio, tasks):
    trio.add(
        m.pod("bare", "node-a"),
        m.workload("Deployment", "cache", volumes=EMPTY_DIR),
        m.workload("Deployment", "solo"),
        m.budget("solo", minAvailable=1),
        m.workload("Deployment", "twice", 2),
        m.workload("Deployment", "tied", nodeSelector={m.HOSTNAME: "node-a"}),
        on="node-a",
    )
    # Afterwards, as a change of a pod makes the disruption controller look at only one of its budgets.
    trio.add(m.budget("twice", maxUnavailable=1), m.budget("again", "twice", maxUnavailable=1))
    trio.kubelet.halt("witness")
    result = tasks.refused(force=True)
    expected = {"budget", "capacity", "emptydir_pod", "quorum", "two_budgets", "unmanaged_pod"}
    assert set(codes(result["blockers"])) == expected
    assert all(blocker["remedy"] in result["msg"] for blocker in result["blockers"])
    assert tasks.preview(force=True, max_unavailable=1)["blockers"] == result["blockers"]
    assert trio.plane.writes() == []


def test_pods_leave_by_kubectls_rules(trio, tasks):
    static = m.pod("static", "node-a", {"annotations": {"kubernetes.io/config.mirror": "1"}})
    over = m.pod("over", "node-a", volumes=EMPTY_DIR)
    cache = m.workload("Deployment", "cache", volumes=EMPTY_DIR)
    trio.add(m.pod("bare", "node-a"), static, over, cache, m.workload("DaemonSet", "agent"), on="node-a")
    trio.api.patch(path_to(over) + "/status", {"status": {"phase": "Succeeded"}})
    assert len(tasks.refused()["blockers"]) == 2
    options = {"delete_unmanaged": True, "delete_emptydir_data": True}
    planned = tasks.enter(check_mode=True, diff=True, **options)
    assert trio.plane.writes() == []
    assert planned["changed"] and "Pod default/bare: evicted" in planned["diff"]["prepared"]
    done = tasks.enter(**options)["workloads"]
    assert [row | {"measured": ""} for row in done] == planned["workloads"]
    assert {row["name"]: row["measured"] for row in done}["bare"] == "outage"
    assert names_on(trio, "node-a") == ["agent", "static"]
    assert trio.api.get(path_to(over)) is None
    assert not [w for w in trio.plane.writes() if w["verb"] == "delete" and w["objectRef"]["resource"] == "pods"]


def test_a_budget_is_never_broken_and_not_polled(trio, tasks):
    trio.add(m.workload("Deployment", "web", 5), m.budget("web", maxUnavailable=1), on="node-a")
    trio.kubelet.start_seconds = 0.5
    assert not any(row["outage"] for row in tasks.enter()["workloads"])
    answers = [eviction["responseStatus"]["code"] for eviction in evictions(trio)]
    assert answers.count(201) == 5
    assert answers.count(429) <= 5
    assert names_on(trio, "node-a") == []


def test_cases_14_and_21_a_refusal_is_retried_until_the_deadline_and_then_quoted(trio, tasks):
    trio.add(
        m.workload("Deployment", "web", 2),
        m.budget("web", maxUnavailable=1),
        m.workload("Deployment", "free"),
        on="node-a",
    )
    trio.kubelet.start_seconds = 600
    result = tasks.refused(timeout=6)
    (left,) = trio.pods("node-a")
    assert f"Pod default/{left['metadata']['name']} to be allowed to leave (Cannot evict pod" in result["msg"]
    assert "needs 1 healthy pods" in result["msg"]
    assert len([action for action in result["actions"] if action["what"] == "evicted"]) == 2
    tasks.enter(say=lambda line: setattr(trio.kubelet, "start_seconds", 0))
    assert trio.pods("node-a") == []


def test_case_23_a_pod_is_tracked_by_uid(trio, tasks):
    trio.add(m.workload("StatefulSet", "db"), on="node-a")
    uid = trio.pods()[0]["metadata"]["uid"]
    tasks.enter()
    assert [eviction["requestObject"]["deleteOptions"]["preconditions"]["uid"] for eviction in evictions(trio)] == [uid]
    until(lambda: names_on(trio, "node-b") == ["db"], "the next pod of that name")


def test_a_pod_that_arrives_during_the_drain_is_judged_too(trio, tasks):
    trio.add(m.workload("Deployment", "slow", metadata={"annotations": {"lab/stop-seconds": "600"}}), on="node-a")
    (slow,) = trio.pods()

    def arrive(line):
        trio.api.apply(m.pod("late", "node-a"))
        until(lambda: "late" in names_on(trio, "node-a"), "the pod")
        trio.api.delete(path_to(slow), gracePeriodSeconds=0)

    assert codes(tasks.refused(say=arrive)["blockers"]) == ["unmanaged_pod"]


def test_allow_pending_lets_a_pod_wait_for_its_node_unless_its_budget_would_hang(trio, tasks):
    trio.add(m.workload("Deployment", "tied", 2, nodeSelector={m.HOSTNAME: "node-a"}))
    assert tasks.preview(allow_pending=True)["safe"]
    trio.add(m.budget("tied", maxUnavailable=1))
    assert codes(tasks.refused(allow_pending=True)["blockers"]) == ["budget"]
    trio.api.patch("/apis/policy/v1/namespaces/default/poddisruptionbudgets/tied", {"spec": {"maxUnavailable": 2}})
    assert codes(tasks.enter(allow_pending=True)["cautions"]) == ["pending", "pending"]
    tasks.leave(wait_recovery=True)
    until(lambda: names_on(trio, "node-a") == ["tied", "tied"], "the pods")


@pytest.mark.parametrize(
    ("room", "spec", "cause"),
    [
        ({"cpu": "1"}, {"requests": {"cpu": "2"}}, "has no room (cpu)"),
        ({"pods": "1"}, {}, "has no room (pods)"),
        ({}, {"requests": {"example.org/fpga": "1"}}, "has no room (example.org/fpga)"),
        ({}, {"affinity": m.apart("resident")}, "anti-affinity"),
        ({}, {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "local"}}]}, "volume of claim local"),
    ],
)
def test_room_is_judged_as_the_scheduler_does(site, tasks, room, spec, cause):
    site.add_node("node-a", **{"example.org/fpga": "1"})
    site.add_node("node-b", **room)
    only_a = {
        "nodeSelectorTerms": [{"matchExpressions": [{"key": m.HOSTNAME, "operator": "In", "values": ["node-a"]}]}]
    }
    site.add(
        *m.bound_claim("local", nodeAffinity={"required": only_a}),
        m.pod("resident", "node-b", {"labels": {"app": "resident"}}),
    )
    site.add(m.workload("Deployment", "mover", **spec), on="node-a")
    assert cause in tasks.refused()["msg"]
    tasks.enter(allow_pending=True)
    pending = "/api/v1/pods?labelSelector=app=mover"
    until(lambda: "Unschedulable" in str([pod["status"] for pod in site.api.list(pending)]), "the scheduler to agree")


def test_recovery_waits_for_budgets_but_not_for_one_that_was_unwell_before(trio, tasks):
    trio.add(m.workload("Deployment", "web"), m.budget("web", maxUnavailable=1), on="node-a")
    trio.api.create(m.workload("Deployment", "broken", nodeSelector={"no": "where"}))
    broken = path_to(trio.api.create(m.budget("broken", maxUnavailable=1)))
    until(lambda: trio.api.get(broken)["status"]["expectedPods"], "the budget")
    trio.kubelet.start_seconds = 600
    tasks.enter()
    message = tasks.refused(state="absent", wait_recovery=True, timeout=3)["msg"]
    assert "PodDisruptionBudget default/web" in message and "broken" not in message
    assert "quorum" in codes(tasks.refused("node-b")["blockers"])
    trio.kubelet.start_seconds = 0
    tasks.leave(wait_recovery=True)
    assert "annotations" not in trio.node("node-a")["metadata"]


def test_recovery_does_not_trust_a_budget_that_has_yet_to_count_the_eviction(trio, tasks):
    trio.add(m.workload("Deployment", "web"), m.budget("web", maxUnavailable=1), on="node-a")
    with trio.plane.controllers_paused():
        tasks.enter()
        assert trio.pods() == []
        assert "PodDisruptionBudget default/web" in tasks.refused(state="absent", wait_recovery=True, timeout=3)["msg"]
    tasks.leave(wait_recovery=True)
    assert [pod["status"]["phase"] for pod in trio.pods()] == ["Running"]


def test_a_pod_that_its_controller_binds_to_the_node_is_evicted_once_and_then_left(trio, tasks):
    trio.add(m.workload("Deployment", "bound", metadata={"annotations": {"lab/stop-seconds": "3"}}, nodeName="node-a"))
    assert codes(tasks.enter()["cautions"]) == ["bound_to_node"]
    assert tasks.actions(tasks.enter()).popitem()[1] == "stay"
    assert len(evictions(trio)) == 1


@pytest.mark.parametrize("driver", ["direct", "harvester"])
def test_a_node_is_not_drained_while_a_volume_that_left_is_mounted_and_one_that_stays_so_is_named(
    trio, harvester, tasks, driver
):
    guest = m.vm("guest", "ShutdownAndRestartAfterDisable", claim="slow")
    database = m.workload("StatefulSet", "db", volumes=m.mounting("stuck"))
    trio.add(*m.attaching_claim("slow", 1), *m.attaching_claim("stuck", 1000), guest, database, on="node-a")
    until(lambda: len(trio.node("node-a")["status"].get("volumesInUse", ())) == 2, "the volumes")
    (caution,) = tasks.enter(driver=driver, timeout=8)["cautions"]
    assert (caution["code"], caution["object"]) == ("volume_mounted", "PersistentVolume stuck")
    assert trio.node("node-a")["status"]["volumesInUse"] == ["kubernetes.io/csi/driver.longhorn.io^stuck"]


def test_a_registry_or_prometheus_of_the_platform_that_has_only_an_emptydir_blocks(trio, tasks):
    for name, volume in {"image-registry": "registry-storage", "prometheus-k8s": "prometheus-k8s-db"}.items():
        workload = m.workload("Deployment", name, volumes=[{"name": volume, "emptyDir": {}}])
        workload["metadata"]["namespace"] = "kube-system"
        trio.add(workload, on="node-a")
    assert codes(tasks.refused()["blockers"]) == ["emptydir_pod"] * 2 and trio.plane.writes() == []
    assert tasks.enter(delete_emptydir_data=True)["status"] == "drained"
