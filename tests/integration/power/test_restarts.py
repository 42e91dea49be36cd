"""Which restart `maintain` gives a machine, judged by its host and its BMC."""

import json

import pytest

from lab import host_pods as pods
from lab.drained_node import Node
from lab.ipmi import IpmiBmc
from lab.playbooks import Ansible
from lab.processes import free_port, until
from support import codes, fail

AS_MAINTAIN = {"prefer_shutdown": True, "lockdown": None}


@pytest.fixture
def bmc(make_bmc, host):
    return make_bmc(host.reset)


@pytest.fixture
def node(site, make_bmc):
    site.kubelet.boot_seconds = 0.2
    return Node(site, make_bmc)


def maintain(folder, host, bmc, **variables):
    inventory = {"host": {**host.variables, "maintain_bmc": bmc.options, "maintain_action": "reboot"}}
    return Ansible(folder, inventory).run("edgeops.maintenance.maintain", **variables)


@pytest.mark.parametrize(
    ("given", "on_the_host", "at_the_bmc"),
    [
        ({}, ["reboot"], []),
        ({"maintain_lockdown": False}, [], ["GracefulRestart"]),
        pytest.param({"maintain_recover": True}, ["reboot"], [], marks=pytest.mark.slow),
        pytest.param({"maintain_restart": "force"}, ["stop kubelet"], ["ForceRestart"], marks=pytest.mark.slow),
    ],
    ids=["nothing", "no lockdown", "recover", "force"],
)
def test_a_running_system_is_shut_down_unless_a_reset_is_asked_for(host, bmc, tmp_path, given, on_the_host, at_the_bmc):
    before = host.boot_id
    maintain(tmp_path, host, bmc, **given).succeeded()
    assert (host.record, bmc.resets, host.boot_id != before) == (on_the_host, at_the_bmc, True)


def test_a_bmc_that_does_not_answer_does_not_stop_an_in_band_reboot(host, bmc, tmp_path):
    bmc.options["address"] = f"https://127.0.0.1:{free_port()}"
    outcome = maintain(tmp_path, host, bmc).succeeded()
    assert host.record == ["reboot"] and "could not reset it if it hung" in outcome.output


@pytest.mark.slow
def test_a_host_that_does_not_answer_is_reset_only_with_recover(host, bmc, tmp_path):
    host.run("ip link set uplink down")
    # The proof is its uptime, which a namespace otherwise shares with this machine.
    young = "echo 0.50 0.50 > /run/uptime; mount --bind /run/uptime /proc/uptime"
    bmc.on_reset = lambda: (host.reset(), host.run(young))
    assert maintain(tmp_path, host, bmc).code
    assert bmc.resets == []
    maintain(tmp_path, host, bmc, maintain_recover=True, maintain_timeout=90).succeeded()
    assert (host.record, bmc.resets) == ([], ["ForceRestart"])


@pytest.mark.parametrize("boot_is_full", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_hard_reset_never_discards_a_staged_deployment(host, bmc, tmp_path, boot_is_full):
    stage = [{"ansible.builtin.raw": "mkdir /run/ostree && touch /run/ostree/staged-deployment"}]
    (tmp_path / "upgrade.yml").write_text(json.dumps(stage))
    if boot_is_full:
        (host.folder / "boot-is-full").touch()
    outcome = maintain(tmp_path, host, bmc, maintain_restart="force", maintain_tasks=tmp_path / "upgrade.yml")
    if boot_is_full:
        assert outcome.code and "could not be finalized" in outcome.output and bmc.resets == []
    else:
        assert (outcome.code, bmc.resets, (host.folder / "finalized").exists()) == (0, ["ForceRestart"], True)


def test_an_in_band_reboot_is_a_full_one(host, bmc, tmp_path):
    host.run("mkdir /run/nextroot")
    maintain(tmp_path, host, bmc, maintain_timeout=30).succeeded()
    assert host.record == ["reboot"]


@pytest.mark.slow
def test_a_dead_volume_does_not_hold_up_an_in_band_reboot(host, bmc, tmp_path):
    (host.folder / "bin/sync").write_text("#!/bin/sh\ntrap '' TERM\n[ $# != 0 ] || sleep 300\n")
    (host.folder / "bin/sync").chmod(0o755)
    maintain(tmp_path, host, bmc, maintain_timeout=90).succeeded()
    assert host.record == ["reboot"]


def test_on_a_host_that_nothing_has_drained_the_storage_outlives_its_users(host, bmc, tmp_path):
    pods.start_database_on_served_storage(host)
    maintain(tmp_path, host, bmc).succeeded()
    assert host.record == ["stop kubelet", *pods.CLEAN_END, "reboot"]


def test_a_node_is_drained_and_rebooted_in_band_once(site, host, make_bmc, tmp_path):
    site.add_node("node-a")
    site.add_node("node-b")
    bmc = make_bmc(lambda: site.kubelet.reboot("node-a"))
    variables = {"maintain_bmc": bmc.options, "maintain_kubeconfig": site.kubeconfig, "maintain_action": "reboot"}
    ansible = Ansible(tmp_path, {"node-a": host.variables | variables})
    with ansible.start("edgeops.maintenance.maintain", maintain_id="change-1") as run:
        try:
            until(lambda: host.record or run.poll() is not None, "the reboot", timeout=300)
            assert site.node("node-a")["spec"].get("unschedulable")
            site.kubelet.reboot("node-a")
            output = run.communicate(timeout=300)[0]
        finally:
            run.kill()
    assert (run.returncode, host.record, bmc.resets) == (0, ["reboot"], []), output
    report = json.loads((tmp_path / "maintenance-reports/change-1/report.json").read_text())
    assert [row["outcome"] for row in report["hosts"]] == ["done"]


@pytest.mark.parametrize("given", [{}, pytest.param({"maintain_lockdown": False}, marks=pytest.mark.slow)])
def test_a_node_that_hangs_gets_a_hard_reset_with_recover(site, host, make_bmc, tmp_path, given):
    site.add_node("node-a")
    site.add_node("node-b")
    bmc = make_bmc(lambda: (host.reset(), site.kubelet.reboot("node-a")))
    host.run("ip link set uplink down")
    site.kubelet.halt("node-a")
    variables = {"maintain_bmc": bmc.options, "maintain_kubeconfig": site.kubeconfig, "maintain_action": "reboot"}
    ansible = Ansible(tmp_path, {"node-a": host.variables | variables | given})
    ansible.run("edgeops.maintenance.maintain", maintain_recover=True, maintain_timeout=120).succeeded()
    assert (host.record, bmc.resets) == ([], ["ForceRestart"])
    assert not site.node("node-a")["spec"].get("unschedulable")


def test_a_shutdown_that_hangs_while_the_node_still_reads_ready_is_recovered_too(node):
    assert not node.step("begin", **AS_MAINTAIN)["ticket"]["host_may_be_silent"]
    assert node.reboot(**AS_MAINTAIN, recover=True, host_silent=True)["confirmed"]
    assert node.bmc.resets == ["ForceRestart"]


def test_a_machine_that_is_off_is_powered_on(node):
    node.bmc.system["PowerState"] = "Off"
    assert node.reboot(**AS_MAINTAIN)["confirmed"]
    assert node.bmc.resets == ["On"]


def test_the_power_cycle_that_some_firmware_needs_is_clean_too(node):
    assert node.reboot(**AS_MAINTAIN, disable_power_off=False)["confirmed"]
    assert node.bmc.resets == ["GracefulShutdown", "On"]


def test_a_bmc_without_a_graceful_restart_is_refused_with_the_ways_out(node, tmp_path, request):
    bmc = IpmiBmc(tmp_path / "ipmi")
    request.addfinalizer(bmc.stop)
    result = node.step("check", fail, prefer_shutdown=True, bmc=bmc.options)
    assert codes(result["blockers"]) == ["no_restart_type"]
    assert "To reboot it in-band" in result["msg"] and "set maintain_restart to force" in result["msg"]
    assert node.step("check", **AS_MAINTAIN, bmc=bmc.options)["ticket"]["in_band"]
    assert bmc.record == []
