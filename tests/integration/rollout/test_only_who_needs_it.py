"""maintain_check_tasks and maintain_stage_tasks, which need nothing of a package manager."""

import json

import pytest

from lab.playbooks import Ansible


def needed(answer):
    return {"ansible.builtin.set_fact": {"maintain_needed": answer}}


@pytest.fixture
def window(tmp_path):
    return {"name": "night", "store": str(tmp_path / "windows"), "duration": "2h"}


def test_only_the_host_that_needs_it_is_staged_and_drained(roll):
    undone = f"'node-b ran' not in lookup('file', '{roll.folder}/log', errors='ignore') | default('', true)"
    output = (
        roll.run(
            maintain_action="reboot",
            maintain_check_tasks=roll.tasks(
                "check.yml", needed(f"{{{{ inventory_hostname == 'node-b' and {undone} }}}}")
            ),
            maintain_stage_tasks=roll.tasks("stage.yml", roll.logging("staged")),
            maintain_tasks=roll.tasks("work.yml", roll.logging()),
        )
        .succeeded()
        .output
    )
    assert (roll.log(), roll.resets()) == (["node-b staged", "node-b ran"], [0, 1, 0])
    assert roll.outcomes() == ["current", "done", "current"]
    assert "node-b (2 current)" in output
    assert not [write for write in roll.site.plane.writes() if "/nodes/node-a" in str(write)]


def test_a_night_with_nothing_to_do_writes_nothing_and_opens_no_window(roll, window, tmp_path):
    roll.run(
        maintain_action="reboot", maintain_window=window, maintain_check_tasks=roll.tasks("check.yml", needed("no"))
    ).succeeded()
    assert roll.outcomes() == ["current"] * 3
    assert not roll.site.plane.writes() and not list((tmp_path / "windows").glob("*.json"))


def test_a_failed_download_stops_its_site_before_the_window_opens(roll, window, tmp_path):
    failing = {"ansible.builtin.fail": {"msg": "The mirror is down."}, "when": "inventory_hostname == 'node-b'"}
    outcome = roll.run(maintain_window=window, maintain_stage_tasks=roll.tasks("stage.yml", failing))
    assert (outcome.code, roll.outcomes()) == (2, ["not_started", "failed", "not_started"])
    assert "The mirror is down." in outcome.output.partition("\nSite ")[2] and "restore" not in outcome.output
    assert not roll.site.plane.writes() and not list((tmp_path / "windows").glob("*.json"))


def test_the_role_asks_too_and_a_canary_is_a_site_with_work(tmp_path):
    answers = {"a": False, "b": True, "c": True, "d": "perhaps"}
    ansible = Ansible(
        tmp_path,
        {
            name: {"maintain_site": name, "answer": answer, "ansible_connection": "local"}
            for name, answer in answers.items()
        },
    )
    (tmp_path / "check.yml").write_text(json.dumps([needed("{{ answer }}")]))
    (tmp_path / "work.yml").write_text(json.dumps([{"ansible.builtin.fail": {}}]))
    (tmp_path / "play.yml").write_text(
        json.dumps([{"hosts": "all", "gather_facts": False, "roles": ["edgeops.maintenance.maintain"]}])
    )
    output = ansible.run(
        str(tmp_path / "play.yml"),
        maintain_check_tasks="check.yml",
        maintain_tasks="work.yml",
        maintain_canaries=1,
        maintain_report_dir=str(tmp_path / "report"),
    ).output
    rows = json.loads((tmp_path / "report" / "report.json").read_text())["hosts"]
    assert [row["outcome"] for row in rows] == ["current", "failed", "not_started", "failed"]
    assert "maintain_needed is 'perhaps'. Give true or false." in output
