import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from lab import manifests as m
from lab.processes import free_port, until
from lab.site import Site
from support import codes, fail, succeed

STATE = "edgeops.maintenance/state"


def info(site, name):
    return succeed("node_maintenance_info", kubeconfig=site.plane.kubeconfig_for("viewer"), name=name)["nodes"][0]


def test_a_second_member_is_refused_whatever_is_forced(trio, tasks):
    tasks.enter("witness", reason="disk")
    assert codes(tasks.refused(force=True, max_unavailable=3)["blockers"]) == ["quorum"]
    assert info(trio, "witness").items() >= {"state": "drained", "role": "witness", "reason": "disk"}.items()
    assert info(trio, "node-a")["state"] == "in_service"


def test_a_managed_cluster_passes_the_guard_up_to_max_unavailable(site, tasks):
    for name in ("node-a", "node-b", "node-c"):
        site.add_node(name)
    tasks.enter()
    assert codes(tasks.refused("node-b")["blockers"]) == ["max_unavailable"]
    tasks.enter("node-b", max_unavailable=2)


def test_the_only_control_plane_node_needs_its_option(site, tasks):
    site.add_node("node-a", "management")
    site.add_node("node-b")
    assert codes(tasks.refused(force=True)["blockers"]) == ["control_plane"]
    assert tasks.enter(allow_control_plane_outage=True)["status"] == "drained"


def test_a_one_node_cluster_is_an_outage_with_its_vms_stopped_and_started(site, tasks):
    site.add_node("node-a", "management")
    site.add(m.vm("guest"), m.pod("bare", "node-a"))
    preview = tasks.preview()
    assert preview["safe"] and codes(preview["cautions"]) == ["outage"]
    assert [row["outage"] for row in preview["workloads"]] == [True, True]
    assert codes(tasks.refused()["blockers"]) == ["single_node"]
    tasks.enter(single_node="stop_vms")
    assert [pod["metadata"]["name"] for pod in site.pods()] == ["bare"]
    assert site.node("node-a")["spec"] == {}
    tasks.leave()
    assert site.kubevirt.events() == ["started", "stopped", "started"]


def test_a_hung_node_needs_recover_and_is_not_waited_for(trio, tasks):
    trio.add(m.workload("Deployment", "web"), on="node-a")
    trio.kubelet.halt("node-a")
    assert codes(tasks.refused()["blockers"]) == ["node_not_ready"]
    assert set(tasks.actions(tasks.enter(recover=True)).values()) == {"stay"}


def test_a_cordon_and_a_taint_that_were_there_before_stay(trio, tasks):
    before = {"unschedulable": True, "taints": [{"key": "kubevirt.io/drain", "effect": "NoSchedule"}]}
    trio.api.patch("/api/v1/nodes/node-a", {"spec": before})
    assert not tasks.leave()["changed"]
    tasks.enter()
    tasks.leave()
    assert trio.node("node-a")["spec"] == before


def test_a_cordon_is_ours_if_the_one_that_was_there_before_has_been_lifted_since(trio, tasks):
    trio.api.patch("/api/v1/nodes/node-a", {"spec": {"unschedulable": True}})
    tasks.enter()
    trio.api.patch("/api/v1/nodes/node-a", {"spec": {"unschedulable": None}})
    tasks.enter()
    assert trio.node("node-a")["spec"].get("unschedulable")
    tasks.leave()
    assert not trio.node("node-a")["spec"].get("unschedulable")


def test_a_node_waits_its_turn_and_fails_at_once_when_the_holder_fails(trio, tasks):
    tasks.enter()
    assert tasks.enter("node-b", wait_turn=True, turn_timeout=1)["status"] == "waiting"
    lines = []
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(tasks.enter, "node-b", wait_turn=True, say=lines.append)
        until(lambda: lines, "a progress line")
        tasks.leave()
        assert waiting.result()["status"] == "drained"
    assert lines[0] == "waiting for its turn, after node-a"

    def holder_fails(line):
        succeed("node_progress", kubeconfig=trio.kubeconfig, name="node-b", failure="the disk died")

    assert "node-b (failed: the disk died)" in tasks.refused("witness", wait_turn=True, say=holder_fails)["msg"]


def test_a_change_is_finished_once_and_not_mixed_with_another(trio, tasks):
    tasks.enter(id="one")
    assert codes(tasks.refused(id="two")["blockers"]) == ["other_change"]
    assert codes(tasks.refused(id="two", state="absent")["blockers"]) == ["other_change"]
    tasks.leave(id="one", finished=True)
    trio.plane.forget_requests()
    assert tasks.enter(id="one")["status"] == "finished"
    assert tasks.enter(id="two", not_after="2020-01-01T00:00:00Z")["status"] == "deferred"
    assert trio.plane.writes() == []
    assert tasks.preview("node-a", "node-b", id="one")["waves"] == [["node-b"]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"format": 2}', "has format 2"), ("{oops", "not JSON"), ('{"format": 1, "done": 3}', "done has the wrong type")],
)
def test_a_record_that_we_cannot_read_is_left_as_it_is(trio, tasks, text, cause):
    trio.api.patch("/api/v1/nodes/node-a", {"metadata": {"annotations": {STATE: text}}})
    for state in ("present", "absent"):
        assert cause in tasks.refused(state=state)["msg"]
    assert "quorum" in codes(tasks.refused("node-b", wait_turn=True)["blockers"])
    assert info(trio, "node-a")["state"] == "unreadable"
    assert trio.plane.writes() == []


def test_the_intent_is_on_the_node_before_anything_else_is_touched(trio, tasks):
    trio.add(m.vm("guest", "Shutdown"), m.workload("Deployment", "web"), on="node-a")
    tasks.enter(reason="{{ 6 * 7 }} <b>")
    first = next(w for w in trio.plane.writes() if w["objectRef"]["resource"] != "leases")["requestObject"]
    assert first["spec"] == {"unschedulable": True}
    assert json.loads(first["metadata"]["annotations"][STATE])["reason"] == "{{ 6 * 7 }} <b>"


def test_a_cancelled_job_stops_writing(trio, tasks):
    trio.add(m.vm("guest", "Shutdown"), on="node-a")
    result = tasks.refused(cancelled=lambda: trio.node("node-a")["spec"].get("unschedulable"))
    assert "cancelled" in result["msg"]
    assert trio.host_of("guest") == "node-a"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"name": "nod-b"}, "no node 'nod-b'. The nearest names are: node-b"),
        ({"name": "nod-b", "state": "absent"}, "no node 'nod-b'"),
        ({"name": "../pods", "id": "x"}, "cannot name a Node"),
        ({"kubeconfig": "/no/such/file"}, "/no/such/file does not exist"),
        ({"kubeconfig": "users:\n- token: s3cr3t: ["}, "not valid YAML at line 2"),
        ({"kubeconfig": {"clusters": []}}, "cannot be used"),
        ({"context": "other"}, "no context 'other'. It has: lab"),
        ({"api_key": "s3cr3t"}, "401"),
        ({"ca_cert": __file__}, "CA certificate cannot be used"),
        ({"timeout": 0}, "timeout is 0"),
        ({"max_unavailable": 0}, "max_unavailable is 0"),
        ({"driver": "harvester"}, "not Harvester"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(trio, tasks, options, words):
    result = tasks.refused(**options)
    assert words in result["msg"]
    assert "s3cr3t" not in str(result)
    assert not result["changed"] and trio.plane.writes() == []


def test_an_unreachable_cluster_is_named(trio, tasks):
    address = f"https://127.0.0.1:{free_port()}"
    assert f"Cannot reach the cluster at {address}" in tasks.refused(host=address)["msg"]


@pytest.mark.parametrize("user", ["nobody", "viewer"])
def test_what_rbac_forbids_is_named(trio, tasks, user):
    result = tasks.refused(kubeconfig=trio.plane.kubeconfig_for(user))
    assert "is forbidden" in result["msg"] and "rbac folder" in result["msg"]
    assert "annotations" not in trio.node("node-a")["metadata"]


def test_options_win_over_the_environment_as_a_set(trio, monkeypatch):
    monkeypatch.setenv("K8S_AUTH_HOST", trio.plane.url)
    monkeypatch.setenv("K8S_AUTH_API_KEY", trio.plane.tokens["viewer"])
    monkeypatch.setenv("K8S_AUTH_SSL_CA_CERT", str(trio.plane.authority.cert))
    assert len(succeed("node_maintenance_info")["nodes"]) == 3
    assert "anonymous" in fail("node_maintenance_info", host=trio.plane.url, ca_cert=trio.plane.authority.cert)["msg"]
    assert "Give its CA as ca_cert" in fail("node_maintenance_info", host=trio.plane.url)["msg"]


def test_a_cluster_without_kubevirt_is_drained(tmp_path):
    with Site(tmp_path) as site:
        site.two_and_a_witness()
        site.add(m.workload("Deployment", "web", 2), on="node-a")
        for state in ("present", "absent"):
            assert succeed("node_maintenance", kubeconfig=site.kubeconfig, name="node-a", state=state)["changed"]
        assert site.pods("node-a") == []
        assert "no KubeVirt" in fail("vm_strategy", kubeconfig=site.kubeconfig, name="x", strategy="Migrate")["msg"]


@pytest.mark.parametrize("senders_clock", [timedelta(0), timedelta(hours=-1)])
def test_a_node_that_may_just_have_been_reset_keeps_its_place_until_that_shows(trio, tasks, senders_clock):
    tasks.enter()
    node = trio.node("node-a")
    sent = (datetime.now(UTC) + senders_clock).isoformat()
    reset = {"count": 1, "boot_id": node["status"]["nodeInfo"]["bootID"], "time": sent, "forced": True}
    record = json.loads(node["metadata"]["annotations"][STATE]) | {"reboot": reset}
    trio.api.patch("/api/v1/nodes/node-a", {"metadata": {"annotations": {STATE: json.dumps(record)}}})
    assert "whether it was reset" in tasks.refused(state="absent", timeout=2)["msg"]
    assert trio.node("node-a")["spec"]["unschedulable"]
    trio.kubelet.halt("node-a")
    assert tasks.leave()["status"] == "left"


def test_a_run_without_an_id_resumes_only_the_same_work(trio, tasks):
    tasks.enter(id="unnamed-patch-monday")
    assert codes(tasks.refused(id="unnamed-firmware-tuesday")["blockers"]) == ["other_change"]
    assert tasks.enter(id="unnamed-patch-tuesday")["status"] == "drained"


def test_a_preview_takes_options_for_single_nodes(trio, tasks):
    trio.add(m.pod("one", "node-a"), m.pod("two", "node-b"))
    result = tasks.preview("node-a", "node-b", per_node=[{"name": "node-b", "delete_unmanaged": "yes"}])
    assert tasks.actions(result) == {"one": "blocked", "two": "evict"}


@pytest.mark.parametrize("enters_again", [False, True])
def test_a_cordon_that_is_set_after_ours_was_lifted_stays(trio, tasks, enters_again):
    tasks.enter()
    tasks.attempt(state="absent", cancelled=lambda: not trio.node("node-a")["spec"].get("unschedulable"))
    assert '"phase":"leaving"' in str(trio.node("node-a")["metadata"]["annotations"])
    trio.api.patch("/api/v1/nodes/node-a", {"spec": {"unschedulable": True}})
    if enters_again:
        tasks.enter()
    assert tasks.leave()["status"] == "left"
    assert trio.node("node-a")["spec"].get("unschedulable")
