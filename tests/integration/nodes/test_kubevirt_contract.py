"""What KubeVirt itself does, without the product. The stand-in must do the same."""

import json

import pytest

from lab import kubevirt
from lab import manifests as m
from lab.api import ApiFailure, path_of, path_to
from lab.kubelet import is_true
from lab.kubevirt import phase
from lab.processes import until
from lab.virt_launcher import CPU_VENDOR

pytestmark = pytest.mark.kubevirt_contract

MIGRATIONS = path_of(kubevirt.VERSION, "VirtualMachineInstanceMigration", None, "default")
VMIS = path_of(kubevirt.VERSION, "VirtualMachineInstance", None, "default")
STALLS = {"annotations": {"lab/migration": "stalls"}}


def migrate(site, vm, name=None):
    migration = m.manifest(kubevirt.VERSION, "VirtualMachineInstanceMigration", name or vm, spec={"vmiName": vm})
    return path_to(site.api.create(migration))


def reaches(site, path, wanted):
    return until(lambda: phase(found := site.api.get(path)) == wanted and found, f"{path} to be {wanted}")


def launchers(site, vm):
    return [pod for pod in site.pods() if pod["metadata"].get("annotations", {}).get("kubevirt.io/domain") == vm]


def answer(site, method, path, body):
    try:
        return site.api.open(method, path, body).status, ""
    except ApiFailure as refusal:
        return refusal.code, str(refusal)


def evict(site, vm):
    host = site.host_of(vm)
    (pod,) = (pod for pod in launchers(site, vm) if pod["spec"].get("nodeName") == host)
    eviction = m.manifest("policy/v1", "Eviction", pod["metadata"]["name"])
    return answer(site, "POST", path_to(pod) + "/eviction", eviction)


def cancel_evacuation(site, vm, node):
    path = f"/apis/subresources.kubevirt.io/v1/namespaces/default/virtualmachineinstances/{vm}/evacuate/cancel"
    return answer(site, "PUT", path, {"evacuationNodeName": node})[0]


def set_taints(site, node, taints):
    site.api.patch(f"/api/v1/nodes/{node}", {"spec": {"taints": taints}})


def test_an_instance_type_is_applied_and_no_selector_may_stand_beside_its_own(trio):
    trio.api.patch("/api/v1/nodes/node-b", {"metadata": {"labels": {"disk": "fast"}}})
    trio.api.apply(m.instancetype("fast", nodeSelector={"disk": "fast"}))
    trio.add(m.vm("guest", instancetype="fast"))
    assert (trio.host_of("guest"), trio.vmi("guest")["spec"]["nodeSelector"]) == ("node-b", {"disk": "fast"})
    assert "nodeSelector" not in trio.vm("guest")["spec"]["template"]["spec"]
    with pytest.raises(ApiFailure, match=r"422.*spec.template.spec.nodeSelector conflicts with selected instance type"):
        trio.api.patch(path_to(trio.vm("guest")), {"spec": {"template": {"spec": {"nodeSelector": {"any": "other"}}}}})


def test_a_target_pod_asks_for_the_vendor_of_the_sources_cpu(site):
    site.add_node("node-a", labels={CPU_VENDOR + "Intel": "true"})
    site.add(m.vm("guest"))
    site.add_node("node-b", labels={CPU_VENDOR + "AMD": "true"})
    reaches(site, migrate(site, "guest"), "Scheduling")
    asked = {pod["spec"].get("nodeName"): pod["spec"]["nodeSelector"] for pod in launchers(site, "guest")}
    assert (asked["node-a"].get(CPU_VENDOR + "Intel"), asked[None][CPU_VENDOR + "Intel"]) == (None, "true")


def test_without_quota_for_its_target_a_migration_stays_pending_with_a_condition(trio, use_up_the_quota):
    trio.add(m.vm("guest"))
    use_up_the_quota()
    path = migrate(trio, "guest")
    status = until(lambda: "conditions" in (now := trio.api.get(path).get("status", {})) and now, "a condition")
    said = [(item["type"], item["status"], item.get("message")) for item in status["conditions"]]
    assert (status["phase"], said) == ("Pending", [("migrationRejectedByResourceQuota", "True", None)])


def test_a_launcher_asks_for_more_than_its_guest_and_for_a_node_with_a_handler(trio):
    trio.add(m.vm("guest", memory="1Gi"))
    (spec,) = (pod["spec"] for pod in launchers(trio, "guest"))
    requests = spec["containers"][0]["resources"]["requests"]
    assert requests.pop("memory") in ("1294Mi", str(1294 * 2**20))
    devices = {f"devices.kubevirt.io/{name}": "1" for name in ("kvm", "tun", "vhost-net")}
    assert requests == {"cpu": "100m", "ephemeral-storage": "50M", **devices}
    beside = [(other["restartPolicy"], other["resources"]["requests"]) for other in spec["initContainers"]]
    assert beside == [("Always", {"cpu": "5m", "memory": "35M"})]
    assert spec["nodeSelector"] == {
        "kubernetes.io/arch": "amd64",
        "machine-type.node.kubevirt.io/q35": "true",
        "kubevirt.io/schedulable": "true",
    }


@pytest.mark.long
def test_a_selector_that_leaves_the_template_leaves_the_running_guest_and_not_its_launcher(trio):
    trio.add(m.vm("guest", nodeSelector={m.HOSTNAME: "node-a"}))
    trio.api.patch(path_to(trio.vm("guest")), {"spec": {"template": {"spec": {"nodeSelector": None}}}})
    until(lambda: not trio.vmi("guest")["spec"].get("nodeSelector"), "the selector to go")
    assert launchers(trio, "guest")[0]["spec"]["nodeSelector"][m.HOSTNAME] == "node-a"
    assert not is_true(trio.vm("guest"), "RestartRequired")


def test_with_staged_rollouts_the_selector_stays_and_a_restart_is_required(trio, configure_kubevirt):
    configure_kubevirt(vmRolloutStrategy="Stage")
    trio.add(m.vm("guest", nodeSelector={m.HOSTNAME: "node-a"}))
    trio.api.patch(path_to(trio.vm("guest")), {"spec": {"template": {"spec": {"nodeSelector": None}}}})
    until(lambda: is_true(trio.vm("guest"), "RestartRequired"), "the condition")
    assert trio.vmi("guest")["spec"]["nodeSelector"] == {m.HOSTNAME: "node-a"}


@pytest.mark.long
def test_two_migrations_leave_a_node_at_once_and_the_rest_are_pending_with_no_pod(trio):
    names = ["one", "two", "three", "four"]
    trio.add(*map(m.vm, names), on="node-a")
    trio.kubevirt.migration_seconds = 3600
    paths = [migrate(trio, name) for name in names]
    full = ["Pending", "Pending", "Running", "Running"]
    until(lambda: sorted(phase(trio.api.get(path)) for path in paths) == full, "a full queue")
    assert len(trio.pods("node-b")) == 2
    trio.kubevirt.migration_seconds = 0
    trio.kubevirt.wake()
    for path in paths:
        reaches(trio, path, "Succeeded")
    assert trio.kubevirt.most_migrations_at_once == 2


def test_a_guest_is_pending_scheduling_and_scheduled_before_it_runs_and_has_a_node_from_the_third(trio):
    since = trio.api.get(VMIS)["metadata"]["resourceVersion"]
    trio.add(m.vm("guest"), on="node-a")
    seen = []
    with trio.api.open("GET", f"{VMIS}?watch=1&resourceVersion={since}", preload_content=False) as changes:
        while ("Running", "node-a") not in seen:
            status = json.loads(changes.readline())["object"]["status"]
            seen.append((status["phase"], status.get("nodeName")))
    stages = [("Pending", None), ("Scheduling", None), ("Scheduled", "node-a"), ("Running", "node-a")]
    assert list(dict.fromkeys(seen)) == stages


def test_a_deleted_migration_runs_on_until_its_node_has_aborted_it(trio):
    trio.add(m.vm("guest", metadata=STALLS), on="node-a")
    trio.kubevirt.abort_seconds = 3600
    reaches(trio, path := migrate(trio, "guest"), "Running")
    trio.api.delete(path)
    until(lambda: is_true(trio.api.get(path), "migrationAbortRequested"), "the condition")
    assert phase(trio.api.get(path)) == "Running"
    with pytest.raises(ApiFailure, match="in-flight migration"):
        migrate(trio, "guest", "another")
    trio.kubevirt.abort_seconds = 0
    trio.kubevirt.wake()
    until(lambda: not trio.api.get(path) and len(launchers(trio, "guest")) == 1, "the migration and its target to go")
    assert trio.host_of("guest") == "node-a"


@pytest.mark.long
def test_five_finished_migrations_are_kept_and_all_go_with_the_instance(trio):
    trio.add(m.vm("guest"))
    trio.kubevirt.migration_seconds = 0
    for number in range(6):
        reaches(trio, migrate(trio, "guest", f"number-{number}"), "Succeeded")
    until(lambda: len(trio.api.list(MIGRATIONS)) == 5, "one to go")
    assert trio.api.get(f"{MIGRATIONS}/number-5")
    trio.api.patch(path_to(trio.vm("guest")), {"spec": {"runStrategy": "Halted"}})
    until(lambda: not trio.api.list(MIGRATIONS), "all to go")


@pytest.mark.long
def test_a_guest_that_powers_off_leaves_an_instance_only_if_it_runs_once_or_by_hand(trio):
    runs = {"once": "Once", "manual": "Always", "rerun": "RerunOnFailure", "always": "Always"}
    trio.add(*(m.vm(name, run=run) for name, run in runs.items()))
    trio.api.patch(path_to(trio.vm("manual")), {"spec": {"runStrategy": "Manual"}})
    until(lambda: trio.vm("manual")["status"]["runStrategy"] == "Manual", "KubeVirt to see that")
    for name in runs:
        trio.kubevirt.power_off(name)
    until(lambda: trio.kubevirt.events("always") == ["started"] * 2 and not trio.vmi("rerun"), "KubeVirt to act")
    assert [phase(trio.vmi(name)) for name in ("once", "manual")] == ["Succeeded"] * 2
    assert trio.kubevirt.events("rerun") == ["started"]


@pytest.mark.long
def test_a_guest_without_an_eviction_strategy_keeps_the_one_that_the_cluster_had_at_its_start(trio, configure_kubevirt):
    trio.add(m.vm("older", run="Once"), on="node-a")
    configure_kubevirt(evictionStrategy="LiveMigrate")
    trio.add(m.vm("newer"), on="node-a")
    assert [trio.vmi(name)["spec"]["evictionStrategy"] for name in ("older", "newer")] == ["None", "LiveMigrate"]
    assert [evict(trio, name)[0] for name in ("older", "newer")] == [201, 429]
    until(lambda: trio.host_of("newer") == "node-b", "the evacuation")
    until(lambda: trio.kubevirt.events("older") == ["started", "killed"], "the guest to die")


def test_the_drain_taint_evacuates_without_a_mark_and_that_cannot_be_cancelled(trio):
    trio.add(m.vm("guest", evictionStrategy="LiveMigrate", metadata=STALLS), m.vm("unasked"), on="node-a")
    set_taints(trio, "node-a", [kubevirt.DRAIN_TAINT])
    (migration,) = until(lambda: trio.api.list(MIGRATIONS), "the evacuation")
    migration = reaches(trio, path_to(migration), "Running")
    assert (migration["spec"]["vmiName"], migration["metadata"]["annotations"][kubevirt.EVACUATION]) == (
        "guest",
        "node-a",
    )
    assert "evacuationNodeName" not in trio.vmi("guest")["status"] and len(trio.api.list(MIGRATIONS)) == 1
    assert cancel_evacuation(trio, "guest", "node-a") == 400
    set_taints(trio, "node-a", None)
    assert cancel_evacuation(trio, "guest", "node-a") == 200


def test_an_evacuation_that_is_deleted_comes_again_until_the_mark_is_cancelled(trio):
    trio.add(m.vm("guest", evictionStrategy="LiveMigrate", metadata=STALLS), on="node-a")
    assert 'Eviction triggered evacuation of VMI \\"default/guest\\"' in evict(trio, "guest")[1]
    assert "Evacuation in progress: " in evict(trio, "guest")[1]
    (first,) = until(lambda: trio.api.list(MIGRATIONS), "the evacuation")
    reaches(trio, path_to(first), "Running")
    trio.api.delete(path_to(first))
    until(lambda: [found for found in trio.api.list(MIGRATIONS) if path_to(found) != path_to(first)], "the next")
    assert (cancel_evacuation(trio, "guest", "node-b"), cancel_evacuation(trio, "guest", "node-a")) == (500, 200)
    assert "evacuationNodeName" not in trio.vmi("guest")["status"]


@pytest.mark.long
def test_an_evacuation_waits_after_one_that_failed_and_a_later_migration_overtakes_it(trio):
    fails = {"annotations": {"lab/migration": "fails"}}
    trio.add(m.vm("guest", evictionStrategy="LiveMigrate", metadata=fails), m.vm("later"), on="node-a")
    evict(trio, "guest")
    until(lambda: sorted(map(phase, trio.api.list(MIGRATIONS))) == ["Failed", "Pending"], "a second evacuation")
    reaches(trio, migrate(trio, "later"), "Succeeded")
    assert sorted(map(phase, trio.api.list(MIGRATIONS))) == ["Failed", "Pending", "Succeeded"]


def test_the_eviction_of_a_guest_that_cannot_migrate_is_refused_by_its_bare_name(trio):
    trio.add(*m.bound_claim("local", "ReadWriteOnce"), m.vm("pin", claim="local", evictionStrategy="LiveMigrate"))
    code, said = evict(trio, "pin")
    assert code == 429 and ": VMI pin is configured with an eviction strategy but is not live-migratable" in said
