"""awx/configure.yml with the real modules of awx.awx: against the stand-in, or against the AWX that AWX_URL names."""

import pytest

from lab.api import ApiFailure
from lab.awx import survey
from lab.awx_api import LINKS, AwxApi
from lab.awx_client import WORKFLOW, AwxClient, real_awx

pytestmark = pytest.mark.long

# The rule of docs/windows.md, in a year that no test lives to see.
SATURDAYS = "DTSTART;TZID=Europe/Berlin:20870315T220000 RRULE:FREQ=WEEKLY;INTERVAL=1;BYDAY=SA"


@pytest.fixture(scope="module")
def awx(tmp_path_factory):
    with AwxApi() as stand_in:
        client = real_awx() or AwxClient(stand_in.url, "token")
        client.configure(tmp_path_factory.mktemp("configure"), awx_slices="3")
        yield client


def links(awx):
    """Between the names of what the two steps run."""

    def runs(node):
        return awx.call("GET", node["related"]["unified_job_template"])["name"]

    nodes = awx.list("workflow_job_template_nodes/", workflow_job_template=awx.template(WORKFLOW)["id"])
    return {
        (runs(node), kind, runs(to)) for node in nodes for kind in LINKS for to in awx.list(f"{node['url']}{kind}/")
    }


def test_the_workflow_is_set_up_and_a_second_run_changes_nothing(awx, tmp_path):
    first = links(awx)
    assert awx.configure(tmp_path, awx_slices="3").changed == 0
    assert links(awx) == first
    assert first == {
        ("Preview maintenance", "success_nodes", "Approve the maintenance"),
        ("Approve the maintenance", "success_nodes", "Maintain"),
        ("Maintain", "always_nodes", "Merge maintenance reports"),
    }


@pytest.mark.parametrize("name", [{}, {"maintain_id": ""}, {"maintain_id": "kernel-2027-03"}])
def test_a_schedule_can_be_saved_with_or_without_an_id(awx, name):
    saved = awx.schedule("Maintain", SATURDAYS, survey(maintain_action="reboot", maintain_packages="security") | name)
    assert saved["extra_data"].get("maintain_id", "") == name.get("maintain_id", "")


@pytest.mark.parametrize(
    ("template", "answers", "refusal"),
    [
        ("Maintain", {}, "'maintain_action' value missing"),
        ("Maintain", survey(maintain_action="explode"), "for 'maintain_action' expected to be one of"),
        ("Maintain", survey(maintain_window={"name": "night"}), "maintain_window are not allowed on launch"),
        ("Maintain", survey(ansible_host="192.0.2.1"), "ansible_host are not allowed on launch"),
        (WORKFLOW, survey(), "'maintain_id' value missing"),
        ("Take back an update", {"maintain_id": ""}, "'maintain_id' value  is too small"),
    ],
)
def test_a_schedule_must_answer_the_survey_and_can_set_nothing_else(awx, template, answers, refusal):
    with pytest.raises(ApiFailure, match=f"^400: .*{refusal}"):
        awx.schedule(template, SATURDAYS, answers)
