"""A run that would do nothing, or more than was meant, must not pass for a finished maintenance."""

import json

import pytest

from lab.awx import Job, sliced, survey
from lab.playbooks import Ansible

HOSTS = {"node-a": {}, "node-b": {}}
PATTERNS = {
    "maintain": "maintain_hosts",
    "preview": "maintain_hosts",
    "restore": "maintain_hosts",
    "merge_reports": "maintain_hosts",
    "upgrade": "upgrade_hosts",
    "witness": "witness_hosts",
}


def each(playbooks):
    """`make test` takes the first."""
    first, *others = playbooks
    return pytest.mark.parametrize(
        "playbook", [first, *(pytest.param(name, marks=pytest.mark.slow) for name in others)]
    )


def refusal(ansible, playbook, *arguments, **variables):
    outcome = ansible.run(f"edgeops.maintenance.{playbook}", *arguments, **variables)
    assert outcome.code != 0 and "Nothing was done" in outcome.output, outcome.output
    assert "Traceback" not in outcome.output and not (ansible.folder / "maintenance-reports").exists()
    return " ".join(outcome.output.split())


@each(PATTERNS)
def test_a_pattern_that_matches_nothing_fails(tmp_path, playbook):
    said = refusal(Ansible(tmp_path, HOSTS), playbook, **{PATTERNS[playbook]: "nodea"})
    assert f"{PATTERNS[playbook]} (nodea) matches no host. The nearest names are: node-a" in said


def test_an_inventory_that_cannot_be_read_fails(tmp_path):
    ansible = Ansible(tmp_path)
    ansible.inventory = tmp_path / "fleet.nodes.yml"
    ansible.inventory.write_text("plugin: edgeops.maintenance.nodes\nkubeconfig: absent\n")
    said = refusal(ansible, "maintain")
    assert "absent does not exist" in said and "the inventory has no hosts" in said


def test_a_limit_narrows_the_run_and_fails_it_when_nothing_is_left(tmp_path):
    ansible = Ansible(tmp_path, HOSTS)
    assert "--limit (node-b) leaves out" in refusal(ansible, "maintain", "--limit=node-b", maintain_hosts="node-a")
    assert "matches no host" in refusal(ansible, "maintain", "--limit=node-b", maintain_hosts="nodea")
    ansible.run("edgeops.maintenance.restore", "--limit=node-b", maintain_hosts="node-*", maintain_id="c").succeeded()
    report = json.loads((tmp_path / "maintenance-reports/c/report.json").read_text())
    assert [host["name"] for host in report["hosts"]] == ["node-b"]


@pytest.mark.parametrize(
    ("hosts", "variables", "status"),
    [
        (HOSTS, sliced(survey(maintain_hosts="node-c")), "successful"),
        # AWX counts disabled hosts when it decides on the number of slices.
        ({}, sliced(survey()), "successful"),
        (HOSTS, survey(maintain_hosts="node-c", edgeops_allow_no_hosts="yes"), "successful"),
        (HOSTS, survey(maintain_hosts="node-c"), "failed"),
        (HOSTS, sliced(survey(maintain_hosts="all[0]")), "failed"),
    ],
)
def test_only_a_slice_may_hold_none_of_the_hosts(tmp_path, hosts, variables, status):
    job = Job(tmp_path, "maintain.yml", hosts, variables).run()
    assert (job.status, "Nothing was done" in job.output) == (status, status == "failed"), job.output
    assert "TASK" not in job.output


@each([name for name in PATTERNS if name != "merge_reports"])
def test_a_pattern_in_the_inventory_is_not_passed_over(tmp_path, playbook):
    hosts = {name: {PATTERNS[playbook]: "node-b"} for name in ("witness", "node-b")}
    assert "Give it as an extra variable" in refusal(Ansible(tmp_path, hosts), playbook)


@pytest.mark.parametrize(("variables", "wanted"), [({}, "node-a"), ({"upgrade_hosts": "node-b"}, "node-b")])
def test_an_upgrade_keeps_to_maintain_hosts_unless_it_has_its_own(tmp_path, variables, wanted):
    ansible = Ansible(tmp_path, HOSTS)
    listed = ansible.run("edgeops.maintenance.upgrade", "--list-hosts", maintain_hosts="node-a", **variables)
    assert [host for host in HOSTS if host in listed.succeeded().output.partition("hosts (")[2]] == [wanted]
