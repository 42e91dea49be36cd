"""A node in maintenance is held by one run."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from lab import manifests as m
from lab.processes import until
from support import attempt, codes, fail, succeed

STATE, BEAT = "edgeops.maintenance/state", "edgeops.maintenance/beat"
LOST = "no longer holds node node-a"


def annotations(site):
    return site.node("node-a")["metadata"].get("annotations", {})


def record(site):
    return json.loads(annotations(site)[STATE])


def shorten_the_term(site):
    beat = json.dumps({"format": 1, "term": 1})
    site.api.patch("/api/v1/nodes/node-a", {"metadata": {"annotations": {BEAT: beat}}})


def progress(site, run=succeed, **options):
    return run("node_progress", kubeconfig=site.kubeconfig, name="node-a", **options)


@contextmanager
def alive(site, holder):
    ended = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(progress, site, attempt, holder=holder, keep=True, cancelled=ended.is_set)
        try:
            yield
        finally:
            ended.set()


@pytest.mark.parametrize(("change", "status"), [("CHG-1", "finished"), ("CHG-2", "drained")])
def test_a_second_run_waits_for_the_first_and_then_does_what_is_left(trio, tasks, change, status):
    tasks.enter(id="CHG-1", holder="first")
    assert tasks.preview(id=change, wait_turn=True)["safe"]
    said = []
    with alive(trio, "first"), ThreadPoolExecutor(1) as pool:
        second = pool.submit(tasks.enter, id=change, holder="second", wait_turn=True, say=said.append)
        until(lambda: any("another run, which works on node-a" in line for line in said), "the second to wait")
        assert record(trio)["holder"] == "first"
        tasks.leave(id="CHG-1", holder="first", finished=True)
        assert second.result()["status"] == status


def test_a_dead_runs_hold_lapses_and_it_can_do_nothing_more(trio, tasks):
    tasks.enter(id="CHG-1", holder="slow")
    progress(trio, holder="slow", done="tasks")
    shorten_the_term(trio)
    assert tasks.enter(id="CHG-1", holder="next", wait_turn=True)["done"] == ["tasks"]
    trio.plane.forget_requests()
    reset = {"kubeconfig": trio.kubeconfig, "node": "node-a", "step": "begin", "holder": "slow"}
    for refused in (
        progress(trio, fail, holder="slow", done="tests"),
        progress(trio, fail, holder="slow", failure="too late"),
        fail("reboot_step", **reset),
        tasks.refused(state="absent", id="CHG-1", holder="slow", finished=True),
    ):
        assert LOST in refused["msg"]
    assert trio.plane.writes() == []


def test_a_dead_run_of_another_change_is_refused_and_not_taken_over(trio, tasks):
    tasks.enter(id="CHG-1", holder="dead")
    shorten_the_term(trio)
    assert codes(tasks.refused(id="CHG-2", holder="next", wait_turn=True)["blockers"]) == ["other_change"]
    assert record(trio)["holder"] == "dead"


def test_a_failed_run_lets_go_at_once(trio, tasks):
    tasks.enter(id="CHG-1", holder="first")
    progress(trio, holder="first", failure="no link")
    tasks.enter(id="CHG-1", holder="second", timeout=15)
    assert (record(trio)["holder"], record(trio)["failure"]) == ("second", "")


def test_leaving_spares_a_live_runs_node_unless_forced(trio, tasks):
    tasks.enter(id="CHG-1", holder="live")
    with alive(trio, "live"):
        assert tasks.leave(holder="restore", ours_only=True)["status"] == "held"
        assert trio.node("node-a")["spec"]["unschedulable"]
        assert tasks.leave(holder="restore", ours_only=True, force=True)["status"] == "left"
        assert LOST in tasks.refused(state="absent", id="CHG-1", holder="live", finished=True)["msg"]
    assert (trio.node("node-a")["spec"], annotations(trio)) == ({}, {})


def test_a_drain_stops_when_its_run_loses_the_node(trio, tasks):
    trio.add(m.workload("Deployment", "shop", 2), m.budget("shop", maxUnavailable=1), on="node-a")
    trio.kubelet.start_seconds = 3600
    with ThreadPoolExecutor(1) as pool:
        drain = pool.submit(tasks.refused, id="CHG-1", holder="live")
        until(lambda: len(trio.pods(on="node-a")) == 1, "the first eviction")
        tasks.leave(holder="restore", force=True)
        assert LOST in drain.result()["msg"]


def test_a_drain_stops_when_its_watch_does_not_tell_of_the_loss(trio, tasks, link_to):
    trio.add(m.workload("Deployment", "shop", 2), m.budget("shop", maxUnavailable=1), on="node-a")
    trio.kubelet.start_seconds, link = 3600, link_to(trio.plane)
    with ThreadPoolExecutor(1) as pool:
        drain = pool.submit(tasks.refused, id="CHG-1", holder="live", kubeconfig=link.kubeconfig, timeout=30)
        until(lambda: len(trio.pods(on="node-a")) == 1, "the first eviction")
        link.stall(only_watches=True)
        tasks.leave(holder="restore", force=True)
        assert LOST in drain.result()["msg"]


def test_an_id_is_finished_only_for_the_work_that_was_done(trio, tasks):
    def run(*work):
        entry = tasks.enter(id="CHG-1", work=work)
        if entry["status"] == "finished":
            return None
        for step in work:
            progress(trio, done=step)
        tasks.leave(id="CHG-1", work=work, finished=True)
        return entry["done"]

    assert run("tasks", "tests") == []
    assert tasks.preview(id="CHG-1", per_node=[{"name": "node-a", "work": ["action"]}])["already_finished"] == []
    assert run("tasks", "action", "tests") == ["tasks"]
    assert run("action") is run("tasks", "tests") is None


def test_an_id_that_was_stored_without_its_work_counts_as_all_done(trio, tasks):
    finished = {"edgeops.maintenance/finished": '{"format":1,"ids":["CHG-1"]}'}
    trio.api.patch("/api/v1/nodes/node-a", {"metadata": {"annotations": finished}})
    assert tasks.enter(id="CHG-1", work=["tasks", "action"])["status"] == "finished"


def test_work_without_an_id_is_done_if_its_twin_ended_after_it_began(trio, tasks):
    def revision():
        return succeed("site_info", **tasks.common, identify=True)["nodes"]["node-a"]["revision"]

    before = revision()
    tasks.enter(id="unnamed-abc-20200101T000000Z", outdated=before)
    tasks.leave(finished=True)
    # The times in the ids are those of other clocks, and decide nothing.
    assert tasks.enter(id="unnamed-abc-29990101T000000Z", outdated=before)["status"] == "finished"
    assert tasks.enter(id="unnamed-abc-20200101T000003Z", outdated=revision())["status"] == "drained"
