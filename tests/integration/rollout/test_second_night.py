"""What a run makes of a node whose checks have failed in an earlier one."""

import pytest

from lab import manifests


def failing_on(roll, host):
    return {
        "ansible.builtin.raw": f"[ -e {roll.folder}/mended ]",
        "delegate_to": "localhost",
        "when": f"inventory_hostname == '{host}'",
    }


def cordoned(roll):
    return [
        node["metadata"]["name"] for node in roll.site.api.list("/api/v1/nodes") if node["spec"].get("unschedulable")
    ]


@pytest.mark.long
def test_a_test_that_failed_runs_again_after_restore(roll):
    undone = (
        f"(inventory_hostname ~ ' ran') not in lookup('file', '{roll.folder}/log', errors='ignore') | default('', true)"
    )
    change = {
        "maintain_check_tasks": roll.tasks("check.yml", {"set_fact": {"maintain_needed": f"{{{{ {undone} }}}}"}}),
        "maintain_tasks": roll.tasks("work.yml", roll.logging()),
        "maintain_test_tasks": roll.tasks("test.yml", failing_on(roll, "node-a")),
    }
    assert roll.run(**change).code == 2
    roll.run("restore").succeeded()
    assert not cordoned(roll)
    assert roll.ansible("second").run("edgeops.maintenance.maintain", **change).code == 2
    assert (roll.log(), roll.outcomes("second")) == (["node-a ran"], ["failed", "not_started", "not_started"])
    (roll.folder / "mended").touch()
    roll.run(**change).succeeded()
    assert roll.log() == ["node-a ran", "node-b ran", "witness ran"]
    roll.run(**change).succeeded()
    assert roll.outcomes() == ["current"] * 3


@pytest.mark.long
@pytest.mark.parametrize("check", ["maintain_test_tasks", "maintain_verify_tasks"])
def test_a_corrected_file_runs_on_every_node_that_had_the_wrong_one(roll, check):
    change = {"maintain_id": "CHG-1", "maintain_action": "reboot", "maintain_hosts": "node-a,node-b"}
    change[check] = roll.tasks("test.yml", failing_on(roll, "node-b"))
    assert roll.run(**change, maintain_tasks=roll.tasks("work.yml", roll.logging("wrong"))).code == 2
    (roll.folder / "mended").touch()
    for _ in range(2):
        roll.run(**change, maintain_tasks=roll.tasks("work.yml", roll.logging("right"))).succeeded()
        assert roll.log() == ["node-a wrong", "node-b wrong", "node-b right", "node-a right"]
        assert (roll.resets(), cordoned(roll)) == ([2, 2, 0], [])


@pytest.mark.long
def test_without_an_id_the_nodes_that_have_finished_are_not_rebooted_again(roll):
    change = {"maintain_action": "reboot", "maintain_test_tasks": roll.tasks("test.yml", failing_on(roll, "witness"))}
    assert roll.run(**change).code == 2
    assert roll.run(**change).code == 2
    (roll.folder / "mended").touch()
    roll.run(**change).succeeded()
    assert (roll.resets(), roll.outcomes()) == ([1, 1, 1], ["skipped", "skipped", "done"])
    (roll.folder / "mended").unlink()
    assert roll.run(**change).code == 2
    assert roll.resets() == [2, 2, 2]
    roll.run("restore").succeeded()
    (roll.folder / "mended").touch()
    roll.run(**change).succeeded()
    assert roll.resets() == [2, 2, 3]


def test_a_preview_with_a_blocker_fails_and_offers_no_plan(roll):
    roll.site.add(manifests.pod("alone", "node-a"))
    outcome = roll.run("preview", maintain_action="reboot")
    assert outcome.code == 2 and "blocked" in roll.outcomes()
    assert "To bind a run" not in outcome.output and "estimate" not in outcome.output
    roll.run("preview", maintain_action="reboot", preview_fail_on_blockers=False).succeeded()


def test_a_turn_timeout_of_0_does_not_wait(roll):
    roll.run("pause").succeeded()
    roll.run(maintain_turn_timeout=0).succeeded()
    assert roll.outcomes() == ["deferred"] * 3
