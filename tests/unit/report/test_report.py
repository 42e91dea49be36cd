import json
from html.parser import HTMLParser

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import MaintenanceError
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._journal import Journal, file_of
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report.folder import ReportFolder
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report.model import from_entries, merged
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report.page import as_html
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report.tables import as_markdown, as_text
from hypothesis import given, settings
from hypothesis import strategies as st

from journalled import Change

TIME = "2030-01-01T00:00:00.000Z"
HOSTILE = st.lists(
    st.sampled_from(["<b>", "</td>", '"', "'", "{{ 1 }}", "|", "\n", "\x1b[2J", "&", "x"]), min_size=1
).map("".join)


def action(what, time=TIME):
    return {"time": time, "object": "Node a", "what": what, "why": what, "outcome": "done"}


def report_of(text):
    entry = {"time": TIME, "host": f"h{text}", "site": "s", "actions": [action(f"a{text}")]}
    return merged(
        [from_entries(f"i{text}", "Maintenance", [entry | {"owners": [{"owner": f"o{text}", "notice": "n"}]}])]
    )


def structure(html):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, [name for name, _ in attributes]))
    parser.feed(html)
    return tags


def run(folder, change, *whats, outcome="done"):
    journal = Journal({"dir": folder, "id": change, "site": "s"}, "a")
    journal.add({"actions": [action(what) for what in whats], "outcome": {"outcome": outcome, "message": ""}})
    return ReportFolder(str(folder), change).write("Maintenance", ["a"], [])


@settings(max_examples=30)
@given(HOSTILE)
def test_users_text_stays_text(text):
    hostile, harmless = report_of(text), report_of("x")
    assert structure(as_html(hostile)) == structure(as_html(harmless))
    for character in "\n|<":
        assert as_markdown(hostile).replace("\\|", "").count(character) == as_markdown(harmless).count(character)
    assert "\x1b" not in as_text(hostile)


@pytest.mark.parametrize("title", ["Maintenance", "Preview"])
def test_the_text_of_patch_day_stays_text(tmp_path, title):
    hostile, harmless = (
        Change(tmp_path / str(len(text)), title).everything(text).write() for text in ('"><b>|\n\x1b', "x")
    )
    assert structure(as_html(hostile)) == structure(as_html(harmless))
    for character in "\n|<":
        assert as_markdown(hostile).replace("\\|", "").count(character) == as_markdown(harmless).count(character)
    assert "\x1b" not in as_text(hostile)


def test_runs_of_one_change_add_up_and_another_change_is_moved_aside(tmp_path):
    run(tmp_path, "../one", "first", outcome="failed")
    assert run(tmp_path, "two", "other")["actions"][0]["what"] == "other"
    assert len(list(tmp_path.glob("earlier/*/report.*"))) == 3
    report = run(tmp_path, "../one", "second")
    assert [row["what"] for row in report["actions"]] == ["first", "second"]
    assert report["hosts"][0]["outcome"] == "done"
    assert not (tmp_path / ".journal").exists()


def test_the_journal_of_a_killed_run_reaches_the_next_report_despite_a_torn_line(tmp_path):
    Journal({"dir": tmp_path, "id": "one"}, "a").add({"actions": [action("before the kill")]})
    with file_of(str(tmp_path), "one", "a").open("a") as file:
        file.write('\n{"actions": [{"ti')
    assert [row["what"] for row in run(tmp_path, "one", "after")["actions"]] == ["before the kill", "after"]


@pytest.mark.parametrize(
    "text", ["{", json.dumps({"format": 2, "id": "one"}), json.dumps({"format": 1, "id": "one", "hosts": [1]})]
)
def test_a_report_that_we_cannot_read_is_not_overwritten(tmp_path, text):
    (tmp_path / "report.json").write_text(text)
    with pytest.raises(MaintenanceError, match="left untouched"):
        run(tmp_path, "one", "anything")
    assert (tmp_path / "report.json").read_text() == text


def test_the_order_of_each_slice_of_a_site_is_kept():
    def of(host, *waves):
        return from_entries("c", "Maintenance", [{"time": TIME, "host": host, "site": "s", "waves": list(waves)}])

    report = merged([of("a", ["c"], ["a"]), of("b", ["b"]), of("a", ["a"], ["c"])])
    assert [row["waves"] for row in report["waves"]] == [[["a"], ["c"]], [["b"]]]
