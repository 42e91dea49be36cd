"""The playbook merge_reports, on artifacts that no cluster is needed for."""

import json

import pytest
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report.artifacts import artifacts_of
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report.model import merged, new_report

from lab.awx import Job, survey
from lab.playbooks import Ansible


def artifacts(change, **outcomes):
    rows = [{"name": name, "site": "north", "outcome": outcome, "message": ""} for name, outcome in outcomes.items()]
    return artifacts_of(merged([new_report(change, "Maintenance") | {"hosts": rows}]), None)


@pytest.mark.parametrize(
    ("pattern", "outcome", "status"), [("", "failed", "failed"), ("unpatched", "done", "successful")]
)
def test_the_verdict_stands_when_the_inventory_has_changed_since(tmp_path, pattern, outcome, status):
    variables = survey(maintain_id="CHG-1", maintain_hosts=pattern) | artifacts("CHG-1", kept="done", lost=outcome)
    job = Job(tmp_path, "merge_reports.yml", {"kept": {}} | ({"other": {}} if pattern else {}), variables).run()
    assert (job.status, "did not get through, and the report says why: lost" in job.output) == (status, not pattern)
    report = json.loads((tmp_path / "project/maintenance-reports/CHG-1/report.json").read_text())
    assert {host["name"]: host["outcome"] for host in report["hosts"]} == {"kept": "done", "lost": outcome}


def test_saved_artifacts_are_read_as_text(tmp_path):
    (tmp_path / "artifacts.json").write_text(json.dumps(artifacts("{{ 1 / 0 }}", n1="done")))
    ansible = Ansible(tmp_path, {"n1": {}})
    ansible.run("edgeops.maintenance.merge_reports", "-e", "merge_reports_files=artifacts.json").succeeded()
    [report] = tmp_path.glob("maintenance-reports/merged-*/report.md")
    assert "1 done" in report.read_text()
