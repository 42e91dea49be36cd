"""Someone deletes a VM or the node in mid-run."""

import pytest

from lab.api import path_to
from lab.faults.cutter import AFTER, BEFORE, Cut, Once
from lab.faults.scenes.nodes import NODE_PATCH, RESET
from lab.harvester import RUN_STRATEGY
from lab.processes import until

exhaustive = pytest.mark.exhaustive
VM = "cluster PATCH virtualmachines/"


@pytest.mark.parametrize(
    ("vm", "cut"),
    [
        ("camera-gpu", Cut(BEFORE, VM + "camera-gpu", 2)),
        *(
            pytest.param(*case, marks=exhaustive)
            for case in [
                ("camera-gpu", Cut(BEFORE, VM + "camera-gpu", 1)),
                ("camera-gpu", Cut(BEFORE, VM + "camera-gpu", 3)),
                ("licence-server", Cut(AFTER, VM + "licence-server", 1)),
                ("licence-server", Cut(AFTER, VM + "licence-server", 2)),
                ("router", Cut(BEFORE, "cluster POST virtualmachineinstancemigrations")),
                ("router", Cut(AFTER, "cluster POST virtualmachineinstancemigrations")),
            ]
        ),
    ],
    ids=str,
)
def test_the_run_goes_on_without_a_deleted_vm(vm, cut, stage, sequences):
    scene = stage("reboot")
    site = scene.site

    def delete():
        site.api.delete(path_to(site.vm(vm)))
        # The garbage collector may take half a minute to learn of a new kind.
        if vmi := site.vmi(vm):
            site.api.delete(path_to(vmi))
        del scene.vms[vm]

    scene.play(sequences, "maintain", Once(cut, delete)).succeeded()
    assert scene.judge(finished=True) == []
    assert site.vm(vm) is None


@pytest.mark.parametrize(
    "cut",
    [
        Cut(BEFORE, NODE_PATCH, 2),
        pytest.param(Cut(AFTER, VM + "camera-gpu"), marks=exhaustive),
        *(pytest.param(Cut(BEFORE, NODE_PATCH, number), marks=exhaustive) for number in (3, 4, 5)),
        pytest.param(Cut(BEFORE, RESET), marks=exhaustive),
    ],
    ids=str,
)
def test_a_deleted_node_fails_the_run_and_restore_starts_its_vms_elsewhere(cut, stage, sequences):
    scene = stage("reboot")
    site = scene.site

    def delete():
        site.api.delete("/api/v1/nodes/node-a")
        # As the pod garbage collector does, which the lab does not run.
        for pod in site.pods("node-a"):
            site.api.delete(path_to(pod), gracePeriodSeconds=0)

    outcome = scene.play(sequences, "maintain", Once(cut, delete), lab_proof_timeout=8)
    assert outcome.code == 2, outcome.output
    assert "Node node-a was deleted" in outcome.output or "has no node 'node-a'" in outcome.output
    # Its machine may be down, so it counts as out of service until someone gives it up.
    was_reset = cut == Cut(BEFORE, RESET)
    if was_reset:
        refused = scene.play(sequences, "restore")
        assert refused.code == 2 and "set restore_force" in refused.output, refused.output
    scene.play(sequences, "restore", restore_force=was_reset).succeeded()
    restarted = ("router", "licence-server", "camera-gpu")
    until(lambda: {site.host_of(vm) for vm in restarted} == {"node-b"}, "the VMs to run on the other node")
    assert (scene.locks(), len(scene.bmc.resets) <= 1) == ([], True)
    assert [vm for vm in scene.vms if site.vm(vm)["metadata"].get("annotations", {}).keys() - {RUN_STRATEGY}] == []
