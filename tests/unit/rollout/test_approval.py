import json
from dataclasses import replace

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import MaintenanceError
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout import approval
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.board import Board, Rollout
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.outline import Outline
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.seen import Seen
from hypothesis import given
from hypothesis import strategies as st

BIOS = {"component": "BIOS", "version": "2.1"}
SSL, CURL = ({"name": name, "old": "1", "new": "2"} for name in ("openssl", "curl"))
ASKED = {
    "action": "reboot_if_needed",
    "packages": "security",
    "exclude": ["zfs*"],
    "force": True,
    "firmware": [BIOS],
    "task_files": {"tasks": "aa"},
}
OUTLINE = Outline(node="a", id="CHG-1", named=True, asked=ASKED)
SEEN = Seen(has_cluster=True, pending={"packages": [SSL, CURL], "firmware": [{"component": "BIOS", "new": "2.1"}]})
OWNER = "{{ lookup('env', 'HOME') }}"
HARM = {
    "format": 1,
    "cluster": ["0123456789ab"],
    "waves": [["a"]],
    "workloads": {"Deployment default/shop": {"owner": OWNER, "outages": 1, "moves": 1, "shutdown": False}},
    "disabled_circuits": {},
}


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    board = Board(tmp_path_factory.mktemp("plan") / "board")
    outcomes = {"a": "safe", "idle": "current", "broken": "failed"}
    board.put("rollout", Rollout("preview", "", list(outcomes), {}, {}))
    board.put("sites", {"key": {"name": "north", "hosts": list(outcomes)}})
    board.put("survey", {"harm": HARM, "estimate": 60, "owners": [{"owner": OWNER, "outages": 1, "moves": 1}]}, "key")
    for host, outcome in outcomes.items():
        board.put("outline", OUTLINE, host)
        board.put("seen", replace(SEEN, outcome=outcome), host)
    return approval.plan_of(board)


def told(plan, host="a", outline=OUTLINE, seen=SEEN):
    return " ".join(finding.message for finding in approval.differences(approval.part_for(plan, host), outline, seen))


def test_a_plan_reads_the_same_however_it_was_saved(plan):
    text = approval.as_text(plan)
    windows = "\ufeff" + text.replace("\n", "\r\n")
    for saved in (text, windows, windows.encode(), text.encode("utf-16"), plan, json.dumps({"maintain_plan": plan})):
        assert approval.read_plan(saved) == plan
    assert [approval.is_content(value) for value in (windows, plan, "plans/plan.json")] == [True, True, False]


def test_a_tenant_puts_no_template_into_it(plan):
    assert "lookup(" in (text := approval.as_text(plan)) and "{{" not in text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{", "it is not JSON"),
        (b"\xff\x00\xff", "it is not JSON"),
        ("[" * 100_000, "it is not JSON"),
        ({"format": 1, "hosts": []}, "it is not a plan"),
        ({"kind": "edgeops.maintenance plan", "format": 2}, "this release reads up to 1"),
    ],
    ids=range(5),
)
def test_what_is_no_plan_is_refused_with_the_cause(content, cause):
    with pytest.raises(MaintenanceError, match=cause):
        approval.read_plan(content)


@given(st.data(), st.sampled_from([None, 7, "text", [], [1], {}, {"a": []}]))
def test_a_damaged_plan_is_refused_or_judged_and_never_crashes(plan, data, junk):
    damaged = inside = json.loads(json.dumps(plan))
    key = data.draw(st.sampled_from(["sites"] * 9 + ["format"]))
    while isinstance(inside[key], dict) and inside[key] and data.draw(st.integers(0, 7)):
        inside, key = inside[key], data.draw(st.sampled_from(list(inside[key])))
    inside[key] = junk
    try:
        read = approval.read_plan(damaged)
    except MaintenanceError as error:
        assert "maintain_plan" in str(error)
    else:
        assert "a" not in read["sites"].get("north", {}).get("hosts", {}) or isinstance(told(read), str)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({}, ""),
        ({"force": False, "firmware": [], "exclude": ["zfs*", "linux*"]}, ""),
        ({"packages": None, "exclude": None}, ""),
        ({"action": "reboot"}, "maintain_action is reboot, and the plan has reboot_if_needed."),
        ({"packages": "all"}, "maintain_packages is all, and the plan has security."),
        ({"exclude": None}, 'maintain_packages_exclude is not set, and the plan has ["zfs*"].'),
        ({"delete_unmanaged": True}, "maintain_delete_unmanaged is true, and the plan does not set it."),
        ({"kubernetes_version": "v1.34.3"}, "maintain_kubernetes_version is v1.34.3, and the plan does not set it."),
        ({"task_files": {"tasks": "bb"}}, "The file of maintain_tasks has changed since the plan was made."),
        ({"task_files": {}}, "The plan has maintain_tasks, which is not set."),
    ],
)
def test_another_request_is_named_and_a_lesser_one_is_no_drift(plan, asked, message):
    assert told(plan, outline=replace(OUTLINE, asked=ASKED | asked)) == message


def test_other_packages_and_firmware_are_named_and_fewer_are_no_drift(plan):
    assert told(plan, seen=replace(SEEN, pending={"packages": [CURL], "reboot": True})) == ""
    newer = {"packages": [CURL, SSL | {"new": "3"}], "firmware": [{"component": "BMC", "new": "7"}]}
    assert told(plan, seen=replace(SEEN, pending=newer)) == (
        "It would get packages that the plan does not show: openssl 3. "
        "It would get firmware that the plan does not show: BMC 7."
    )
    assert '"version": "2.2"' in told(
        plan, outline=replace(OUTLINE, asked=ASKED | {"firmware": [BIOS | {"version": "2.2"}]})
    )


def test_a_host_needs_its_own_place_in_the_plan_unless_it_has_nothing_to_do(plan):
    assert told(plan, "stranger") == "It is not in the approved plan."
    assert told(plan, "stranger", seen=replace(SEEN, outcome="current")) == ""
    assert told(plan, "idle") == "It needed nothing when the plan was made, and needs work now."
    assert told(plan, "broken").startswith("Its preview failed")
    assert told(plan, outline=replace(OUTLINE, node="b")) == "maintain_node is b, and the plan has a."
    assert (
        told(plan, seen=replace(SEEN, has_cluster=False)) == "It has no cluster in this run, and had one in the plan."
    )
