"""Each example, run as its README says. Only addresses and logins are the lab's.

With EXAMPLE_OUTPUTS set to a folder, what each run printed is saved there, for the docs.
"""

import base64
import contextlib
import json
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml

from lab import manifests
from lab.agent_host import AgentHost
from lab.alertmanager import Alertmanager
from lab.apt_repository import AptRepository
from lab.etcd_site import THREE, TWO, EtcdSite
from lab.example import EXAMPLES, Example
from lab.kubeadm_hosts import publish_kubeadm
from lab.kubernetes_hosts import ARCH, RKE2, publish_rancher, record, run_rancher, run_service
from lab.kytos import Kytos, metro
from lab.openshift import seed_labels
from lab.package_host import MIRROR, PackageHost
from lab.processes import Server, until
from lab.programs import CHECKOUT, program
from lab.redfish_updates import Images, UpdateService
from lab.registry import Registry
from lab.single_node import NEW, SingleNode
from lab.web import Reply, WebServer
from scraped import scraped
from support import debian_program

pytestmark = pytest.mark.slow


@pytest.fixture
def running():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def example(request, tmp_path, running):
    """The one that the test is named after. The test must run each of its playbooks."""
    name = request.node.name.removeprefix("test_").replace("_", "-")
    example = Example(EXAMPLES, name, tmp_path / "user", running)
    yield example
    if folder := os.environ.get("EXAMPLE_OUTPUTS"):
        Path(folder, f"{name}.txt").write_text("\n".join(example.transcript))
    assert example.played == {file.name for file in (EXAMPLES / name).glob("*.yml")} - {"inventory.yml"}


@pytest.fixture
def pair(site):
    """Two workers, with a shop on the first."""
    for name in ("node-a", "node-b"):
        site.add_node(name)
    site.add(manifests.workload("Deployment", "shop", 2), manifests.budget("shop", maxUnavailable=1), on="node-a")
    return site


@pytest.fixture
def alertmanager(tmp_path):
    with Alertmanager(debian_program("prometheus-alertmanager", "prometheus-alertmanager"), tmp_path / "am") as server:
        yield server


@pytest.fixture
def new_host(tmp_path, running):
    for name, package in {"apt-get": "apt", "ip": "iproute2", "/usr/bin/python3": "python3"}.items():
        debian_program(name, package)
    return lambda name, **options: running.enter_context(PackageHost(tmp_path / name, **options))


def resets(bmcs):
    return [len(bmc.resets) for bmc in bmcs.values()]


def test_every_example_is_listed_and_has_a_test():
    names = {folder.name for folder in EXAMPLES.iterdir() if folder.is_dir()}
    assert {name for name in names if f"test_{name.replace('-', '_')}" not in globals()} == set()
    assert {name for name in names if f"[{name}]({name})" not in (EXAMPLES / "README.md").read_text()} == set()


def test_rolling_reboot(example, site):
    site.two_and_a_witness()
    site.add(manifests.vm("router", "Migrate"), manifests.workload("Deployment", "shop", 2), on="node-a")
    bmcs = example.aim_at(site)
    assert "node-b, then node-a" in example.play("playbook.yml", "--check")
    assert site.plane.writes() == []
    example.play()
    assert [bmc.resets for bmc in bmcs.values()] == [["GracefulRestart"]] * 3
    assert site.kubelet.most_down_together() == 1 and site.host_of("router")


def test_patch_day(example, pair, new_host):
    bmcs, hosts = example.aim_at(pair), {name: new_host(name) for name in ("node-a", "node-b")}
    for name, host in hosts.items():
        repository = AptRepository(host.root / "srv/apt")
        host.write("/etc/apt/sources.list", repository.sources(f"{MIRROR}/apt"))
        package = {"node-a": "openssl", "node-b": "nvidia-driver"}[name]
        host.run(f"dpkg -i /srv/apt/pool/{repository.add(package, '1').name}")
        repository.add(package, "2", security=True, reboot=True)
        example.log_in(name, host.variables)

    def rebooted():
        return [name for name, boot in boots.items() if (hosts[name].root / "var/lab/boot_id").read_text() != boot]

    boots = {name: (host.root / "var/lab/boot_id").read_text() for name, host in hosts.items()}
    with ThreadPoolExecutor() as pool:
        run = pool.submit(example.play)
        until(lambda: run.done() or rebooted(), "the reboot", timeout=900, pause=0.2)
        pair.kubelet.reboot("node-a")
    run.result()
    assert [host.run("cat /opt/lab/*") for host in hosts.values()] == ["2", "1"]
    assert (rebooted(), resets(bmcs)) == (["node-a"], [0, 0])


def test_unattended(example, pair, new_host, running, tmp_path):
    def hour(zones):
        """The sites are moved to where it is now as late as `zones` says."""
        offsets = {zone: (late - datetime.now(UTC).hour + 12) % 24 - 12 for zone, late in zones.items()}
        example.addresses = {zone: f"Etc/GMT{-offset:+}" for zone, offset in offsets.items()}
        shutil.copy(EXAMPLES / "unattended/inventory.yml", example.folder)
        heard.clear()
        example.play()
        outcomes = [own["last_outcome"] for _, own in sorted(scraped(metrics.read_text()).items())]
        return outcomes, [message["title"] for message in heard]

    hosts, heard, metrics = {name: new_host(name) for name in ("till-1", "node-a", "node-b")}, [], tmp_path / "e.prom"
    for name, host in hosts.items():
        repository = AptRepository(host.root / "srv/apt")
        host.write("/etc/apt/sources.list", repository.sources(f"{MIRROR}/apt"))
        host.run(f"dpkg -i /srv/apt/pool/{repository.add('openssl', '1').name}")
        repository.add("openssl", "2", security=True)
        example.log_in(name, host.variables)
    chat = WebServer(lambda request: heard.append(request.json()) or Reply(200))
    running.callback(chat.stop)
    example.env |= {"NOTIFY_URLS": chat.url.replace("http", "json"), "METRICS": str(metrics)}
    example.give(".kube/oslo", lasting_kubeconfig(pair.plane, example, running))

    work = ["Maintenance has started on 2 hosts at oslo", "Maintenance has ended at oslo"]
    assert hour({"Europe/Oslo": 2, "America/Lima": 20}) == (["behind", "done", "done"], work)
    # Its own night has come, and the canary has not run the version for long enough.
    assert hour({"Europe/Oslo": 8, "America/Lima": 2}) == (["behind", "current", "current"], [])
    assert [host.run("cat /opt/lab/*") for host in hosts.values()] == ["1", "2", "2"]
    assert "till-1 (lima): It lacks 1 fix" in example.play("audit.yml")
    assert "last_audit_timestamp_seconds" in scraped(metrics.read_text())["lima", "till-1"]


def lasting_kubeconfig(plane, example, running):
    """By the manual's commands, with Kubernetes' own controller for tokens."""
    admin = plane.kubeconfig_for("admin")
    flags = [f"--kubeconfig={admin}", "--secure-port=0", "--leader-elect=false", "--controllers=serviceaccount-token"]
    flags.append(f"--service-account-private-key-file={plane.serving.key}")
    running.callback(Server([program("kube-controller-manager"), *flags], example.home / "tokens.log").start().stop)
    running.callback(plane.api.delete, "/api/v1/namespaces/edgeops-maintenance/secrets/operator-token")
    (commands,) = re.findall(r"```sh\n(kubectl .*?)```", (CHECKOUT / "docs/unattended.md").read_text(), re.DOTALL)
    env = example.env | {"KUBECONFIG": admin, "PATH": f"{Path(program('kubectl')).parent}:{example.env['PATH']}"}
    subprocess.run(["sh", "-ec", commands], cwd=CHECKOUT, env=env, check=True)
    (user,) = yaml.safe_load((example.home / "oslo.kubeconfig").read_text())["users"]
    claims = json.loads(base64.urlsafe_b64decode(user["user"]["token"].split(".")[1] + "=="))
    assert (list(user["user"]), "exp" in claims) == (["token"], False)
    return example.home / "oslo.kubeconfig"


def test_firmware(example, pair, new_host, running):
    bmcs, host, images = example.aim_at(pair), new_host("host", mirror=False), Images()
    running.callback(images.stop)
    images.entry("BIOS")
    example.addresses["https://images.example.org"] = images.url
    services = {name: UpdateService(bmc) for name, bmc in bmcs.items()}
    services["node-b"].versions["BIOS"] = "2.0"
    for name in bmcs:
        example.log_in(name, host.variables)
    example.play()
    assert (services["node-a"].versions["BIOS"], resets(bmcs)) == ("2.0", [1, 0])


def test_kubernetes_upgrade(example, site, running, tmp_path):
    def report(node, version):
        site.api.patch(f"/api/v1/nodes/{node}/status", {"status": {"nodeInfo": {"kubeletVersion": version}}})

    debian_program("ip", "iproute2")
    debian_program("curl", "curl")
    for name, role, version in (("server-1", "management", RKE2), ("agent-1", "worker", "v1.34.1+rke2r1")):
        site.add_node(name, role)
        report(name, version)
    host = running.enter_context(PackageHost(tmp_path / "agent-1"))
    run_rancher(host, "rke2-agent.service", "v1.34.1+rke2r1")
    publish_rancher(host.root / "srv/rke2", RKE2)
    for name in ("server-1", "agent-1"):
        example.log_in(name, host.variables)
    example.give(".kube/oslo", site.kubeconfig)
    example.addresses["https://mirror.example.org"] = MIRROR

    def upgrade(playbook, unit, version):
        restart = f"restart {unit} with {version}"
        with ThreadPoolExecutor() as pool:
            run = pool.submit(example.play, playbook)
            until(lambda: run.done() or restart in record(host), "the restart", timeout=900, pause=0.2)
            report("agent-1", version)
        run.result()
        assert record(host) == [restart]

    report("server-1", "v1.34.1+rke2r1")
    assert "server-1, then agent-1" in example.play("playbook.yml", "--check")
    report("server-1", RKE2)
    upgrade("playbook.yml", "rke2-agent.service", RKE2)

    report("server-1", "v1.34.3")
    report("agent-1", "v1.34.1")
    run_service(host, "kubelet.service", "/opt/bin/kubelet")
    publish_kubeadm(host.root / "srv/kubernetes")
    example.addresses["amd64"] = ARCH
    upgrade("own-tasks.yml", "kubelet.service", "v1.34.3")


def test_approve_a_plan(example, pair):
    bmcs = example.aim_at(pair)
    example.play("preview.yml")
    assert pair.plane.writes() == []
    pair.add(manifests.workload("Deployment", "till"), on="node-b")
    assert "Deployment default/till" in example.play(code=2)
    assert resets(bmcs) == [0, 0]
    pair.api.delete("/apis/apps/v1/namespaces/default/deployments/till")
    until(lambda: not pair.pods(on="node-b"), "the till to go")
    example.play()
    assert resets(bmcs) == [1, 1]


def test_health_checks(example, pair, alertmanager, running):
    bmcs, asked_after = example.aim_at(pair), set()
    shop = WebServer(lambda request: asked_after.add(sum(resets(bmcs))) or Reply(200))
    running.callback(shop.stop)
    example.addresses |= {"https://shop.example.org": shop.url, "https://alerts.example.org": alertmanager.url}
    example.play()
    assert asked_after == {0, 1, 2}


def test_park_and_restore(example, pair):
    pair.add(manifests.vm("router", "Migrate"), on="node-a")
    example.give(".kube/oslo", pair.kubeconfig)
    example.play()
    assert (pair.node("node-a")["spec"].get("unschedulable"), pair.host_of("router")) == (True, "node-b")
    example.play("restore.yml")
    assert (pair.node("node-a")["spec"].get("unschedulable"), pair.host_of("router")) == (None, "node-a")


def test_window_with_circuits(example, pair, alertmanager, running):
    def state():
        return bool(alertmanager.silences()), [row["name"] for row in kytos.eline.live() if not row["active"]]

    bmcs, kytos, during = example.aim_at(pair), running.enter_context(Kytos()), []
    metro.build(kytos)
    example.addresses |= {"https://kytos.example.org": kytos.url, "https://alerts.example.org": alertmanager.url}
    bmcs["node-a"].on_reset = lambda: (during.append(state()), pair.kubelet.reboot("node-a"))
    example.play()
    assert (during, state(), kytos.caught) == ([(True, ["render-farm"])], (False, []), [])


def test_image_based_upgrade(example, running, tmp_path):
    server = debian_program("docker-registry", "docker-registry")
    registry = running.enter_context(Registry(tmp_path / "registry", server))
    sno = running.enter_context(SingleNode(tmp_path / "sno", real_pivot=False))
    example.addresses["registry.example.org/seeds/du:4.16.3"] = registry.push("seeds/du", seed_labels(NEW))
    example.give(".kube/sno001", sno.kubeconfig)
    example.give("pki/registry-ca.pem", registry.ca)
    (example.home / "pull-secret.json").write_text(registry.pull_secret)
    example.play()
    assert (sno.release(), sno.agent.started) == (NEW, ["Prep", "Upgrade"])
    example.play("playbook.yml", "-e", "upgrade_state=finalized")
    assert sno.agent.started == ["Prep", "Upgrade", "Finalizing"]


def test_witness(example, running, tmp_path):
    site = running.enter_context(EtcdSite(tmp_path / "site"))
    site.arrange({**TWO, "witness": "worker"})
    site.add(manifests.workload("DaemonSet", "node-exporter"))
    host = site.rke2.hosts["witness"] = AgentHost(tmp_path / "host")
    example.log_in("witness", host.variables)
    example.give(".kube/oslo", site.kubeconfig)
    example.env["RKE2_TOKEN"] = "K10-lab-token"
    example.play()
    assert (site.etcd.voters(), host.configuration()["token"]) == (sorted(THREE), "K10-lab-token")
    until(lambda: site.pods(on="witness"), "node-exporter on the witness")
