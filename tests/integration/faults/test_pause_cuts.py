"""Pause and unpause are one write each. Killed there, or left without its reply, the same task again does the job."""

import pytest

from lab.faults.cases import sampled
from lab.faults.cutter import AFTER, BEFORE, Cut, Cutter, LosesOneReply
from lab.faults.scenes.base import Scene
from support import succeed

LEASE = "leases/edgeops-maintenance-pause"
# The reason that the site is paused for before, the task's options, and its write.
TASKS = {
    "pause": (None, {"reason": "storm"}, "cluster POST leases"),
    "reword": ("flood", {"reason": "storm"}, f"cluster PATCH {LEASE}"),
    "unpause": ("storm", {"state": "absent"}, f"cluster DELETE {LEASE}"),
}
CASES = [(task, fault) for task in TASKS for fault in (BEFORE, AFTER, "lost", "none")]


@pytest.mark.parametrize(("task", "fault"), sampled(CASES, [case for case in CASES if case[1] in ("lost", "none")]))
def test_the_same_task_again_finishes(task, fault, site, sequences):
    before, options, write = TASKS[task]
    if before:
        succeed("site_pause", kubeconfig=site.kubeconfig, reason=before)
    with Scene(site.plane, "node-a") as scene:
        scene.variables |= {"lab_module": "site_pause", "lab_options": options}
        if fault in (BEFORE, AFTER):
            scene.cut_off(sequences, "task", Cut(fault, write))
        counter = LosesOneReply(Cut(AFTER, write)) if fault == "lost" else Cutter()
        scene.play(sequences, "task", counter).succeeded()
        assert dict(counter.writes) == ({} if fault == AFTER else {write: 1})
    paused = succeed("site_pause", kubeconfig=site.kubeconfig, state="query")["paused"]
    assert paused.rpartition(": ")[2] == options.get("reason", "")
