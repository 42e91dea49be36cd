"""The order of the workflow.

Hypothesis chooses the records that earlier runs left, which run moves next, and where a run is killed, stalls for
longer than its hold lasts, or fails.
"""

import random
from dataclasses import replace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from model_run import Cluster, Record, Run

changes = st.fixed_dictionaries(
    {
        "id": st.sampled_from(["CHG-1", "CHG-1", "CHG-2"]),
        "action": st.sampled_from(["reboot", "reboot", "none"]),
        "lockdown": st.booleans(),
    },
    optional=dict.fromkeys(["tasks", "test_tasks", "switch_tasks"], st.just("tasks.yml")),
)
records = st.builds(
    Record,
    id=st.just("CHG-1"),
    holder=st.sampled_from(["", "dead"]),
    done=st.sampled_from([[], ["tasks"], ["tasks", "action"], ["tasks", "action", "tests"]]),
    leaving=st.booleans(),
    intent=st.booleans(),
    failed=st.booleans(),
)
EVENTS = [*["step"] * 30, "fail", "stall", "kill"]


def cluster_with(count, allowed, left):
    cluster = Cluster("abcd"[:count], allowed)
    for node, record in zip(list(cluster.records)[:allowed], left, strict=False):
        cluster.records[node] = record = replace(record, intent=record.intent and not record.leaving)
        cluster.resets[node] += ["CHG-1"] * ("action" in record.done)
    return cluster


@given(st.integers(1, 4), st.integers(1, 2), st.lists(records, max_size=2), changes, changes, st.integers())
def test_two_runs_end_with_one_reset_a_node_and_never_too_many_out(count, allowed, left, one, other, seed):
    dice = random.Random(seed)
    cluster = cluster_with(count, allowed, left)
    runs = [Run("one", cluster, one), Run("other", cluster, other)]
    for number in range(120):
        run, event = runs[who := dice.randrange(2)], dice.choice(EVENTS)
        if event == "kill":
            run.kill()
            runs[who] = Run(f"again-{number}", cluster, run.variables)
        elif event == "stall":
            cluster.alive.discard(run.name)
        elif moves := run.moves():
            cluster.alive.add(run.name)
            run.take(dice.choice(moves), fails=event == "fail")
        assert sum(map(bool, cluster.records.values())) <= allowed
    cluster.alive |= {run.name for run in runs}
    runs[0].to_its_end(runs[1:])
    for node, resets in cluster.resets.items():
        assert len(resets) <= len(set(resets)) + cluster.unrecorded[node]
        for run in runs:
            change, outcome = run.hosts[node].spec, run.outcomes()[node]
            assert outcome and (not cluster.records[node] or cluster.records[node].holder != run.name)
            if outcome in ("done", "skipped"):
                assert cluster.finished[node][change.id] >= set(change.work)
                assert change.action == "none" or change.id in resets


@example(3, 1, [], {"action": "reboot"}, 0)
@given(st.integers(1, 4), st.integers(1, 2), st.lists(records, max_size=2), changes, st.integers(0, 60))
def test_the_next_run_finishes_what_a_cut_left_unless_a_reset_is_in_doubt(count, allowed, left, change, cut):
    cluster, change = cluster_with(count, allowed, left), change | {"id": "CHG-1"}
    first = Run("first", cluster, change)
    for _ in range(cut):
        if moves := first.moves():
            first.take(moves[0])
    first.kill()
    in_doubt = any(record and record.intent and not cluster.resets[node] for node, record in cluster.records.items())
    second = Run("second", cluster, change)
    second.to_its_end()
    finished = set(second.outcomes().values()) <= {"done", "skipped"}
    assert finished == (not in_doubt or change["action"] == "none")
    assert not finished or not any(cluster.records.values())


PATCH_DAY = {"id": "CHG-1", "action": "reboot_if_needed", "packages": "all", "verify_tasks": "v.yml", "lockdown": True}


@given(st.integers(1, 4), st.integers(1, 2), st.sets(st.sampled_from("abcd")), st.integers())
def test_patch_day_drains_and_resets_only_who_needs_it_however_it_is_cut(count, allowed, current, seed):
    dice, cluster = random.Random(seed), Cluster("abcd"[:count], allowed)
    cluster.outdated -= current
    needy = set(cluster.outdated)
    runs = [Run("one", cluster, PATCH_DAY), Run("other", cluster, PATCH_DAY)]
    for number in range(250):
        run, event = runs[who := dice.randrange(2)], dice.choice([*EVENTS, *["step"] * 60])
        # A cut between the intent and the reset leaves it in doubt, which the test above covers.
        in_doubt = any(r and r.claim == run.name and not cluster.resets[n] for n, r in cluster.records.items())
        if event == "kill" and not in_doubt:
            run.kill()
            runs[who] = Run(f"again-{number}", cluster, PATCH_DAY)
        elif moves := run.moves():
            run.take(dice.choice(moves), fails=event == "fail")
        assert sum(map(bool, cluster.records.values())) <= allowed
        assert {node for node, record in cluster.records.items() if record} <= needy
    runs[0].to_its_end(runs[1:])
    cluster.alive.clear()
    Run("last", cluster, PATCH_DAY).to_its_end()
    assert not (cluster.outdated or cluster.stale or any(cluster.records.values()))
    assert {node: len(resets) for node, resets in cluster.resets.items() if resets} == dict.fromkeys(
        needy & set("ac"), 1
    )
    assert cluster.verified == {(node, "CHG-1") for node in needy}
    again = Run("next night", cluster, PATCH_DAY | {"id": "CHG-2"})
    again.to_its_end()
    assert set(again.outcomes().values()) == {"current"}


def steps_of(change, cluster=None):
    return Run("run", cluster or Cluster("a", 1), change).to_its_end().taken["a"]


HEALTH = [{"url": "https://shop.invalid/"}]
VERSION = {"kubernetes_version": "1.34.3", "tasks": "install.yml"}


def test_the_order_of_a_patch_day():
    files = dict.fromkeys(("check_tasks", "stage_tasks", "tasks", "test_tasks"), "tasks.yml")
    assert steps_of(PATCH_DAY | files | {"health": HEALTH}) == [
        *("locate", "check_tasks", "check", "check_bmc", "look_boot", "turn", "wait_for_unpause", "wait_for_health"),
        *("admit", "mark_unproven", "install", "record_done", "check_quorum", "stage_tasks", "tasks", "record_done"),
        *("reboot_check", "record_done", "intend", "prepare_host", "reset", "record_done"),
        *("prove", "test_tasks", "record_done", "check_tasks"),
        *("uncordon", "verify_tasks", "soak", "mark_proven", "give_back"),
    ]


def test_the_order_of_a_whole_reboot():
    files = dict.fromkeys(("tasks", "switch_tasks", "test_tasks"), "tasks.yml")
    assert steps_of({"id": "CHG-1", "action": "reboot", "lockdown": True} | files)[3:] == [
        *("admit", "mark_unproven", "check_quorum", "tasks", "record_done"),
        *("intend", "prepare_host", "switch_tasks", "reset"),
        *("record_done", "test_tasks", "record_done", "uncordon", "mark_proven", "give_back"),
    ]


def test_a_node_that_has_the_version_gets_its_packages_without_the_installer():
    assert "tasks" in steps_of(PATCH_DAY | VERSION)
    cluster = Cluster("a", 1)
    cluster.kubelets["a"] = "v1.34.3"
    assert {"install", "tasks"} & set(steps_of(PATCH_DAY | VERSION, cluster)) == {"install"}


def test_the_built_in_upgrade_gives_way_to_the_users_tasks_and_leaves_a_current_node_alone():
    def installers(change, cluster=None):
        return [step for step in steps_of(change, cluster) if step.endswith(("kubernetes", "tasks", "version"))]

    built_in = {"kubernetes_version": "1.34.3", "stage_tasks": "copy.yml"}
    steps = ["check_kubernetes", "stage_tasks", "install_kubernetes", "prove_version", "confirm_kubernetes"]
    assert installers(built_in) == steps
    assert installers(built_in | VERSION) == ["stage_tasks", "tasks", "prove_version"]
    cluster = Cluster("a", 1)
    cluster.kubelets["a"] = "v1.34.3"
    assert installers(PATCH_DAY | built_in, cluster) == ["prove_version", "verify_tasks"]


@pytest.mark.parametrize(("held_for", "before"), [("", "check"), ("CHG-1", "mark_unproven")])
def test_a_node_that_was_taken_out_by_hand_refreshes_its_lists_before_the_install(held_for, before):
    cluster = Cluster("a", 1)
    cluster.records["a"] = Record(held_for)
    steps = steps_of(PATCH_DAY, cluster)
    assert steps[steps.index("install") - 1] == before


@pytest.mark.parametrize("leaving", [False, True])
def test_a_node_that_is_only_finished_is_asked_at_the_end_what_has_come_since(leaving):
    cluster = Cluster("a", 1)
    cluster.records["a"] = Record("CHG-1", done=["packages", "reboot_if_needed"], leaving=leaving)
    steps = steps_of(PATCH_DAY, cluster)
    assert "install" not in steps and steps.count("check") == 1 and steps[-1] == "check"


@pytest.mark.parametrize(("state", "heeded"), [("finalized", 2), ("rolled_back", 0), ("aborted", 0)])
def test_a_pause_holds_an_upgrade_before_and_after_its_health_check_but_never_its_way_back(state, heeded):
    steps = steps_of({"action": "upgrade", "upgrade_state": state, "health": HEALTH})
    before = steps[: steps.index("upgrade")]
    assert before.count("wait_for_unpause") == heeded and ("wait_for_health" in before) == bool(heeded)
