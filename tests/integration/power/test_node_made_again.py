"""The Node is deleted during its reboot, and its kubelet registers it again."""

import json

import pytest

from lab import manifests
from lab.drained_node import STATE
from lab.faults.proxy import Answer, Proxy
from support import codes, fail, succeed

FINISHED = "edgeops.maintenance/finished"
COPIES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/edgeops-maintenance-reboots"


class Machine:
    """A worker that has finished one change, and is drained for the next, with its tasks done."""

    def __init__(self, site, make_bmc, name="node-a"):
        self.site, self.name, self.path = site, name, f"/api/v1/nodes/{name}"
        self.bmc = make_bmc(self.delete)
        self.register()
        finished = json.dumps({"format": 1, "ids": ["change-0"]})
        site.api.patch(self.path, {"metadata": {"annotations": {FINISHED: finished}}})
        self.change = {"kubeconfig": site.kubeconfig, "name": name, "id": "change-1"}
        self.enter()
        succeed("node_progress", **self.change, done="tasks")

    def enter(self):
        return succeed("node_maintenance", **self.change, max_unavailable=2)

    def leave(self, **options):
        return succeed("node_maintenance", **self.change, state="absent", ours_only=True, **options)

    def step(self, step, run=succeed, **options):
        usual = {"kubeconfig": self.site.kubeconfig, "bmc": self.bmc.options, "lockdown": False, "timeout": 40}
        return run("reboot_step", step=step, node=self.name, **usual | options)

    def reboot(self, run=succeed, **options):
        return self.step("finish", run, ticket=self.step("begin")["ticket"], **options)

    def delete(self):
        self.site.api.delete(self.path)

    def register(self, system="4c4c4544-0001"):
        node = manifests.node(self.name)
        node["status"]["nodeInfo"]["systemUUID"] = system
        self.site.api.create(node)

    @property
    def marks(self):
        node = self.site.node(self.name)
        return node["metadata"].get("annotations", {}), node["spec"].get("unschedulable", False)


@pytest.fixture
def machine(site, make_bmc):
    site.add_node("node-z")
    return Machine(site, make_bmc)


def ends_well(machine):
    annotations, cordoned = machine.marks
    record = json.loads(annotations[STATE])
    assert (record["id"], record["done"], bool(record["reboot"]["proved"]), cordoned) == ("change-1", ["tasks"], 1, 1)
    machine.leave(finished=True, wait_recovery=True)
    annotations, cordoned = machine.marks
    assert (list(annotations), cordoned) == ([FINISHED], False)
    assert json.loads(annotations[FINISHED])["ids"] == ["change-0", "change-1"]
    assert (machine.bmc.resets, machine.site.api.get(COPIES)) == (["ForceRestart"], None)


def test_the_run_waits_for_it_and_finishes(machine):
    def register_once_it_is_missed(line):
        if "register again" in line:
            machine.register()

    result = machine.reboot(say=register_once_it_is_missed)
    assert "got its record and cordon back" in [action["what"] for action in result["actions"]]
    ends_well(machine)


def test_a_later_run_sends_no_second_reset_and_repeats_no_work(machine):
    assert "Node node-a was deleted" in machine.reboot(fail, timeout=3)["msg"]
    machine.register()
    assert machine.enter()["done"] == ["tasks"]
    assert machine.reboot()["confirmed"]
    ends_well(machine)


def test_another_machine_of_that_name_is_no_proof(machine):
    machine.bmc.on_reset = lambda: (machine.delete(), machine.register("4c4c4544-0002"))
    assert "nothing shows that the same machine" in machine.reboot(fail)["msg"]
    assert (machine.marks, machine.site.api.get(COPIES)) == (({}, False), None)


@pytest.mark.parametrize("ended_by", ["restore", "hand"])
def test_a_maintenance_that_was_given_up_does_not_come_back(machine, ended_by):
    machine.step("begin")
    machine.site.kubelet.halt("node-a")
    if ended_by == "hand":
        machine.site.api.patch(machine.path, {"metadata": {"annotations": None}})
    machine.leave()
    assert machine.site.api.get(COPIES) is None


def test_two_nodes_keep_their_copies_side_by_side(machine, site, make_bmc):
    other = Machine(site, make_bmc, "node-b")
    tickets = {each: each.step("begin")["ticket"] for each in (machine, other)}
    for each, ticket in tickets.items():
        each.bmc.on_reset = lambda each=each: (each.delete(), each.register())
        assert each.step("finish", ticket=ticket)["confirmed"]
    ends_well(machine)
    ends_well(other)


def test_an_account_that_may_not_keep_the_copy_still_reboots_the_node(machine, site, request):
    def forbid(call, forward):
        return Answer(403, b'{"message": "forbidden"}') if call.path == COPIES else forward(call)

    proxy = Proxy("cluster", site.plane.url, forbid, site.plane.authority)
    request.addfinalizer(proxy.stop)
    kubeconfig = site.plane.kubeconfig_for("operator", proxy.url)
    machine.bmc.on_reset = lambda: site.kubelet.boot("node-a")
    begun = machine.step("begin", kubeconfig=kubeconfig)
    assert codes(begun["cautions"]) == ["record_not_copied"]
    assert machine.step("finish", ticket=begun["ticket"], kubeconfig=kubeconfig)["confirmed"]
    ends_well(machine)


def test_the_record_comes_back_to_the_run_that_took_the_reboot_over(machine):
    machine.step("begin")
    succeed("node_maintenance", **machine.change, holder="later")
    ticket = machine.step("begin", holder="later")["ticket"]

    def remake_once_it_waits(line):
        if "a new boot id" in line:
            machine.delete()
            machine.register()

    assert machine.step("finish", ticket=ticket, holder="later", say=remake_once_it_waits)["confirmed"]
    assert (json.loads(machine.marks[0][STATE])["holder"], machine.bmc.resets) == ("later", [])
