"""Jobs of the real AWX that AWX_URL names, on the lab's site. docs/awx.md says what that AWX must have."""

import json
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest

from lab import manifests
from lab.api import ApiFailure
from lab.awx import AWX, survey
from lab.awx_client import ENDS, PATIENCE, WORKFLOW, real_awx
from lab.demo_site import bmcs_of
from lab.processes import until

pytestmark = [pytest.mark.long, pytest.mark.skipif(not real_awx(), reason="AWX_URL names no real AWX")]

NODES = ("node-a", "node-b")
BESIDE_A_RUN = ("Maintenance status", "Pause maintenance", "Unpause maintenance")
ANSWERS = survey(maintain_action="reboot", maintain_tasks="work.yml", maintain_reason="{{ 1000 + 337 }}x")


@pytest.fixture(scope="module")
def admin(tmp_path_factory):
    awx = real_awx()
    awx.configure(tmp_path_factory.mktemp("configure"))
    return awx


@pytest.fixture(scope="module")
def people(admin):
    """With the roles that the manual gives them."""
    workflow, template = admin.template(WORKFLOW), admin.template
    watched = [(template(name), "read") for name in ("Preview maintenance", "Maintain", "Merge maintenance reports")]
    executed = [(template(name), "execute") for name in (WORKFLOW, *BESIDE_A_RUN, "Restore after maintenance")]
    return SimpleNamespace(
        operator=admin.user_with(*executed, *watched),
        approver=admin.user_with((workflow, "approval"), watched[0]),
        scheduler=admin.user_with((template("Maintain"), "execute")),
        senior=admin.user_with((admin.named("organizations", "Default"), "execute")),
    )


@pytest.fixture
def fleet(admin, site, tmp_path):
    """Two nodes, whose logins are AWX's credentials. The task file waits while `hold` exists, and fails on `broken`."""
    for name in NODES:
        site.add_node(name)
    site.add(manifests.workload("Deployment", "shop", 1), on="node-a")
    project = Path(admin.call("GET", "config/")["project_base_dir"], admin.named("projects", "edge")["local_path"])
    shutil.copytree(AWX / "project", project, dirs_exist_ok=True)
    script = "touch began-$NODE; while [ -e hold ]; do sleep 1; done; [ ! -e broken-$NODE ]"
    task = {"ansible.builtin.shell": {"cmd": script, "chdir": str(tmp_path)}, "delegate_to": "localhost"}
    (project / "work.yml").write_text(json.dumps([task | {"environment": {"NODE": "{{ inventory_hostname }}"}}]))
    inventory, made = admin.named("inventories", "fleet"), []

    def add_host(name, enabled=True, **variables):
        body = {"name": name, "enabled": enabled, "variables": json.dumps(variables)}
        made.append(admin.call("POST", f"{inventory['url']}hosts/", body))

    def add_credential(kind, **inputs):
        owner = {
            "organization": inventory["organization"],
            "credential_type": admin.named("credential_types", kind)["id"],
        }
        made.append(admin.call("POST", "credentials/", {"name": f"lab {kind}", "inputs": inputs} | owner))
        for template in admin.list("job_templates/"):
            admin.call("POST", f"{template['url']}credentials/", {"id": made[-1]["id"]})

    with bmcs_of(site) as bmcs:
        secrets = [site.plane.tokens["operator"], bmcs["node-a"].options["password"]]
        try:
            cluster = {"host": site.plane.url, "verify_ssl": True, "ssl_ca_cert": site.plane.authority.cert.read_text()}
            add_credential("OpenShift or Kubernetes API Bearer Token", bearer_token=secrets[0], **cluster)
            add_credential("BMC login", username="maintenance", password=secrets[1])
            for name, bmc in bmcs.items():
                address = {key: bmc.options[key] for key in ("address", "ca_cert")}
                offline = {"ansible_ssh_common_args": "-o ProxyCommand=false", "maintain_lockdown": False}
                add_host(name, maintain_bmc=address, **offline)
            yield SimpleNamespace(
                secrets=secrets, add_host=add_host, resets=lambda: [len(bmcs[name].resets) for name in NODES]
            )
        finally:
            for job in admin.list("unified_jobs/", status__in="pending,waiting,running"):
                if "cancel" in job["related"] and admin.call("GET", job["url"])["status"] not in ENDS:
                    admin.call("POST", job["related"]["cancel"])
                    admin.ended(job)
            for thing in made:
                admin.call("DELETE", thing["url"])


def approve(people, workflow):
    approval = people.approver.step(workflow, "approve")
    people.approver.call("POST", f"{approval['url']}approve/")


def outcomes(job):
    sites = [value["hosts"] for value in job["artifacts"].values() if "hosts" in value]
    return {name: host["outcome"] for site in sites for name, host in site.items()}


def test_a_change_is_approved_fails_and_is_finished_by_an_operator_who_may_only_execute(people, fleet, site, tmp_path):
    operator = people.operator
    (tmp_path / "broken-node-a").touch()
    workflow = operator.launch(WORKFLOW, ANSWERS | {"maintain_id": "CHG-1"})
    approval = operator.step(workflow, "approve")
    plan = people.approver.step(workflow, "preview")["artifacts"]["maintain_plan"]
    assert site.plane.writes() == []
    with pytest.raises(ApiFailure, match=r"^403"):
        operator.call("POST", f"{approval['url']}approve/")
    with pytest.raises(ApiFailure, match=r"^403"):
        operator.launch("Maintain", ANSWERS)
    approve(people, workflow)

    job = operator.ended(operator.step(workflow, "maintain"))
    output = operator.output(job)
    assert outcomes(job) == {"node-b": "done", "node-a": "failed"}, output
    assert json.loads(job["extra_vars"])["maintain_plan"] == plan and "bound to the approved plan" in output
    record = json.loads(site.node("node-a")["metadata"]["annotations"]["edgeops.maintenance/state"])
    assert record["reason"] == ANSWERS["maintain_reason"]
    left = json.dumps([job, output, operator.list(f"{job['url']}job_events/")])
    assert [secret for secret in fleet.secrets if secret in left] == []
    assert operator.ended(workflow)["status"] == "failed"

    (tmp_path / "broken-node-a").unlink()
    assert "Relaunch the workflow" in output
    again = operator.relaunch(workflow)
    approve(people, again)
    assert operator.ended(again)["status"] == "successful"
    assert fleet.resets() == [1, 1] and not site.node("node-a")["spec"].get("unschedulable")


def test_no_answer_is_run_before_the_approval(people, fleet, tmp_path):
    answers = ANSWERS | {
        "maintain_id": "CHG-5",
        "maintain_stage_tasks": "work.yml",
        "maintain_verify_tasks": "work.yml",
    }
    for name, value in {"maintain_check_tasks": "work.yml", "maintain_reboot_check": "true"}.items():
        with pytest.raises(ApiFailure, match=f"^400.*{name} are not allowed on launch"):
            people.operator.launch(WORKFLOW, answers | {name: value})
    workflow = people.operator.launch(WORKFLOW, answers)
    approval = people.operator.step(workflow, "approve")
    people.approver.call("POST", f"{approval['url']}deny/")
    assert list(tmp_path.glob("began-*")) == []


def test_the_plan_binds_the_job_also_when_it_is_relaunched(people, fleet, site):
    workflow = people.operator.launch(WORKFLOW, ANSWERS | {"maintain_id": "CHG-2"})
    people.operator.step(workflow, "approve")
    site.add(manifests.workload("Deployment", "till", 1), on="node-b")
    approve(people, workflow)
    job = people.operator.ended(people.operator.step(workflow, "maintain"))
    with pytest.raises(ApiFailure, match=r"^403.*prompted fields"):
        people.scheduler.relaunch(job)
    for refused in (job, people.senior.ended(people.senior.relaunch(job))):
        assert set(outcomes(refused).values()) == {"refused"}
        assert "Deployment default/till" in people.senior.output(refused)
    assert fleet.resets() == [0, 0]


def test_slices_get_the_plan_while_another_change_waits_for_its_approval(admin, people, fleet, request):
    maintain = admin.template("Maintain")["url"]
    admin.call("PATCH", maintain, {"job_slice_count": 2})
    request.addfinalizer(lambda: admin.call("PATCH", maintain, {"job_slice_count": 1}))
    operator = people.operator
    unanswered = operator.launch(WORKFLOW, ANSWERS | {"maintain_id": "CHG-3"})
    approval = operator.step(unanswered, "approve")
    workflow = operator.launch(WORKFLOW, ANSWERS | {"maintain_id": "CHG-4"})
    approve(people, workflow)

    assert operator.ended(workflow)["status"] == "successful"
    slices = admin.list(f"{admin.step(workflow, 'maintain')['url']}workflow_nodes/")
    outputs = [operator.output({"url": node["related"]["job"]}) for node in slices]
    assert ["bound to the approved plan" in output for output in outputs] == [True, True]
    assert outcomes(operator.step(workflow, "report")) == dict.fromkeys(NODES, "done")
    people.approver.call("POST", f"{approval['url']}deny/")
    assert (operator.ended(unanswered)["status"], fleet.resets()) == ("failed", [1, 1])


def test_a_schedule_without_an_id_is_paused_on_a_full_node_and_works_again_the_next_time(
    admin, people, fleet, tmp_path, request
):
    # AWX counts these, though no job gets them. The node has no room for two jobs of 50 forks.
    for number in range(48):
        fleet.add_host(f"spare-{number}", enabled=False)
    group = admin.named("instance_groups", "default")["url"]
    admin.call("PATCH", group, {"max_forks": 60})
    request.addfinalizer(lambda: admin.call("PATCH", group, {"max_forks": 0}))
    (tmp_path / "hold").touch()
    soon = datetime.now(UTC) + timedelta(seconds=30)
    rule = f"DTSTART:{soon:%Y%m%dT%H%M%SZ} RRULE:FREQ=WEEKLY;INTERVAL=1;COUNT=1"
    schedule = people.scheduler.schedule("Maintain", rule, ANSWERS)
    until(lambda: list(tmp_path.glob("began-*")), "the scheduled job's first task", PATIENCE)
    (job,) = people.scheduler.list(f"{schedule['url']}jobs/")

    def output_of(name):
        done = people.operator.ended(people.operator.launch(name, {}))
        assert done["status"] == "successful", people.operator.output(done)
        return people.operator.output(done)

    output_of("Pause maintenance")
    (tmp_path / "hold").unlink()
    until(lambda: sum(fleet.resets()), "the first node's reboot", PATIENCE)
    assert "paused" in output_of("Maintenance status").lower()
    assert sorted(fleet.resets()) == [0, 1]
    output_of("Unpause maintenance")
    assert outcomes(people.scheduler.ended(job)) == dict.fromkeys(NODES, "done")

    assert people.scheduler.ended(people.scheduler.relaunch(job))["status"] == "successful"
    assert fleet.resets() == [2, 2]


def test_a_cancelled_job_is_undone_by_the_restore_template(people, fleet, site, tmp_path):
    (tmp_path / "hold").touch()
    job = people.scheduler.launch("Maintain", ANSWERS)
    until(lambda: list(tmp_path.glob("began-*")), "the job's first task", PATIENCE)
    people.scheduler.call("POST", f"{job['url']}cancel/")
    assert people.scheduler.ended(job)["status"] == "canceled"
    (tmp_path / "hold").unlink()
    assert any(site.node(name)["spec"].get("unschedulable") for name in NODES)

    restore = people.operator.ended(people.operator.launch("Restore after maintenance", ANSWERS))
    assert restore["status"] == "successful", people.operator.output(restore)
    assert not any(site.node(name)["spec"].get("unschedulable") for name in NODES)
    assert fleet.resets() == [0, 0]
