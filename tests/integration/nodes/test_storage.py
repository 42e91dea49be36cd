import pytest

from lab import manifests as m
from lab.longhorn import DETACHES
from lab.processes import until
from support import codes

pytestmark = pytest.mark.longhorn_contract

DISK = [{"name": "disk", "persistentVolumeClaim": {"claimName": "data"}}]
BUDGET = "/apis/policy/v1/namespaces/longhorn-system/poddisruptionbudgets/instance-manager-"
REPLICAS = "/apis/longhorn.io/v1beta2/namespaces/longhorn-system/replicas"


def settle(site, longhorn):
    until(longhorn.settled, "Longhorn")
    site.plane.forget_requests()


def cordon(site, node, value=True):
    site.api.patch(f"/api/v1/nodes/{node}", {"spec": {"unschedulable": value}})


def assert_that_longhorn_holds(site, node):
    """It has seen this cordon by the time that it has let go of an empty node that was cordoned later."""
    cordon(site, node)
    cordon(site, "node-c")
    until(lambda: not site.api.get(BUDGET + "node-c"), "Longhorn to let node-c go")
    assert site.api.get(BUDGET + node)
    for name in (node, "node-c"):
        cordon(site, name, None)


def test_case_22_the_instance_manager_goes_once_the_volume_has_left(trio, longhorn, tasks):
    longhorn.add_volume("data", on=["node-a", "node-b"])
    trio.add(
        m.workload("Deployment", "zebra", metadata={"annotations": {"lab/stop-seconds": "1"}}, volumes=DISK),
        on="node-a",
    )
    settle(trio, longhorn)
    assert tasks.enter()["cautions"] == []
    assert trio.pods("node-a") == []
    asked = [w["responseStatus"]["code"] for w in trio.plane.writes() if "instance-manager" in w["requestURI"]]
    assert (asked[0], asked[-1]) == (429, 201)


def test_case_10_a_vm_that_is_stopped_anyway_needs_no_force_for_its_last_replica(trio, longhorn, tasks):
    longhorn.set_policy("allow-if-replica-is-stopped")
    longhorn.add_volume("data", on=["node-a"])
    trio.add(m.vm("guest", "ShutdownAndRestartAfterDisable", claim="data"), on="node-a")
    settle(trio, longhorn)
    tasks.enter()
    tasks.leave(wait_recovery=True)
    assert trio.host_of("guest") == "node-a"


def test_a_vm_on_another_node_is_blocked_by_its_last_replica_here(trio, longhorn, tasks):
    longhorn.set_policy("allow-if-replica-is-stopped")
    longhorn.add_volume("data", on=["node-a"])
    trio.add(m.vm("remote", claim="data"), on="node-b")
    settle(trio, longhorn)
    assert "runs on node-b, but the last healthy replica" in tasks.refused()["msg"]
    tasks.enter(force=True)
    assert trio.kubevirt.events() == ["started", "stopped"]


@pytest.mark.parametrize("away", ["not ready", "in maintenance"])
def test_a_replica_counts_only_on_a_node_in_service(trio, longhorn, tasks, away):
    longhorn.add_volume("data", on=["node-a", "node-b"])
    settle(trio, longhorn)
    assert tasks.preview()["safe"]
    trio.kubelet.halt("node-b") if away == "not ready" else tasks.enter("node-b")
    assert "drain_policy" in codes(tasks.preview()["blockers"])


def test_case_12_a_volume_attached_by_hand_is_the_blocker(trio, longhorn, tasks):
    longhorn.add_volume("by-hand", on=["node-a", "node-b"], attach_to="node-a")
    settle(trio, longhorn)
    (blocker,) = tasks.refused(force=True)["blockers"]
    assert blocker["code"] == "volume_attached" and "by-hand" in blocker["object"]
    assert trio.plane.writes() == []


def test_case_19_a_replica_that_never_held_data_blocks_nothing(trio, longhorn, tasks):
    longhorn.add_volume("new", on=["node-a"], used=False)
    settle(trio, longhorn)
    assert tasks.enter()["status"] == "drained"


def test_case_20_a_stopped_sole_replica_is_judged_by_the_drain_policy(trio, longhorn, tasks):
    longhorn.add_volume("data", on=["node-a"])
    settle(trio, longhorn)
    assert "node-drain-policy block-if-contains-last-replica" in tasks.refused()["msg"]
    longhorn.set_policy("allow-if-replica-is-stopped")
    assert codes(tasks.enter()["cautions"]) == ["volume_offline"]


@pytest.mark.long
def test_a_volume_whose_replicas_have_all_failed_holds_the_drain_as_a_last_replica_does(trio, longhorn, tasks):
    trio.add_node("node-c")
    longhorn.add_volume("data", on=["node-a", "node-b"])
    for node in ("node-a", "node-b"):
        trio.api.patch(f"{REPLICAS}/data-r-{node}", {"spec": {"failedAt": "2020-01-01T00:00:00Z"}})
    settle(trio, longhorn)
    assert "All its replicas have failed" in tasks.refused(timeout=20)["msg"]
    assert_that_longhorn_holds(trio, "node-a")
    longhorn.set_policy("allow-if-replica-is-stopped")
    assert tasks.enter()["status"] == "drained"


def test_a_replica_on_a_node_that_is_only_cordoned_is_no_second_one_to_longhorn(trio, longhorn, tasks):
    trio.add_node("node-c")
    longhorn.add_volume("data", on=["node-a", "node-b"])
    settle(trio, longhorn)
    cordon(trio, "node-b")
    until(lambda: not trio.api.get(BUDGET + "node-b"), "Longhorn to let node-b go")
    assert "behind the cordon of node-b" in tasks.refused(timeout=20)["msg"]
    assert_that_longhorn_holds(trio, "node-a")
    cordon(trio, "node-b", None)
    assert tasks.enter()["status"] == "drained"


def test_case_16_recovery_waits_for_as_many_replicas_as_there_are_data_nodes(trio, longhorn, tasks):
    longhorn.add_volume("data", on=["node-a", "node-b"], replicas=3)
    trio.add(m.vm("guest", claim="data"), on="node-a")
    settle(trio, longhorn)
    longhorn.rebuilds = False
    assert codes(tasks.enter()["cautions"]) == ["replicas_exceed_nodes"]
    until(lambda: longhorn.api.get(f"{REPLICAS}/data-r-node-a")["spec"]["failedAt"], "the replica to fail")
    message = tasks.refused(state="absent", wait_recovery=True, timeout=3)["msg"]
    assert "Longhorn volume data (claim default/data), which is 1 short" in message
    longhorn.rebuilds = True
    assert tasks.leave(wait_recovery=True)["status"] == "left"
    assert tasks.preview("node-b")["safe"]


def test_a_volume_attached_by_hand_is_let_go_where_a_cordon_detaches_it(trio, longhorn, tasks):
    longhorn.set(DETACHES, "true")
    longhorn.add_volume("by-hand", on=["node-a", "node-b"], attach_to="node-a")
    settle(trio, longhorn)
    assert tasks.preview("node-b")["cautions"] == []
    assert codes(tasks.enter()["cautions"]) == ["volume_detached"]
    assert trio.pods("node-a") == []


def test_longhorns_own_attachment_is_waited_for(trio, longhorn, tasks):
    longhorn.add_volume("data", on=["node-a", "node-b"])
    longhorn.attach("data", "node-a", "backup-controller")
    settle(trio, longhorn)
    result = tasks.enter(say=lambda line: longhorn.attach("data", None, "backup-controller"))
    assert (result["cautions"], trio.pods("node-a")) == ([], [])


def test_an_attachment_by_hand_blocks_although_a_pod_uses_the_volume_too(trio, longhorn, tasks):
    longhorn.add_volume("data", on=["node-a", "node-b"], attach_to="node-a")
    trio.add(m.workload("Deployment", "zebra", volumes=DISK), on="node-a")
    settle(trio, longhorn)
    assert codes(tasks.preview()["blockers"]) == ["volume_attached"]
