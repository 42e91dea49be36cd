"""A node takes workloads again only when its own agents are back."""

import pytest

from lab import manifests as m
from lab.api import path_to
from lab.kubelet import is_true
from lab.processes import until
from support import codes

HERE = {m.HOSTNAME: "node-a"}
GPU = "example.org/gpu"


def cordoned(site):
    return bool(site.node("node-a")["spec"].get("unschedulable"))


def reboot(site):
    site.kubelet.halt("node-a")
    until(lambda: not any(map(is_true, site.pods("node-a"))), "the pods to be lost")
    site.kubelet.boot("node-a")


def waits_for(tasks, timeout=2):
    return tasks.refused(state="absent", wait_recovery=True, timeout=timeout)["msg"]


def offer(site, gpus):
    site.api.patch("/api/v1/nodes/node-a/status", {"status": {"allocatable": {GPU: gpus}}})


def test_a_node_stays_closed_without_its_devices_and_fewer_of_them_are_named(trio, tasks):
    offer(trio, "4")
    tasks.enter()
    offer(trio, "0")
    assert f"to offer {GPU} again" in waits_for(tasks) and cordoned(trio)
    offer(trio, "3")
    (caution,) = tasks.leave(wait_recovery=True)["cautions"]
    assert f"3 of {GPU}, and offered 4" in caution["message"] and not cordoned(trio)


@pytest.fixture
def typha(trio, tasks):
    """A rebooted node whose agent needs a pod that can run only there."""
    agent = m.workload("DaemonSet", "cni", metadata={"annotations": {"lab/needs": "typha"}}, nodeSelector=HERE)
    trio.add(m.workload("Deployment", "typha", nodeSelector=HERE), agent)
    tasks.enter(allow_pending=True)
    reboot(trio)


@pytest.mark.usefixtures("typha")
def test_an_agent_that_needs_a_pod_scheduled_on_its_node_gets_that(trio, tasks):
    assert tasks.leave(wait_recovery=True, timeout=12)["status"] == "left"
    assert [is_true(pod) for pod in trio.pods("node-a")] == [True, True] and not cordoned(trio)


@pytest.mark.usefixtures("typha")
@pytest.mark.parametrize("then", [{"wait_recovery": True}, {"force": True}])
def test_a_node_that_was_opened_for_that_in_vain_is_closed_again_by_a_cordon_of_ours(trio, tasks, then):
    trio.kubelet.start_seconds = 1000
    assert "Pod default/cni-" in waits_for(tasks, timeout=4)
    assert cordoned(trio) and len(trio.pods("node-a")) == 2
    trio.kubelet.start_seconds = 0
    tasks.leave(**then)
    assert trio.node("node-a")["spec"] == {} and "annotations" not in trio.node("node-a")["metadata"]


def test_undoing_gives_the_agents_a_while_and_names_those_that_are_not_back(trio, tasks):
    trio.add(m.workload("DaemonSet", "cni", nodeSelector=HERE))
    tasks.enter()
    trio.kubelet.start_seconds = 1000
    reboot(trio)
    (caution,) = tasks.leave(timeout=4)["cautions"]
    assert caution["code"] == "agents_missing" and "Pod default/cni-" in caution["message"] and not cordoned(trio)


def test_an_agent_whose_pod_is_gone_is_named_unless_its_daemon_set_is_gone_too(trio, tasks):
    selected, deleted = (m.workload("DaemonSet", name, nodeSelector={name: "yes"}) for name in ("selected", "deleted"))
    trio.api.patch("/api/v1/nodes/node-a", {"metadata": {"labels": {"selected": "yes", "deleted": "yes"}}})
    trio.add(selected, deleted)
    tasks.enter()
    trio.api.delete(path_to(deleted))
    trio.api.patch("/api/v1/nodes/node-a", {"metadata": {"labels": {"selected": None}}})
    until(lambda: not trio.pods(), "the pods to go")
    cautions = tasks.leave(wait_recovery=True, timeout=4)["cautions"]
    assert (codes(cautions), cautions[0]["object"]) == (["agent_gone"], "DaemonSet default/selected")


def test_the_vms_of_a_one_node_cluster_start_although_an_agent_is_missing(site, tasks):
    site.add_node("node-a")
    site.add(m.vm("guest"), m.workload("DaemonSet", "logs"))
    tasks.enter(single_node="stop_vms")
    (agent,) = site.pods()
    site.api.patch(path_to(agent), {"metadata": {"annotations": {"lab/start-seconds": "1000"}}})
    reboot(site)
    assert "Pod default/logs-" in waits_for(tasks, timeout=5)
    assert site.host_of("guest") == "node-a" and not cordoned(site)
    assert "nodeSelector" not in site.vmi("guest")["spec"]
