"""Restore itself is killed at a write. The next restore undoes the rest, or maintain finishes the job after all."""

import random
from pathlib import Path

import pytest

from lab.faults.cases import cuts, read_writes, sampled
from lab.faults.cutter import AFTER, BEFORE, Cut, Cutter
from lab.faults.scenes.nodes import NODE_PATCH, RESET

WRITES = read_writes(Path(__file__).with_name("restore_writes.yml"))
CASES = [(name, cut, sequel) for name in WRITES for cut in cuts(WRITES[name]) for sequel in ("restore", "maintain")]
SEED = 1
# Where maintain is killed first, so that restore has the most to undo.
LEFT_AT = {
    "reboot": Cut(AFTER, "cluster POST virtualmachineinstancemigrations"),
    "harvester": Cut(AFTER, NODE_PATCH, 3),
    "silenced": Cut(BEFORE, "cluster DELETE leases/edgeops-maintenance"),
    "circuits": Cut(AFTER, NODE_PATCH, 2),
    "upgrade": Cut(AFTER, "cluster PATCH imagebasedupgrades/upgrade", 2),
    "power-cycle": Cut(AFTER, RESET),
    "returned": Cut(AFTER, NODE_PATCH, 2),
    "parked": Cut(AFTER, NODE_PATCH, 3),
    "kured": Cut(AFTER, NODE_PATCH, 2),
}


@pytest.fixture
def abandoned(name, stage, sequences):
    scene = stage(name)
    scene.stall(True)
    scene.cut_off(sequences, "maintain", LEFT_AT[name])
    scene.shorten_locks()
    return scene


@pytest.mark.parametrize(("name", "cut", "sequel"), sampled(CASES, random.Random(SEED).sample(CASES, 2)))
def test_a_killed_restore(cut, sequel, abandoned, sequences):
    abandoned.cut_off(sequences, "restore", cut)
    abandoned.shorten_locks()
    if sequel == "maintain":
        abandoned.rounds = 2
        abandoned.stall(False)
    abandoned.play(sequences, sequel).succeeded()
    assert abandoned.judge(finished=sequel == "maintain") == []


@pytest.mark.exhaustive
@pytest.mark.parametrize("runner", ["sequences", "playbooks"])
@pytest.mark.parametrize("name", WRITES)
def test_the_list_of_writes_is_complete(name, runner, abandoned, request):
    counter = Cutter()
    abandoned.play(request.getfixturevalue(runner), "restore", counter).succeeded()
    assert dict(counter.writes) == WRITES[name]
    assert abandoned.judge(finished=False) == []
