from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import manifests, promote
from lab.etcd_site import TWO
from lab.processes import until
from support import attempt, codes, fail, succeed

WITNESS = "node-role.harvesterhci.io/witness"
TAINT = {"key": manifests.ETCD, "value": "true", "effect": "NoExecute"}
STATE = "edgeops.maintenance/state"


def asking(site, name="witness", role="witness", **options):
    return {"kubeconfig": site.kubeconfig, "name": name, "role": role, "timeout": 120, **options}


def change(site, name, **metadata):
    site.api.patch(f"/api/v1/nodes/{name}", {"metadata": metadata})


def add_pair(site):
    for name in TWO:
        site.add_node(name, "management")


def test_harvester_makes_a_drained_worker_a_voting_witness(harvester):
    harvester.add(manifests.workload("Deployment", "web", 2), on="witness")
    plan = succeed("node_role", **asking(harvester), check_mode=True)
    assert (plan["changed"], plan["role"], harvester.plane.writes()) == (True, "worker", [])

    result = succeed("node_role", **asking(harvester))

    assert (result["role"], result["platform"]) == ("witness", "harvester")
    assert harvester.rke2.history == [("witness", "learner"), ("witness", "voter")]
    assert harvester.etcd.voters() == ["node-a", "node-b", "witness"]
    writes = harvester.plane.writes()
    [mark] = [write for write in writes if "taints" in write.get("requestObject", {}).get("spec", {})]
    assert mark["requestObject"]["spec"]["taints"] == [TAINT]
    assert mark["requestObject"]["metadata"]["labels"] == {WITNESS: "true", promote.WISH + "worker": None}
    evictions = [write for write in writes if write["objectRef"].get("subresource") == "eviction"]
    assert len(evictions) == 2 and writes.index(evictions[-1]) < writes.index(mark)
    node = harvester.node("witness")
    assert not node["spec"].get("unschedulable") and STATE not in node["metadata"]["annotations"]
    assert "node-role.kubernetes.io/control-plane" not in node["metadata"]["labels"]
    harvester.plane.forget_requests()
    assert not succeed("node_role", **asking(harvester))["changed"]
    assert harvester.plane.writes() == []


def test_harvester_promotes_to_management_without_a_drain(harvester):
    harvester.add(manifests.workload("Deployment", "web"), on="witness")
    result = succeed("node_role", **asking(harvester, role="management"), **harvester.etcd.options)
    assert result["role"] == "management"
    assert len(harvester.etcd.voters()) == 3 and len(harvester.pods(on="witness")) == 1
    assert not succeed("node_role", **asking(harvester, role="management"))["changed"]


def test_a_failed_promotion_is_explained_and_can_be_cleared(harvester):
    harvester.promote.failing.add("witness")
    for _run in range(2):
        result = fail("node_role", **asking(harvester))
        assert (codes(result["blockers"]), result["role"]) == (["promotion_failed"], "worker")
        assert "BackoffLimitExceeded" in result["msg"] and "job/harvester-promote-witness" in result["msg"]
    harvester.promote.failing.clear()
    harvester.api.delete(f"{promote.JOBS}/harvester-promote-witness", propagationPolicy="Background")
    cleared = {"metadata": {"annotations": {promote.STATUS: None}}, "spec": {"unschedulable": None}}
    harvester.api.patch("/api/v1/nodes/witness", cleared)
    assert succeed("node_role", **asking(harvester))["role"] == "witness"


def test_a_promotion_that_zones_prevent_is_refused_before_the_drain(harvester):
    for name, zone in {"node-a": "one", "node-b": "two", "witness": "two"}.items():
        change(harvester, name, labels={promote.ZONE: zone})
    assert codes(fail("node_role", **asking(harvester))["blockers"]) == ["zones"]
    assert harvester.plane.writes() == []
    change(harvester, "witness", labels={promote.ZONE: "three"})
    assert succeed("node_role", **asking(harvester))["role"] == "witness"


def test_no_promotion_is_expected_while_a_dead_members_node_exists(harvester):
    """Case 15."""
    succeed("node_role", **asking(harvester))
    harvester.add_node("spare", labels={promote.MANAGED: "true"})
    harvester.halt("node-b")
    assert codes(fail("node_role", **asking(harvester, "spare", "management"))["blockers"]) == ["three_members"]


@pytest.mark.slow
def test_labels_are_no_promotion_and_neither_is_a_learner(etcd_site):
    etcd_site.arrange({**TWO, "witness": "worker"})
    result = succeed("node_role", **asking(etcd_site, wait=False))
    assert (result["changed"], result["role"], result["requested"]) == (True, "worker", "witness")

    def still_a_worker():
        result = fail("node_role", **asking(etcd_site, timeout=1))
        assert result["role"] == "worker"
        return result["msg"]

    until(lambda: "rke2-server" in still_a_worker(), "the remedy")
    change(etcd_site, "witness", labels={manifests.ETCD: "true"})
    until(lambda: "nothing shows that it votes" in still_a_worker(), "the cause")
    etcd_site.rke2.promotes = False
    etcd_site.rke2.start_server("witness", control_plane=False)
    until(lambda: "still a learner" in still_a_worker(), "the learner")
    etcd_site.rke2.promotes = True
    assert succeed("node_role", **asking(etcd_site))["role"] == "witness"


@pytest.mark.parametrize(
    ("name", "role", "code"),
    [
        ("worker", "witness", "second_witness"),
        ("witness", "management", "control_plane_on_witness"),
        ("witness", "worker", "no_demotion"),
        ("node-a", "worker", "no_demotion"),
    ],
)
def test_a_change_that_cannot_be_made_is_refused_with_the_way(site, name, role, code):
    site.two_and_a_witness()
    site.add_node("worker")
    result = fail("node_role", **asking(site, name, role))
    assert codes(result["blockers"]) == [code]
    assert "node_removal" in result["msg"]
    assert site.plane.writes() == []


def test_the_first_node_is_no_witness_and_an_unknown_one_gets_the_nearest_names(site):
    site.add_node("first", "management")
    assert "first_node" in codes(fail("node_role", **asking(site, "first"))["blockers"])
    assert "nearest names are: first" in fail("node_role", **asking(site, "frist"))["msg"]


def test_the_policy_and_the_drain_refuse_together(site):
    add_pair(site)
    site.add_node("witness")
    site.add(manifests.pod("bare", "witness"))
    succeed("witness_policy", kubeconfig=site.kubeconfig, witness="other")
    result = attempt("node_role", **asking(site))
    succeed("witness_policy", kubeconfig=site.kubeconfig, state="absent")
    assert codes(result["blockers"]) == ["policy", "unmanaged_pod"]


def test_vms_leave_the_future_witness_and_none_waits_for_it(site):
    add_pair(site)
    site.add_node("witness")
    site.add(manifests.vm("moves"), manifests.vm("waits", "ShutdownAndRestartAfterDisable"), on="witness")
    assert "started_elsewhere" in codes(succeed("node_role", **asking(site, wait=False))["cautions"])
    until(lambda: {site.host_of("moves"), site.host_of("waits")} <= set(TWO), "both VMs to run")
    assert "nodeSelector" not in site.vm("waits")["spec"]["template"]["spec"]


def test_a_maintenance_that_was_there_before_stays(site):
    add_pair(site)
    site.add_node("witness")
    succeed("node_maintenance", kubeconfig=site.kubeconfig, name="witness", id="CHG-1")
    succeed("node_role", **asking(site, wait=False))
    assert site.node("witness")["spec"] == {"unschedulable": True, "taints": [TAINT]}


def test_a_request_without_effect_can_be_withdrawn(site):
    add_pair(site)
    own = {"key": "own", "effect": "NoSchedule"}
    before = site.add_node("witness", taints=[own])
    succeed("node_role", **asking(site, wait=False))
    assert site.node("witness")["spec"]["taints"] == [own, TAINT]
    assert succeed("node_role", **asking(site, role="worker"))["role"] == "worker"
    after = site.node("witness")
    assert (after["spec"], after["metadata"]["labels"]) == (before["spec"], before["metadata"]["labels"])


def test_racing_runs_make_one_witness(site):
    add_pair(site)
    names = [site.add_node(f"worker-{number}")["metadata"]["name"] for number in range(4)]
    with ThreadPoolExecutor(4) as pool:
        runs = pool.map(lambda name: attempt("node_role", **asking(site, name, wait=False, max_unavailable=4)), names)
    assert sum(not result.get("failed") for result in runs) == 1
    assert sum(WITNESS in site.node(name)["metadata"]["labels"] for name in names) == 1
    assert not any(site.node(name)["spec"].get("unschedulable") for name in names)


@pytest.mark.parametrize("way_out", ["again", "restore"])
def test_a_run_that_is_cancelled_after_any_step_is_finished_or_undone(site, way_out):
    for writes in range(1, 20):
        site.reset()
        add_pair(site)
        site.add_node("witness")
        cut = attempt("node_role", **asking(site, wait=False), cancelled=lambda n=writes: len(site.plane.writes()) >= n)
        site.api.delete("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/edgeops-maintenance")
        if way_out == "again":
            succeed("node_role", **asking(site, wait=False))
        else:
            succeed("node_maintenance", kubeconfig=site.kubeconfig, name="witness", state="absent")
        node = site.node("witness")
        marked = way_out == "again" or WITNESS in node["metadata"]["labels"]
        assert node["spec"] == ({"taints": [TAINT]} if marked else {})
        assert STATE not in node["metadata"].get("annotations", {})
        if not cut.get("failed"):
            break
    assert 5 < writes < 19
