import fcntl
import multiprocessing
import os
import threading
import time

import pytest
from ansible_collections.edgeops.maintenance.plugins.plugin_utils import _journal
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report.verdict import state_of, verdict

from journalled import Change


@pytest.fixture
def change(tmp_path):
    return Change(tmp_path)


def updated(change):
    change.folder.update(change.title)
    return [state_of(host) for host in change.stored()["hosts"]]


def pace(change):
    return _journal.folder(str(change.path), "CHG-1") / "pace"


def test_hosts_show_as_working_or_waiting_until_they_end(change):
    change.end("a")
    change.end("b", "failed", "No link.")
    change.write()
    for host in "abc":
        change.record(host, progress="waiting")
    change.record("b", progress="working", phases=[{"phase": "drain", "seconds": 2}])
    assert updated(change) == ["done", "working", "waiting"]
    assert verdict(change.stored()).headline == "The run is not over: 1 of 3 hosts finished."
    # A run that is killed now must not leave the next one with wrong outcomes.
    assert [host["outcome"] for host in change.stored()["hosts"]] == ["done", "failed", "unfinished"]
    change.end("b")
    assert updated(change) == ["done", "done", "waiting"]
    report = change.write()
    assert [state_of(host) for host in report["hosts"]] == ["done", "done", "unfinished"]
    assert len(report["phases"]) == 1
    assert sorted(file.name for file in change.path.iterdir()) == ["report.html", "report.json", "report.md"]


def test_the_end_of_one_slice_leaves_the_other_at_work(tmp_path):
    one, other = Change(tmp_path), Change(tmp_path)
    one.end("a")
    other.record("b", progress="working")
    updated(other)
    assert [state_of(host) for host in one.write()["hosts"]] == ["done", "working"]
    other.end("b")
    assert updated(other) == ["done", "done"]


def test_news_is_kept_for_later_while_another_writes_or_the_last_update_is_not_paid_for(change):
    change.record("a", progress="waiting")
    assert updated(change) == ["waiting"]
    written = (change.path / "report.json").stat().st_ino
    assert updated(change) == ["waiting"] and (change.path / "report.json").stat().st_ino == written

    change.end("a")
    writer = os.open(change.path, os.O_RDONLY)
    fcntl.flock(writer, fcntl.LOCK_EX)
    assert updated(change) == ["waiting"]
    os.close(writer)
    os.utime(pace(change), (time.time() + 3600,) * 2)
    assert updated(change) == ["waiting"]

    os.utime(pace(change), (due := time.time() - 1,) * 2)
    began = time.thread_time()
    assert updated(change) == ["done"]
    assert pace(change).stat().st_mtime - due > time.thread_time() - began


def test_a_report_that_cannot_be_updated_stops_no_work(change):
    change.end("a")
    (change.path / "report.json").write_text("{")
    change.folder.update(change.title)
    assert (change.path / "report.json").read_text() == "{"


def test_threads_and_forks_lose_nothing_and_a_reader_sees_whole_files(change):
    def work(host):
        change.record(host, phases=[{"phase": "drain", "seconds": 1}])
        change.end(host)
        change.folder.update(change.title)
        change.folder.write(change.title, [host], [])

    change.write()
    workers = [multiprocessing.get_context("fork").Process(target=work, args=(f"fork-{n}",)) for n in range(4)]
    workers += [threading.Thread(target=work, args=(f"thread-{n}",)) for n in range(4)]
    for worker in workers:
        worker.start()
    while any(worker.is_alive() for worker in workers):
        assert change.stored()["id"] == "CHG-1"
        assert (change.path / "report.html").read_text().endswith("</html>")
        time.sleep(0.002)
    report = change.stored()
    assert ([host["outcome"] for host in report["hosts"]], len(report["phases"])) == (["done"] * 8, 8)
