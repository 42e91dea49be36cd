"""A run is killed at a write. The next run finishes the job, or restore undoes it."""

import random
from pathlib import Path

import pytest
import yaml

from lab.api import path_to
from lab.faults.cutter import AFTER, BEFORE, Cut, Cutter, LosesOneReply
from lab.faults.scenes import NODE_PATCH, RESET

WRITES = yaml.safe_load(Path(__file__).with_name("writes.yml").read_text())
SEED = 1


def cases(scene):
    return [
        (scene, Cut(moment, label, number), sequel)
        for label, count in WRITES[scene].items()
        for number in range(1, count + 1)
        for moment in (BEFORE, AFTER)
        for sequel in ("maintain", "restore")
    ]


def sample():
    """For each scene, a cut before a write and a cut after one."""
    dice = random.Random(SEED)
    return [
        dice.choice([case for case in cases(scene) if case[1].moment == moment])
        for scene in WRITES
        for moment in (BEFORE, AFTER)
    ]


def named(*case):
    return "-".join(map(str, case)).replace(" ", "-")


def cut_off(scene, runner, cut):
    cutter = Cutter(cut, runner.kill)
    outcome = scene.play(runner, "maintain", cutter)
    assert cutter.has_cut and outcome.code == -9, outcome.output


@pytest.mark.parametrize(
    ("name", "cut", "sequel"),
    [pytest.param(*case, id=named(*case, "sample")) for case in sample()]
    + [pytest.param(*case, id=named(*case), marks=pytest.mark.exhaustive) for scene in WRITES for case in cases(scene)],
)
def test_a_killed_run(name, cut, sequel, stage, sequences):
    scene = stage(name)
    cut_off(scene, sequences, cut)
    # The playbook runs below wait the whole term of a dead holder's lock.
    for lease in scene.locks():
        scene.plane.api.patch(path_to(lease), {"spec": {"leaseDurationSeconds": 1}})
    more = {}
    if sequel == "maintain" and scene.reset_in_doubt():
        assert cut in (Cut(AFTER, NODE_PATCH, 3), Cut(BEFORE, RESET))
        assert "run again with maintain_recover" in scene.play(sequences, sequel, lab_proof_timeout=2).output
        assert scene.bmc.resets == []
        more = {"maintain_recover": True}
    scene.play(sequences, sequel, **more).succeeded()
    assert scene.judge(finished=sequel == "maintain") == []


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("name", "cut"),
    [
        pytest.param(scene, cut, id=named(scene, cut))
        for scene in WRITES
        for _, cut, sequel in cases(scene)
        if (cut.moment, sequel) == (AFTER, "maintain") and not cut.label.startswith("store")
    ],
)
def test_a_run_that_loses_a_reply_and_lives(name, cut, stage, sequences):
    scene, loser = stage(name), LosesOneReply(cut)
    outcome = scene.play(sequences, "maintain", loser)
    assert loser.has_cut
    if outcome.code and cut.label.startswith(("kytos", "alertmanager")):
        assert (outcome.code, "Cannot reach" in outcome.output) == (2, True), outcome.output
        outcome = scene.play(sequences, "maintain")
    outcome.succeeded()
    assert scene.judge(finished=True) == []


BY_PLAYBOOK = [
    ("reboot", Cut(AFTER, RESET), "maintain"),
    ("reboot", Cut(AFTER, "cluster PATCH virtualmachines/camera-gpu"), "restore"),
    ("harvester", Cut(AFTER, NODE_PATCH, 2), "maintain"),
    ("harvester", Cut(BEFORE, "cluster DELETE leases/edgeops-maintenance"), "restore"),
    ("silenced", Cut(BEFORE, "cluster DELETE leases/edgeops-maintenance-windows", 2), "maintain"),
    ("silenced", Cut(AFTER, "alertmanager POST silences"), "restore"),
    ("circuits", Cut(BEFORE, "store PUT window-uplink-ID.json", 3), "maintain"),
    ("circuits", Cut(AFTER, "kytos PATCH mef_eline/v2/evc/ID", 2), "restore"),
    ("upgrade", Cut(BEFORE, "hub PATCH managedclusters/sno", 2), "maintain"),
    ("upgrade", Cut(AFTER, "hub PATCH managedclusters/sno"), "restore"),
]


@pytest.mark.parametrize(
    ("name", "cut", "sequel"),
    [
        pytest.param(*case, id=named(*case), marks=[] if case is BY_PLAYBOOK[0] else [pytest.mark.exhaustive])
        for case in BY_PLAYBOOK
    ],
)
def test_a_killed_playbook(name, cut, sequel, stage, playbooks):
    scene = stage(name)
    cut_off(scene, playbooks, cut)
    assert scene.faults(finished=False), "the cut must leave something to mend"
    scene.play(playbooks, sequel).succeeded()
    assert scene.judge(finished=sequel == "maintain") == []


@pytest.mark.parametrize("runner", ["sequences", pytest.param("playbooks", marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("name", WRITES)
def test_the_list_of_writes_is_complete(name, runner, stage, request):
    scene, counter = stage(name), Cutter()
    scene.play(request.getfixturevalue(runner), "maintain", counter).succeeded()
    assert dict(counter.writes) == WRITES[name]
    assert scene.judge(finished=True) == []
