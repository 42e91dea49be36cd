"""The playbooks upgrade and witness at -vvvv and in diff mode. Those of a maintenance are in test_runner.py."""

import base64
import json
from pathlib import Path

import pytest
import yaml

from lab import openshift
from lab.agent_host import AgentHost
from lab.awx import Job
from lab.etcd_site import THREE, TWO, EtcdSite
from lab.hub import Hub
from lab.registry import Registry
from lab.single_node import NEW, SingleNode
from support import debian_program

SECRET = "lab-site-secret"
ENCODED = base64.b64encode(SECRET.encode()).decode()


def run(folder, playbook, hosts, **variables):
    plays = [{"ansible.builtin.import_playbook": f"edgeops.maintenance.{playbook}"}]
    return Job(folder, plays, hosts, variables, {"ANSIBLE_DIFF_ALWAYS": "true"}).run(verbosity=4)


def content(plane):
    return yaml.safe_load(Path(plane.kubeconfig).read_text())


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("upgrade")
    with (
        Registry(folder / "registry", debian_program("docker-registry", "docker-registry")) as registry,
        SingleNode(folder / "sno", real_pivot=False) as sno,
        Hub(folder / "hub") as hub,
    ):
        yield sno, hub, registry


@pytest.mark.slow
@pytest.mark.parametrize("through", ["localhost", "bastion"])
@pytest.mark.parametrize("fault", ["", "Unauthorized", "seed_denied", "not valid YAML", "not a pull secret"])
def test_an_upgrade_shows_no_secret(servers, bastion, tmp_path, through, fault):
    sno, hub, registry = servers
    sno.reset()
    hub.manage("sno")
    hub.forget_requests()
    login = base64.b64encode(b"puller:lab-stale-password").decode() if fault == "seed_denied" else registry.login
    pull_secret = registry.pull_secret.replace(registry.login, login)
    pull_secret = pull_secret.replace("auths", "logins") if fault == "not a pull secret" else pull_secret
    hub_token = "lab-stale-token" if fault == "Unauthorized" else hub.tokens["operator"]
    manifests = [
        openshift.thing("Secret", "plain", openshift.AGENT, stringData={"key": SECRET}),
        openshift.thing("Secret", "encoded", openshift.AGENT, data={"key": ENCODED}),
        openshift.thing("Secret", "refused", openshift.AGENT, data={"key": SECRET}),
    ]
    torn = f"---\nstringData: {{key: {SECRET}" if fault == "not valid YAML" else ""
    (tmp_path / "extra.yaml").write_text(yaml.safe_dump_all(manifests) + torn)
    (tmp_path / "pull.json").write_text(pull_secret)
    host = {
        "upgrade_bastion": through,
        "upgrade_kubeconfig": content(sno.plane),
        "upgrade_hub_kubeconfig": Path(hub.kubeconfig).read_text().replace(hub.tokens["operator"], hub_token),
        "upgrade_seed_image": registry.push("private/seed", openshift.seed_labels(NEW)),
        "upgrade_seed_version": NEW,
        "upgrade_registry_ca_cert": registry.ca,
        "upgrade_pull_secret_file": tmp_path / "pull.json",
        "upgrade_extra_manifest_files": [tmp_path / "extra.yaml"],
        "upgrade_connect_timeout": 5,
    }

    job = run(tmp_path / "job", "upgrade", {"sno": host, "bastion": bastion.variables}, upgrade_hosts="sno")

    left = job.everything_left()
    assert (job.status, fault in left) == ("failed" if fault else "successful", True), job.output[-6000:]
    assert (sno.release() == NEW, bool(hub.writes())) == (not fault, not fault)
    # A file that cannot be parsed may be refused before it leaves the controller.
    assert fault == "not valid YAML" or ("Using module file" in left) == (through == "bastion")
    password = base64.b64decode(login).decode().partition(":")[2]
    as_stored = base64.b64encode(pull_secret.encode()).decode()
    secrets = [sno.plane.tokens["operator"], hub_token, login, password, as_stored, SECRET, ENCODED]
    assert [secret for secret in secrets if secret in left] == []


@pytest.mark.slow
def test_a_promotion_shows_no_secret(tmp_path):
    with EtcdSite(tmp_path / "site") as site:
        site.arrange({**TWO, "witness": "worker"})
        host = site.rke2.hosts["witness"] = AgentHost(tmp_path / "host")
        variables = host.variables | {f"witness_{name}": value for name, value in site.etcd.options.items()}
        variables |= {
            "witness_kubeconfig": content(site.plane),
            "witness_token": "lab-join-token",
            "witness_config": {"etcd-s3-secret-key": SECRET},
        }
        job = run(tmp_path / "job", "witness", {"witness": variables})
        assert (job.status, site.etcd.voters()) == ("successful", sorted(THREE)), job.output[-6000:]
    assert host.configuration()["etcd-s3-secret-key"] == SECRET
    key = Path(site.etcd.options["etcd_client_key"]).read_text().splitlines()[1]
    secrets = [site.plane.tokens["operator"], "lab-join-token", SECRET, key]
    assert [secret for secret in secrets if secret in json.dumps(job.events)] == []


@pytest.mark.parametrize(
    ("more", "status"),
    [
        ({}, "successful"),
        pytest.param({"edgeops_in_process": False}, "successful", marks=pytest.mark.slow),
        ({"witness_join_os": {"password": SECRET}}, "failed"),
    ],
)
def test_a_join_configuration_shows_no_secret(tmp_path, more, status):
    variables = {
        "witness_join_file": tmp_path / "join.yaml",
        "witness_server_url": "https://site.invalid",
        "witness_token": "lab-join-token",
        "witness_join_password": "lab-join-password",
        "witness_join_os": {"environment": {"https_proxy": f"http://site:{SECRET}@proxy.invalid"}},
        "witness_join_install": {"device": "/dev/sda", "management_interface": {"method": "dhcp"}},
    }
    job = run(tmp_path / "job", "witness", {"witness": variables | more})
    assert (job.status, (tmp_path / "join.yaml").exists()) == (status, status == "successful"), job.output[-6000:]
    secrets = ["lab-join-token", "lab-join-password", SECRET]
    assert [secret for secret in secrets if secret in json.dumps(job.events)] == []
