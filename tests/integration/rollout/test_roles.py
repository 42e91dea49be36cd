"""The roles in plays of the user's own."""

import json

import pytest

from lab import manifests as m
from lab.light_fleet import LightFleet
from lab.playbooks import Ansible
from lab.single_node import NEW, OLD
from lab.upgrade_driver import CAUSE

pytestmark = pytest.mark.ecosystem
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
