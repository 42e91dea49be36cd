"""Where a VM can go, by what KubeVirt adds to its launcher."""

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.observe.guests import Vm, Vmi
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.observe.model import Node, Pod
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.observe.snapshot import Snapshot
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.plan.planner import plan_for
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.settings import Settings

from lab import manifests as m
from lab.virt_launcher import CPU_FEATURE, CPU_VENDOR, MIGRATION_MODEL, OBSOLETE_MODEL

INTEL, AMD, AVX = CPU_VENDOR + "Intel", CPU_VENDOR + "AMD", CPU_FEATURE + "avx"
ELSEWHERE = "ShutdownAndRestartAfterEnable"


def plan(strategy=None, here=(), there=(), asks=(), requests=None, domain=None, **of_instancetype):
    """`here` and `there` are the labels of the two nodes, and `asks` is the launcher's selector."""
    nodes = {"a": here, "b": there}
    vm = m.vm("guest", strategy, instancetype="any")
    vm["metadata"]["uid"] = "vm"
    owner = {"uid": "vmi", "ownerReferences": [{"kind": "VirtualMachine", "controller": True}]}
    spec, status = {"domain": domain or {}, **of_instancetype}, {"phase": "Running", "nodeName": "a"}
    vmi = m.manifest("kubevirt.io/v1", "VirtualMachineInstance", "guest", metadata=owner, spec=spec, status=status)
    labels = {"kubevirt.io": "virt-launcher", "kubevirt.io/created-by": "vmi"}
    selector = dict.fromkeys(asks, "true")
    launcher = m.pod("launcher", "a", {"uid": "pod", "labels": labels}, requests=requests, nodeSelector=selector)
    seen = Snapshot(
        {name: Node.of(m.node(name, labels=dict.fromkeys(keys, "true"))) for name, keys in nodes.items()},
        pods=[Pod.of(launcher)],
        vms={("default", "guest"): Vm.of(vm)},
        vmis=[Vmi.of(vmi)],
    )
    made = plan_for(seen, ["a"], Settings())
    return [finding.code for finding in made.blockers + made.cautions]


@pytest.mark.parametrize("model", [None, "host-model", "host-passthrough", "Westmere"])
def test_a_migration_keeps_to_the_vendor_whatever_the_model(model):
    domain = {"cpu": {"model": model}}
    assert plan(None, [INTEL], [AMD], domain=domain) == ["vm_no_destination"]
    assert plan(None, [INTEL], [INTEL], domain=domain) == []
    assert plan(None, [], [AMD], domain=domain) == []
    assert plan(ELSEWHERE, [INTEL], [AMD], domain=domain) == []


@pytest.mark.parametrize(
    "details",
    [
        {"nodeSelector": {"disk": "fast"}},
        {"requests": {"memory": "300Gi"}},
        {"requests": {"example.org/gpu": "1"}},
        {"asks": ["kubernetes.io/arch"]},
        {"asks": ["cpumanager"]},
        {"there": [OBSOLETE_MODEL]},
        {"there": [AVX], "domain": {"cpu": {"model": "Westmere", "features": [{"name": "avx", "policy": "forbid"}]}}},
        {"asks": [AVX], "domain": {"cpu": {"features": [{"name": "avx"}]}}},
        {"asks": [INTEL], "domain": {"features": {"hyperv": {"evmcs": {}}}}},
    ],
    ids=str,
)
def test_what_the_template_does_not_show_binds_a_migration_and_a_restart(details):
    assert (plan(**details), plan(ELSEWHERE, **details)) == (["vm_no_destination"], ["restart_deferred"])


def test_what_an_earlier_migration_asked_for_does_not_bind_a_restart():
    asks = [INTEL, AVX, MIGRATION_MODEL + "Icelake"]
    assert (plan(asks=asks), plan(ELSEWHERE, asks=asks)) == (["vm_no_destination"], [])


def test_the_scheduler_of_an_instance_type_is_named_as_not_modelled():
    assert plan(ELSEWHERE, schedulerName="other") == plan(schedulerName="other") != []
