"""What changes between the intent and the reset stops the reset."""

import itertools
import json
import threading
import time

import pytest

from lab import manifests
from lab.api import path_to
from lab.drained_node import Node
from lab.faults.proxy import Answer, Proxy
from lab.kubelet import MIRROR
from lab.playbooks import Ansible
from lab.programs import program
from support import codes, fail, succeed

NODE_A = "/api/v1/nodes/node-a"
PEERS = ("node-b", "witness")


@pytest.fixture
def member(site, make_bmc):
    site.kubelet.boot_seconds = 0.2
    site.add_node("witness", "witness")
    return Node(site, make_bmc, "management")


def locked_down(member):
    ticket = member.step("begin", lockdown=True)["ticket"]
    member.site.kubelet.halt("node-a")
    return {"ticket": ticket, "lockdown_left": 300}


MISHAPS = {
    "quorum": lambda site: site.kubelet.halt("node-b"),
    "not_cordoned": lambda site: site.api.patch(NODE_A, {"spec": {"unschedulable": None}}),
    "not_empty": lambda site: site.api.create(manifests.pod("late", "node-a")),
}


@pytest.mark.parametrize("lockdown", [False, True])
@pytest.mark.parametrize("code", MISHAPS)
def test_no_reset_is_sent_and_the_intent_is_withdrawn(member, code, lockdown):
    begun = locked_down(member) if lockdown else {"ticket": member.step("begin")["ticket"]}
    MISHAPS[code](member.site)
    result = member.step("finish", fail, **begun)
    assert codes(result["blockers"]) == [code]
    assert "\nThe machine was not reset" in result["msg"] and "was withdrawn" in result["msg"]
    assert (member.intent, member.bmc.resets) == ({}, [])


def test_the_cluster_is_read_after_the_bmc(member):
    ticket = member.step("begin")["ticket"]
    member.bmc.misbehave("GET", lambda request, handle: (member.site.kubelet.halt("node-b"), handle())[1])
    assert codes(member.step("finish", fail, ticket=ticket)["blockers"]) == ["quorum"]
    assert member.bmc.resets == []


@pytest.mark.parametrize("other", ["restore", "another change"])
def test_a_run_that_has_lost_its_claim_does_nothing_more(member, other):
    ticket = locked_down(member)["ticket"]
    succeed("node_maintenance", kubeconfig=member.site.kubeconfig, name="node-a", state="absent", ours_only=True)
    if other == "another change":
        member.site.api.patch(NODE_A, {"spec": {"unschedulable": True}})
        member.record(id="change-2", phase="drained")
        member.step("begin")
    member.site.plane.forget_requests()
    result = member.step("finish", fail, ticket=ticket)
    assert codes(result["blockers"]) == ["claim_lost"] and "withdrawn" not in result["msg"]
    assert (member.bmc.resets, member.site.plane.writes()) == ([], [])


def test_a_node_that_is_not_ready_by_its_lockdown_is_reset_and_a_repeated_step_sends_nothing(member):
    begun = locked_down(member)
    assert member.step("finish", **begun)["confirmed"]
    assert member.step("finish", **begun)["confirmed"]
    assert member.bmc.resets == ["ForceRestart"]


@pytest.fixture
def through(site):
    """A kubeconfig whose requests pass a meddler."""
    proxies = []

    def kubeconfig(meddle):
        proxies.append(Proxy("cluster", site.plane.url, meddle, site.plane.authority))
        return site.plane.kubeconfig_for("operator", proxies[-1].url)

    yield kubeconfig
    for proxy in proxies:
        proxy.stop()


def test_an_api_server_that_cannot_answer_is_no_consent(member, through):
    def without_quorum(call, forward):
        timed_out = Answer(500, json.dumps({"message": "etcdserver: request timed out"}).encode())
        return timed_out if call.path == "/api/v1/nodes" else forward(call)

    begun = locked_down(member)
    result = member.step("finish", fail, **begun | {"lockdown_left": 5}, kubeconfig=through(without_quorum))
    assert "did not answer just before the reset" in result["msg"] and "was withdrawn" in result["msg"]
    assert (member.intent, member.bmc.resets) == ({}, [])


def test_a_kubeconfig_that_names_the_node_is_warned_of_and_does_not_stop_the_reset(member, through):
    addresses = [{"type": "InternalIP", "address": "127.0.0.1"}]
    member.site.api.patch(f"{NODE_A}/status", {"status": {"addresses": addresses}})
    assert codes(member.step("check", lockdown=True)["cautions"]) == ["api_on_node"]
    assert member.step("check")["cautions"] == []
    begun = locked_down(member)
    gone_until_reset = through(lambda call, forward: forward(call) if member.bmc.resets else None)
    assert member.step("finish", **begun, kubeconfig=gone_until_reset)["confirmed"]
    assert member.bmc.resets == ["ForceRestart"]


def test_the_only_control_plane_node_takes_the_api_server_with_it(site, make_bmc):
    node = Node(site, make_bmc)
    assert not node.step("begin", lockdown=True)["ticket"]["serves_api"]
    node.record(phase="drained")
    site.api.patch(NODE_A, {"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}})
    assert node.step("begin", lockdown=True)["ticket"]["serves_api"]


@pytest.mark.parametrize("caller", ["reboot", pytest.param("maintain", marks=pytest.mark.slow)])
def test_an_in_band_reboot_is_not_sent_either(member, host, tmp_path, caller):
    """The member is lost while the host is asked for its boot id, which is after the intent."""
    plane, ssh = member.site.plane, host.folder / "ssh"
    kubectl = f"{program('kubectl')} --kubeconfig {plane.kubeconfig_for('admin')}"
    lost = json.dumps({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}})
    trap = f"""{kubectl} get node node-a -o json | grep -q claim &&
        {kubectl} patch node node-b --subresource status -p '{lost}' > /dev/null"""
    ssh.write_text(ssh.read_text().replace("for command;", f"{trap}\nfor command;"))
    ansible = Ansible(tmp_path, {"node-a": host.variables})
    if caller == "reboot":
        task = {"edgeops.maintenance.reboot": {"kubeconfig": str(plane.kubeconfig), "node": "node-a"}}
        outcome = ansible.run([{"hosts": "all", "gather_facts": False, "tasks": [task]}])
    else:
        variables = {"maintain_kubeconfig": plane.kubeconfig, "maintain_action": "reboot", "maintain_id": "change-1"}
        outcome = ansible.run("edgeops.maintenance.maintain", **variables)
    assert outcome.code and "lose its quorum" in outcome.output and "was withdrawn" in outcome.output, outcome.output
    assert (member.intent, host.record) == ({}, [])


@pytest.fixture
def beating(site):
    """The names of the nodes whose Leases are renewed. A Lease lapses after two seconds."""
    names, ended, count = set(PEERS), threading.Event(), itertools.count()
    leases = {name: manifests.manifest("coordination.k8s.io/v1", "Lease", name, "kube-node-lease") for name in PEERS}

    def renew():
        for name in list(names):
            # The kubelets' clocks have no bearing.
            spec = {"leaseDurationSeconds": 2, "renewTime": f"2001-01-01T00:00:00.{next(count):06}Z"}
            site.api.apply(leases[name] | {"spec": spec})

    def keep_renewing():
        while not ended.wait(0.2):
            renew()

    renew()
    thread = threading.Thread(target=keep_renewing)
    thread.start()
    yield names
    ended.set()
    thread.join()
    for lease in leases.values():
        site.api.delete(path_to(lease))


def test_a_member_whose_node_still_reads_ready_must_be_heard_from(member, beating):
    beating.remove("node-b")
    (blocker,) = member.step("begin", fail)["blockers"]
    assert blocker["code"] == "quorum" and "node-b sends no heartbeat" in blocker["message"]
    assert (member.intent, member.bmc.resets) == ({}, [])
    beating.add("node-b")
    assert member.reboot()["confirmed"]


def test_a_member_that_falls_silent_during_a_lockdown_stops_the_reset(member, beating):
    begun = locked_down(member)
    beating.remove("witness")
    # A renewal may be on its way.
    time.sleep(0.5)
    assert codes(member.step("finish", fail, **begun)["blockers"]) == ["quorum"]
    assert (member.intent, member.bmc.resets) == ({}, [])


def test_work_that_may_restart_etcd_waits_for_the_same_heartbeats(member, beating):
    options = {"kubeconfig": member.site.kubeconfig, "name": "node-a", "quorum": True}
    assert not succeed("node_progress", **options)["changed"]
    beating.remove("node-b")
    time.sleep(0.5)
    assert codes(fail("node_progress", **options)["blockers"]) == ["quorum"]


def test_a_worker_does_not_wait_for_the_members(site, make_bmc, beating):
    site.add_node("witness", "witness")
    worker = Node(site, make_bmc)
    beating.clear()
    worker.step("begin")
    assert not [request for request in site.plane.requests() if "kube-node-lease" in request["requestURI"]]


def test_an_account_that_may_not_read_the_heartbeats_is_told_so(member, through):
    kubeconfig = through(lambda call, forward: Answer(403, b"{}") if "kube-node-lease" in call.path else forward(call))
    assert codes(member.step("begin", kubeconfig=kubeconfig)["cautions"]) == ["heartbeats_unread"]


@pytest.mark.parametrize("static", [True, False])
def test_a_member_whose_etcd_pod_is_not_ready_is_not_counted_on(member, static):
    """A pod that a user has labelled so is no member."""
    annotations = {"lab/start-seconds": "600"} | ({MIRROR: "hash"} if static else {})
    metadata = {"labels": {"component": "etcd"}, "annotations": annotations}
    member.site.api.create(manifests.pod("etcd-node-b", "node-b", metadata, "kube-system"))
    members = succeed("quorum_info", kubeconfig=member.site.kubeconfig)["members"]
    out = {one["name"]: one["reason"] for one in members if one["name"] in PEERS and not one["available"]}
    assert out == ({"node-b": "has an etcd pod that is not Ready"} if static else {})
    assert codes(member.step("begin", fail if static else succeed).get("blockers", [])) == ["quorum"] * static
