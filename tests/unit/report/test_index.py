"""The index of the report folders."""

import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._journal import Journal
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report import index
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report.folder import ReportFolder

STORED = Path(__file__).parents[1] / "compatibility/stored"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "maintenance-reports"


def run(folder, change, outcome="done", by="ada"):
    entry = {"outcome": {"outcome": outcome, "message": ""}, "run": {"by": by, "time": "2030-01-01T00:00:00Z"}}
    Journal({"dir": folder, "id": change}, "till").add(entry)
    return ReportFolder(str(folder), change).write("Maintenance", ["till"], [])


def rows(root):
    """The link, the id, who ran it, and the outcomes."""
    cells = r'<a href="([^"]*)">(.*?)</a></td><td>(.*?)</td><td class="\w*">(.*?)</td>'
    return re.findall(cells, (root / "index.html").read_text())


def test_it_says_who_ran_each_change_and_how_it_ended(root):
    run(root / "a", "CHG-1", "failed")
    run(root / "a", "CHG-1", by="bob (as root)")
    run(root / "javascript:b #", "<b>")
    assert sorted(rows(root)) == [
        ("./a/report.html", "CHG-1", "ada, bob (as root)", "1 done"),
        ("./javascript%3Ab%20%23/report.html", "&lt;b&gt;", "ada", "1 done"),
    ]
    assert "Run by ada, bob (as root)." in (root / "a/report.md").read_text()
    shutil.rmtree(root / "a")
    index.refresh(root / "b")
    assert len(rows(root)) == 1


def test_folders_of_earlier_releases_and_damaged_ones_come_in(root):
    samples = sorted(STORED.glob("*/report*.json"))
    damaged = ["{", "[]", '{"format": 9}', '{"format": 1, "id": "x", "hosts": [3]}']
    for number, text in enumerate([*(file.read_text() for file in samples), *damaged]):
        (root / str(number)).mkdir(parents=True)
        (root / str(number) / "report.json").write_text(text)
    (root / ".index.json").write_text('{"format": 1, "files": {"a": 3}}')
    run(root / "new", "CHG-9")
    told = [outcomes for *_, outcomes in rows(root)]
    assert samples and len(told) == len(samples) + len(damaged) + 1
    assert sum("damaged" in text for text in told) == len(damaged)


def test_runs_at_once_lose_no_entry(root):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: run(root / str(number), f"CHG-{number}"), range(16)))
    assert len(rows(root)) == 16


def test_a_run_reads_only_what_is_new_and_only_for_so_long(root):
    for number in range(3):
        (file := root / str(number) / "report.json").parent.mkdir(parents=True)
        host = {"name": "till", "site": "", "outcome": "done", "message": ""}
        file.write_text(json.dumps({"format": 1, "id": f"CHG-{number}", "hosts": [host]}))
        os.utime(file, (number, number))
    index.refresh(root / "2", seconds=0)
    assert [row[1] for row in rows(root)] == ["CHG-2", "1", "0"]
    index.refresh(root / "2", seconds=600)
    index.refresh(root / "2", seconds=0)
    assert [row[1] for row in rows(root)] == ["CHG-2", "CHG-1", "CHG-0"]


def test_in_a_folder_of_the_users_it_stays_inside_and_replaces_no_page_of_theirs(tmp_path):
    run(folder := tmp_path / "www", "CHG-1")
    run(folder, "CHG-2")
    assert sorted(row[0] for row in rows(folder)) == ["./earlier/CHG-1/report.html", "./report.html"]
    assert list(tmp_path.iterdir()) == [folder]
    (folder / "index.html").write_text("mine")
    run(folder, "CHG-3")
    assert (folder / "index.html").read_text() == "mine"


def test_an_index_that_cannot_be_written_fails_no_run(root):
    (root / "index.html").mkdir(parents=True)
    assert run(root / "a", "CHG-1")["hosts"][0]["outcome"] == "done"
