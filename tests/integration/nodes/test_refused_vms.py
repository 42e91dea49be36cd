"""One VM's error leaves no other VM off."""

import contextlib

import pytest

from lab import manifests as m
from lab.api import ApiFailure, path_to
from lab.processes import until
from lab.webhooks import Denial, Webhook
from support import codes

AFTER, ELSEWHERE = "ShutdownAndRestartAfterDisable", "ShutdownAndRestartAfterEnable"
STOPPED = "edgeops.maintenance/stopped"


@contextlib.contextmanager
def frozen(site, name):
    """A policy refuses every change to this VM."""

    def judge(request):
        return Denial(403, "it is frozen") if request["name"] == name else None

    def denied():
        try:
            site.api.patch(path_to(site.vm(name)) + "?dryRun=All", {"metadata": {"labels": {"probe": "1"}}})
        except ApiFailure:
            return True
        return False

    webhook = Webhook(site.plane, "freeze.example.org", "kubevirt.io", "virtualmachines", judge)
    try:
        until(denied, "the webhook")
        yield
    finally:
        webhook.remove()
        until(lambda: not denied(), "the webhook to go")


def test_a_vm_that_cannot_be_started_is_named_and_neither_the_others_nor_the_node_wait_for_it(trio, tasks):
    trio.add(*(m.vm(name, AFTER) for name in "abc"), on="node-a")
    before = {name: trio.vm(name)["spec"] for name in "abc"}
    tasks.enter(id="one")
    with frozen(trio, "b"):
        message = tasks.refused(state="absent", id="one", finished=True, wait_recovery=True)["msg"]
        assert "VirtualMachine default/b" in message and "it is frozen" in message
        assert [trio.host_of(name) for name in "abc"] == ["node-a", None, "node-a"]
        assert "max_unavailable" in codes(tasks.refused("node-b")["blockers"])
        assert "VirtualMachine default/b" in tasks.refused(state="absent")["msg"]
        assert "annotations" not in trio.node("node-a")["metadata"]
    tasks.leave()
    assert trio.host_of("b") == "node-a" and {name: trio.vm(name)["spec"] for name in "abc"} == before


def test_a_damaged_record_on_one_vm_is_left_as_it_is_and_the_others_start(trio, tasks):
    trio.add(*(m.vm(name, AFTER) for name in "ab"), on="node-a")
    tasks.enter()
    trio.api.patch(path_to(trio.vm("a")), {"metadata": {"annotations": {STOPPED: "{"}}})
    assert "Cannot read the annotation" in tasks.refused(state="absent")["msg"]
    assert (trio.vm("a")["metadata"]["annotations"][STOPPED], trio.host_of("b")) == ("{", "node-a")


def test_no_vm_is_stopped_if_the_stop_of_another_would_be_refused(trio, tasks):
    trio.add(*(m.vm(name, AFTER) for name in "abc"), on="node-a")
    with frozen(trio, "b"):
        assert "it is frozen" in tasks.refused()["msg"]
    assert [trio.vm(name)["spec"]["runStrategy"] for name in "abc"] == ["Always"] * 3


def test_a_vm_that_was_stopped_to_restart_elsewhere_does_so_although_another_fails_the_drain(trio, tasks):
    stuck = m.vm("stuck", metadata={"annotations": {"lab/migration": "stalls"}})
    trio.add(stuck, m.vm("restarts", ELSEWHERE), on="node-a")
    assert "default/stuck" in tasks.refused(timeout=3)["msg"]
    until(lambda: trio.host_of("restarts") == "node-b", "the VM", timeout=15)


@pytest.mark.parametrize("own_template", [False, True])
def test_a_vm_that_only_this_node_suits_waits_for_it_whatever_holds_the_selector(trio, tasks, own_template):
    fast = {"disk": "fast"}
    trio.api.patch("/api/v1/nodes/node-a", {"metadata": {"labels": fast}})
    trio.api.apply(m.instancetype("fast", nodeSelector=fast))
    trio.add(m.vm("guest", ELSEWHERE, **({"nodeSelector": fast} if own_template else {"instancetype": "fast"})))
    assert codes(tasks.enter(timeout=15)["cautions"]) == ["restart_deferred"]
    assert tasks.leave()["cautions"] == [] and trio.host_of("guest") == "node-a"
