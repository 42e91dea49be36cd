"""The logins in the controller's environment, as AWX injects them, reach a bastion."""

import json
from pathlib import Path

import pytest
import yaml

from lab.awx import Job, share_of, sliced
from lab.kytos import Kytos, metro
from lab.playbooks import Ansible
from lab.processes import free_port


def credential(site):
    plane = site.plane
    values = {"HOST": plane.url, "API_KEY": plane.tokens["operator"], "SSL_CA_CERT": str(plane.authority.cert)}
    return {f"K8S_AUTH_{name}": value for name, value in values.items()}


@pytest.mark.slow
def test_a_node_is_drained_and_its_window_opened_with_the_jobs_credentials(site, bastion, tmp_path):
    site.add_node("one")
    site.add_node("two")
    with Kytos(login=("ops", "hunter2-secret")) as kytos:
        env = credential(site) | {"KYTOS_USERNAME": "ops", "KYTOS_PASSWORD": "hunter2-secret"}
        ansible = Ansible(tmp_path, {"one": {"maintain_bastion": "bastion"}, "bastion": bastion.variables}, env)
        window = metro.build(kytos)
        outcome = ansible.run("edgeops.maintenance.maintain", "-vvvv", maintain_hosts="one", maintain_window=window)
        outcome.succeeded()
        assert kytos.writes()
    assert any("unschedulable" in json.dumps(write.get("requestObject")) for write in site.plane.writes())
    assert not [secret for secret in (env["K8S_AUTH_API_KEY"], "hunter2-secret") if secret in outcome.output]


def test_a_kubeconfig_travels_and_what_the_task_says_wins(site, bastion, tmp_path):
    def ask(**keywords):
        return {"edgeops.maintenance.quorum_info": {}, "delegate_to": "bastion", **keywords}

    nobody = site.plane.kubeconfig_for("nobody")
    tasks = [
        ask(),
        ask(environment={"K8S_AUTH_KUBECONFIG": nobody}, register="seen", failed_when="'403' not in seen.msg"),
        ask(register="seen", failed_when="'403' not in seen.msg")
        | {"edgeops.maintenance.quorum_info": {"kubeconfig": nobody}},
    ]
    # The bastion starts in its own home, where these paths lead nowhere.
    config = yaml.safe_load(Path(site.kubeconfig).read_text())
    config["clusters"][0]["cluster"] = {"server": site.plane.url, "certificate-authority": "ca.pem"}
    (tmp_path / "ca.pem").symlink_to(site.plane.authority.cert)
    (tmp_path / "users").write_text(json.dumps({"users": config.pop("users")}))
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    ansible = Ansible(tmp_path, {"bastion": bastion.variables}, {"K8S_AUTH_KUBECONFIG": "~/kubeconfig:~/users"})
    ansible.run([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]).succeeded()


def test_a_node_is_not_taken_for_a_host_without_a_cluster_because_only_the_controller_knows_it(site, bastion, tmp_path):
    hosts = {"one": {"maintain_bastion": "bastion"}, "bastion": bastion.variables}
    ansible = Ansible(tmp_path, hosts, {"KUBECONFIG": site.kubeconfig})
    outcome = ansible.run("edgeops.maintenance.maintain", maintain_hosts="one")
    assert outcome.code and "the host would not be drained" in outcome.output


@pytest.mark.slow
def test_a_slice_without_its_bastion_says_so_and_works_once_the_playbook_adds_it(site, bastion, tmp_path):
    site.add_node("one")
    site.add_node("two")
    # Whatever name the slice tries to reach, it finds a closed port on loopback.
    env = credential(site) | {"ANSIBLE_SSH_COMMON_ARGS": f"-o HostName=127.0.0.1 -p {free_port()}"}
    hosts = share_of({"bastion": bastion.variables, "one": {"maintain_bastion": "bastion"}}, 1, 2)
    variables = sliced({"maintain_hosts": "one"})
    job = Job(tmp_path / "lost", "maintain.yml", hosts, variables, env).run()
    assert job.status == "failed" and "bastion is not in this slice" in job.output, job.output
    assert site.plane.writes() == []
    adding = {"ansible.builtin.add_host": {"name": "bastion", **bastion.variables}}
    plays = [
        {"hosts": "localhost", "gather_facts": False, "tasks": [adding]},
        {"import_playbook": "edgeops.maintenance.preview"},
    ]
    before = bastion.sessions()
    job = Job(tmp_path / "added", plays, hosts, variables, credential(site)).run()
    assert job.status == "successful" and bastion.sessions() > before, job.output
