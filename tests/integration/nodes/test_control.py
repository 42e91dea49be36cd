"""Pausing a site, parking a node, and the rules for giving a node back."""

import contextlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import manifests as m
from lab.faults.proxy import Proxy
from lab.kubelet import is_true
from lab.processes import until
from support import attempt, codes, fail, succeed

STATE, FINISHED, PAUSE = (f"edgeops.maintenance/{key}" for key in ("state", "finished", "pause"))
LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/edgeops-maintenance-pause"
RESTORE = {"holder": "restore", "ours_only": True, "require_ready": True}
TURN = {"id": "CHG-2", "holder": "peer", "wait_turn": True, "max_unavailable": 1}


def pause(site, run=succeed, **options):
    return run("site_pause", **{"kubeconfig": site.kubeconfig} | options)


def progress(site, run=succeed, **options):
    return run("node_progress", kubeconfig=site.kubeconfig, name="node-a", **options)


def cordoned(site, name="node-a"):
    return bool(site.node(name)["spec"].get("unschedulable"))


def standing(site):
    return succeed("node_maintenance_info", kubeconfig=site.kubeconfig, name="node-a")["nodes"][0]


def switch_off(site):
    site.kubelet.halt("node-a")
    until(lambda: not is_true(site.node("node-a")), "the node to be NotReady")


@pytest.fixture
def parked(trio, tasks):
    tasks.enter(id="CHG-1", holder="first")
    progress(trio, id="CHG-1", holder="first", done="tasks")
    assert progress(trio, id="CHG-1", holder="first", park="new\ndisks", by="ana")["changed"]
    trio.plane.forget_requests()
    return trio


def test_a_pause_says_who_when_and_why_to_a_viewer(trio):
    assert pause(trio, reason="storm", check_mode=True)["changed"] and trio.plane.writes() == []
    first = pause(trio, reason="storm", by="ana")
    assert first["changed"] and first["paused"].startswith("by ana at 20") and first["paused"].endswith("UTC: storm")
    assert json.loads(trio.api.get(LEASE)["metadata"]["annotations"][PAUSE])["format"] == 1
    assert not pause(trio, reason="storm")["changed"] and not pause(trio)["changed"]
    viewer = {"kubeconfig": trio.plane.kubeconfig_for("viewer")}
    assert pause(trio, state="query", wait=1, **viewer)["paused"] == first["paused"]
    assert "403" in pause(trio, fail, state="absent", **viewer)["msg"]
    assert pause(trio, reason="flood")["changed"] and pause(trio, state="query")["paused"].endswith("flood")
    assert "Shorten it to 2000" in pause(trio, fail, reason="x" * 2001)["msg"]
    assert [pause(trio, state="absent")["changed"] for _ in range(2)] == [True, False]
    assert trio.api.get(LEASE) is None


@pytest.mark.parametrize("text", ['{"format": 99}', '{"format": 1, "by": 3}', "storm"])
def test_a_pause_that_cannot_be_read_stops_nodes_and_is_left_alone(trio, tasks, text):
    pause(trio)
    trio.api.patch(LEASE, {"metadata": {"annotations": {PAUSE: text}}})
    trio.plane.forget_requests()
    for result in (tasks.refused(), pause(trio, fail, reason="again"), pause(trio, fail, state="absent")):
        assert "kube-system/edgeops-maintenance-pause" in result["msg"] and "left untouched" in result["msg"]
    assert trio.plane.writes() == []


def test_the_node_in_hand_is_finished_and_the_next_waits_for_unpause(trio, tasks):
    tasks.enter(id="CHG-2", holder="first")
    assert pause(trio, reason="storm", by="ana")["begun"] == ["node-a"]
    assert tasks.enter(id="CHG-2", holder="first", wait_turn=True)["status"] == "drained"
    assert tasks.leave(id="CHG-2", holder="first", finished=True)["status"] == "left"
    trio.plane.forget_requests()
    assert codes(tasks.refused("node-b")["blockers"]) == ["paused"]
    assert "paused" in codes(tasks.enter("node-b", check_mode=True, **TURN)["cautions"])
    waited = tasks.enter("node-b", turn_timeout=1, **TURN)
    assert (waited["status"], waited["paused"][:6], trio.plane.writes()) == ("waiting", "by ana", [])
    said = []
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(tasks.enter, "node-b", say=said.append, **TURN)
        until(lambda: any("paused by ana" in line and "storm" in line for line in said), "it to say why it waits")
        assert not cordoned(trio, "node-b")
        pause(trio, state="absent")
        assert waiting.result()["status"] == "drained"


@pytest.mark.parametrize(("held_at", "admitted"), [("POST leases", False), ("PATCH nodes/node-a", True)])
def test_no_node_is_cordoned_after_pause_has_returned(trio, tasks, held_at, admitted):
    """The admission is held up after its last look at the pause, once before it has the lock and once under it."""
    reached, go_on, said = threading.Event(), threading.Event(), []

    def hold_up(call, forward):
        if call.label == f"cluster {held_at}":
            reached.set()
            go_on.wait(60)
        return forward(call)

    with contextlib.ExitStack() as stack:
        proxy = Proxy("cluster", trio.plane.url, hold_up, trio.plane.authority)
        stack.callback(proxy.stop)
        pool = stack.enter_context(ThreadPoolExecutor(2))
        stack.callback(go_on.set)
        entering = pool.submit(tasks.attempt, kubeconfig=trio.plane.kubeconfig_for("operator", proxy.url))
        assert reached.wait(60)
        pausing = pool.submit(pause, trio, say=said.append)
        until(lambda: said or pausing.done(), "pause to return, or to wait for the lock")
        assert pausing.done() != admitted
        go_on.set()
        assert pausing.result()["begun"] == ["node-a"] * admitted
        assert codes(entering.result().get("blockers", [])) == ([] if admitted else ["paused"])
    assert cordoned(trio) == admitted


def test_peers_of_a_parked_node_fail_at_once_and_say_who_parked_it(parked, tasks):
    switch_off(parked)
    for name in ("node-b", "node-a"):
        refused = tasks.refused(name, **TURN)
        assert "parked" in codes(refused["blockers"])
        assert all(words in refused["msg"] for words in ("parked by ana at", "new disks", "maintain_id=CHG-1"))
    row = standing(parked)
    assert (row["state"], row["waiting_for"]) == ("parked", "restore with maintain_id=CHG-1")
    assert parked.plane.writes() == []


def test_a_peer_that_fits_beside_a_parked_node_goes(parked, tasks):
    parked.add_node("worker")
    assert tasks.enter("worker", **TURN | {"max_unavailable": 2})["status"] == "drained"


def test_the_same_change_again_leaves_a_parked_node_as_it_is(parked, tasks):
    again = tasks.enter(id="CHG-1", holder="second", wait_turn=True, work=["tasks", "park"])
    assert (again["status"], again["changed"], again["cautions"]) == ("parked", False, [])
    assert codes(tasks.enter(id="CHG-1", holder="second", work=["action"])["cautions"]) == ["parked_unfinished"]
    assert not progress(parked, id="CHG-1", holder="first", park="new disks")["changed"]
    assert parked.plane.writes() == []


def test_only_its_id_gives_a_parked_node_back_and_only_when_it_is_ready(parked, tasks):
    switch_off(parked)
    for options in (RESTORE, RESTORE | {"force": True}, RESTORE | {"id": "CHG-2"}, {}):
        result = tasks.leave(**options)
        assert (result["status"], result["id"]) == ("parked", "CHG-1")
    assert codes(result["cautions"]) == ["parked"]
    assert codes(tasks.refused(state="absent", id="CHG-1", **RESTORE)["blockers"]) == ["not_ready"]
    assert parked.plane.writes() == []
    parked.kubelet.boot("node-a")
    until(lambda: is_true(parked.node("node-a")), "the node to be Ready")
    assert tasks.leave(id="CHG-1", **RESTORE)["status"] == "left" and not cordoned(parked)
    assert tasks.enter(id="CHG-1", work=["tasks"])["status"] == "finished"
    again = tasks.enter(id="CHG-1", work=["tasks", "park"])
    assert (again["status"], again["done"]) == ("drained", ["tasks"])


def test_only_a_drained_node_with_an_id_is_parked(trio, tasks):
    assert "is not drained" in progress(trio, fail, id="CHG-1", park="disks")["msg"]
    tasks.enter()
    trio.plane.forget_requests()
    assert "Set id (maintain_id)" in progress(trio, fail, park="disks")["msg"]
    assert progress(trio, id="CHG-1", park="disks", check_mode=True)["changed"] and trio.plane.writes() == []


def test_a_node_that_is_not_ready_is_uncordoned_only_when_asked(trio, tasks):
    tasks.enter()
    switch_off(trio)
    assert "restore_force" in tasks.refused(state="absent", **RESTORE)["msg"] and cordoned(trio)
    assert tasks.leave(**RESTORE | {"require_ready": False})["status"] == "left" and not cordoned(trio)


def test_a_node_that_we_reset_has_time_to_boot(trio, tasks):
    tasks.enter()
    node, said = trio.node("node-a"), []
    reset = {"count": 1, "boot_id": node["status"]["nodeInfo"]["bootID"]}
    record = json.loads(node["metadata"]["annotations"][STATE]) | {"reboot": reset}
    trio.api.patch("/api/v1/nodes/node-a", {"metadata": {"annotations": {STATE: json.dumps(record)}}})
    switch_off(trio)
    with ThreadPoolExecutor(1) as pool:
        leaving = pool.submit(tasks.leave, say=said.append, **RESTORE)
        until(lambda: any("Ready after its reboot" in line for line in said), "restore to wait")
        assert cordoned(trio)
        trio.kubelet.boot("node-a")
        assert leaving.result()["status"] == "left"


def test_a_node_that_is_back_keeps_the_next_one_waiting_until_it_has_passed_its_checks(trio, tasks):
    trio.add(m.vm("camera", "ShutdownAndRestartAfterDisable"), on="node-a")
    ours = {"id": "CHG-1", "holder": "first", "work": ["verify"]}
    tasks.enter(**ours)
    assert tasks.leave(keep_place=True, finished=True, wait_recovery=True, **ours)["status"] == "leaving"
    assert (cordoned(trio), trio.host_of("camera"), standing(trio)["finished"]) == (False, "node-a", [])
    assert tasks.enter("node-b", turn_timeout=1, **TURN)["status"] == "waiting"
    progress(trio, holder="first", failure="the probe fails")
    assert "the probe fails" in tasks.refused("node-b", **TURN)["msg"]
    ours["holder"] = "second"
    assert tasks.enter(**ours)["status"] == "leaving" and not cordoned(trio)
    assert attempt("node_progress", kubeconfig=trio.kubeconfig, name="node-a", holder="first", done="verify")["failed"]
    progress(trio, holder="second", done="verify")
    assert tasks.leave(finished=True, **ours)["status"] == "left"
    assert trio.kubevirt.events("camera").count("stopped") == 1
    tasks.enter(**TURN)
    tasks.leave(finished=True, **TURN)
    finished = json.loads(trio.node("node-a")["metadata"]["annotations"][FINISHED])
    # The first change was broken off, so its time is no guide.
    assert (finished["work"], list(finished["took"])) == ({"CHG-1": ["verify"]}, ["CHG-2"])
