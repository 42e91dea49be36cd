"""A change of membership is killed at a write. The same again finishes it, or restore gives its node back."""

from pathlib import Path

import pytest

from lab.faults.cases import cuts, read_writes, sampled
from lab.faults.cutter import AFTER, Cut, Cutter, LosesOneReply

WRITES = read_writes(Path(__file__).with_name("membership_writes.yml"))
CUTS = [(name, cut) for name in WRITES for cut in cuts(WRITES[name])]
# At these, the next run finds the work done or changed, and might stop short.
SAMPLE = [
    ("to-management", Cut(AFTER, "cluster PATCH nodes/worker")),
    ("removal", Cut(AFTER, "cluster PATCH nodes/worker")),
    ("policy", Cut(AFTER, "cluster POST validatingadmissionpolicybindings")),
    ("storage", Cut(AFTER, "cluster PATCH storageclasses/longhorn")),
]
REMOVED = ("removal", Cut(AFTER, "cluster PATCH virtualmachines/camera-gpu", 2))


@pytest.mark.parametrize(("name", "cut"), sampled(CUTS, SAMPLE))
def test_the_next_run_finishes(name, cut, stage, sequences):
    scene = stage(name)
    scene.cut_off(sequences, scene.job, cut)
    scene.shorten_locks()
    scene.play(sequences, scene.job).succeeded()
    assert scene.judge(finished=True) == []


@pytest.mark.parametrize(
    ("name", "cut"), sampled(case for case in CUTS if case[0] in ("to-witness", "to-management", "removal"))
)
def test_restore_gives_the_node_back(name, cut, stage, sequences):
    scene = stage(name)
    scene.cut_off(sequences, scene.job, cut)
    scene.shorten_locks()
    outcome = scene.play(sequences, "restore")
    if finished := (name, cut) == REMOVED:
        assert "has no node 'worker'" in outcome.output
    else:
        outcome.succeeded()
    assert scene.judge(finished) == []


@pytest.mark.parametrize(
    ("name", "cut"), sampled((name, cut) for name, cut in CUTS if cut.moment == AFTER and name != "replacement")
)
def test_a_run_that_loses_a_reply_finishes(name, cut, stage, sequences):
    scene, loser = stage(name), LosesOneReply(cut)
    scene.play(sequences, scene.job, loser).succeeded()
    assert loser.has_cut
    assert scene.judge(finished=True) == []


ALONE = [(name, "sequences") for name in WRITES if name != "replacement"]


@pytest.mark.parametrize(
    ("name", "runner"), sampled([*ALONE, ("replacement", "sequences"), ("replacement", "playbooks")], ALONE)
)
def test_the_list_of_writes_is_complete(name, runner, stage, request):
    scene, counter = stage(name), Cutter()
    scene.play(request.getfixturevalue(runner), scene.job, counter).succeeded()
    assert dict(counter.writes) == WRITES[name]
    assert scene.judge(finished=True) == []
