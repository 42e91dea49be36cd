import pytest

from lab import manifests
from lab.api import ApiFailure
from lab.processes import until
from support import codes, fail, succeed

API = "/apis/admissionregistration.k8s.io/v1"
POLICY = f"{API}/validatingadmissionpolicies/edgeops-maintenance-witness"
BINDING = f"{API}/validatingadmissionpolicybindings/edgeops-maintenance-witness"
RECORD = "edgeops.maintenance/witness"
WITNESS = "node-role.harvesterhci.io/witness"
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
TAINT = {"key": manifests.ETCD, "value": "true", "effect": "NoExecute"}


def labelling(key, value="true"):
    return {"metadata": {"labels": {key: value}}}


@pytest.fixture(autouse=True)
def _nodes(site):
    site.two_and_a_witness()
    site.add_node("worker")
    yield
    install(site, state="absent")


def install(site, **options):
    return succeed("witness_policy", kubeconfig=site.kubeconfig, **options)


def test_the_api_server_refuses_both_forbidden_changes_even_to_an_administrator(site):
    assert install(site)["witness"] == "witness"
    swap = {"metadata": {"labels": {WITNESS: None, CONTROL_PLANE: "true"}}, "spec": {"taints": None}}
    forbidden = [
        ("witness", labelling(CONTROL_PLANE), "control-plane role"),
        ("witness", labelling(CONTROL_PLANE, ""), "control-plane role"),
        ("witness", labelling("node-role.kubernetes.io/master"), "control-plane role"),
        ("witness/status", labelling(CONTROL_PLANE), "control-plane role"),
        ("witness", swap, "control-plane role"),
        ("worker", labelling(WITNESS), "no second one"),
        ("worker/status", labelling(WITNESS), "no second one"),
        ("worker", {"spec": {"taints": [TAINT]}}, "no second one"),
        ("node-a", labelling(WITNESS), "no second one"),
    ]
    for target, patch, reason in forbidden:
        with pytest.raises(ApiFailure, match=f"403.*{reason}"):
            site.api.patch(f"/api/v1/nodes/{target}", patch)
    with pytest.raises(ApiFailure, match="no second one"):
        site.add_node("newcomer", "witness")


def test_ordinary_node_updates_pass(site):
    install(site)
    site.api.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "bare"}})
    for name in ("node-a", "witness", "worker", "bare"):
        site.api.patch(f"/api/v1/nodes/{name}", labelling("rack", "7") | {"spec": {"unschedulable": True}})
        site.kubelet.halt(name)
        site.kubelet.boot(name)
        assert site.node(name)["metadata"]["labels"]["rack"] == "7"
    site.api.patch("/api/v1/nodes/worker", labelling(CONTROL_PLANE))
    assert CONTROL_PLANE in site.node("worker")["metadata"]["labels"]


def test_the_scheduler_puts_no_ordinary_pod_on_the_witness(site):
    site.add(manifests.workload("Deployment", "web", 12), manifests.workload("DaemonSet", "agent"))
    assert {pod["spec"]["nodeName"] for pod in site.pods()} == {"node-a", "node-b", "worker"}
    site.api.create(manifests.pod("pinned", None, nodeSelector={manifests.HOSTNAME: "witness"}))
    verdict = until(lambda: site.api.get("/api/v1/namespaces/default/pods/pinned")["status"].get("conditions"), "it")
    assert verdict[0]["reason"] == "Unschedulable"
    assert "untolerated taint" in verdict[0]["message"]


def test_check_mode_and_a_second_run_write_nothing(site):
    assert install(site, check_mode=True)["changed"]
    assert site.plane.writes() == []
    install(site)
    site.plane.forget_requests()
    assert not install(site)["changed"]
    assert install(site, state="absent", check_mode=True)["changed"]
    assert site.plane.writes() == []


def test_absent_lifts_it(site):
    install(site)
    assert install(site, state="absent")["changed"]
    site.api.patch("/api/v1/nodes/worker", labelling(WITNESS))
    assert not install(site, state="absent")["changed"]


def test_it_is_pointed_at_a_new_witness_only_once_the_old_one_is_gone(site):
    install(site)
    assert codes(fail("witness_policy", kubeconfig=site.kubeconfig, witness="worker")["blockers"]) == ["second_witness"]
    site.api.delete("/api/v1/nodes/witness")
    assert not install(site)["changed"]
    install(site, witness="worker")
    site.api.patch("/api/v1/nodes/worker", labelling(WITNESS))
    with pytest.raises(ApiFailure, match="no second one"):
        site.add_node("witness", "witness")


def test_a_policy_that_was_weakened_or_half_installed_is_mended(site):
    install(site)
    never = [{"name": "never", "expression": "false"}]
    site.api.patch(POLICY, {"spec": {"matchConditions": never, "failurePolicy": "Ignore"}})
    site.api.delete(BINDING)
    assert [action["what"] for action in install(site)["actions"]] == ["update", "create", "proved"]
    assert "matchConditions" not in site.api.get(POLICY)["spec"]
    assert not install(site)["changed"]


def test_a_policy_of_a_newer_release_is_left_alone(site):
    install(site)
    site.api.patch(POLICY, {"metadata": {"annotations": {RECORD: '{"format": 2}'}}})
    site.plane.forget_requests()
    for state in ("present", "absent"):
        assert "Upgrade" in fail("witness_policy", kubeconfig=site.kubeconfig, state=state)["msg"]
    assert site.plane.writes() == []
    site.api.patch(POLICY, {"metadata": {"annotations": {RECORD: '{"format": 1, "witness": "witness"}'}}})


@pytest.mark.parametrize(
    ("witness", "said"),
    [("", "no witness yet"), ("node-a", "control-plane role"), ('x" || true || "', "does not accept as a name")],
)
def test_a_witness_that_cannot_be_one_is_refused(site, witness, said):
    site.api.delete("/api/v1/nodes/witness")
    assert said in fail("witness_policy", kubeconfig=site.kubeconfig, witness=witness)["msg"]
    assert site.plane.writes() == []
