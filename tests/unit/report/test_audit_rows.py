"""From the answers of hosts to the audit's rows and files."""

import csv
import io
import json
import re
from dataclasses import replace

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._patching import advisories
from ansible_collections.edgeops.maintenance.plugins.module_utils._patching.bans import Ban
from ansible_collections.edgeops.maintenance.plugins.module_utils._patching.inspection import Inspection
from ansible_collections.edgeops.maintenance.plugins.module_utils._patching.shell import Part
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout import audit
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report import audit_files, audit_page
from hypothesis import given
from hypothesis import strategies as st

DAY, NOW = 86400, 1_900_000_000
WELL = Inspection(kernel="6.1", reboot_pending=False, fixes=[])
NODE = {"system": "Debian", "kernel": "6.0", "finished": [], "open": [], "unreadable": ""}
FAILED = {"id": "CHG-1", "by": "ada", "age": DAY, "result": "failed", "why": "a test failed", "packages": []}


def fix(name="app", days=0, severity=None, **more):
    told = [{"id": "A-1", "severity": severity, "issued": "", "cves": ["CVE-2030-0001"]}] if severity else []
    row = {"name": name, "installed": "1", "version": "2", "security": True, "age": days * DAY}
    return row | {"state": "missing", "reason": "", "advisories": told} | more


def row(name="till", earlier=None, answers=None, **said):
    answers = audit.Answers(**{"looked_for": "security", "host": replace(WELL, **said), "time": NOW} | (answers or {}))
    return audit.row_of(name, "oslo", answers, earlier)


def whole(*rows):
    return {"id": "a", "title": "Audit", "written": audit.moment(NOW), "by": "ada", "hosts": list(rows)}


@given(
    st.fixed_dictionaries(
        {},
        optional={
            "fixes": st.sampled_from([None, [fix()]]),
            "reboot_pending": st.just(True),
            "gaps": st.just(["Its support has ended."]),
            "unread": st.just(["It is busy."]),
            "unproven": st.sampled_from([FAILED, FAILED | {"result": "unproven"}]),
        },
    ),
    st.fixed_dictionaries(
        {},
        optional={
            "silence": st.just("No answer."),
            "unread": st.just(["No cluster."]),
            "node": st.just(NODE | {"unreadable": "Damaged."}),
        },
    ),
)
def test_only_a_host_of_which_all_was_seen_well_is_current(said, answers):
    found = row(answers=answers, **said)
    assert (found["outcome"] == "current") == (not said and not answers)
    if answers or said.keys() & {"unread", "unproven"} or said.get("fixes", ()) is None:
        assert found["outcome"] in audit.NEED_A_PERSON


def test_the_worst_come_first():
    rows = [
        row("failed", unproven=FAILED),
        row("silent", answers={"silence": "No answer.", "host": Inspection()}),
        row("busy", unread=["It is busy."]),
        row("long", fixes=[fix("lib", 90, "low"), fix(severity="critical")]),
        row("critical", fixes=[fix(days=1, severity="critical")]),
        row("old", fixes=[fix(days=30)]),
        row("new", fixes=[fix(days=1)]),
        row("plain", fixes=[fix(days=300, security=False)]),
        row("flag", reboot_pending=True),
        row("well"),
    ]
    assert audit.worst_first(reversed(rows)) == rows


def test_a_node_tells_what_its_silent_host_cannot():
    finished = [{"id": "CHG-0", "by": "", "time": None}]
    stopped = [{"id": "CHG-1", "by": "ada", "time": None, "result": "failed", "why": "a test failed"}]
    node = NODE | {"finished": finished, "open": stopped}
    found = row(answers={"silence": "No answer.", "host": Inspection(), "node": node})
    assert (found["outcome"], found["answered"], found["kernel"]) == ("failed", False, "6.0")
    assert found["message"] == "The change CHG-1 has failed: a test failed. No answer."
    assert [work["id"] for work in found["history"]] == ["CHG-0"]


def test_a_version_that_another_host_took_back_is_withheld_until_it_is_allowed():
    bans = [Ban("app", "2", "CHG-1", "b", "canary")]
    assert "taken back on canary" in audit.with_bans([fix()], bans, [])[0]["reason"]
    assert audit.with_bans([fix()], bans, ["!app=2"]) == [fix()]


@pytest.mark.parametrize(
    ("now", "days"),
    [
        ({}, 40),
        ({"version": "3"}, 40),
        ({"installed": "2", "state": "needs_reboot"}, 40),
        ({"installed": "2", "version": "3"}, 0),
        ({"installed": "1.5"}, 0),
    ],
)
def test_a_fix_keeps_its_age_from_audit_to_audit_also_past_one_that_had_no_answer(tmp_path, now, days):
    def audited(name, **said):
        folder = audit_files.AuditFolder(str(tmp_path / "reports"), name)
        found = row(earlier=folder.last_known(["till"]).get("till"), **said)
        folder.write([found], "ada")
        return found

    audited("first", fixes=[fix(days=40)])
    audited("second", fixes=None)
    assert audited("third", fixes=[fix(**now)])["fixes"][0]["since"] == audit.moment(NOW - days * DAY)


def test_a_host_that_gets_an_older_version_has_lacked_the_newest_since_an_audit_first_saw_that():
    earlier = None
    for days_ago, lacks in [(9, {"version": "2"}), (6, {"version": "3"}), (3, {"version": "3"})]:
        found = row(earlier=earlier, answers={"time": NOW - days_ago * DAY}, fixes=[fix(**lacks)])
        earlier = {"time": audit.moment(NOW - days_ago * DAY), "fixes": found["fixes"]}
    (now,) = row(earlier=earlier, fixes=[fix(installed="2", version="3")])["fixes"]
    assert now["since"] == audit.moment(NOW - 6 * DAY)


@pytest.mark.parametrize("text", ["", "{", '{"format": 2}', '{"format": 1, "hosts": [{"name": "till", "fixes": [1]}]}'])
def test_a_damaged_earlier_audit_is_passed_over(tmp_path, text):
    (tmp_path / "audit.json").write_text(text)
    folder = audit_files.AuditFolder(str(tmp_path), "a")
    assert folder.last_known(["till"]) == {}
    folder.write([row()], "ada")
    assert json.loads((tmp_path / "audit.json").read_text())["format"] == 1


@pytest.mark.parametrize(
    "text",
    ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "\uff1d1", "1.10", "2:1-3", "007", "1e5", "TRUE", "mar-1", "'a"],
)
def test_text_stays_text_in_a_spreadsheet(text):
    found = row(text, kernel=text, fixes=[fix(text, version=text, installed=text, reason=text)])
    (line,) = csv.DictReader(io.StringIO(audit_files.as_csv(whole(found)).removeprefix("\ufeff"), newline=""))
    assert {line[key] for key in ("host", "kernel", "package", "version", "installed", "reason")} == {f"'{text}"}
    assert (line["site"], line["days_open"]) == ("oslo", "0")


def test_text_stays_text_on_the_page():
    text = '"><script>alert(1)</script>{{ 7*7 }}'
    work = FAILED | {"id": text, "by": text, "why": text}
    found = row(text, kernel=text, system=text, fixes=[fix(text, reason=text)], history=[work], unproven=work)
    page = audit_page.as_html(whole(found | {"site": text}) | {"by": text})
    assert page.count("<script") == 1 and "{{ 7*7 }}" in page
    assert not re.search(r"\b(src|href)=", page)


def test_the_chart_counts_each_fix_once_and_the_verdict_hides_no_gap():
    rows = [row(fixes=[fix(days=days) for days in (0, 1, 2, 89)]), row(fixes=[fix(days=900, security=False), fix()])]
    chart = [(bar.security, bar.other, bar.hosts) for bar in audit_page.bars(rows, audit.moment(NOW))]
    assert chart == [(0, 1, 1), (1, 0, 1), (0, 0, 0), (0, 0, 0), (1, 0, 1), (3, 0, 2)]
    unasked = row(fixes=None, answers={"looked_for": "none"})
    verdict = audit_page.verdict([row(), unasked], audit.moment(NOW))
    assert (verdict.tone, verdict.headline) == ("warning", "1 of 2 hosts is up to date.")


def test_the_advisories_of_dnf_5():
    """In the shape that libdnf5-cli/output/advisorylist.cpp and advisoryinfo.cpp give them."""
    listed = """Name          Type     Severity                 Package              Issued
FEDORA-2030-1 security Critical app-2.0-1.fc41.x86_64 2030-01-02 03:04:05
FEDORA-2030-2 security None     lib-1:2-1.fc41.noarch 2030-01-03 03:04:05
"""
    info = """Name        : FEDORA-2030-1
Title       : app-2.0-1.fc41
Severity    : Critical
Issued      : 2030-01-02 03:04:05
Description : The fix for CVE-2020-1111 was incomplete.
Reference   :
  Title     : An overflow
  Id        : CVE-2030-0001
  Type      : cve

Name        : FEDORA-2030-2
Severity    : None
Issued      : 2030-01-03 03:04:05
Reference   :
  Title     : CVE-2030-0002 lib: a leak
  Id        : 1234
  Type      : bugzilla
"""
    assert list(advisories.of_dnf({"advisories": Part(0, listed), "advisory_info": Part(0, info)})) == [
        (
            "app",
            "2.0-1.fc41",
            {"id": "FEDORA-2030-1", "severity": "critical", "issued": "2030-01-02", "cves": ["CVE-2030-0001"]},
        ),
        (
            "lib",
            "1:2-1.fc41",
            {"id": "FEDORA-2030-2", "severity": "", "issued": "2030-01-03", "cves": ["CVE-2030-0002"]},
        ),
    ]


@given(st.lists(st.integers(1, 99), min_size=1, unique=True), st.integers(1, 99), st.text(max_size=40))
def test_a_changelog_gives_the_cves_of_the_newer_entries_only(versions, installed, date):
    versions.sort(reverse=True)
    entry = "app (1.{0}-1) lab; urgency=low\n  * CVE-2030-10{0:02}\n -- Lab <lab@example.invalid>  {1}\n"
    text = "".join(entry.format(version, " ".join(date.split())) for version in versions)
    found = advisories.of_changelog(text, f"1:1.{installed}-1")
    assert [one["cves"] for one in found] == [[f"CVE-2030-10{new:02}"] for new in versions if new > installed]
    assert len(advisories.of_changelog(text, None)) == 1
