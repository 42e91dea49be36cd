"""A preview's harm, as `approved` of later previews and drains."""

from concurrent.futures import ThreadPoolExecutor

from lab import manifests as m
from lab.api import path_to
from lab.processes import until
from support import codes

NODES = ("node-a", "node-b", "witness")
GPU = {"gpus": [{"name": "gpu", "deviceName": "example.org/gpu"}]}


def owned(name):
    return {"labels": {"edgeops.maintenance/owner": name}}


def totals(preview):
    return {row["owner"]: (row["outages"], row["moves"]) for row in preview["owners"]}


def test_a_workload_is_counted_again_on_the_node_that_it_has_moved_to(trio, tasks):
    trio.add(
        m.workload("Deployment", "shop", 1, owned("retail")),
        m.workload("Deployment", "dns", 2, owned("platform")),
        m.vm("router", metadata=owned("network")),
        m.vm("till", "ShutdownAndRestartAfterEnable", metadata=owned("tills")),
        m.vm("camera", "ShutdownAndRestartAfterDisable", metadata=owned("security")),
        m.vm("lab", "Shutdown", metadata=owned("research")),
        on="node-a",
    )
    preview = tasks.preview(*NODES, max_unavailable=1, order=[["node-a"]])
    assert totals(preview) == {
        "retail": (2, 2),
        "platform": (0, 4),
        "network": (0, 2),
        "tills": (2, 2),
        "security": (1, 0),
        "research": (1, 0),
    }
    notices = {row["owner"]: row["notice"] for row in preview["owners"]}
    assert "- Deployment default/shop: 2 outages and 2 moves." in notices["retail"]
    assert "1 outage and 0 moves, and it may stay off." in notices["research"]
    assert preview["estimate"] is None
    backwards = tasks.preview(*NODES, max_unavailable=1, return_vms=True)
    assert backwards["waves"] == [["node-b"], ["node-a"], ["witness"]]
    assert (totals(backwards)["retail"], totals(backwards)["network"]) == ((1, 1), (0, 2))

    bound, outages = {"approved": preview["harm"], "id": "CHG-1"}, []
    for name in NODES:
        assert tasks.preview(*NODES, max_unavailable=1, **bound)["safe"]
        outages += [row["owner"] for row in tasks.enter(name, **bound)["workloads"] if row["outage"]]
        assert tasks.preview(*NODES, max_unavailable=1, **bound)["safe"]
        tasks.enter(name, **bound)
        tasks.leave(name, id="CHG-1", finished=True, wait_recovery=True)
    assert {owner: outages.count(owner) for owner in notices} == {o: most for o, (most, _) in totals(preview).items()}
    assert tasks.preview(*NODES)["estimate"] is not None


def test_force_does_not_stop_a_vm_that_was_started_after_the_preview(trio, tasks):
    trio.add(m.workload("Deployment", "shop", 1), on="node-b")
    bound = {"approved": tasks.preview("node-b", force=True)["harm"], "force": True}
    trio.add(m.vm("camera", devices=GPU), on="node-b")
    assert codes(tasks.preview("node-b", **bound)["blockers"]) == ["not_in_plan"]
    refusal = tasks.refused("node-b", **bound)
    assert "VirtualMachine default/camera: Draining node-b would stop it permanently" in refusal["msg"]
    assert "run the preview again" in refusal["msg"]
    assert "Node node-a: The approved plan does not take it" in tasks.refused("node-a", **bound)["msg"]
    assert not trio.plane.writes() and trio.host_of("camera") == "node-b"


def test_a_pod_that_arrives_after_the_cordon_is_held_against_the_plan(trio, tasks):
    trio.add(m.workload("Deployment", "shop", 1, {"annotations": {"lab/stop-seconds": "3600"}}), on="node-a")
    (slow,) = trio.pods()
    bound = {"approved": tasks.preview(delete_unmanaged=True)["harm"], "delete_unmanaged": True}
    with ThreadPoolExecutor() as pool:
        drain = pool.submit(tasks.refused, **bound)
        until(lambda: "deletionTimestamp" in trio.api.get(path_to(slow))["metadata"], "the eviction")
        trio.add(m.pod("late", "node-a"))
        trio.api.delete(path_to(slow), gracePeriodSeconds=0)
    assert [(b["code"], b["object"]) for b in drain.result()["blockers"]] == [("not_in_plan", "Pod default/late")]
    assert [pod["metadata"]["name"] for pod in trio.pods(on="node-a")] == ["late"]


def test_with_force_a_vm_may_stay_off_only_if_a_later_node_may_leave_it_no_room(site, tasks):
    for name in "ab":
        site.add_node(name, memory="8Gi")
    site.add(m.vm("router", memory="3Gi"), m.workload("Deployment", "cache", requests={"memory": "1Gi"}), on="a")

    def router(**options):
        harm = tasks.preview("a", "b", max_unavailable=1, order=[["a"]], force=True, **options)["harm"]
        return harm["workloads"]["VirtualMachine default/router"]

    assert router() == {"owner": "default", "outages": 0, "moves": 2, "shutdown": False}
    site.add(m.workload("Deployment", "big", requests={"memory": "3Gi"}), on="a")
    site.add(m.workload("Deployment", "other", requests={"memory": "3Gi"}), on="b")
    assert not router()["shutdown"]
    # Pods that wait for node a may have filled it again when the VM must leave node b.
    assert router(allow_pending=True)["shutdown"]
