"""One job under the real ansible-runner."""

import json
import os
import re
import time
from datetime import datetime

import pytest
import yaml

from lab import manifests, tools
from lab.api import path_to
from lab.awx import Job, cluster_credential, credential, survey
from lab.demo_site import bmcs_of
from lab.kytos import Kytos, metro
from lab.processes import until

KYTOS_LOGIN = ("noc", "lab-kytos-secret")


def outcomes(job):
    sites = [value["hosts"] for value in job.artifacts.values() if "hosts" in value]
    return {name: host["outcome"] for site in sites for name, host in site.items()}


@pytest.mark.slow
def test_a_survey_and_three_credentials_drive_a_reboot_inside_a_window(site, tmp_path, request):
    site.add_node("node-a")
    site.add_node("node-b")
    pod = manifests.workload("Deployment", "shop", 1)
    site.add(pod, on="node-a")
    # It too allows a new Lease, and the audit log names whichever role the server met first.
    bindings = "/apis/rbac.authorization.k8s.io/v1/namespaces/kube-system/rolebindings"
    site.api.delete(f"{bindings}/edgeops-maintenance-upgrade")
    request.addfinalizer(site.plane.install_rbac)
    # The node stays down until the job has said, while it still runs, that it waits for it.
    site.kubelet.boot_seconds, usual = 3600, site.kubelet.boot_seconds

    def on_event(event):
        if "[node-a] waiting for" in event.get("stdout", "") and "node-a" in site.kubelet.down:
            site.kubelet.boot("node-a")

    with bmcs_of(site) as bmcs, Kytos(login=KYTOS_LOGIN) as kytos:
        bmc = bmcs["node-a"]
        host = {
            "maintain_bmc": {key: bmc.options[key] for key in ("address", "ca_cert")},
            "maintain_window": metro.build(kytos) | {"store": str(tmp_path / "store")},
        }
        env = {
            **cluster_credential(site.plane),
            **credential("bmc", username="maintenance", password=bmc.options["password"]),
            **credential("kytos", username=KYTOS_LOGIN[0], password=KYTOS_LOGIN[1]),
        }
        blanks = {"maintain_kubeconfig": "", "maintain_tasks": "", "maintain_recover": "no", "maintain_timeout": "300"}
        answers = survey(maintain_id="CHG-1", maintain_action="reboot", maintain_lockdown="false", **blanks)
        try:
            job = Job(tmp_path / "job", "maintain.yml", {"node-a": host}, answers, env).run(on_event, verbosity=4)
        finally:
            site.kubelet.boot_seconds = usual

    assert job.status == "successful", job.output[-6000:]
    assert bmc.resets == ["GracefulRestart"]
    assert [state for _, _, state in site.kubelet.history] == ["down", "up"]
    assert site.pods(on="node-b") and not site.node("node-a")["spec"].get("unschedulable")
    assert any(write.method == "PATCH" and write.status == 200 for write in kytos.writes())
    assert outcomes(job) == {"node-a": "done"}
    # The files that docs/first-run.md applies are enough, where the lab applies all.
    reasons = " ".join(event["annotations"]["authorization.k8s.io/reason"] for event in site.plane.requests())
    assert set(re.findall(r'Role "edgeops-maintenance-(.*?)"', reasons)) - {"read-power"} == {
        "read-nodes",
        "drain",
        "admission",
        "read-pause",
        "events",
    }
    left = job.everything_left()
    secrets = [site.plane.tokens["operator"], bmc.options["password"], KYTOS_LOGIN[1], *kytos.tokens]
    assert [secret for secret in secrets if secret in left] == []


@pytest.mark.parametrize(
    ("playbook", "outcome"),
    [
        pytest.param("preview.yml", "safe", marks=pytest.mark.slow),
        pytest.param("restore.yml", "skipped", marks=pytest.mark.slow),
        ("maintain.yml", "failed"),
    ],
)
def test_secrets_in_variables_reach_no_event_and_no_report(site, tmp_path, playbook, outcome):
    """The BMC refuses the password, so that the paths of failure are held to it too."""
    site.add_node("node-a")
    site.add_node("node-b")
    with bmcs_of(site) as bmcs, Kytos() as kytos, open(site.kubeconfig) as kubeconfig:
        host = {
            "maintain_kubeconfig": yaml.safe_load(kubeconfig),
            "maintain_bmc": bmcs["node-a"].options | {"password": "stale-bmc-secret"},
            "maintain_window": metro.build(kytos) | {"store": str(tmp_path), "kytos_token": "lab-kytos-token"},
        }
        answers = survey(maintain_id="CHG-2", maintain_action="reboot", maintain_lockdown="false")
        job = Job(tmp_path / "job", playbook, {"node-a": host}, answers).run(verbosity=4)
    assert outcomes(job) == {"node-a": outcome}, job.output[-6000:]
    left = job.everything_left()
    secrets = [site.plane.tokens["operator"], "stale-bmc-secret", "lab-kytos-token"]
    assert [secret for secret in secrets if secret in left] == []


@pytest.mark.slow
@pytest.mark.parametrize("who", ["the coordinator", pytest.param("a task", marks=pytest.mark.long)])
def test_any_thread_can_print_under_the_oldest_core_and_its_runner(tmp_path, who):
    """There, a task's first thread holds the console's lock for good, and that runner writes under the lock."""
    programs = tools.environment("ansible-core-2.16")
    env = {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "ANSIBLE_VERBOSITY": "3"}
    answers = survey(maintain_tasks="work.yml")
    # The host's ssh fails at once, and says so from a thread.
    task = {"edgeops.maintenance.reboot": {"timeout": 5}, "ignore_errors": True}
    playbook = [{"hosts": "all", "gather_facts": False, "tasks": [task]}] if who == "a task" else "maintain.yml"
    job = Job(tmp_path / "job", playbook, {"plain": {}}, answers, env)
    (job.folder / "project/work.yml").write_text(json.dumps([{"ansible.builtin.debug": {"msg": "At work."}}]))
    job.run_on_a_worker(programs)
    assert (job.status, "[core 2.16." in job.output) == ("successful", True), job.output[-6000:]
    assert ("SSH: EXEC" if who == "a task" else "[plain] ") in job.output


@pytest.mark.parametrize("through", ["localhost", "bastion"])
def test_a_cancelled_job_stops_writing(site, bastion, tmp_path, through):
    """The second eviction waits for a budget, which gives way 2 s after the job was cancelled."""
    site.add_node("node-a")
    site.add_node("node-b")
    budget = manifests.budget("shop", maxUnavailable=1)
    site.add(manifests.workload("Deployment", "shop", 2), budget, on="node-a")
    site.kubelet.start_seconds = 3600
    task = {
        "edgeops.maintenance.node_maintenance": {"name": "node-a", "kubeconfig": site.kubeconfig},
        "delegate_to": through,
    }
    plays = [{"hosts": "node-a", "gather_facts": False, "tasks": [task]}]
    job = Job(tmp_path / "job", plays, {"node-a": {}, "bastion": bastion.variables}, {})

    job.run(cancel=lambda: len(site.pods(on="node-a")) == 1)

    assert job.status == "canceled", job.output
    limit = time.time() + 2
    time.sleep(2)
    site.api.delete(path_to(budget))
    watches = lambda: [event["stage"] for event in site.plane.requests() if event["verb"] == "watch"]  # noqa: E731
    until(lambda: set(watches()) == {"ResponseComplete"}, "the task to let go of the cluster")
    times = [datetime.fromisoformat(write["requestReceivedTimestamp"]).timestamp() for write in site.plane.writes()]
    assert max(times) < limit
    assert len(site.pods(on="node-a")) == 1
