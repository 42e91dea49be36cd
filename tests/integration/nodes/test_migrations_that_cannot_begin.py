"""A migration that cannot begin is foreseen, or is reported with its reason."""

import pytest

from lab import kubevirt
from lab import manifests as m
from lab.api import path_to
from lab.virt_launcher import CPU_FEATURE, CPU_MODEL, CPU_VENDOR, HOST_FEATURE, HOST_MODEL, MIGRATION_MODEL
from support import codes

INTEL, AMD = (CPU_VENDOR + name for name in ("Intel", "AMD"))
WESTMERE = CPU_MODEL + "Westmere"


def label(site, node, *keys):
    site.api.patch(f"/api/v1/nodes/{node}", {"metadata": {"labels": dict.fromkeys(keys, "true")}})


@pytest.mark.kubevirt_contract
def test_a_vm_migrates_only_to_its_cpus_vendor_and_restarts_on_any(trio, tasks):
    label(trio, "node-a", INTEL, WESTMERE)
    label(trio, "node-b", AMD, WESTMERE)
    trio.api.apply(m.instancetype("westmere", cpu={"guest": 1, "model": "Westmere"}))
    restarts = m.vm("restarts", "ShutdownAndRestartAfterEnable", cpu={"model": "Westmere"})
    trio.add(m.vm("named", cpu={"model": "Westmere"}), m.vm("typed", instancetype="westmere"), restarts, on="node-a")
    refusal = tasks.refused(timeout=5)
    assert codes(refusal["blockers"]) == ["vm_no_destination"] * 2 and INTEL in refusal["msg"]
    assert trio.plane.writes() == []
    trio.add_node("node-c", labels=dict.fromkeys((INTEL, WESTMERE), "true"))
    tasks.enter()
    assert (trio.host_of("named"), trio.host_of("typed")) == ("node-c", "node-c")


@pytest.mark.kubevirt_contract
def test_a_vm_that_has_migrated_may_still_restart_on_another_vendors_cpu(site, tasks):
    model = [HOST_MODEL + "Icelake", MIGRATION_MODEL + "Icelake"]
    for node in ("node-a", "node-b"):
        site.add_node(node, labels=dict.fromkeys((INTEL, *model, HOST_FEATURE + "vmx", CPU_FEATURE + "vmx"), "true"))
    site.add(m.vm("guest"), on="node-a")
    tasks.enter()
    site.add_node("node-c", labels={AMD: "true"})
    site.api.patch(path_to(site.vm("guest")), {"metadata": {"labels": {m.STRATEGY: "ShutdownAndRestartAfterEnable"}}})
    assert tasks.actions(tasks.enter("node-b", max_unavailable=2))["guest"] == "restart_elsewhere"
    assert site.host_of("guest") == "node-c"


@pytest.mark.kubevirt_contract
def test_a_quota_is_named_by_the_timeout_and_by_the_fallback(trio, tasks, use_up_the_quota):
    trio.add(m.vm("guest"), on="node-a")
    quota = use_up_the_quota()
    assert "ResourceQuota" in tasks.refused(timeout=3)["msg"]

    def free_it_when_the_vm_stops():
        if trio.vm("guest")["spec"]["runStrategy"] == "Halted":
            trio.api.delete(path_to(quota))

    result = tasks.enter(migration_timeout=1, migration_fallback="restart", cancelled=free_it_when_the_vm_stops)
    assert "did not migrate within 1 s (a ResourceQuota" in result["workloads"][0]["reason"]


@pytest.mark.kubevirt_contract
def test_a_quota_that_keeps_a_vm_from_returning_is_named(trio, tasks, use_up_the_quota):
    trio.add(m.vm("guest"), on="node-a")
    tasks.enter()
    use_up_the_quota()
    assert "ResourceQuota" in tasks.leave(timeout=5, return_vms=True)["cautions"][0]["message"]


@pytest.mark.long
def test_the_schedulers_words_outlast_the_target_pods_that_kubevirt_gives_up(trio, tasks, monkeypatch):
    trio.add(m.vm("guest"), on="node-a")
    # Another's migration, with a selector that no plan can know of.
    spec = {"vmiName": "guest", "addedNodeSelector": {"disk": "none"}}
    trio.api.create(m.manifest(kubevirt.VERSION, "VirtualMachineInstanceMigration", "theirs", spec=spec))
    lines = []

    def keep_every_target_out(line):
        lines.append(line)
        if "no node takes" in line:
            trio.api.patch(path_to(trio.vmi("guest")), {"spec": {"nodeSelector": {"disk": "none"}}})
            monkeypatch.setattr(trio.kubevirt, "unschedulable_seconds", 2)

    message = tasks.refused(say=keep_every_target_out, timeout=40)["msg"]
    assert any("to migrate (Scheduling: no node takes its target pod: 0/3 nodes" in line for line in lines)
    assert "failed to migrate 3 times (no node takes its target pod: 0/3 nodes" in message
