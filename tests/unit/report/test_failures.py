"""What the report of a failed change shows."""

import re

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.data import timestamp
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import Finding, Refused
from ansible_collections.edgeops.maintenance.plugins.module_utils._patching.failures import failure
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report.page import as_html
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report.tables import as_markdown, as_text
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report.verdict import verdict

from journalled import Change

CORDON = "entered maintenance and was cordoned"


@pytest.fixture
def change(tmp_path):
    return Change(tmp_path)


def act(change, subject, what, why="", outcome="done"):
    action = {"time": timestamp(), "object": subject, "what": what, "why": why, "outcome": outcome}
    change.record(subject.split()[1], actions=[action])


def fail_to_install(change, host, said):
    error = failure(f"Host {host}", "install 1 package", f"E: {said}")
    message = f"{error} The whole output is in the log."
    act(change, f"Host {host}", "install 1 package", "app 2", f"failed: {error}")
    change.record(host, error.details)
    act(change, f"Host {host}", "stopped", message, "failed")
    act(change, f"Node {host}", "marked as failed", message.partition("\n")[0])
    change.end(host, "failed", message)


def times_shown(report, word):
    return {text.count(word) for text in (as_html(report), as_markdown(report), as_text(report))}


def test_a_cause_is_printed_once_also_after_a_later_run(change):
    fail_to_install(change, "a", "Frobnicated")
    report = change.write()
    assert times_shown(report, "Frobnicated") == {1}
    assert as_markdown(report).index("Frobnicated") < as_markdown(report).index("## Actions")
    fail_to_install(change, "a", "Garbled")
    report = change.write()
    assert times_shown(report, "Frobnicated") == times_shown(report, "Garbled") == {1}
    change.end("a")
    report = change.write()
    assert times_shown(report, "Frobnicated") == times_shown(report, "Garbled") == {1}


def test_a_cause_that_hosts_share_is_printed_once(change):
    for host in "ab":
        fail_to_install(change, host, "Frobnicated")
    assert times_shown(change.write(), "Frobnicated") == {1}


def test_a_refusal_prints_each_blocker_once(change):
    refusal = Refused("drain", [Finding("stuck", "Pod p", "Immovable.", "Loosen it.")])
    change.record("a", refusal.details)
    for host in "ab":
        change.end(host, "refused", str(refusal))
    report = change.write()
    assert times_shown(report, "Immovable") == times_shown(report, "Loosen") == {1}


@pytest.mark.parametrize(
    ("whats", "said"),
    [
        ([CORDON], "Left cordoned: a."),
        ([CORDON, "was taken over", "resumed its maintenance"], "Left cordoned: a."),
        ([CORDON, "was uncordoned", "was cordoned again"], "Left cordoned: a."),
        ([CORDON, "was uncordoned"], "Left in maintenance: a."),
        (["entered maintenance"], "Left in maintenance: a."),
        (["was taken over"], "Left in maintenance: a."),
        ([CORDON, "was uncordoned", "left maintenance"], None),
    ],
)
def test_the_top_names_the_nodes_that_are_left_out(change, whats, said):
    for what in whats:
        act(change, "Node a", what)
    act(change, "Node a", "was uncordoned", outcome="failed: no answer")
    act(change, "Node b", CORDON, outcome="planned")
    change.end("a", "failed", "It broke.")
    report = change.write()
    assert [text for text in verdict(report).advice if text.startswith("Left")] == ([said] if said else [])
    if said:
        for text in (as_html(report), as_markdown(report), as_text(report)):
            assert text.index(said) < text.index("It broke.")


def test_nodes_of_one_name_at_two_sites_are_told_apart(change):
    for change.site, whats in {"north": [CORDON], "south": [CORDON, "left maintenance"]}.items():
        for what in whats:
            action = {"time": timestamp(), "object": "Node a", "what": what, "why": "", "outcome": "done"}
            change.record(f"{change.site}-a", actions=[action])
    assert verdict(change.write()).advice[0] == "Left cordoned: a at north."


def test_the_timeline_draws_only_power_actions_as_such(change):
    for what in ("download 2 packages", "install 2 packages", "reboot in-band"):
        act(change, "Host a", what)
    act(change, "BMC a", "send ForceRestart")
    page = as_html(change.write())
    assert re.findall(r'class="mark (\w+)" style', page) == ["host", "host", "power", "power"]
    assert '<span class="mark host"></span>host' in page
