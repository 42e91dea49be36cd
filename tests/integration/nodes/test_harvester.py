import pytest

from lab import manifests as m
from lab.api import ApiFailure, path_to
from lab.demo_site import VMS, add_workloads
from lab.harvester import NODE_NAME, REQUEST, STATUS
from lab.kubevirt import DRAIN_TAINT
from lab.processes import until
from support import codes

NODE = "/api/v1/nodes/node-a"


def annotations(site, name="node-a"):
    return site.node(name)["metadata"].get("annotations", {})


def requests_made(site):
    patches = [w["requestObject"] for w in site.plane.writes() if w["objectRef"]["resource"] == "nodes"]
    return sum(bool(patch["metadata"]["annotations"].get(REQUEST)) for patch in patches)


@pytest.mark.harvester_contract
def test_auto_asks_the_controller_once_and_ends_as_direct_does(trio, harvester, tasks):
    gpus = {"example.org/gpu": "1"}
    trio.api.patch(f"{NODE}/status", {"status": {"capacity": gpus, "allocatable": gpus}})
    add_workloads(trio)
    trio.add(
        m.vm("older", "ShutdownAndRestartAfterDisable", True), m.workload("Deployment", "csi-attacher"), on="node-a"
    )
    direct = tasks.enter(driver="direct", check_mode=True)["workloads"]
    assert [row | {"measured": ""} for row in tasks.enter()["workloads"]] == direct
    assert not tasks.enter()["changed"]
    assert (requests_made(trio), annotations(trio)[STATUS]) == (1, "completed")
    evicted = [w["objectRef"]["name"] for w in trio.plane.writes() if w["objectRef"].get("subresource") == "eviction"]
    assert [name.startswith("csi-attacher") for name in evicted] == [True]
    assert [pod["metadata"]["labels"]["app"] for pod in trio.pods("node-a")] == ["node-agent"]
    tasks.leave()
    hosts = {name: trio.host_of(name) for name in [*VMS, "older"]}
    assert hosts == {
        "router": "node-b",
        "scratch": None,
        "licence-server": "node-b",
        "camera-gpu": "node-a",
        "older": "node-a",
    }
    assert "killed" not in trio.kubevirt.events()
    assert (annotations(trio), trio.node("node-a")["spec"]) == ({}, {})


@pytest.mark.harvester_contract
def test_force_keeps_to_the_design_and_not_to_the_controller(trio, harvester, tasks):
    trio.add(m.vm("waits", "ShutdownAndRestartAfterDisable"), m.vm("plain"), on="node-a")
    tasks.enter(force=True)
    tasks.leave()
    assert (trio.host_of("waits"), trio.host_of("plain")) == (None, "node-b")


@pytest.mark.harvester_contract
def test_case_5_we_check_migratability_ourselves(trio, harvester, tasks):
    trio.add(*m.bound_claim("local", "ReadWriteOnce"), m.vm("guest", claim="local"), on="node-a")
    assert codes(tasks.refused()["blockers"]) == ["vm_not_migratable"]
    assert trio.plane.writes() == []


@pytest.mark.harvester_contract
def test_case_6_a_second_member_is_refused_with_the_reason_and_no_request(trio, harvester, tasks):
    tasks.enter("node-b")
    assert "node-b is in maintenance" in tasks.refused()["msg"]
    assert annotations(trio) == {}


def test_case_3_a_pending_request_is_a_maintenance_under_way(trio, tasks):
    trio.api.patch("/api/v1/nodes/node-b", {"metadata": {"annotations": {REQUEST: "false"}}})
    assert "quorum" in codes(tasks.refused()["blockers"])
    assert not tasks.leave("node-b", ours_only=True)["changed"]
    tasks.leave("node-b")
    assert annotations(trio, "node-b") == {}


@pytest.mark.harvester_contract
def test_cases_3_and_7_a_request_that_times_out_is_withdrawn_and_explained(trio, harvester, tasks):
    guest = m.vm("guest", metadata={"labels": {"app": "guest"}})
    web = m.workload("Deployment", "web", 2)
    trio.add(guest, m.budget("guest", minAvailable=1), web, m.budget("web", maxUnavailable=1), on="node-a")
    trio.api.patch(
        "/apis/kubevirt.io/v1/namespaces/default/virtualmachineinstances/guest",
        {"metadata": {"annotations": {"lab/start-seconds": "0"}}},
    )
    trio.kubelet.start_seconds = 600
    result = tasks.refused(timeout=6)
    assert codes(result["cautions"]) == ["budget_over_vm"]
    assert "Pod default/web-" in result["msg"] and "needs 1 healthy pods" in result["msg"]
    assert REQUEST not in annotations(trio)
    trio.kubelet.start_seconds = 0
    assert tasks.enter()["status"] == "drained"


@pytest.mark.harvester_contract
def test_a_request_that_the_controller_erases_is_explained(trio, harvester, tasks):
    trio.add(m.vm("slow", "Shutdown", metadata={"annotations": {"lab/stop-seconds": "600"}}), on="node-a")

    def someone_uses_the_ui(line):
        trio.api.patch("/api/v1/nodes/witness", {"metadata": {"annotations": {STATUS: "completed"}}})
        trio.api.delete("/api/v1/namespaces/default/pods", gracePeriodSeconds=0)

    result = tasks.refused(say=someone_uses_the_ui)
    assert codes(result["blockers"]) == ["harvester_refused"] and "witness" in result["msg"]
    assert requests_made(trio) == 1


@pytest.mark.harvester_contract
def test_five_members_are_drained_directly_as_the_controller_would_refuse(trio, harvester, tasks):
    for name in ("node-c", "node-d"):
        trio.add_node(name, "management")
    assert codes(tasks.refused(driver="harvester")["blockers"]) == ["harvester_refuses"]
    assert codes(tasks.enter()["cautions"]) == ["driver_direct"]
    assert requests_made(trio) == 0


@pytest.mark.harvester_contract
def test_we_leave_a_maintenance_that_the_ui_began(trio, harvester, tasks):
    trio.add(m.vm("waits", "ShutdownAndRestartAfterDisable", "RerunOnFailure"), on="node-a")
    trio.api.patch(NODE, {"metadata": {"annotations": {REQUEST: "true"}}})
    until(lambda: annotations(trio).get(STATUS) == "completed", "Harvester")
    tasks.enter()
    tasks.leave(ours_only=True)
    assert (annotations(trio), trio.host_of("waits"), requests_made(trio)) == ({STATUS: "completed"}, None, 0)
    tasks.leave()
    assert (annotations(trio), trio.host_of("waits")) == ({}, "node-a")
    assert trio.vm("waits")["spec"]["runStrategy"] == "RerunOnFailure"
    assert NODE_NAME not in trio.vm("waits")["metadata"]["annotations"]


def test_case_18_leaving_cancels_the_evacuation_that_the_controller_began(trio, harvester, tasks):
    trio.add(
        m.vm("busy", evictionStrategy="LiveMigrate", metadata={"annotations": {"lab/migration": "stalls"}}), on="node-a"
    )
    trio.api.patch(NODE, {"metadata": {"annotations": {REQUEST: "true"}}})
    migrations = "/apis/kubevirt.io/v1/virtualmachineinstancemigrations"
    until(lambda: trio.api.list(migrations), "the evacuation")
    # An eviction that is under way would mark the VM again; see "Harvester" in docs/nodes.md.
    with harvester.lock:
        tasks.leave()
    assert "evacuationNodeName" not in trio.vmi("busy")["status"]
    until(lambda: not trio.api.list(migrations), "the migration to go")


@pytest.mark.harvester_contract
def test_an_evacuation_that_anothers_drain_taint_keeps_going_is_a_caution_on_leaving(trio, harvester, tasks):
    trio.add(
        m.vm("busy", evictionStrategy="External", metadata={"annotations": {"lab/migration": "stalls"}}), on="node-a"
    )
    trio.api.patch(NODE, {"spec": {"taints": [DRAIN_TAINT]}})
    tasks.refused(cancelled=lambda: len(trio.pods()) == 2)
    (pod,) = trio.pods("node-a")
    with pytest.raises(ApiFailure, match="triggered evacuation"):
        trio.api.call("POST", path_to(pod) + "/eviction", m.manifest("policy/v1", "Eviction", pod["metadata"]["name"]))
    assert codes(tasks.leave()["cautions"]) == ["evacuation_marked"]
    assert trio.node("node-a")["spec"] == {"taints": [DRAIN_TAINT]}


@pytest.mark.harvester_contract
def test_case_10_the_request_waits_until_the_last_replica_has_gone_quiet(trio, harvester, longhorn, tasks):
    longhorn.set_policy("allow-if-replica-is-stopped")
    longhorn.add_volume("data", on=["node-a"])
    trio.add(m.vm("guest", "ShutdownAndRestartAfterDisable", claim="data"), on="node-a")
    until(longhorn.settled, "Longhorn")
    with longhorn.lock:
        assert "Longhorn volume data (claim default/data) to detach" in tasks.refused(timeout=5)["msg"]
    assert requests_made(trio) == 0
    assert tasks.enter()["status"] == "drained"
