import json
import socket
import threading

import pytest

from engine import part
from lab import manifests
from lab.api import path_to
from lab.processes import until
from lab.site import Site
from support import attempt, fail, succeed

BEAT, STATE = "edgeops.maintenance/beat", "edgeops.maintenance/state"


@pytest.fixture
def status(site):
    for name in "abcdefg":
        site.add_node(name)
    viewer = site.plane.kubeconfig_for("viewer")
    return lambda **options: succeed("status_info", kubeconfig=viewer, timeout=60, **options)["status"]


def annotate(site, node, annotations):
    site.api.patch(f"/api/v1/nodes/{node}", {"metadata": {"annotations": annotations}})


def take(site, name):
    held = {"kubeconfig": site.kubeconfig, "name": name, "id": f"CHG-{name}", "holder": "a-run"}
    succeed("node_maintenance", max_unavailable=9, **held)
    return held


def test_a_quiet_site_costs_few_requests(tmp_path):
    """Not on the shared site, where other tests leave the CRDs of more tools to look for."""
    with Site(tmp_path, crds="short") as site:
        for name in "abcdefg":
            site.add_node(name)
        status = succeed("status_info", kubeconfig=site.plane.kubeconfig_for("viewer"), timeout=60)["status"]
        asked = [request["requestURI"] for request in site.plane.requests()]
        assert site.plane.writes() == []
    assert status == {"nodes": 7, "out": [], "paused": "", "upgrade": None, "windows": [], "unread": []}
    assert len(asked) <= 7, asked


def test_each_way_of_being_out(site, status):
    _, failed, parked = (take(site, name) for name in "abc")
    succeed("node_progress", **failed, done="packages")
    succeed("node_progress", **failed, failure="The disk is full.")
    succeed("node_progress", **parked, park="new fans")
    annotate(site, "d", {"talos.dev/cordoned": "true"})
    annotate(site, "e", {STATE: '{"format": 99}'})
    site.api.patch("/api/v1/nodes/f", {"spec": {"unschedulable": True}})
    site.kubelet.halt("g")
    succeed("site_pause", kubeconfig=site.kubeconfig, reason="a storm")
    try:
        seen = status()
    finally:
        succeed("site_pause", kubeconfig=site.kubeconfig, state="absent")
    print(part("status").table({"oslo": seen}))
    assert [row["step"] for row in seen["out"]] == [
        "working",
        "failed",
        "parked",
        "other tool",
        "unreadable",
        "cordoned",
        "down",
    ]
    assert [(row["change"], row["run"]) for row in seen["out"][1:4]] == [("CHG-b", "none"), ("CHG-c", "none"), ("", "")]
    for row, said in zip(
        seen["out"][1:], ["The disk is full. Done so far: packages.", "new fans", "Talos", "format 99"], strict=False
    ):
        assert said in row["note"]
    assert ("a storm" in seen["paused"], "maintain_id=CHG-c" in seen["out"][2]["waits_for"]) == (True, True)


def test_it_names_the_workloads_that_a_node_waits_for(site, status):
    held = {"kubeconfig": site.kubeconfig, "name": "a", "id": "CHG-1"}
    site.add(manifests.workload("Deployment", "web", 1), on="a")
    (old,) = site.pods()
    site.kubelet.start_seconds = site.kubelet.stop_seconds = 600
    job = threading.Event()
    drain = threading.Thread(target=lambda: attempt("node_maintenance", cancelled=job.is_set, **held))
    drain.start()
    until(lambda: len(site.pods()) == 2, "the eviction")
    job.set()
    drain.join()
    assert [(row["step"], row["waits_for"]) for row in status()["out"]] == [
        ("draining", "Deployment default/web to leave")
    ]
    site.api.delete(path_to(old), gracePeriodSeconds=0)
    fail("node_maintenance", state="absent", wait_recovery=True, timeout=3, **held)
    (row,) = status()["out"]
    assert (row["step"], "Deployment default/web, which has 0 Ready of the 1" in row["waits_for"]) == (
        "returning",
        True,
    )


def test_whether_a_run_lives_does_not_depend_on_its_clock(site, status):
    def beat(time, term):
        annotate(site, "a", {BEAT: json.dumps({"format": 1, "time": time, "term": term})})

    take(site, "a")
    beat("2099-01-01T00:00:00Z", 1)
    until(lambda: status()["out"][0]["run"] == "dead", "the beat to lapse", pause=0.5)
    assert "or run restore" in status()["out"][0]["note"]
    beat("2001-01-01T00:00:00Z", 1)
    assert status()["out"][0]["run"] == "alive"


def test_windows_that_are_open_or_were_left_started(site, status, tmp_path):
    now, own = {"start": "now", "duration": "1h", "nodes": ["a"]}, {"kubeconfig": site.kubeconfig}
    succeed("window", name="own", state="started", **now, **own)
    try:
        assert [(row["name"], row["state"]) for row in status()["windows"]] == [("own", "started")]
        succeed("window", name="own", state="ended", **own)
        assert status()["windows"] == []
    finally:
        succeed("window", name="own", state="absent", **own)

    for name in ("ours", "theirs"):
        succeed("window", name=name, store=tmp_path, **now)
    succeed("window", name="later", store=tmp_path, **now | {"start": "2099-01-01T00:00Z"})
    assert [row["name"] for row in status(window={"store": tmp_path, "name": "ours"})["windows"]] == ["ours"]
    next(tmp_path.glob("*theirs*")).write_text("{")
    seen = status(window={"store": tmp_path})
    assert ([row["name"] for row in seen["windows"]], "not JSON" in seen["unread"][0]) == (["ours"], True)

    forbidden = status(window={"store_namespace": "default"})
    assert (forbidden["nodes"], "Cannot read the windows. The cluster answered 403" in forbidden["unread"][0]) == (
        7,
        True,
    )


def test_a_site_that_does_not_answer_is_a_row():
    with socket.create_server(("127.0.0.1", 0)) as mute:
        result = fail("status_info", host=f"http://127.0.0.1:{mute.getsockname()[1]}", api_key="a-token", timeout=1)
    assert "no answer  -    -    Cannot reach the cluster" in part("status").table({"oslo": result["status"]})
