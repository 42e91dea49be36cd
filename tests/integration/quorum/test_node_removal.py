import pytest

from lab import manifests
from lab.etcd_site import THREE
from lab.processes import until
from support import attempt, codes, fail, succeed

NODE_NAME = "harvesterhci.io/maintain-mode-strategy-node-name"


def removing(site, name="witness", **options):
    return {"kubeconfig": site.kubeconfig, "name": name, "timeout": 120, **options}


def steps(site):
    """The writes to Nodes that matter here, in the audit log's order."""
    signs = {"unschedulable": "cordon", "cattle.io/remove": "remove member", "preconditions": "delete"}
    bodies = [str(write.get("requestObject")) for write in site.plane.writes() if "/nodes/" in write["requestURI"]]
    return list(dict.fromkeys(step for body in bodies for sign, step in signs.items() if sign in body))


@pytest.mark.parametrize("distribution", ["rke2", "k3s"])
def test_maintenance_then_the_member_then_the_node(etcd_site, distribution):
    etcd_site.arrange(THREE, distribution=distribution)
    assert codes(fail("node_removal", **removing(etcd_site))["blockers"]) == ["degraded"]
    options = removing(etcd_site, allow_degraded=True, **etcd_site.etcd.options)
    assert succeed("node_removal", **options, check_mode=True)["changed"]
    assert etcd_site.plane.writes() == []

    succeed("node_removal", **options)

    assert steps(etcd_site) == ["cordon", "remove member", "delete"]
    assert etcd_site.etcd.voters() == ["node-a", "node-b"] and etcd_site.node("witness") is None
    again = succeed("node_removal", **options)
    assert (again["changed"], codes(again["cautions"])) == (False, ["unknown_node"])


def test_the_node_is_not_deleted_until_the_removal_is_confirmed(trio):
    """Case 24."""
    trio.rke2.removes = False
    options = removing(trio, allow_degraded=True)
    until(lambda: "was not deleted" in fail("node_removal", **options | {"timeout": 2})["msg"], "the wait to run out")
    assert trio.node("witness") and len(trio.etcd.voters()) == 3
    trio.rke2.removes = True
    succeed("node_removal", **options)
    assert trio.node("witness") is None and len(trio.etcd.voters()) == 2


def test_a_removed_server_that_writes_its_name_back_is_removed_all_the_same(trio):
    trio.rke2.writes_name_back = True
    succeed("node_removal", **removing(trio, allow_degraded=True, timeout=30))
    assert trio.node("witness") is None and trio.etcd.voters() == ["node-a", "node-b"]


def test_a_member_left_behind_by_a_deleted_node_is_found_and_counted(etcd_site):
    """Case 24: the three Nodes look healthy, but etcd has four members and needs three."""
    etcd_site.arrange({**THREE, "spare": "management"})
    etcd_site.rke2.forget("spare")
    etcd_site.api.delete("/api/v1/nodes/spare")
    etcd_site.etcd.kill("spare")
    asked = {"kubeconfig": etcd_site.kubeconfig, **etcd_site.etcd.options}
    assert succeed("quorum_info", kubeconfig=etcd_site.kubeconfig)["can_lose"] == 1
    info = succeed("quorum_info", **asked)
    assert (len(info["members"]), info["quorum"], info["can_lose"]) == (4, 3, 0)
    assert "member_without_node" in codes(info["cautions"])
    assert codes(fail("node_maintenance", name="node-a", **asked)["blockers"]) == ["quorum"]
    assert "etcdctl member remove" in fail("node_removal", name="spare", **asked)["msg"]


def test_with_a_dead_member_only_that_one_may_go(trio):
    trio.halt("witness")
    result = fail("node_removal", **removing(trio, "node-a", allow_degraded=True, force=True))
    assert codes(result["blockers"]) == ["quorum"]
    succeed("node_removal", **removing(trio, allow_degraded=True))
    assert trio.etcd.voters() == ["node-a", "node-b"]


def test_a_fourth_member_leaves_without_allow_degraded(etcd_site):
    etcd_site.arrange({**THREE, "spare": "management"})
    succeed("node_removal", **removing(etcd_site, "spare"))
    assert etcd_site.etcd.voters() == sorted(THREE)


def test_a_run_that_is_cancelled_at_the_member_or_the_node_is_finished(etcd_site):
    for step in ("cordon", "remove member", "delete"):
        etcd_site.arrange(THREE)
        options = removing(etcd_site, allow_degraded=True)
        assert "cancelled" in attempt("node_removal", **options, cancelled=lambda s=step: s in steps(etcd_site))["msg"]
        etcd_site.api.delete("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/edgeops-maintenance")
        succeed("node_removal", **options)
        assert etcd_site.node("witness") is None and len(etcd_site.etcd.voters()) == 2


@pytest.mark.parametrize("deleted_by_hand", [False, True])
def test_a_vm_that_waited_for_the_node_stays_off_without_the_annotation(site, deleted_by_hand):
    """Case 5 of the maintenance design."""
    site.two_and_a_witness()
    site.add_node("worker")
    site.add(manifests.vm("waits", "ShutdownAndRestartAfterDisable"), manifests.vm("moves"), on="worker")
    succeed("node_maintenance", kubeconfig=site.kubeconfig, name="worker")
    assert site.vm("waits")["metadata"]["annotations"][NODE_NAME] == "worker"
    if deleted_by_hand:
        site.api.delete("/api/v1/nodes/worker")

    assert "left_off" in codes(succeed("node_removal", **removing(site, "worker"))["cautions"])

    vm = site.vm("waits")
    assert not [key for key in vm["metadata"].get("annotations", {}) if key == NODE_NAME or "edgeops" in key]
    assert (vm["spec"]["runStrategy"], site.vmi("waits"), site.node("worker")) == ("Halted", None, None)
    assert site.host_of("moves") in ("node-a", "node-b")


def test_a_local_volume_stops_a_removal_and_a_promotion_even_by_force(site):
    for name, role in {"node-a": "management", "node-b": "management", "worker": "worker"}.items():
        site.add_node(name, role)
    term = {"matchExpressions": [{"key": manifests.HOSTNAME, "operator": "In", "values": ["worker"]}]}
    site.add(*manifests.bound_claim("data", nodeAffinity={"required": {"nodeSelectorTerms": [term]}}))
    for module, options in {"node_removal": {}, "node_role": {"role": "witness"}}.items():
        [blocker] = fail(module, **removing(site, "worker", force=True, **options))["blockers"]
        assert (blocker["code"], blocker["object"]) == ("data_loss", "PersistentVolumeClaim default/data")
    assert site.plane.writes() == []


def test_the_last_control_plane_node_stays(site):
    site.add_node("node-a", "management")
    site.add_node("worker")
    result = fail("node_removal", **removing(site, "node-a", allow_degraded=True, allow_control_plane_outage=True))
    assert codes(result["blockers"]) == ["last_control_plane"]


def test_a_member_that_nothing_would_remove_keeps_its_node(site):
    site.two_and_a_witness()
    result = fail("node_removal", **removing(site, allow_degraded=True))
    assert codes(result["blockers"]) == ["unsupported"] and "etcdctl" in result["msg"]
    assert site.plane.writes() == []
