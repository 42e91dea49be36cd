import pytest

from lab import manifests as m
from lab.api import ApiFailure, path_to
from lab.harvester import NODE_NAME
from lab.kubevirt import phase
from lab.processes import until
from support import codes, fail, succeed

pytestmark = pytest.mark.kubevirt_contract

MIGRATIONS = "/apis/kubevirt.io/v1/namespaces/default/virtualmachineinstancemigrations"
STALLS = {"annotations": {"lab/migration": "stalls"}}
SRIOV = {
    "devices": {"interfaces": [{"name": "n", "sriov": {}}]},
    "networks": [{"name": "n", "multus": {"networkName": "fast"}}],
}


def unfinished_migrations(site):
    return [
        obj for obj in site.api.list(MIGRATIONS) if obj.get("status", {}).get("phase") not in ("Succeeded", "Failed")
    ]


def evict_its_launcher(site):
    (pod,) = site.pods("node-a")
    with pytest.raises(ApiFailure, match="triggered evacuation"):
        site.api.call("POST", path_to(pod) + "/eviction", m.manifest("policy/v1", "Eviction", pod["metadata"]["name"]))


def test_migrate_is_live_whatever_the_eviction_strategy_and_keeps_to_kubevirts_limits(trio, tasks):
    strategies = ["None", "LiveMigrate", "LiveMigrateIfPossible", "External"]
    trio.add(m.vm("unset"), *(m.vm(s.lower(), evictionStrategy=s) for s in strategies), on="node-a")
    tasks.enter()
    assert trio.kubevirt.events()[5:] == ["migrated"] * 5
    assert trio.kubevirt.most_migrations_at_once == 2
    assert not [w for w in trio.plane.writes() if w["objectRef"].get("subresource") == "eviction"]


@pytest.mark.parametrize(
    ("details", "code", "cause"),
    [
        pytest.param({"nodeSelector": {m.HOSTNAME: "node-a"}}, "vm_no_destination", "node selector", id="case 2"),
        pytest.param(SRIOV, "vm_not_migratable", "InterfaceNot", id="case 13"),
    ],
)
def test_a_vm_that_cannot_move_refuses_before_any_write_and_again_alike(trio, tasks, details, code, cause):
    trio.add(m.vm("stuck", evictionStrategy="LiveMigrate", **details), on="node-a")
    first, second = tasks.refused(), tasks.refused()
    assert first == second
    assert codes(first["blockers"]) == [code]
    assert "default/stuck" in first["msg"] and cause in first["msg"]
    assert trio.plane.writes() == []


def test_a_vm_needs_a_toleration_for_the_only_other_node(site, tasks):
    site.add_node("node-a")
    site.add_node("node-b", taints=[{"key": "special", "effect": "NoSchedule"}])
    site.add(m.vm("plain"), m.vm("tolerant", tolerations=[{"key": "special", "operator": "Exists"}]), on="node-a")
    assert tasks.actions(tasks.preview()) == {"plain": "blocked", "tolerant": "migrate"}


def test_the_witness_is_no_destination_even_for_a_vm_that_tolerates_it(trio, tasks):
    trio.add(m.vm("any", tolerations=[{"key": m.ETCD, "operator": "Exists"}]), on="node-a")
    trio.api.patch("/api/v1/nodes/node-b", {"spec": {"unschedulable": True}})
    assert "witness is the witness" in tasks.refused()["msg"]


def test_case_4_the_last_schedulable_node_is_refused(site, tasks):
    for name in ("node-a", "node-b", "node-c"):
        site.add_node(name)
    site.add(m.vm("guest"), on="node-a")
    for name in ("node-b", "node-c"):
        site.api.patch(f"/api/v1/nodes/{name}", {"spec": {"unschedulable": True}})
    assert "node-b is cordoned; node-c is cordoned" in tasks.refused()["msg"]


def test_a_vm_that_cannot_restart_elsewhere_needs_no_force_and_waits_for_its_node(trio, tasks):
    trio.add(m.vm("tied", "ShutdownAndRestartAfterEnable", nodeSelector={m.HOSTNAME: "node-a"}), on="node-a")
    assert codes(tasks.enter()["cautions"]) == ["restart_deferred"]
    assert trio.vmi("tied") is None
    tasks.leave()
    assert trio.host_of("tied") == "node-a"
    assert trio.vm("tied")["spec"]["template"]["spec"]["nodeSelector"] == {m.HOSTNAME: "node-a"}


def test_a_strategy_in_the_template_alone_restarts_too(trio, tasks):
    trio.add(m.vm("guest", metadata={"labels": {m.STRATEGY: "ShutdownAndRestartAfterDisable"}}), on="node-a")
    tasks.enter()
    tasks.leave()
    assert trio.kubevirt.events() == ["started", "stopped", "started"]


def test_case_8_a_mistyped_strategy_is_rejected_on_write_and_migrates_on_read(trio, tasks):
    trio.add(m.vm("guest", "xxx"), on="node-a")
    refusal = fail("vm_strategy", kubeconfig=trio.kubeconfig, name="guest", strategy="Shutdwon")
    assert "Shutdwon" in refusal["msg"] and "ShutdownAndRestartAfterDisable" in refusal["msg"]
    assert trio.plane.writes() == []
    assert codes(tasks.enter()["cautions"]) == ["unknown_strategy"]
    assert trio.host_of("guest") == "node-b"


def test_case_9_a_vm_that_does_not_stop_is_no_success(trio, tasks):
    trio.add(m.vm("slow", "Shutdown", metadata={"annotations": {"lab/stop-seconds": "600"}}), on="node-a")
    assert "VirtualMachine default/slow to stop" in tasks.refused(timeout=3)["msg"]


def test_case_11_a_hotplug_pod_is_never_evicted(trio, tasks):
    trio.add(m.vm("guest"), on="node-a")
    labels = {"kubevirt.io": "hotplug-disk", "kubevirt.io/created-by": trio.vmi("guest")["metadata"]["uid"]}
    trio.add(m.pod("hp-volume-1", "node-a", {"labels": labels}, volumes=[{"name": "v", "emptyDir": {}}]))
    assert tasks.actions(tasks.enter())["hp-volume-1"] == "stay"
    assert not [w for w in trio.plane.writes() if w["objectRef"]["resource"] == "pods"]


@pytest.mark.parametrize(
    ("fallback", "events", "host"),
    [("restart", ["stopped", "started"], "node-b"), ("shutdown", ["stopped"], None), ("fail", [], "node-a")],
)
def test_a_migration_that_does_not_converge_is_cancelled_and_falls_back(trio, tasks, fallback, events, host):
    trio.add(m.vm("busy", metadata=STALLS), m.vm("calm"), on="node-a")
    result = tasks.attempt(migration_timeout=5, migration_fallback=fallback)
    assert result.get("failed", False) == (fallback == "fail")
    assert "did not migrate within 5 s" in result.get("msg", str(result["workloads"]))
    assert (trio.kubevirt.events("busy")[1:], trio.host_of("busy"), trio.host_of("calm")) == (events, host, "node-b")
    assert unfinished_migrations(trio) == []


@pytest.mark.parametrize("fallback", ["restart", "fail"])
@pytest.mark.long
def test_the_fallback_does_not_wait_for_the_evacuation_that_follows_a_cancelled_one(trio, tasks, fallback):
    trio.add(m.vm("marked", evictionStrategy="LiveMigrate", metadata=STALLS), on="node-a")
    evict_its_launcher(trio)
    (first,) = until(lambda: unfinished_migrations(trio), "the evacuation")

    def miss_the_gap_between_the_two():
        now = trio.api.get(path_to(first))
        if now and "deletionTimestamp" in now["metadata"]:
            until(lambda: not trio.api.get(path_to(first)), "the first to go")
            until(lambda: "Running" in map(phase, unfinished_migrations(trio)), "the next")

    trio.kubevirt.abort_seconds = 0.5
    options = {"migration_timeout": 2, "migration_fallback": fallback, "timeout": 30}
    result = tasks.attempt(cancelled=miss_the_gap_between_the_two, **options)
    assert "did not migrate within 2 s" in result.get("msg", str(result["workloads"]))
    assert trio.host_of("marked") == ("node-b" if fallback == "restart" else "node-a")


def test_time_in_kubevirts_queue_does_not_count_against_a_migration(trio, tasks):
    trio.add(m.vm("a-busy", metadata=STALLS), m.vm("b-busy", metadata=STALLS), on="node-a")
    for name in ("a-busy", "b-busy"):
        trio.api.create(m.manifest("kubevirt.io/v1", "VirtualMachineInstanceMigration", name, spec={"vmiName": name}))
    until(lambda: trio.kubevirt.most_migrations_at_once == 2, "a full queue")
    trio.add(m.vm("queued"), on="node-a")
    tasks.enter(migration_timeout=5, migration_fallback="shutdown")
    assert trio.kubevirt.events("queued") == ["started", "migrated"]


def test_a_migration_that_keeps_failing_is_given_up_with_kubevirts_reason(trio, tasks):
    trio.add(m.vm("guest", metadata={"annotations": {"lab/migration": "fails"}}), on="node-a")
    assert "failed to migrate 3 times (Live migration failed" in tasks.refused()["msg"]
    assert trio.host_of("guest") == "node-a"


def test_leaving_cancels_our_migrations_and_no_others(trio, tasks):
    trio.add(m.vm("ours", metadata=STALLS), on="node-a")
    trio.add(m.vm("theirs", metadata=STALLS), on="node-b")
    trio.api.create(
        m.manifest("kubevirt.io/v1", "VirtualMachineInstanceMigration", "theirs", spec={"vmiName": "theirs"})
    )
    assert "default/ours to migrate" in tasks.refused(timeout=3)["msg"]
    tasks.leave()
    until(lambda: [obj["metadata"]["name"] for obj in unfinished_migrations(trio)] == ["theirs"], "the cancellation")
    assert trio.host_of("ours") == "node-a"


def test_case_18_a_vm_that_another_eviction_marked_is_reported_on_leaving(trio, tasks):
    trio.add(m.vm("marked", evictionStrategy="External", metadata=STALLS), on="node-a")
    tasks.refused(timeout=2)
    evict_its_launcher(trio)
    assert codes(tasks.leave()["cautions"]) == ["evacuation_marked"]


def test_leaving_half_way_starts_the_vms_that_were_to_restart_elsewhere(trio, tasks):
    trio.add(m.vm("busy", metadata=STALLS), m.vm("restarts", "ShutdownAndRestartAfterEnable"), on="node-a")
    tasks.refused(timeout=3)
    tasks.leave()
    assert trio.host_of("restarts")


def test_the_vms_of_a_deleted_node_start_elsewhere(trio, tasks):
    trio.add(m.vm("waits", "ShutdownAndRestartAfterDisable"), on="node-a")
    tasks.enter()
    trio.api.delete("/api/v1/nodes/node-a")
    assert codes(tasks.leave()["cautions"]) == ["started_elsewhere"]
    until(lambda: trio.host_of("waits") == "node-b", "the VM")
    assert NODE_NAME not in trio.vm("waits")["metadata"].get("annotations", {})


def test_vm_strategy_labels_by_name_or_selector_once(trio):
    vms = [m.vm(name, run="Halted") for name in ("db-1", "db-2", "web")]
    for vm in vms:
        vm["metadata"]["labels"] = {"tier": vm["metadata"]["name"].partition("-")[0]}
    trio.add(*vms)
    options = {"kubeconfig": trio.kubeconfig, "strategy": "Shutdown"}
    assert succeed("vm_strategy", label_selectors=["tier=db"], check_mode=True, **options)["changed"]
    assert trio.plane.writes() == []
    assert [vm["name"] for vm in succeed("vm_strategy", label_selectors=["tier=db"], **options)["vms"]] == [
        "db-1",
        "db-2",
    ]
    assert not succeed("vm_strategy", name="db-1", **options)["changed"]
    assert [trio.vm(name)["metadata"]["labels"].get(m.STRATEGY) for name in ("db-2", "web")] == ["Shutdown", None]
    assert "default/web" in fail("vm_strategy", name="wbe", **options)["msg"]
    assert "cannot be read" in fail("vm_strategy", label_selectors=["tier in ("], **options)["msg"]
    assert "every VM" in fail("vm_strategy", label_selectors=[], **options)["msg"]


def test_a_guest_with_its_hosts_cpu_needs_a_node_that_can_run_that_model(site, tasks):
    site.add_node("node-a", labels={"host-model-cpu.node.kubevirt.io/Icelake": "true"})
    site.add_node("node-b", labels={"cpu-model-migration.node.kubevirt.io/Broadwell": "true"})
    site.add(m.vm("guest"), on="node-a")
    assert "cpu-model-migration.node.kubevirt.io/Icelake=true" in tasks.refused()["msg"]


def test_a_vm_that_its_owner_is_stopping_is_not_started_again(trio, tasks):
    slow = {"annotations": {"lab/stop-seconds": "3"}}
    trio.add(m.vm("guest", "ShutdownAndRestartAfterDisable", "RerunOnFailure", metadata=slow), on="node-a")
    trio.api.delete(path_to(trio.vmi("guest")))
    tasks.enter()
    tasks.leave()
    assert (trio.vmi("guest"), trio.vm("guest")["spec"]["runStrategy"]) == (None, "RerunOnFailure")


def test_the_pin_of_an_interrupted_start_does_not_outlive_the_next_maintenance(trio, tasks):
    trio.add(m.vm("guest", "ShutdownAndRestartAfterDisable"), on="node-a")
    before = trio.vm("guest")["spec"]
    tasks.enter()
    tasks.refused(state="absent", cancelled=lambda: "nodeSelector" in trio.vm("guest")["spec"]["template"]["spec"])
    until(lambda: trio.host_of("guest"), "the VM")
    tasks.enter()
    tasks.leave()
    assert (trio.vm("guest")["spec"], trio.host_of("guest")) == (before, "node-a")


@pytest.mark.parametrize(("rollout", "action"), [("LiveUpdate", "migrate"), ("Stage", "blocked")])
@pytest.mark.long
def test_a_vm_that_was_started_on_its_node_may_migrate_unless_rollouts_are_staged(
    trio, tasks, configure_kubevirt, rollout, action
):
    configure_kubevirt(vmRolloutStrategy=rollout)
    trio.add(m.vm("guest", "ShutdownAndRestartAfterDisable"), on="node-a")
    tasks.enter()
    tasks.leave()
    succeed("vm_strategy", kubeconfig=trio.kubeconfig, name="guest", strategy="Migrate")
    result = tasks.attempt()
    assert tasks.actions(result) == {"guest": action}
    assert trio.host_of("guest") == "node-b" if action == "migrate" else "until it is restarted" in result["msg"]


@pytest.mark.parametrize("strategy", ["Migrate", "ShutdownAndRestartAfterEnable"])
@pytest.mark.long
def test_a_node_without_a_working_handler_or_room_for_the_launcher_is_no_destination(site, tasks, strategy):
    site.add_node("node-a")
    site.add(m.vm("guest", strategy, memory="1Gi"))
    site.add_node("no-handler", labels={"kubevirt.io/schedulable": "false"})
    site.add_node("no-kvm", **{"devices.kubevirt.io/kvm": "0"})
    site.add_node("small", memory="1320Mi")
    (row,) = tasks.preview()["workloads"]
    assert row["action"] == ("blocked" if strategy == "Migrate" else "restart_after")
    site.add_node("enough", memory="1330Mi")
    tasks.enter()
    assert site.host_of("guest") == "enough"


def test_recovery_is_not_held_by_the_finished_launcher_under_a_budget(trio, tasks):
    trio.add(m.vm("guest", metadata={"labels": {"app": "guest"}}), m.budget("guest", minAvailable=1), on="node-a")
    tasks.enter()
    budget = "/apis/policy/v1/namespaces/default/poddisruptionbudgets/guest"
    until(lambda: trio.api.get(budget)["status"]["expectedPods"] == 2, "the budget to count both launchers")
    assert tasks.leave(wait_recovery=True)["status"] == "left"


def test_recovery_waits_until_the_node_takes_vms_again(trio, tasks):
    def report(schedulable):
        trio.api.patch("/api/v1/nodes/node-a", {"metadata": {"labels": {"kubevirt.io/schedulable": schedulable}}})

    report("true")
    tasks.enter()
    report("false")
    assert "Node node-a to take VMs again" in tasks.refused(state="absent", wait_recovery=True, timeout=2)["msg"]
    report("true")
    assert tasks.leave(wait_recovery=True)["status"] == "left"
