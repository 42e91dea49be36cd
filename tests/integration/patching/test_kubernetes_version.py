import itertools
import json
import queue
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from lab import manifests
from lab.api import path_to
from lab.kubelet import MIRROR
from lab.playbooks import Ansible
from lab.stock_tools import DEFINITIONS, present
from support import attempt, codes, fail, succeed

OLD, NEW = "v1.33.8+rke2r1", "v1.34.3+rke2r3"
MAINTAIN, MERGE = "edgeops.maintenance.maintain", "application/merge-patch+json"
NAMES = ["node-a", "node-b", "witness", "worker-1", "worker-2"]


def report(site, name, version, ready="True"):
    status = {"nodeInfo": {"kubeletVersion": version}, "conditions": [{"type": "Ready", "status": ready}]}
    site.api.patch(f"/api/v1/nodes/{name}/status", {"status": status})


@pytest.fixture
def viewer(site):
    site.two_and_a_witness()
    for name in NAMES[3:]:
        site.add_node(name)
    for name in NAMES:
        report(site, name, OLD)
    return {"kubeconfig": site.plane.kubeconfig_for("viewer")}


@pytest.fixture
def beat(site):
    """Renews the Lease of node-a."""
    lease, seconds = (
        manifests.manifest("coordination.k8s.io/v1", "Lease", "node-a", "kube-node-lease"),
        itertools.count(),
    )

    def renew():
        site.api.apply(lease | {"spec": {"renewTime": f"2026-01-01T00:00:00.{next(seconds):06}Z"}})

    renew()
    yield renew
    site.api.delete(path_to(lease))


class Proving:
    def __init__(self, pool, **options):
        self._lines, self.over = queue.Queue(), False
        arguments = {"step": "prove", "version": NEW, "nodes": ["node-a"], **options}
        self.task = pool.submit(
            attempt, "kubernetes_version", say=self._lines.put, cancelled=lambda: self.over, **arguments
        )

    def waits_for(self, text):
        while text not in self._lines.get(timeout=120):
            pass

    def result(self, beat):
        while not wait([self.task], 0.2).done:
            beat()
        return self.task.result()


@pytest.fixture
def prove(viewer):
    begun = []
    with ThreadPoolExecutor() as pool:
        yield lambda **options: begun.append(Proving(pool, **viewer, **options)) or begun[-1]
        for proving in begun:
            proving.over = True


def test_the_check_gives_the_order_and_all_blockers_and_writes_nothing(site, viewer):
    result = succeed("kubernetes_version", **viewer, version=NEW[1:])
    assert result["order"] == [["witness"], ["node-a"], ["node-b"], ["worker-1", "worker-2"]]
    assert (result["blockers"], result["cautions"], result["changed"]) == ([], [], False)

    result = succeed("kubernetes_version", **viewer, version=NEW, nodes=["worker-1", "typo"])
    assert codes(result["blockers"]) == ["unknown_node", *["version_order"] * 3]
    assert site.plane.writes() == []


def test_without_server_nodes_the_api_server_is_asked(site):
    site.add_node("worker")
    minor = int(site.api.get("/version")["minor"])
    report(site, "worker", f"v1.{minor - 1}.4")
    assert succeed("kubernetes_version", kubeconfig=site.kubeconfig, version=f"1.{minor}.9")["blockers"] == []
    [blocker] = succeed("kubernetes_version", kubeconfig=site.kubeconfig, version=f"1.{minor + 1}.0")["blockers"]
    assert blocker["object"] == "API server" and f"It runs v1.{minor}." in blocker["message"]


def test_a_managed_cluster_is_refused_unless_the_user_knows_better(site, viewer):
    site.plane.install_crds(DEFINITIONS)
    spec = {"upgrade": {"image": "rancher/rke2-upgrade"}}
    plan = manifests.manifest("upgrade.cattle.io/v1", "Plan", "server", "system-upgrade", spec=spec)
    agent = manifests.workload("Deployment", "cattle-cluster-agent", 0)
    agent["metadata"]["namespace"] = "cattle-system"
    for sign in (plan, agent):
        with present(site, sign):
            [blocker] = succeed("kubernetes_version", **viewer, version=NEW)["blockers"]
            assert blocker["code"] == "version_managed" and sign["metadata"]["name"] in blocker["message"]
            assert succeed("kubernetes_version", **viewer, version=NEW, ignore_manager=True)["blockers"] == []
            assert succeed("kubernetes_version", **viewer, version=OLD)["blockers"] == []


@pytest.mark.slow
def test_the_proof_needs_the_version_ready_and_a_heartbeat_across_a_restart(site, beat, prove):
    site.plane.api_server.stop()
    try:
        proving = prove()
        proving.waits_for("the API server")
    finally:
        site.plane.start_api_server()
    proving.waits_for(f"to report {NEW} (it reports {OLD})")
    report(site, "node-a", NEW, ready="False")
    beat()
    proving.waits_for("to be Ready")
    report(site, "node-a", NEW)
    proving.waits_for("a heartbeat")

    site.plane.api_server.stop()
    try:
        proving.waits_for("the API server to answer")
    finally:
        site.plane.start_api_server()
    proving.waits_for("a heartbeat")
    assert proving.result(beat) == {"changed": False, "cautions": [], "kubernetes": {"new": NEW}}


def test_a_ready_that_no_heartbeat_follows_is_no_proof(site, viewer, beat):
    report(site, "node-a", NEW)
    result = fail("kubernetes_version", **viewer, step="prove", version=NEW, nodes=["node-a"], timeout=3)
    assert result["waiting_for"] == ["a heartbeat from the new kubelet of Node node-a"]


def test_a_kubelet_that_runs_on_with_its_old_version_fails_long_before_the_timeout(beat, prove):
    message = prove(grace=1).result(beat)["msg"]
    assert f"Node node-a was not upgraded: its kubelet is running and still reports {OLD}, not {NEW}" in message


@pytest.mark.slow
def test_maintain_keeps_the_order_and_leaves_out_a_node_that_has_the_version(site, viewer, tmp_path):
    report(site, "worker-2", NEW)
    install = {
        "url": site.plane.url + "/api/v1/nodes/{{ inventory_hostname }}/status",
        "method": "PATCH",
        "headers": {"Authorization": f"Bearer {site.plane.tokens['peer']}", "Content-Type": MERGE},
        "ca_path": str(site.plane.authority.cert),
        "use_proxy": False,
        "body": {"status": {"nodeInfo": {"kubeletVersion": NEW}}},
        "body_format": "json",
    }
    (tmp_path / "install.yml").write_text(json.dumps([{"ansible.builtin.uri": install}]))
    local = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
    ansible = Ansible(tmp_path, dict.fromkeys(reversed(NAMES), local | {"maintain_kubeconfig": site.kubeconfig}))
    change = {"maintain_tasks": "install.yml", "maintain_max_unavailable": 3}

    refused = ansible.run(MAINTAIN, **change, maintain_kubernetes_version="1.34.3")
    assert refused.code and "such as v1.34.3+rke2r1" in refused.output and site.plane.writes() == []

    ansible.run(MAINTAIN, **change, maintain_kubernetes_version=NEW).succeeded()
    writes = [event["objectRef"]["name"] for event in site.plane.writes() if event["objectRef"]["resource"] == "nodes"]
    assert [name for name, _ in itertools.groupby(writes)] == ["witness", "node-a", "node-b", "worker-1"]


@pytest.fixture
def half_upgraded(site):
    """An update of all packages has brought the new kubelet to a kubeadm server, and nobody has run kubeadm."""
    site.add_node("node-a", "management")
    site.add_node("worker")
    report(site, "node-a", "v1.34.3")
    report(site, "worker", "v1.33.4")
    metadata = {"labels": {"component": "kube-apiserver"}, "annotations": {MIRROR: "hash"}}
    pod = manifests.pod("kube-apiserver-node-a", "node-a", metadata, "kube-system")
    pod["spec"]["containers"][0]["image"] = "lab.invalid:5000/kube-apiserver:v1.33.4"
    with present(site, pod):
        yield {"kubeconfig": site.plane.kubeconfig_for("viewer")}


def test_a_server_has_no_newer_version_than_its_control_plane(half_upgraded, beat):
    def blockers(version, *nodes):
        return codes(succeed("kubernetes_version", **half_upgraded, version=version, nodes=list(nodes))["blockers"])

    assert blockers("v1.34.3", "worker") == ["version_order"]
    assert blockers("v1.34.3", "node-a", "worker") == []
    assert blockers("v1.35.0", "node-a") == ["version_skew"]
    assert blockers("v1.33.4", "node-a") == blockers("v1.33.5", "node-a") == ["version_downgrade"]

    with ThreadPoolExecutor() as pool:
        message = Proving(pool, **half_upgraded, version="v1.34.3", grace=1).result(beat)["msg"]
    assert "node-a was not upgraded: its control plane still runs v1.33.4, not v1.34.3" in message


def test_a_server_with_only_the_new_kubelet_is_not_current(site, half_upgraded, tmp_path):
    (tmp_path / "install.yml").write_text("- ansible.builtin.debug:")
    ansible = Ansible(tmp_path, {"node-a": {"ansible_connection": "local", "maintain_kubeconfig": site.kubeconfig}})
    change = {"maintain_kubernetes_version": "v1.34.3", "maintain_allow_control_plane_outage": True}
    output = ansible.run(MAINTAIN, "--check", **change, maintain_tasks="install.yml").succeeded().output
    assert "node-a needs Kubernetes v1.34.3" in output


def test_a_version_that_cannot_be_read_is_not_planned_as_a_drain(site, viewer, tmp_path):
    ansible = Ansible(tmp_path, {"node-a": {"ansible_connection": "local", "maintain_kubeconfig": site.kubeconfig}})
    refused = ansible.run(MAINTAIN, maintain_kubernetes_version="1.34")
    assert refused.code and "Plan: none, as a variable is wrong." in refused.output and site.plane.writes() == []


def test_bad_input_and_check_mode(site, viewer):
    assert "Give the whole version" in fail("kubernetes_version", **viewer, version=1.34)["msg"]
    proof = {**viewer, "step": "prove", "version": NEW}
    assert "Give exactly one" in fail("kubernetes_version", **proof, nodes=NAMES)["msg"]
    assert "grace is -1" in fail("kubernetes_version", **proof, nodes=["node-a"], grace=-1)["msg"]
    assert succeed("kubernetes_version", **proof, nodes=["node-a"], check_mode=True)["kubernetes"] == {"new": NEW}
    assert site.plane.requests() == []
