"""The roles in plays of the user's own."""

import json

import pytest

from lab import manifests as m
from lab.light_fleet import LightFleet
from lab.playbooks import Ansible
from lab.single_node import NEW, OLD
from lab.upgrade_driver import CAUSE
from users_files import OFFLINE

pytestmark = pytest.mark.slow
AFTERWARDS = [{"ansible.builtin.debug": {"msg": "went on with {{ inventory_hostname }}"}}]


def play(role, **keywords):
    return {"hosts": "all", "gather_facts": False, "roles": [f"edgeops.maintenance.{role}"], **keywords}


def test_the_upgrade_role_takes_each_cluster_by_itself(tmp_path):
    (tmp_path / "tests.yml").write_text(json.dumps([{"ansible.builtin.debug": {"msg": "tested {{ upgrade_state }}"}}]))
    with LightFleet(tmp_path, 2) as fleet:
        fleet.clusters["sno001"].fails = CAUSE
        plays = [play("upgrade", tasks=AFTERWARDS)]
        outcome = Ansible(tmp_path, fleet.hosts()).run(plays, **fleet.variables(), upgrade_test_tasks="tests.yml")
    assert [cluster.release for cluster in fleet.clusters.values()] == [OLD, NEW], outcome.output
    assert (outcome.code, CAUSE in outcome.output, outcome.output.count("tested finalized")) == (2, True, 1)
    assert ("went on with sno001" in outcome.output, "went on with sno002" in outcome.output) == (False, True)
    assert not (tmp_path / "maintenance-reports").exists()


def test_no_task_of_the_users_follows_on_a_host_that_was_never_started(roll):
    roll.site.add(m.pod("bare", "node-b"))
    outcome = roll.ansible().run([play("preview"), play("maintain", tasks=AFTERWARDS)])
    assert (outcome.code, "BLOCKERS" in outcome.output, "went on with" in outcome.output) == (2, True, False)


def test_a_plays_environment_names_each_hosts_own_cluster(roll):
    hosts = {"node-a": {"config": roll.site.kubeconfig}, "node-b": {"config": roll.site.plane.kubeconfig_for("nobody")}}
    ansible = Ansible(roll.folder / "first", hosts)
    ansible.run([play("maintain", environment={"K8S_AUTH_KUBECONFIG": "{{ config }}"})])
    assert roll.outcomes() == ["done", "failed"] and "403" in roll.rows()["node-b"]["message"]


def test_the_role_follows_the_plays_serial_and_restore_finds_nothing_afterwards(roll):
    plays = [play("maintain", serial=2), play("restore")]
    roll.ansible().run(plays, maintain_action="reboot", maintain_id="CHG-1").succeeded()
    assert (roll.resets(), roll.site.kubelet.most_down_together(), roll.outcomes()) == ([1] * 3, 1, ["done"] * 3)


@pytest.mark.parametrize("way", ["include_role", "import_role", "import_playbook"])
def test_a_host_that_the_users_condition_leaves_out_is_left_alone(roll, way):
    task = {"when": "inventory_hostname != 'node-a'"}
    if way == "import_playbook":
        plays = [task | {"ansible.builtin.import_playbook": "edgeops.maintenance.maintain"}]
    else:
        plays = [
            {"hosts": "all", "gather_facts": False, "tasks": [task | {way: {"name": "edgeops.maintenance.maintain"}}]}
        ]
    roll.ansible().run(plays, maintain_action="reboot").succeeded()
    assert (roll.resets(), list(roll.rows())) == ([0, 1, 1], ["node-b", "witness"])


def test_canaries_are_refused_in_a_play_that_parts_its_hosts_itself(tmp_path):
    outcome = Ansible(tmp_path, {"a": {}, "b": {}}).run([play("maintain", serial=1)], maintain_canaries="a")
    assert outcome.code == 2 and "maintain_canaries cannot work in a play that has serial" in outcome.output


def test_omit_a_conditional_include_and_a_variable_of_the_users_role_work_and_a_failed_include_is_told(tmp_path):
    (tmp_path / "suse.yml").write_text("- absent.collection.zypper: {}\n")
    (tmp_path / "roles/own/tasks").mkdir(parents=True)
    (tmp_path / "roles/own/tasks/main.yml").write_text("- ansible.builtin.debug: {msg: '{{ maintain_idx }}'}\n")
    tasks = [
        {"ansible.builtin.include_tasks": "suse.yml", "when": False},
        {"ansible.builtin.include_tasks": "{{ 'absent.yml' }}"},
    ]
    (tmp_path / "work.yml").write_text(json.dumps(tasks))
    host = {"maintain_context": "{{ unset | default(omit) }}", "maintain_idx": 1, "maintain_tasks": "work.yml"}
    outcome = Ansible(tmp_path, {"a": host | OFFLINE, "b": OFFLINE}).run("edgeops.maintenance.maintain", "--forks=1")
    assert "a failed:\n  A file or role that the tasks include cannot be loaded." in outcome.output
    assert (outcome.code, "Nothing was changed" in outcome.output) == (2, False)
