"""awx/configure.yml, with awx.awx's modules replaced by a recorder. test_awx_contract.py has the real ones."""

import json

import pytest
import yaml

from lab.awx import AWX
from lab.playbooks import Ansible
from lab.programs import CHECKOUT

KINDS = ("execution_environment", "credential_type", "job_template", "workflow_job_template")
NODE = "workflow_job_template_node"
GIVEN = {"awx_project": "edge", "awx_inventory": "fleet", "awx_image": "registry.invalid/ee", "awx_slices": "3"}
RECORDER = """
import json
from ansible.plugins.action import ActionBase

class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        with open("recorded", "a") as file:
            print(json.dumps([self._task.action.rpartition(".")[2], self._task.args]), file=file)
        return {}
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awx")
    plugins = folder / "ansible_collections/awx/awx/plugins/action"
    plugins.mkdir(parents=True)
    for kind in (*KINDS, NODE):
        (plugins / f"{kind}.py").write_text(RECORDER.replace('"recorded"', repr(str(folder / "recorded"))))
    Ansible(folder, env={"ANSIBLE_COLLECTIONS_PATH": str(folder)}).run(str(AWX / "configure.yml"), **GIVEN).succeeded()
    calls = [json.loads(line) for line in (folder / "recorded").read_text().splitlines()]
    return {kind: [arguments for name, arguments in calls if name == kind] for kind in (*KINDS, NODE)}


def test_nothing_leads_from_the_preview_to_the_maintenance_but_the_approval(made):
    playbooks = {template["name"]: template["playbook"] for template in made["job_template"]}
    steps = {
        node["identifier"]: playbooks[node["unified_job_template"]] if "approval_node" not in node else "approval"
        for node in made[NODE]
        if node.keys() & {"unified_job_template", "approval_node"}
    }
    edges = {
        (steps[node["identifier"]], kind, steps[later])
        for node in made[NODE]
        for kind in ("success", "always", "failure")
        for later in node.get(f"{kind}_nodes", ())
    }
    assert edges == {
        ("preview.yml", "success", "approval"),
        ("approval", "success", "maintain.yml"),
        ("maintain.yml", "always", "merge_reports.yml"),
    }
    assert set(playbooks.values()) == {file.name for file in AWX.glob("project/*.yml")}
    assert [job["playbook"] for job in made["job_template"] if int(job["job_slice_count"]) > 1] == ["maintain.yml"]


def test_no_link_is_sent_along_with_an_approval(made):
    (approval,) = [node for node in made[NODE] if "approval_node" in node]
    assert not [option for option in approval if option.endswith("_nodes")]


def test_a_second_run_keeps_what_was_added_in_awx(made):
    assert not [job for job in made["job_template"] if "credentials" in job or job.get("extra_vars") == {}]


def test_the_steps_take_the_templates_of_our_organization(made):
    assert {node.get("lookup_organization") for node in made[NODE] if "unified_job_template" in node} == {"Default"}


def test_the_injectors_reach_awx_as_templates(made):
    assert made["credential_type"][0]["injectors"]["env"]["BMC_PASSWORD"] == "{{ password }}"


def test_the_survey_asks_only_for_variables_of_the_role(made):
    files = CHECKOUT.glob("roles/maintain/defaults/main/*.yml")
    defaults = {name for file in files for name in yaml.safe_load(file.read_text())}
    asked = {question["variable"] for question in made["workflow_job_template"][0]["survey_spec"]["spec"]}
    assert "maintain_id" in asked and asked <= {"maintain_hosts", *defaults}


def test_no_survey_replaces_the_plan_shows_a_secret_or_empties_the_inventorys_checks(made):
    for template in (*made["job_template"], *made["workflow_job_template"]):
        questions = {question["variable"]: question for question in template["survey_spec"]["spec"]}
        assert questions.keys().isdisjoint({"maintain_plan", "maintain_notify"})
        guards = [q for name, q in questions.items() if name.endswith(("_tasks", "_health", "_soak", "_exclude"))]
        assert not [question for question in guards if "default" in question or question["required"]]
    assert made["credential_type"][2]["injectors"] == {"extra_vars": {"maintain_notify": "{{ urls }}"}}
    assert made["credential_type"][2]["inputs"]["fields"][0]["secret"]


def test_no_survey_asks_for_what_runs_before_the_approval(made):
    templates = (*made["job_template"], *made["workflow_job_template"])
    asked = {question["variable"] for template in templates for question in template["survey_spec"]["spec"]}
    assert asked.isdisjoint({"maintain_check_tasks", "maintain_reboot_check"})


def test_a_pause_asks_only_where_and_why(made):
    (pause,) = [job for job in made["job_template"] if job["playbook"] == "pause.yml"]
    assert [question["variable"] for question in pause["survey_spec"]["spec"]] == ["maintain_hosts", "maintain_reason"]


def test_only_the_workflow_and_a_rollback_need_an_id(made):
    asked = {
        template["name"]: (question["required"], question["min"], "default" in question)
        for template in (*made["job_template"], *made["workflow_job_template"])
        for question in template["survey_spec"]["spec"]
        if question["variable"] == "maintain_id"
    }
    assert asked.pop("Maintenance with approval") == asked.pop("Take back an update") == (True, 1, False)
    assert "Maintain" in asked and set(asked.values()) == {(False, 0, False)}


def test_a_pause_needs_little_room_beside_a_run(made):
    light = {job["playbook"] for job in made["job_template"] if int(job["forks"]) <= 5}
    assert light == {"pause.yml", "unpause.yml", "status.yml", "merge_reports.yml"}


def test_only_jobs_that_change_hosts_take_turns(made):
    in_turns = {job["playbook"] for job in made["job_template"] if not job["allow_simultaneous"]}
    assert in_turns == {"maintain.yml", "restore.yml", "rollback.yml"}
    assert made["workflow_job_template"][0]["allow_simultaneous"]
