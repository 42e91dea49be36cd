import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.act.carried import Carried
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.observe.guests import Vmi
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.observe.hindrances import (
    hindrance,
    stated_hindrance,
)

from lab import manifests as m

VMI = Vmi.of({"metadata": {"name": "v", "namespace": "default", "uid": "v"}, "spec": {}, "status": {"nodeName": "a"}})
READY = {"conditions": [{"type": "Ready", "status": "True"}]}
NO_IMAGE = {"state": {"waiting": {"reason": "ImagePullBackOff", "message": "Back-off pulling\nimage."}}}
NO_NODE = {"conditions": [{"type": "PodScheduled", "message": "0/2 nodes: Insufficient cpu. preemption: none."}]}


def migration(**status):
    return {"metadata": {"uid": "this", "namespace": "default"}, "status": status}


def pod(on, status, job="this", sort="virt-launcher"):
    labels = {"kubevirt.io": sort, "kubevirt.io/created-by": "v", "kubevirt.io/migrationJobUID": job}
    return m.pod("p", on, {"uid": "p", "labels": labels}) | {"status": status}


@pytest.mark.parametrize(
    ("condition", "said"),
    [
        ({"type": "migrationBlockedByBackup", "message": "Waiting for backup b."}, "Waiting for backup b"),
        ({"type": "migrationBlockedBySomethingNew"}, "migrationBlockedBySomethingNew"),
        ({"type": "migrationBlockedByBackup", "status": "False"}, ""),
        ({"type": "migrationAbortRequested"}, ""),
    ],
)
def test_any_condition_that_holds_a_migration_back_is_quoted(condition, said):
    assert stated_hindrance(migration(conditions=[{"status": "True"} | condition])) == said


@pytest.mark.parametrize(
    ("phase", "pods", "others_move", "ending"),
    [
        ("Scheduling", [pod(None, NO_NODE)], True, "0/2 nodes: Insufficient cpu"),
        ("Scheduling", [pod("b", {"initContainerStatuses": [NO_IMAGE]})], False, "BackOff: Back-off pulling image"),
        ("Scheduling", [pod("b", {"phase": "Failed", "reason": "OutOfmemory"})], False, "on b: OutOfmemory"),
        ("Pending", [pod("b", READY), pod("b", {}, sort="hotplug-disk")], False, "is not Ready on b"),
        ("Pending", [pod("b", READY, job="earlier")], True, "earlier launcher p has not ended"),
        ("Pending", [], True, "queued behind other migrations"),
        ("Pending", [], False, "kubectl describe vmi -n default v may say why"),
        ("", [], False, "check virt-controller"),
    ],
)
def test_the_pods_tell_why_a_migration_has_not_begun(phase, pods, others_move, ending):
    source = pod("a", READY, job="first")
    assert hindrance(migration(phase=phase), VMI, [source, *pods], others_move).endswith(ending)


def test_a_record_without_uids_still_returns_its_vms():
    assert Carried.of({"migrated": ["default/v"]}).has_migrated(VMI)
    assert not Carried.of({"migrated": ["default/v"], "instances": {"default/v": "earlier"}}).has_migrated(VMI)
