import contextlib
import copy
import json

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import MaintenanceError
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._journal import Journal
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report.artifacts import artifacts_of, unpacked
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report.folder import ReportFolder, read_report
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report.model import LISTS, new_report

from journalled import Change
from lab.programs import CHECKOUT

BLOCKER = {"code": "budget", "object": "Pod p", "message": "It may not go.", "remedy": "Let it."}


def job(folder, host, outcome):
    """The report in the artifacts of a slice that has this one host."""
    entry = {"outcome": {"outcome": outcome, "message": ""}, "blockers": [BLOCKER] * (outcome == "failed")}
    Journal({"dir": folder, "id": "CHG-1", "site": "north"}, host).add(entry)
    artifacts = artifacts_of(ReportFolder(str(folder), "CHG-1").write("Maintenance", [host], []), [host])
    return next(unpacked(value) for value in artifacts.values() if "packed" in value)


def merge(folder, *reports):
    report = ReportFolder(str(folder), "CHG-1").write("Maintenance", [], list(reports))
    return {host["name"]: host["outcome"] for host in report["hosts"]}, report["blockers"]


def test_a_second_merge_into_one_folder_gives_the_second_run(tmp_path):
    assert merge(tmp_path, job(tmp_path / "first", "a", "failed"))[0] == {"a": "failed"}
    assert merge(tmp_path, job(tmp_path / "second", "a", "done")) == ({"a": "done"}, [])


def test_an_expected_host_keeps_the_outcome_that_the_folder_knows(tmp_path):
    job(tmp_path, "a", "done")
    expected = [{"name": name, "site": "", "outcome": "unreported", "message": ""} for name in "ab"]
    assert merge(tmp_path, new_report("CHG-1", "") | {"hosts": expected})[0] == {"a": "done", "b": "unreported"}


def test_what_an_execution_node_remembers_does_not_overrule_another_slice(tmp_path):
    job(tmp_path / "x", "a", "failed")
    second_run = job(tmp_path / "y", "a", "done"), job(tmp_path / "x", "b", "done")
    assert merge(tmp_path, *second_run) == ({"a": "done", "b": "done"}, [])


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"edgeops_report_a": 7}', '{"edgeops_report_a": {"packed": 7}}'])
def test_a_file_that_holds_no_report_is_refused(tmp_path, text):
    (tmp_path / "artifacts.json").write_text(text)
    with pytest.raises(MaintenanceError, match="Cannot read"):
        read_report(unpacked(str(tmp_path / "artifacts.json")))


@pytest.mark.parametrize("wrong", [None, "text", [7]])
def test_a_report_with_a_wrong_value_is_refused_or_shown(tmp_path, wrong):
    patch_day = Change(tmp_path / "patch day").everything().write()
    stored = json.loads((CHECKOUT / "tests/unit/compatibility/stored/format-1/report.json").read_text())
    sample = stored | {name: (stored.get(name) or patch_day[name])[:2] for name in LISTS} | {"topology": {}}
    places = [(None, key) for key in sample] + [
        (name, key) for name in LISTS for row in sample[name][:1] for key in row
    ]
    for number, (name, key) in enumerate(places):
        report = copy.deepcopy(sample)
        (report[name][0] if name else report)[key] = wrong
        with contextlib.suppress(MaintenanceError):
            merge(tmp_path / str(number), read_report(report))
