"""A run of maintain is killed at a write. The next run finishes the job, or restore undoes it."""

import random
import re
from pathlib import Path

import pytest

from lab.faults.cases import cuts, read_writes, sampled
from lab.faults.cutter import AFTER, BEFORE, Cut, Cutter, LosesOneReply, is_a_sign_of_life
from lab.faults.runners import Coordinators, Playbooks, PlaybooksAlone
from lab.faults.scenes.nodes import IPMI_RESET, NODE_PATCH, RESET
from lab.processes import until

LEASE = "cluster POST leases"
WRITES = read_writes(Path(__file__).with_name("writes.yml"))
# These scenes are cut only at the writes whose label matches, as the others cut the rest.
ONLY_AT = {
    "power-cycle": "bmc",
    # It has a test of its own, as its node does not come back by itself.
    "rescue": "^$",
    "manual": "virtualmachines",
    "returned": "nodes|migrations",
    "parked": "nodes",
    "kured": "daemonsets|leases",
    "left-lease": "PATCH leases",
    "left-hold": "nodes|leases",
    "dynamic": "kytos .*evc",
    "extended": "POST silences|extend",
    "content": "configmaps|secrets",
}
CUTS = [(name, cut) for name in WRITES for cut in cuts(WRITES[name]) if re.search(ONLY_AT.get(name, ""), cut.label)]
CASES = [(name, cut, sequel) for name, cut in CUTS for sequel in ("maintain", "restore")]
SEED = 1
# The intent to reset is recorded, and the reset is not sent. The second Lease holds the record's copy.
IN_DOUBT = [
    (name, cut)
    for name, reset in {"reboot": RESET, "ipmi": IPMI_RESET, "power-cycle": RESET}.items()
    for cut in (Cut(AFTER, NODE_PATCH, 3), Cut(BEFORE, LEASE, 2), Cut(AFTER, LEASE, 2), Cut(BEFORE, reset))
]
# Restore waits a whole minute for the reset to show.
WAITED_OUT = [(*case, "restore") for case in IN_DOUBT]
# The node is finished, so the next run skips it, and writes nothing.
LEASE_STAYS = ("kured", Cut(BEFORE, "cluster DELETE leases/edgeops-maintenance", 2), "maintain")
LEFT_OFF = ("power-cycle", Cut(AFTER, RESET), "restore")


def sample():
    """For each scene that is cut at every write, a cut before one and a cut after one."""
    dice, quick = random.Random(SEED), [case for case in CASES if case not in WAITED_OUT]
    return [
        dice.choice([case for case in quick if (case[0], case[1].moment) == (name, moment)])
        for name in WRITES
        if name not in ONLY_AT
        for moment in (BEFORE, AFTER)
    ]


@pytest.mark.parametrize(("name", "cut", "sequel"), sampled(CASES, [*sample(), LEFT_OFF]))
def test_a_killed_run(name, cut, sequel, stage, sequences):
    scene = stage(name)
    scene.cut_off(sequences, "maintain", cut, stall=sequel == "restore")
    # The playbook runs below wait the whole term of a dead holder's lock.
    scene.shorten_locks()
    assert scene.reset_in_doubt() == ((name, cut) in IN_DOUBT)
    more = {}
    if sequel == "maintain" and scene.reset_in_doubt():
        assert "run again with maintain_recover" in scene.play(sequences, sequel, lab_proof_timeout=2).output
        assert scene.received() == []
        more = {"maintain_recover": True}
    scene.play(sequences, sequel, **more).succeeded()
    if (name, cut, sequel) == LEASE_STAYS:
        assert scene.judge(finished=True) == ["the lock edgeops-maintenance is left"]
        scene.play(sequences, "restore").succeeded()
    assert scene.judge(finished=sequel == "maintain") == []


@pytest.mark.parametrize(
    ("name", "cut"),
    sampled((name, cut) for name, cut in CUTS if cut.moment == AFTER and not cut.label.startswith("store")),
)
def test_a_run_that_loses_a_reply_and_lives(name, cut, stage, sequences):
    scene, loser = stage(name), LosesOneReply(cut)
    outcome = scene.play(sequences, "maintain", loser)
    assert loser.has_cut
    if outcome.code and cut.label.startswith(("kytos", "alertmanager", "provider")):
        assert (outcome.code, "Cannot reach" in outcome.output) == (2, True), outcome.output
        outcome = scene.play(sequences, "maintain")
    outcome.succeeded()
    assert scene.judge(finished=True) == []


RESCUE_COPY = "cluster PATCH leases/edgeops-maintenance-reboots"
# The rescue is recorded, and not sent.
RESCUE_IN_DOUBT = [Cut(AFTER, NODE_PATCH, 4), Cut(BEFORE, RESCUE_COPY), Cut(AFTER, RESCUE_COPY), Cut(BEFORE, RESET, 2)]
RESCUE_CUTS = [Cut(AFTER, RESET), Cut(BEFORE, NODE_PATCH, 4), *RESCUE_IN_DOUBT, Cut(AFTER, RESET, 2)]


@pytest.mark.parametrize(
    ("cut", "sequel"), sampled((cut, sequel) for cut in RESCUE_CUTS for sequel in ("maintain", "restore"))
)
def test_a_run_that_is_killed_in_a_rescue(cut, sequel, stage, sequences):
    scene = stage("rescue")
    scene.cut_off(sequences, "maintain", cut)
    scene.shorten_locks()
    assert scene.rescue_in_doubt() == (cut in RESCUE_IN_DOUBT)
    more = {}
    if sequel == "restore" and scene.received() == ["GracefulRestart"]:
        # Restore resets nothing, so someone else has to.
        assert "It is not Ready" in scene.play(sequences, sequel, maintain_timeout=5).output
        scene.site.kubelet.boot(scene.node)
        scene.reset = ("GracefulRestart",)
    elif scene.rescue_in_doubt():
        assert "run again with maintain_recover" in scene.play(sequences, sequel, maintain_timeout=5).output
        assert scene.received() == ["GracefulRestart"]
        more = {"maintain_recover": True}
    scene.play(sequences, sequel, **more).succeeded()
    assert scene.judge(finished=sequel == "maintain") == []


@pytest.mark.parametrize(("cut",), sampled((cut,) for cut in RESCUE_CUTS if cut.moment == AFTER))
def test_a_rescue_that_loses_a_reply(cut, stage, sequences):
    scene, loser = stage("rescue"), LosesOneReply(cut)
    scene.play(sequences, "maintain", loser).succeeded()
    assert (loser.has_cut, scene.judge(finished=True)) == (True, [])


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
    ("ipmi", Cut(AFTER, IPMI_RESET), "maintain"),
    ("ipmi", Cut(AFTER, IPMI_RESET), "restore"),
    LEFT_OFF,
]


KILLERS = {"all": Playbooks, "playbook": PlaybooksAlone, "coordinator": Coordinators}
KILLED = [(*case, victim) for case in BY_PLAYBOOK for victim in KILLERS]


@pytest.mark.parametrize(("name", "cut", "sequel", "victim"), sampled(KILLED, [(*BY_PLAYBOOK[0], "coordinator")]))
def test_a_killed_playbook_or_coordinator(name, cut, sequel, victim, stage, playbooks, tmp_path):
    scene = stage(name)
    scene.cut_off(KILLERS[victim](tmp_path), "maintain", cut)
    assert scene.faults(finished=False), "the cut must leave something to mend"
    scene.play(playbooks, sequel).succeeded()
    assert scene.judge(finished=sequel == "maintain") == []


@pytest.mark.parametrize("runner", ["sequences", pytest.param("playbooks", marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("name", WRITES)
def test_the_list_of_writes_is_complete(name, runner, stage, request):
    scene, counter = stage(name), Cutter()
    scene.plane.forget_requests()
    scene.play(request.getfixturevalue(runner), "maintain", counter).succeeded()
    assert dict(counter.writes) == WRITES[name]
    assert scene.judge(finished=True) == []
    until(lambda: all("responseStatus" in event for event in scene.plane.writes()), "the audit log")
    accepted = [event for event in scene.plane.writes() if event["responseStatus"]["code"] < 300]
    audited = [event for event in accepted if not is_a_sign_of_life(event.get("requestObject"))]
    assert len(audited) == sum(count for label, count in WRITES[name].items() if label.startswith("cluster"))
