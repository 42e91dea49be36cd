"""Two real playbooks on one site."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.processes import until

REBOOT = {"maintain_action": "reboot", "maintain_id": "CHG-1"}
BEAT = "edgeops.maintenance/beat"


def annotations(roll):
    return roll.site.node("node-a")["metadata"].get("annotations", {})


def until_it_says(process, words):
    said = []
    assert any(said.append(line) or words in line for line in process.stdout), "".join(said)


def codes(*processes):
    with ThreadPoolExecutor() as pool:
        outputs = list(pool.map(lambda process: process.communicate()[0], processes))
    print(*outputs)
    return [process.returncode for process in processes]


@pytest.mark.parametrize("change", ["CHG-1", pytest.param("", marks=pytest.mark.slow)])
def test_a_job_that_is_launched_twice_does_its_work_once(roll, change):
    job = REBOOT | {"maintain_id": change, "maintain_tasks": roll.tasks("work.yml", roll.pausing(), roll.logging())}
    with roll.start("first", **job) as first:
        until(roll.is_paused, "the first run's tasks", 120)
        with roll.start("second", **job) as second:
            # It can know that only from a beat that was sent while the user's tasks ran.
            until_it_says(second, "waiting for another run")
            beat = until(lambda: annotations(roll).get(BEAT), "a beat", 60)
            until(lambda: annotations(roll)[BEAT] != beat, "another beat", 60)
            roll.go()
            assert codes(first, second) == [0, 0]
    assert (roll.log(), roll.resets()) == ([f"{node} ran" for node in roll.nodes], [1, 1, 1])
    assert roll.site.kubelet.most_down_together() == 1
    assert [sorted(pair) for pair in zip(roll.outcomes(), roll.outcomes("second"), strict=True)] == [
        ["done", "skipped"]
    ] * 3


@pytest.mark.long
def test_two_changes_take_turns_and_both_finish(roll):
    with roll.start(
        "first", **REBOOT, maintain_tasks=roll.tasks("one.yml", roll.pausing(), roll.logging("one"))
    ) as first:
        until(roll.is_paused, "the first run's tasks", 120)
        other = REBOOT | {"maintain_id": "CHG-2", "maintain_tasks": roll.tasks("two.yml", roll.logging("two"))}
        with roll.start("second", **other) as second:
            until_it_says(second, "waiting for another run")
            roll.go()
            assert codes(first, second) == [0, 0]
    assert sorted(roll.log()) == [f"{node} {word}" for node in roll.nodes for word in ("one", "two")]
    assert (roll.resets(), roll.site.kubelet.most_down_together()) == ([2, 2, 2], 1)


@pytest.mark.slow
def test_restore_leaves_a_live_runs_node_alone_and_once_forced_that_run_does_nothing_more(roll):
    with roll.start("live", **REBOOT, maintain_tasks=roll.tasks("work.yml", roll.pausing())) as live:
        until(roll.is_paused, "the run's tasks", 120)
        refused = roll.run("restore")
        assert (refused.code, roll.outcomes()) == (2, ["refused", "skipped", "skipped"]), refused.output
        assert "set restore_force" in refused.output and roll.site.node("node-a")["spec"]["unschedulable"]
        roll.run("restore", restore_force=True).succeeded()
        roll.site.plane.forget_requests()
        roll.go()
        assert codes(live) == [2]
    assert "no longer holds node node-a" in roll.rows("live")["node-a"]["message"]
    assert (roll.resets(), roll.site.plane.writes(), annotations(roll)) == ([0, 0, 0], [], {})


@pytest.mark.long
def test_a_killed_runs_hold_lapses_although_its_task_runs_on(roll):
    with roll.start("killed", **REBOOT, maintain_tasks=roll.tasks("work.yml", roll.pausing())) as killed:
        until(lambda: BEAT in annotations(roll), "a beat", 120)
        os.killpg(killed.pid, signal.SIGKILL)
    roll.run(**REBOOT, maintain_turn_timeout="1 min").succeeded()
    assert roll.resets() == [1, 1, 1]


def test_a_run_that_the_first_release_left_is_finished(roll):
    record = {"format": 1, "id": "CHG-1", "phase": "drained", "done": ["tasks"], "reboot": {}, "failure": ""}
    left = {
        "metadata": {"annotations": {"edgeops.maintenance/state": json.dumps(record)}},
        "spec": {"unschedulable": True},
    }
    roll.site.api.patch("/api/v1/nodes/node-b", left)
    finished = {"edgeops.maintenance/finished": '{"format":1,"ids":["CHG-1"]}'}
    roll.site.api.patch("/api/v1/nodes/node-a", {"metadata": {"annotations": finished}})
    roll.run(**REBOOT, maintain_tasks=roll.tasks("work.yml", roll.logging())).succeeded()
    assert (roll.log(), roll.resets(), roll.outcomes()) == (["witness ran"], [0, 1, 1], ["skipped", "done", "done"])
