"""Migrated VMs end where they began."""

import pytest

from lab import kubevirt
from lab import manifests as m
from lab.api import path_of, path_to
from lab.processes import until
from support import codes

BACK = {"return_vms": True, "wait_recovery": True}
MIGRATIONS = path_of(kubevirt.VERSION, "VirtualMachineInstanceMigration", None, "default")


def measured(result):
    return {row["name"]: (row["action"], row["measured"]) for row in result["workloads"]}


def under_way(site):
    return [found for found in site.api.list(MIGRATIONS) if kubevirt.phase(found) not in kubevirt.ENDED]


@pytest.mark.kubevirt_contract
def test_a_vm_returns_with_its_spec_untouched_and_one_that_was_elsewhere_stays(trio, tasks):
    trio.add(m.vm("router"), m.vm("hooked", metadata={"annotations": {"lab/sidecar": ""}}), on="node-a")
    trio.add(m.vm("other"), on="node-b")
    specs = [trio.vm("router")["spec"], trio.vmi("router")["spec"]]
    assert measured(tasks.enter()) == dict.fromkeys(("router", "hooked"), ("migrate", "moved"))
    trio.plane.forget_requests()
    assert measured(tasks.leave(check_mode=True, **BACK)) == dict.fromkeys(("router", "hooked"), ("return", ""))
    assert trio.plane.writes() == []
    result = tasks.leave(**BACK)
    assert (measured(result), result["cautions"]) == (dict.fromkeys(("router", "hooked"), ("return", "moved")), [])
    assert [trio.host_of(name) for name in ("router", "hooked", "other")] == ["node-a", "node-a", "node-b"]
    assert [trio.vm("router")["spec"], trio.vmi("router")["spec"]] == specs
    assert len(trio.pods(on="node-b")) == 1
    # Nothing ties them to the node.
    assert tasks.actions(tasks.enter()) == {"router": "migrate", "hooked": "migrate"}
    tasks.leave()
    assert trio.host_of("router") == "node-b"


@pytest.mark.kubevirt_contract
def test_a_vm_that_is_moved_on_while_its_node_is_out_returns_to_that_node(site, tasks):
    for name in ("node-a", "node-b"):
        site.add_node(name)
    site.add(m.vm("of-a"), on="node-a")
    site.add(m.vm("of-b"), on="node-b")
    tasks.enter("node-a")
    site.add_node("node-c")
    tasks.enter("node-b", max_unavailable=2)
    tasks.leave("node-a", **BACK)
    tasks.leave("node-b", **BACK)
    assert (site.host_of("of-a"), site.host_of("of-b")) == ("node-a", "node-b")


@pytest.mark.kubevirt_contract
def test_a_vm_that_the_fallback_restarted_stays_and_returns_after_the_next_drain(trio, tasks):
    trio.add(m.vm("failing", metadata={"annotations": {"lab/migration": "fails"}}), m.vm("calm"), on="node-a")
    tasks.refused()
    tasks.enter(migration_fallback="restart")
    result = tasks.leave(**BACK)
    assert (measured(result), result["cautions"]) == ({"calm": ("return", "moved")}, [])
    trio.api.patch(path_to(trio.vmi("failing")), {"metadata": {"annotations": {"lab/migration": None}}})
    tasks.enter("node-b")
    assert measured(tasks.leave("node-b", **BACK)) == {"failing": ("return", "moved")}


@pytest.mark.kubevirt_contract
def test_vms_that_cannot_return_are_cautions_and_are_tried_once(trio, tasks):
    trio.add(m.vm("large", memory="100Gi"), m.vm("small"), m.vm("failing"), m.vm("deleted"), on="node-a")
    tasks.enter(id="CHG-1")
    trio.add(m.pod("squatter", "node-a", requests={"memory": "200Gi"}))
    trio.api.patch(path_to(trio.vmi("failing")), {"metadata": {"annotations": {"lab/migration": "fails"}}})
    trio.api.delete(path_to(trio.vm("deleted")))
    until(lambda: not trio.vmi("deleted"), "the VM to go")
    result = tasks.leave(id="CHG-1", keep_place=True, **BACK)
    said = {caution["object"]: caution["message"] for caution in result["cautions"]}
    assert codes(result["cautions"]) == ["not_returned"] * 2
    assert "no longer fits" in said["VirtualMachine default/large"] and "memory" in said["VirtualMachine default/large"]
    assert "failed to migrate 3 times" in said["VirtualMachine default/failing"]
    assert [trio.host_of(name) for name in ("large", "small", "failing")] == ["node-b", "node-a", "node-b"]
    assert under_way(trio) == [] and "killed" not in trio.kubevirt.events()
    last = tasks.leave(id="CHG-1", finished=True, **BACK)
    assert (last["status"], last["cautions"], last["workloads"]) == ("left", [], [])


@pytest.mark.kubevirt_contract
def test_a_return_that_outlasts_the_task_is_cancelled_and_the_maintenance_ends(trio, tasks):
    trio.add(m.vm("busy"), on="node-a")
    tasks.enter()
    trio.kubevirt.migration_seconds = 3600
    result = tasks.leave(timeout=8, return_vms=True)
    assert result["status"] == "left" and "ran out of time" in result["cautions"][0]["message"]
    until(lambda: not under_way(trio), "the migration to end")
    assert trio.host_of("busy") == "node-b"


@pytest.mark.kubevirt_contract
def test_a_node_that_stays_cordoned_gets_no_vm_back(trio, tasks):
    trio.add(m.vm("router"), on="node-a")
    trio.api.patch("/api/v1/nodes/node-a", {"spec": {"unschedulable": True}})
    tasks.enter()
    assert "is cordoned" in tasks.leave(**BACK)["cautions"][0]["message"]
    assert len(trio.api.list(MIGRATIONS)) == 1


@pytest.fixture
def older_kubevirt(trio):
    """Before 1.6, a migration's spec has only the VMI's name, and the API server prunes the rest."""
    current, older = (kubevirt.definitions(upstream=False)[-1] for _ in range(2))
    spec = {"type": "object", "properties": {"vmiName": {"type": "string"}}}
    older["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = {"spec": spec}
    trio.add(m.vm("router"), on="node-a")
    probe = m.manifest(kubevirt.VERSION, "VirtualMachineInstanceMigration", "probe", spec={"vmiName": "router", "x": 1})

    def serve(definition, prunes):
        trio.plane.install_crds([definition])
        until(lambda: ("x" not in trio.api.call("POST", MIGRATIONS + "?dryRun=All", probe)["spec"]) == prunes, "it")

    serve(older, prunes=True)
    yield trio
    serve(current, prunes=False)


def test_an_older_kubevirt_is_not_asked_to_move_a_vm_to_just_any_node(older_kubevirt, tasks):
    tasks.enter()
    assert "KubeVirt 1.6" in tasks.leave(**BACK)["cautions"][0]["message"]
    assert older_kubevirt.kubevirt.events("router") == ["started", "migrated"]
