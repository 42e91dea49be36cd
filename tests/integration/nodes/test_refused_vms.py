"""One VM's error leaves no other VM off."""

import contextlib

import pytest

from lab import manifests as m
from lab.api import ApiFailure, path_to
from lab.processes import until
from lab.webhooks import Denial, Webhook
from support import codes

pytestmark = pytest.mark.kubevirt_contract

AFTER, ELSEWHERE = "ShutdownAndRestartAfterDisable", "ShutdownAndRestartAfterEnable"
STOPPED = "edgeops.maintenance/stopped"


def frozen(site, name):
    """A policy refuses every change to this VM."""
    return refusing(
        site, "virtualmachines", name, ("PATCH", path_to(site.vm(name)), {"metadata": {"labels": {"a": "1"}}})
    )


@contextlib.contextmanager
def refusing(site, resource, name, probe):
    """`probe` is the method, path and body of a request that the policy refuses."""
    method, path, body = probe

    def judge(request):
        return Denial(403, "it is frozen") if request["name"] == name else None

    def denied():
        try:
            site.api.call(
                method, path + "?dryRun=All", body, "application/merge-patch+json" if method == "PATCH" else None
            )
        except ApiFailure as refusal:
            return "it is frozen" in str(refusal)
        return False

    webhook = Webhook(site.plane, "freeze.example.org", "kubevirt.io", resource, judge)
    try:
        until(denied, "the webhook")
        yield webhook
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


@pytest.mark.long
def test_an_instance_types_selector_keeps_no_vm_off_and_no_pin_is_left(trio, tasks):
    trio.api.apply(m.instancetype("members", nodeSelector={m.ETCD: "true"}))
    trio.add(m.vm("a-typed", AFTER, instancetype="members"), m.vm("z-other", AFTER), on="node-a")
    before = [trio.vm(name)["spec"] for name in ("a-typed", "z-other")]
    tasks.enter()
    cautions = codes(tasks.leave()["cautions"])
    assert (trio.host_of("a-typed"), cautions) in (("node-a", []), ("node-b", ["started_elsewhere"]))
    assert trio.host_of("z-other") == "node-a" and [trio.vm(name)["spec"] for name in ("a-typed", "z-other")] == before


@pytest.mark.long
def test_on_one_node_a_vm_with_an_instance_type_and_no_strategy_starts_again(site, tasks):
    site.add_node("node-a", "management")
    site.api.apply(m.instancetype("members", nodeSelector={m.ETCD: "true"}))
    site.add(m.vm("a-typed", instancetype="members"), m.vm("z-other"))
    tasks.enter(single_node="stop_vms")
    assert site.pods() == []
    assert tasks.leave()["cautions"] == [] and site.host_of("a-typed") == site.host_of("z-other") == "node-a"


@pytest.mark.long
def test_a_vm_whose_launcher_is_refused_is_named_with_the_reason(trio, tasks, use_up_the_quota):
    trio.add(m.vm("guest", AFTER), on="node-a")
    tasks.enter()
    quota = use_up_the_quota()

    def raise_it_once_it_is_named(line):
        if "exceeded quota: memory" in line:
            trio.api.delete(path_to(quota))

    tasks.leave(say=raise_it_once_it_is_named)
    assert trio.host_of("guest") == "node-a"


@pytest.mark.long
def test_a_vm_whose_instance_is_refused_is_named_with_the_reason(trio, tasks):
    trio.add(m.vm("guest", AFTER), on="node-a")
    tasks.enter()
    probe = m.manifest("kubevirt.io/v1", "VirtualMachineInstance", "guest", spec=m.vm("")["spec"]["template"]["spec"])
    request = "POST", path_to(probe).rpartition("/")[0], probe
    with refusing(trio, "virtualmachineinstances", "guest", request) as policy:
        tasks.leave(say=lambda line: "it is frozen" in line and policy.remove())
    assert trio.host_of("guest") == "node-a"
