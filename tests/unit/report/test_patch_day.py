import pytest
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report.artifacts import artifacts_of, unpacked
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report.folder import ReportFolder, read_report
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report.page import as_html
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report.sections import tables
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report.tables import as_markdown, as_text
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report.verdict import verdict

from journalled import Change, package, pod


@pytest.fixture
def change(tmp_path):
    return Change(tmp_path)


def shown(report):
    return {table.key: table.rows for table in tables(report)}


def test_a_preview_shows_the_work_of_each_node_and_the_most_harm(tmp_path):
    preview = Change(tmp_path, "Preview")
    upgrade = {"kubernetes": {"old": "v1.33.4", "new": "v1.34.3"}}
    preview.record("a", {"pending": {"packages": [package("libc6"), package("vim")], "reboot_expected": True}})
    preview.record("a", {"pending": {"firmware": [{"component": "BIOS", "old": "2.1", "new": "2.2"}]}})
    preview.record("b", {"pending": {"packages": [package("vim")], "reboot_expected": False} | upgrade})
    harm = {"workloads": {"VM gpu": {"owner": "retail", "outages": 2, "shutdown": True}, "VM calm": {"outages": 0}}}
    preview.plan(["a", "b"], outages=2, moves=5, estimate=1500, harm=harm)
    for host, outcome in {"a": "safe", "b": "safe", "c": "current"}.items():
        preview.end(host, outcome)
    report = preview.write()
    assert shown(report) == {
        "hosts": [["a", "safe"], ["b", "safe"], ["c", "current"]],
        "impact": [["retail", "2", "5"]],
        "outages": [["VM gpu", "retail", "2", "stays off afterwards"]],
        "pending": [
            ["a", "2", "expected", "", "BIOS 2.1 to 2.2"],
            ["b", "1", "not expected", "v1.33.4 to v1.34.3", ""],
        ],
        "pending_packages": [["libc6", "1", "2", "a"], ["vim", "1", "2", "a, b"]],
        "waves": [["25 min", "a, then b"]],
    }
    for text in (as_text(report), as_markdown(report), as_html(report)):
        assert text.index("safe to run on 2 hosts") < text.index("libc6") and "about 25 min" in text

    for host in "ab":
        preview.end(host, "current")
    assert shown(preview.write()) == {"hosts": [[host, "current"] for host in "abc"]}
    assert verdict(preview.stored()).headline == "No host needs any work."


@pytest.mark.parametrize(
    ("action", "pending", "said"),
    [
        ("reboot", {"reboot_expected": False}, "expected"),
        ("reboot_if_needed", {"reboot_expected": False}, "not expected"),
        ("reboot_if_needed", {"firmware": [{"component": "BIOS", "new": "2", "needs": "reboot"}]}, "expected"),
        ("none", {"reboot_expected": True}, "needed, but not asked for"),
    ],
)
def test_whether_a_reboot_is_expected_follows_the_action_too(change, action, pending, said):
    change.record("a", {"asked": {"action": action}, "pending": pending})
    assert shown(change.write())["pending"][0][1] == said


def test_a_resumed_run_adds_to_versions_times_and_outages(change):
    for host in "ab":
        change.record(host, asked={"packages": "security", "park": False})
    pending = {"packages": [package("libc6"), package("vim")], "kubernetes": {"old": "v1.33", "new": "v1.34"}}
    change.record("a", {"pending": pending})
    change.plan(["a", "b"], outages=2, moves=4)
    change.drain("a", pod("web-1", "a", "outage", "web"), pod("web-2", "a", "outage", "web"), pod("db", "a", ""))
    change.record("a", {"packages": [package("libc6")], "kernel": {"old": "6.1", "new": "6.2"}})
    change.record("a", phases=[{"phase": "drain", "seconds": 50}, {"phase": "packages", "seconds": 5}])
    change.end("a", "failed", "No link.")
    first = shown(change.write())
    assert [row[4] for row in first["workloads"]] == ["yes", "yes", "no"]
    assert (first["attention"][0], first["pending_packages"]) == (["a", "failed", "No link."], [["vim", "1", "2"]])

    change.record("a", asked={"packages": "security", "park": False})
    change.plan(["a", "b"], outages=1, moves=1)
    change.drain("a", pod("web-1", "a", "", "web", "await"), pod("db", "a", "moved"))
    change.record("a", {"packages": [package("libc6", "2", "3")], "kernel": {"old": "6.2", "new": "6.2"}})
    change.record("a", {"kubernetes": {"new": "v1.34"}, "phases": [{"phase": "drain", "seconds": 20}]})
    change.drain("b", pod("web-3", "b", "outage", "web"))
    for host in "ab":
        change.end(host)
    report = change.write()
    tabled = shown(report)
    assert tabled["asked"] == [["packages", "security"]]
    assert tabled["impact"] == [["retail", "2", "2", "4", "4"]] and len(tabled["workloads"]) == 4
    assert tabled["installed"] == [["a", "1", "6.1 to 6.2", "v1.33 to v1.34"]]
    assert tabled["packages"] == [["libc6", "1", "3"]] and "pending" not in tabled
    assert tabled["phases"] == [["a", "1 min 15 s", "1 min 10 s", "5 s"]]
    assert verdict(report).tone == "good"


def test_the_plan_of_a_run_that_touched_nothing_is_replaced_and_an_excess_is_named(change):
    change.plan(["a", "b"], outages=5)
    change.write()
    change.plan(["a", "b"], outages=1)
    for host in "ab":
        change.drain(host, pod("web", host, "outage"))
        change.end(host)
    report = change.write()
    assert shown(report)["impact"] == [["retail", "1", "2", "0", "2", "more than planned"]]
    assert verdict(report).advice == ["1 owner had more outages than the plan showed."]


def test_a_workload_counts_each_time_that_it_is_hit_but_once_where_it_stays(change):
    for _run in range(2):
        change.drain("a", pod("db-0", "a", "outage"), pod("agent", "a", "outage", action="stay", owner="it"))
    counts = {row["owner"]: (row["planned_outages"], row["measured_outages"]) for row in change.write()["impact"]}
    assert counts == {"retail": (None, 2), "it": (None, 1)}


def test_slices_add_up_also_when_they_are_merged_twice(tmp_path):
    reports = []
    for host, outcome in {"a": "parked", "b": "done"}.items():
        job = Change(tmp_path / host)
        job.plan([host], outages=1, moves=1)
        job.drain(host, pod("web", host, "outage"))
        job.record(host, {"packages": [package("vim")], "phases": [{"phase": "drain", "seconds": 3}]})
        job.end(host, outcome)
        [artifact] = (value for value in artifacts_of(job.write(), [host]).values() if "packed" in value)
        assert (artifact["outcomes"], artifact["failed_hosts"]) == ({outcome: 1}, [])
        reports.append(read_report(unpacked(artifact)))
    for _merge in range(2):
        tabled = shown(ReportFolder(str(tmp_path), "CHG-1").write("Maintenance", [], reports))
        assert tabled["impact"] == [["retail", "2", "2", "2", "2"]]
        assert tabled["packages"] == [["vim", "1", "2"]] and tabled["installed"] == [["a", "1"], ["b", "1"]]
        assert tabled["phases"] == [[host, "3 s", "3 s"] for host in "ab"]


@pytest.mark.parametrize(
    ("first", "then", "kept"),
    [
        ("done", "current", "done"),
        ("failed", "current", "current"),
        ("parked", "skipped", "parked"),
        ("parked", "restored", "restored"),
        ("failed", "paused", "failed"),
        ("paused", "unpaused", "unpaused"),
    ],
)
def test_a_later_outcome_does_not_hide_what_was_done(change, first, then, kept):
    for outcome in (first, then):
        change.end("a", outcome)
        report = change.write()
    assert report["hosts"][0]["outcome"] == kept


def test_a_host_stays_begun_until_it_is_done(change):
    change.end("a")
    change.record("a", begun=True)
    assert change.write()["hosts"][0]["begun"]
    change.end("a", "failed")
    assert change.write()["hosts"][0]["begun"]
    change.end("a")
    assert "begun" not in change.write()["hosts"][0]


def test_other_modules_results_of_the_same_names_are_left_out(change):
    change.record("a", {"pending": True, "firmware": [{"component": "BIOS", "version": "2"}], "estimate": "10 min"})
    assert list(shown(change.write())) == ["attention"]


@pytest.mark.parametrize("width", [79, 119])
def test_the_console_fits_its_width_and_loses_no_word(tmp_path, width):
    preview = Change(tmp_path, "Preview").everything("-a-rather-long-name")
    finding = {"code": "c", "object": "Pod default/shop", "message": "It may not go. " * 9, "remedy": "Set x_y. " * 9}
    preview.record("a", {"blockers": [finding]})
    report = preview.write()
    text = as_text(report, width)
    assert max(map(len, text.splitlines())) <= width
    assert all(word in text for table in tables(report) for row in table.rows for cell in row for word in cell.split())


def test_a_fleet_is_summed_up_on_the_console_and_whole_in_the_files(change):
    for number in range(30):
        change.record(f"n{number:02}", {"packages": [package(f"lib{n}") for n in range(150 * (number > 1) or number)]})
        change.end(f"n{number:02}", "done" if number else "failed")
    report = change.write()
    text = " ".join(as_text(report, 200).split())
    assert text.startswith("1 of 30 hosts needs attention. HOSTS THAT NEED ATTENTION")
    assert "n06 and 23 more" in text and "and 50 more" in text and "n29" not in text
    assert as_markdown(report).count("n29") == 152
