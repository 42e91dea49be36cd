from dataclasses import replace

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.change import read_change
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.needs import faults_of, is_needed
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.outline import outline_of
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.results import deferred_with
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.seen import Progress, Seen
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.sites import halted, judge, with_history
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.steps import Stage, Step, next_step

PATCH_DAY = {"packages": "security", "action": "reboot_if_needed"}
VERSION = {"kubernetes_version": "1.34.3", "tasks": "install.yml", "action": "reboot"}
BIOS = {"component": "BIOS", "version": "2.0", "image": "https://mirror.invalid/bios.bin"}


def outline(variables):
    change = read_change("maintain", "a", {f"maintain_{name}": value for name, value in variables.items()}.get)
    return outline_of(change, "maintain", "now", {"tasks": "x"} if change.tasks else {}, True, False)


@pytest.mark.parametrize(
    ("variables", "found", "needed"),
    [
        ({}, {}, True),
        ({"action": "reboot"}, {"wanted": False}, False),
        (PATCH_DAY, {"pending": {"packages": [], "reboot": False}}, False),
        (PATCH_DAY, {"pending": {"packages": [{"name": "libc6"}]}}, True),
        (PATCH_DAY, {"pending": {"reboot": True}}, True),
        (PATCH_DAY, {"pending": {"interrupted": True}}, True),
        (PATCH_DAY, {"wanted": True}, True),
        (PATCH_DAY, {"node": {"change": "CHG-1"}}, True),
        (PATCH_DAY, {"has_cluster": False, "earlier": {"begun": True}}, True),
        ({"packages": "all"}, {"pending": {"reboot": True}}, False),
        (PATCH_DAY | {"action": "reboot"}, {}, True),
        (PATCH_DAY | {"tasks": "work.yml"}, {}, True),
        (PATCH_DAY | {"park": True, "id": "CHG-1"}, {}, True),
        (VERSION, {"node": {"kubelet": "v1.34.3"}}, False),
        (VERSION, {"node": {"kubelet": "v1.33.4"}}, True),
        ({"firmware": [BIOS], "bmc": {"address": "bmc"}, "action": "reboot_if_needed"}, {}, False),
    ],
)
def test_who_needs_work(variables, found, needed):
    assert not (change := outline(variables)).faults
    assert is_needed(change, Seen(**{"has_cluster": True} | found)) is needed


@pytest.mark.parametrize(
    ("variables", "found", "cause"),
    [
        ({"action": "upgrade", "packages": "all"}, {}, "maintain_packages cannot go with maintain_action upgrade"),
        ({"reboot_check": "true"}, {}, "Set maintain_action to reboot_if_needed"),
        ({"kubernetes_version": "v1.34.3"}, {}, "needs maintain_tasks"),
        ({"firmware": [BIOS], "action": "reboot"}, {}, "needs maintain_bmc"),
        ({"park": "yes"}, {}, "maintain_park needs maintain_id"),
        ({"packages": "everything"}, {}, "It must be one of: none, security, all"),
        ({"health": "- url: [https://user:hunter2@site"}, {}, "maintain_health is not valid YAML at line 1"),
        (VERSION, {"has_cluster": False}, "this host has none"),
        (PATCH_DAY, {"node": {"os_image": "Talos (v1.11.0)"}}, "talosctl"),
    ],
)
def test_what_can_never_work_is_named(variables, found, cause):
    [fault] = faults_of(outline(variables), Seen(**{"has_cluster": True} | found))
    assert cause in fault and "hunter2" not in fault


def test_a_survey_can_give_checks_as_yaml_text():
    change = read_change("maintain", "a", {"maintain_health": "- url: https://site.invalid/\r\n"}.get)
    assert not change.faults and [check["url"] for check in change.health] == ["https://site.invalid/"]


def work_on(change, **found):
    """The steps of a node that has just been drained."""
    taken = [step for step in Step if step.stage < Stage.WORK and step is not Step.FIND_UPDATES]
    seen = Seen([*taken, Step.AWAIT_TURN, Step.SHOW_LIFE, Step.ADMIT], has_cluster=True, **found)
    steps = [] if found["node"].get("change") is not None else [Step.FIND_UPDATES]
    while step := next_step(change, Progress("drained"), replace(seen, taken=[*seen.taken, *steps])):
        steps.append(step)
    return steps


def test_a_node_that_has_the_version_gets_its_packages_without_the_installer():
    change = outline(VERSION | PATCH_DAY)
    assert Step.TASKS in work_on(change, node={"kubelet": "v1.33.4"})
    assert {Step.INSTALL, Step.TASKS} & {*work_on(change, node={"kubelet": "v1.34.3"})} == {Step.INSTALL}


def test_a_node_that_was_taken_out_by_hand_refreshes_its_lists_before_the_install():
    assert work_on(outline(PATCH_DAY), node={"change": ""}, begun=True)[1:3] == [Step.FIND_UPDATES, Step.INSTALL]
    assert work_on(outline(PATCH_DAY), node={"change": "x", "ours": True}, begun=True)[:2] == [Step.OWE, Step.INSTALL]


def test_a_finished_id_does_not_hide_a_newer_version():
    seen = Seen(has_cluster=True, node={"kubelet": "v1.33.4"})
    verdict = judge({"a": outline(VERSION | {"id": "CHG-1"})}, {"a": seen}, {"already_finished": ["a"]}, {})
    assert (verdict.seen["a"].outcome, "Give a new maintain_id" in verdict.seen["a"].message) == ("refused", True)


def test_more_work_under_one_id_asks_again_whether_to_reboot():
    seen = Seen(earlier={"outcome": "done", "work": ["reboot_if_needed"]})
    assert with_history(outline(PATCH_DAY), seen).record.done == []


def test_no_agent_gets_a_version_that_a_deferred_server_lacks():
    server = Seen(outcome="deferred", message="The window has 5 min left.")
    assert deferred_with(outline(VERSION), Seen(), [server]) and not deferred_with(outline({}), Seen(), [server])


def test_a_half_done_node_behind_a_failed_peer_says_how_to_finish_it():
    stopped = halted({"a": Seen(begun=True, node={"ours": True}), "b": Seen(outcome="failed")})
    assert stopped["a"].message.endswith("add --limit a.")


@pytest.mark.parametrize(("state", "heeded"), [("finalized", 2), ("rolled_back", 0), ("aborted", 0)])
def test_a_pause_holds_an_upgrade_before_and_after_its_health_check_but_never_its_way_back(state, heeded):
    change = replace(outline({}), action="upgrade", asked={"state": state}, checks_health=True)
    taken = []
    while (step := next_step(change, Progress(), Seen(taken))) is not Step.UPGRADE:
        taken.append(step)
    assert sum("pause" in step for step in taken) == heeded and (Step.CHECK_HEALTH in taken) == bool(heeded)
