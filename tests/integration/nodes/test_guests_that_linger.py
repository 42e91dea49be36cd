"""What keeps a node from emptying although its VMs have a way out: finished instances, sidecars and backups."""

import pytest

from lab import manifests as m
from lab.api import path_to
from lab.harvester import NODE_NAME, REQUEST, STATUS
from lab.harvester_backups import Backups
from lab.processes import until
from support import codes, succeed

ELSEWHERE, AFTER = "ShutdownAndRestartAfterEnable", "ShutdownAndRestartAfterDisable"
SIDECAR = {"annotations": {"lab/sidecar": "stays"}}


@pytest.fixture
def backups(trio):
    backups = Backups(trio.plane)
    yield backups
    backups.remove()


def status(site):
    return site.node("node-a")["metadata"]["annotations"].get(STATUS)


def deleted_pods(site):
    return [
        w["objectRef"]["name"] for w in site.plane.writes() if w["verb"] == "delete" and "/pods/" in w["requestURI"]
    ]


@pytest.mark.harvester_contract
def test_harvester_is_not_led_to_start_a_vm_that_has_nowhere_to_run(trio, harvester, tasks):
    trio.add(m.vm("tied", ELSEWHERE, nodeSelector={m.HOSTNAME: "node-a"}))
    assert codes(tasks.enter()["cautions"]) == ["restart_deferred"]
    assert (status(trio), trio.vm("tied")["spec"]["runStrategy"]) == ("completed", "Halted")
    assert NODE_NAME not in trio.vm("tied")["metadata"]["annotations"]
    [node] = succeed("node_maintenance_info", kubeconfig=trio.kubeconfig, name="node-a")["nodes"]
    assert node["stopped_vms"] == ["default/tied"]
    tasks.leave()
    assert trio.host_of("tied") == "node-a"


@pytest.mark.harvester_contract
def test_harvester_is_not_led_to_start_a_vm_whose_running_field_it_cannot_write(trio, harvester, tasks):
    trio.add(m.vm("older", ELSEWHERE, True), on="node-a")
    tasks.enter()
    assert (status(trio), trio.host_of("older")) == ("completed", "node-b")


@pytest.mark.harvester_contract
def test_a_finished_instance_is_named_and_kept_and_the_node_drained_directly(trio, harvester, tasks):
    trio.add(m.vm("batch", run="Once"), m.workload("Deployment", "web"), on="node-a")
    trio.kubevirt.power_off("batch")
    uid = trio.vmi("batch")["metadata"]["uid"]
    [caution] = tasks.preview()["cautions"]
    assert caution["code"] == "driver_direct" and "VirtualMachine default/batch" in caution["message"]
    assert tasks.preview("node-b")["cautions"] == []
    assert codes(tasks.refused(driver="harvester")["blockers"]) == ["harvester_refuses"]
    tasks.enter()
    assert (status(trio), trio.pods("node-a")) == ("completed", [])
    assert not any(f"'{REQUEST}': 'true'" in str(write.get("requestObject")) for write in trio.plane.writes())
    tasks.leave()
    assert (trio.vmi("batch")["metadata"]["uid"], trio.kubevirt.events()) == (uid, ["started"])


@pytest.mark.harvester_contract
def test_an_instance_that_finishes_during_the_drain_is_not_waited_for(trio, harvester, tasks):
    trio.add(m.vm("batch", run="Once", metadata={"annotations": {"lab/migration": "stalls"}}), on="node-a")

    def finish(line):
        if "to migrate (Running)" in line:
            trio.kubevirt.power_off("batch")

    result = tasks.enter(say=finish)
    assert (status(trio), trio.vmi("batch")["status"]["phase"]) == ("completed", "Succeeded")
    assert any("default/batch" in action["why"] for action in result["actions"] if action["object"] == "Node node-a")


def test_a_source_pod_that_a_sidecar_keeps_running_is_deleted(trio, longhorn, tasks):
    longhorn.add_volume("data", on=["node-a", "node-b"])
    hooked = m.vm("hooked", metadata=SIDECAR, claim="data", evictionStrategy="LiveMigrate")
    trio.add(hooked, m.vm("plain"), on="node-a")
    [source] = [name for pod in trio.pods("node-a") if "hooked" in (name := pod["metadata"]["name"])]
    until(longhorn.settled, "Longhorn")
    tasks.enter()
    assert (deleted_pods(trio), trio.pods("node-a")) == ([source], [])
    assert trio.kubevirt.events("hooked") == ["started", "migrated"]


def test_the_source_pod_of_an_earlier_migration_does_not_hold_up_the_next(trio, tasks):
    trio.add(m.vm("hooked", metadata=SIDECAR), on="node-b")
    kind = "VirtualMachineInstanceMigration"
    earlier = trio.api.create(m.manifest("kubevirt.io/v1", kind, "earlier", spec={"vmiName": "hooked"}))
    until(lambda: trio.api.get(path_to(earlier)).get("status", {}).get("phase") == "Succeeded", "the migration")
    [row] = tasks.preview()["workloads"]
    assert row["reason"] == "its strategy is Migrate"
    tasks.enter()
    assert (len(deleted_pods(trio)), trio.kubevirt.events()) == (2, ["started", "migrated", "migrated"])


def test_a_failed_backup_blocks_only_the_stop_that_harvester_would_refuse(trio, backups, tasks):
    runs = {"always": "Always", "older": True, "rerun": "RerunOnFailure", "saved": "Always"}
    trio.add(*(m.vm(name, AFTER, run) for name, run in runs.items()), m.vm("moves"), on="node-a")
    for name in [*runs, "moves"]:
        backups.begin(f"{name}-nightly", trio.vm(name))
        backups.finish("saved-nightly") if name == "saved" else backups.fail(f"{name}-nightly", "the target is full")
    preview = tasks.preview()
    assert codes(preview["blockers"]) == ["backup_failed"] * 2
    assert [name for name, action in tasks.actions(preview).items() if action == "blocked"] == ["always", "older"]
    message = tasks.refused(force=True)["msg"]
    assert "always-nightly" in message and "the target is full" in message
    assert trio.plane.writes() == []
    backups.delete("always-nightly")
    backups.delete("older-nightly")
    assert tasks.enter()["status"] == "drained"


def test_the_viewer_reads_no_backup_and_is_told_what_was_not_checked(trio, backups, tasks):
    trio.add(m.vm("always", AFTER), m.vm("rerun", AFTER, "RerunOnFailure"), m.vm("moves"), on="node-a")
    backups.begin("nightly", trio.vm("always"))
    backups.fail("nightly", "the target is full")
    preview = tasks.preview(kubeconfig=trio.plane.kubeconfig_for("viewer"))
    found = [(finding["code"], finding["object"]) for finding in preview["blockers"] + preview["cautions"]]
    assert found == [("backups_not_checked", "VirtualMachine default/always")]


def test_a_running_backup_is_waited_for_while_the_others_leave(trio, backups, tasks):
    trio.add(m.vm("busy", AFTER), m.vm("moves"), on="node-a")
    backups.begin("nightly", trio.vm("busy"))

    def finish(line):
        if "nightly" in line and "moves" not in line:
            backups.finish("nightly")

    result = tasks.enter(say=finish)
    assert codes(result["cautions"]) == ["backup_running"]
    assert trio.kubevirt.events()[2:] == ["migrated", "stopped"]
    assert {action["outcome"] for action in result["actions"]} == {"done"}


def test_a_backup_that_fails_under_a_cold_move_ends_the_wait_with_its_cause(trio, backups, tasks):
    trio.add(m.vm("busy", metadata={"annotations": {"lab/migration": "fails"}}), on="node-a")
    backups.begin("nightly", trio.vm("busy"))

    def spoil(line):
        if "nightly" in line:
            backups.fail("nightly", "the target is full")

    result = tasks.refused(migration_fallback="restart", say=spoil)
    assert codes(result["blockers"]) == ["backup_failed"] and trio.host_of("busy") == "node-a"
