"""The reboot action and the maintain role on a host that has no cluster."""

import json
import shlex

import pytest

from lab.ipmi import IpmiBmc
from lab.playbooks import Ansible
from support import fail, succeed


@pytest.fixture
def bmc(make_bmc, host):
    return make_bmc(host.reset)


def maintain(folder, host, bmc, **variables):
    inventory = {"host": {**host.variables, "maintain_bmc": bmc.options, "maintain_action": "reboot"}}
    return Ansible(folder, inventory).run("edgeops.maintenance.maintain", maintain_id="change-1", **variables)


def test_the_disks_are_flushed_and_the_host_is_silent_before_even_a_graceful_reset(host, bmc, play):
    """Case 12."""
    at_reset, before = [], host.boot_id
    flushed = host.folder / "drop_caches"
    bmc.on_reset = lambda: (at_reset.extend([host.record, flushed.read_text(), host.answers()]), host.reset())
    result = play(host.variables, "reboot", "-vvvv", bmc=bmc.options, restart="graceful")
    assert at_reset == [["stop kubelet"], "3\n", False]
    assert (bmc.resets, result["confirmed"], result["cautions"]) == (["GracefulRestart"], True, [])
    assert before != result["boot_id"] == host.boot_id
    assert bmc.options["password"] not in json.dumps(result)


def test_a_bmc_that_cannot_restart_fails_before_the_host_is_touched(host, bmc, play):
    """Case 2."""
    bmc.offer("On", "ForceOff", "PowerCycle")
    assert "cannot restart" in play(host.variables, "reboot", bmc=bmc.options)["msg"]
    assert (host.record, bmc.resets) == ([], [])


def test_a_reset_that_ipmi_accepts_and_ignores_is_caught(host, play, tmp_path):
    bmc = IpmiBmc(tmp_path / "ipmi")
    result = play(host.variables, "reboot", bmc=bmc.options, lockdown=False, timeout=10)
    bmc.stop()
    assert (result["failed"], result["confirmed"], bmc.record) == (True, False, ["reset"])
    assert f"it is still {host.boot_id}" in result["msg"]


def test_a_bmc_that_went_down_with_the_link_is_explained(bmc):
    options = {"bmc": bmc.options, "timeout": 2}
    ticket = succeed("reboot_step", step="begin", bmc=bmc.options)["ticket"]
    bmc.cut_off = lambda: True
    message = fail("reboot_step", step="finish", ticket=ticket, lockdown_left=300, **options)["msg"]
    assert "NC-SI" in message and "keep_links" in message and "comes back by itself" in message


def test_a_host_that_nothing_has_drained_has_its_containers_stopped(bmc):
    assert succeed("reboot_step", step="begin", bmc=bmc.options)["ticket"]["stop_containers"]


def test_an_undo_timer_that_no_reset_could_beat_is_refused_before_the_lockdown(host, bmc, play):
    assert "undo_after is 5" in play(host.variables, "reboot", bmc=bmc.options, undo_after=5)["msg"]
    assert (host.record, bmc.resets) == ([], [])


def test_in_band_is_a_plain_reboot_and_a_refusal_is_reported(host, play):
    """Case 9."""
    (host.folder / "stuck").touch()
    assert "Operation inhibited" in play(host.variables, "reboot")["msg"]
    (host.folder / "stuck").unlink()
    assert play(host.variables, "reboot")["boot_id"] == host.boot_id
    assert host.record == ["reboot", "reboot"]


def test_the_controller_is_refused(host, bmc, tmp_path):
    """The playbook itself runs on the namespace's host, so that a broken guard could harm only that."""
    tasks = [
        {f"edgeops.maintenance.{name}": {}, "ignore_errors": True, "vars": {"ansible_connection": "local"}}
        for name in ("reboot", "lockdown")
    ]
    ansible = Ansible(tmp_path, {"host": {"ansible_python_interpreter": host.variables["ansible_python_interpreter"]}})
    command = ansible.command([{"hosts": "all", "gather_facts": False, "tasks": tasks}])
    settings = [f"{name}={ansible.env[name]}" for name in ("HOME", "ANSIBLE_COLLECTIONS_PATH")]
    output = host.run(shlex.join(["env", *settings, *command]) + " < /dev/null")
    assert "It is the controller itself" in output and "Refused to lock down the controller itself" in output
    assert host.record == []


def test_a_host_that_is_its_own_bastion_is_refused(host, tmp_path):
    inventory = {"host": {**host.variables, "maintain_action": "reboot", "maintain_bastion": "host"}}
    outcome = Ansible(tmp_path, inventory).run("edgeops.maintenance.maintain")
    assert outcome.code and "give this host another bastion" in outcome.output
    assert host.record == []


def test_check_mode_plans_the_lockdown_and_the_reset(host, bmc, play):
    result = play(host.variables, "reboot", "--check", bmc=bmc.options, links=["uplink"])
    assert [action["what"] for action in result["actions"]] == [
        "arm the undo timer",
        "stop kubelet",
        "flush the caches",
        "take down uplink",
        "send ForceRestart",
    ]
    assert (host.record, bmc.resets, result["changed"]) == ([], [], True)


@pytest.mark.slow
def test_maintain_switches_the_network_between_lockdown_and_reset_once_for_each_change(host, bmc, tmp_path):
    probe = f"{host.folder}/ssh true || echo switched while silent >> {host.folder}/record"
    (tmp_path / "switch.yml").write_text(json.dumps([{"ansible.builtin.raw": probe, "delegate_to": "localhost"}]))
    at_reset = []
    bmc.on_reset = lambda: (at_reset.extend(host.record), host.reset())
    switching = {"maintain_switch_tasks": tmp_path / "switch.yml"}
    refused = maintain(tmp_path, host, bmc, **switching)
    assert refused.code and "maintain_allow_disabling_power_off" in refused.output
    assert host.record == []
    maintain(tmp_path, host, bmc, **switching, maintain_allow_disabling_power_off="true").succeeded()
    assert (at_reset, bmc.resets) == (["stop kubelet", "switched while silent"], ["ForceRestart"])
    # On another controller, which has no journal of the first run.
    maintain(tmp_path / "elsewhere", host, bmc, **switching, maintain_allow_disabling_power_off="true").succeeded()
    assert (host.record, bmc.resets) == (at_reset, ["ForceRestart"])
