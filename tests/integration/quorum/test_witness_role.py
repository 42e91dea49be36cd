import pytest
import yaml

from lab import kubevirt, manifests, promote
from lab.agent_host import UNIT_TOKEN, AgentHost
from lab.api import ApiFailure
from lab.etcd_site import THREE, TWO
from lab.harvester import DEFINITION, REQUEST, HarvesterDrain
from lab.playbooks import Ansible
from lab.processes import until
from support import codes, fail, succeed

PLAYBOOK = "edgeops.maintenance.witness"
TOKEN = "K10s3cret::server:{a}'b\" #c"
CLASSES = "/apis/storage.k8s.io/v1/storageclasses"
DEFAULT = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}


def ansible_for(site, folder, name, host=None, **variables):
    """Without a `host`, any task that ran on it would fail."""
    connection = host.variables if host else {"ansible_connection": "local", "ansible_python_interpreter": "/absent"}
    if host:
        site.rke2.hosts[name] = host
    common = {"witness_kubeconfig": site.kubeconfig, "witness_timeout": 180}
    ansible = Ansible(folder / "ansible", {name: connection | common | variables})
    return lambda *arguments: ansible.run(PLAYBOOK, *arguments, witness_hosts=name)


@pytest.mark.slow
def test_two_rke2_nodes_and_a_joined_third_become_two_and_a_witness(etcd_site, tmp_path):
    site, host = etcd_site, AgentHost(tmp_path / "host")
    site.arrange({**TWO, "witness": "worker"})
    longhorn = {"provisioner": "driver.longhorn.io", "metadata": DEFAULT}
    site.add(manifests.workload("DaemonSet", "ntp"), manifests.workload("DaemonSet", "ingress"))
    site.add(manifests.manifest("storage.k8s.io/v1", "StorageClass", "longhorn", None, **longhorn))
    site.add(manifests.workload("Deployment", "web", 2), on="witness")
    etcd = {f"witness_{name}": value for name, value in site.etcd.options.items()}
    settings = {"witness_daemonsets": "default/ntp\r\n", "witness_token": TOKEN, "witness_config": {"cni": "cilium"}}
    # Answers that a survey left blank.
    settings |= {f"witness_{name}": "" for name in ("policy", "storage", "storage_class", "node", "bastion", "force")}
    run = ansible_for(site, tmp_path, "witness", host, **settings, **etcd)

    preview = run("--check").succeeded()
    assert preview.changed and "label and taint as the witness" in preview.output
    assert (site.plane.writes(), host.commands(), host.configuration()) == ([], [], {})

    outcome = run("-vvvv", "--diff").succeeded()

    assert "s3cret" not in outcome.output
    assert site.rke2.history == [("witness", "learner"), ("witness", "voter")]
    assert site.etcd.voters() == sorted(THREE)
    assert host.commands() == ["disable rke2-agent", "stop rke2-agent", "enable rke2-server", "start rke2-server"]
    assert host.configuration() == {
        "cni": "cilium",
        "token": TOKEN,
        "disable-apiserver": True,
        "disable-controller-manager": True,
        "disable-scheduler": True,
        "node-label+": ["node-role.harvesterhci.io/witness=true"],
        "node-taint+": ["node-role.kubernetes.io/etcd=true:NoExecute"],
    }
    assert [file.stat().st_mode & 0o777 for file in host.folder.glob("config/*/*")] == [0o600]
    assert site.api.get(f"{CLASSES}/longhorn-two-replicas")["parameters"]["numberOfReplicas"] == "2"
    until(lambda: [pod["metadata"]["labels"]["app"] for pod in site.pods(on="witness")] == ["ntp"], "only ntp there")
    with pytest.raises(ApiFailure, match="no second one"):
        site.add_node("spare", "witness")
    site.plane.forget_requests()
    assert run().succeeded().changed == 0
    assert (site.plane.writes(), len(host.commands())) == ([], 4)


def test_a_dead_witness_is_replaced_on_k3s(etcd_site, tmp_path):
    site, host = etcd_site, AgentHost(tmp_path / "host", "k3s")
    site.arrange({**THREE, "spare": "worker"}, distribution="k3s")
    succeed("witness_policy", kubeconfig=site.kubeconfig)
    site.halt("witness")

    run = ansible_for(site, tmp_path, "spare", host, witness_replaces="witness", witness_policy="yes")
    assert UNIT_TOKEN not in run("-vvvv", "--diff").succeeded().output

    assert site.rke2.history == [("witness", "removed"), ("spare", "learner"), ("spare", "voter")]
    assert site.etcd.voters() == ["node-a", "node-b", "spare"] and site.node("witness") is None
    unit = (host.folder / "units/k3s.service").read_text()
    assert unit == (host.folder / "units/k3s-agent.service").read_text().replace("    agent", "    server")
    with pytest.raises(ApiFailure, match="witness of this cluster is spare"):
        site.add_node("witness", "witness")
    assert succeed("witness_plan", kubeconfig=site.kubeconfig, name="spare", replaces="witness")["steps"] == []


def test_on_harvester_its_controllers_do_the_work_and_nothing_runs_on_the_host(harvester, tmp_path):
    harvester.plane.install_crds([DEFINITION, *kubevirt.definitions(upstream=False)])
    harvester.add(manifests.workload("Deployment", "web"), on="witness")
    drain = HarvesterDrain(harvester.api).start()
    try:
        ansible_for(harvester, tmp_path, "witness")().succeeded()
        assert (harvester.etcd.voters(), harvester.pods(on="witness")) == (sorted(THREE), [])
        succeed("node_removal", kubeconfig=harvester.kubeconfig, name="witness", allow_degraded=True, timeout=120)
    finally:
        drain.stop()
    requests = [w for w in harvester.plane.writes() if f"'{REQUEST}': 'true'" in str(w.get("requestObject"))]
    assert (len(requests), drain.refused, harvester.etcd.voters()) == (2, [], sorted(TWO))


def test_a_host_without_the_server_is_found_before_any_write(etcd_site, tmp_path):
    etcd_site.arrange({**TWO, "witness": "worker"})
    host = AgentHost(tmp_path / "host")
    (host.folder / "units/rke2-server.service").unlink()
    outcome = ansible_for(etcd_site, tmp_path, "witness", host)()
    assert outcome.code != 0 and "rke2-server" in outcome.output
    assert (etcd_site.plane.writes(), host.commands()) == ([], [])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"daemonsets": ["default/typo"]}, ["second_witness", "unknown_workload"]),
        ({"replaces": "node-a"}, ["not_replaceable"]),
        ({"name": "witness", "replaces": "witness"}, ["not_replaceable"]),
    ],
)
def test_the_plan_refuses_with_every_blocker(site, options, expected):
    site.two_and_a_witness()
    site.add_node("spare")
    result = fail("witness_plan", kubeconfig=site.kubeconfig, **{"name": "spare"} | options)
    assert (codes(result["blockers"]), result["changed"], site.plane.writes()) == (expected, False, [])


def test_the_plan_wants_two_healthy_members(site):
    options = {"kubeconfig": site.plane.kubeconfig_for("viewer"), "name": "spare"}
    site.add_node("node-a", "management")
    site.add_node("spare")
    assert codes(fail("witness_plan", **options)["blockers"]) == ["too_few_members"]
    site.add_node("node-b", "management")
    assert succeed("witness_plan", **options)["steps"]
    site.kubelet.halt("node-b")
    assert codes(fail("witness_plan", **options)["blockers"]) == ["member_out"]


def test_the_join_configuration_needs_no_cluster_and_logs_no_secret(tmp_path):
    variables = {
        "witness_join_file": tmp_path / "join.yaml",
        "witness_server_url": "https://192.0.2.10:443",
        "witness_token": TOKEN,
        "witness_join_password": "hunter2",
        # Blank, as a survey leaves them.
        "maintain_node": "",
        "maintain_bastion": "",
        "witness_join_install": {"device": "/dev/sda", "management_interface": {"method": "dhcp"}},
    }
    ansible = Ansible(tmp_path, {"edge-3": variables})
    output = ansible.run(PLAYBOOK, "-vvvv", "--diff", witness_hosts="edge-3").succeeded().output
    written = yaml.safe_load((tmp_path / "join.yaml").read_text())
    assert (written["install"]["role"], written["os"]["hostname"], written["token"]) == ("witness", "edge-3", TOKEN)
    assert "s3cret" not in output and "hunter2" not in output


@pytest.mark.parametrize("installed_as", ["worker", "witness"])
def test_a_fresh_harvester_site_gets_its_witness_and_its_second_member(etcd_site, installed_as):
    """Harvester promotes nobody until three nodes are eligible, so the site has one member."""
    site, managed = etcd_site, {promote.MANAGED: "true"}
    site.arrange({"node-a": "management"}, labels=managed)
    taints = [{"key": manifests.ETCD, "value": "true", "effect": "NoExecute"}] if installed_as == "witness" else []
    site.add_node("witness", labels=managed | {promote.WISH + installed_as: "true"}, taints=taints)
    options = {"kubeconfig": site.kubeconfig, "name": "witness", "timeout": 120}
    assert "too_few_members" in codes(fail("witness_plan", **options)["blockers"])
    site.add_node("node-b", labels=managed)
    assert succeed("witness_plan", **options)["cautions"] == []

    def let_the_second_vote(line):
        if "node-b, which is still a learner" in line:
            site.rke2.lagging.clear()

    site.rke2.lagging.add("node-b")
    controller = promote.Promote(site.api, site.rke2).start()
    try:
        assert succeed("node_role", role="witness", wait=False, **options)["cautions"] == []
        succeed("witness_plan", **options)
        succeed("node_role", role="witness", say=let_the_second_vote, **options)
        assert succeed("quorum_info", kubeconfig=site.kubeconfig)["can_lose"] == 1
    finally:
        site.rke2.lagging.clear()
        controller.stop()
        site.api.delete(promote.JOBS, propagationPolicy="Background")
    assert site.etcd.voters() == sorted(THREE)
