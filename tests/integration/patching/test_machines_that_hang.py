"""The nightly command on machines that hang: before it, or in its reboot. Real playbooks, and a real apt."""

import json
import os
import signal

import pytest

from lab import manifests
from lab.pki import Authority
from lab.playbooks import Ansible
from lab.processes import until
from lab.redfish import RedfishBmc
from lab.redfish_logs import Log
from lab.stuck_machine import ClusterLink, Connection

NIGHTLY = {"maintain_packages": "security", "maintain_action": "reboot_if_needed", "maintain_restart": "graceful"}
GRACEFUL, FORCED = "GracefulRestart", "ForceRestart"
long = pytest.mark.long


class Machine:
    """Its restarts hang, unless their kind is in `boots_at`. With `join`, it is the Node node-a."""

    def __init__(self, host, folder):
        self.host, self.folder = host, folder / "ansible"
        self.site = self.link = None
        self.boots_at = {GRACEFUL, FORCED}
        self.connection = Connection(host.folder, host.variables)
        self.bmc = RedfishBmc(Authority(folder / "pki"), self._restart)
        self.variables = self.connection.variables | NIGHTLY | {"maintain_bmc": self.bmc.options}
        self.others = {}

    def join(self, site, alone=False):
        self.site = site
        site.add_node("node-a", "management" if alone else "worker")
        self.variables["maintain_kubeconfig"] = site.kubeconfig
        if alone:
            self.link = ClusterLink(site.plane)
            self.variables["maintain_kubeconfig"] = self.link.kubeconfig
        else:
            site.add_node("node-b")

    def offer_update(self, reboot=True):
        self.host.repository.add("lib", "2", security=True, reboot=reboot)

    def hang(self):
        self.connection.cut()
        if self.site:
            self.site.kubelet.halt("node-a")
        if self.link:
            self.link.cut()

    def boot(self):
        self.host.run("reboot")
        self.connection.mend()
        if self.site:
            self.site.kubelet.boot("node-a")
        if self.link:
            self.link.mend()

    def start(self, *flags, playbook="maintain", **more):
        ansible = Ansible(self.folder, {"node-a": self.variables} | self.others)
        given = {f"maintain_{name}": value for name, value in ({"timeout": 40, "hosts": "node-a"} | more).items()}
        return ansible.start(f"edgeops.maintenance.{playbook}", *flags, **given)

    def night(self, *flags, **more):
        with self.start(*flags, **more) as run:
            try:
                self.said = run.communicate(timeout=400)[0]
            finally:
                run.kill()
        print(self.said)
        return run.returncode

    def night_killed_after(self, resets, **more):
        with self.start(**more) as run:
            try:
                until(lambda: len(self.bmc.resets) >= resets or run.poll() is not None, "the restart", timeout=300)
            finally:
                os.killpg(run.pid, signal.SIGKILL)

    @property
    def report(self):
        newest = max(self.folder.glob("maintenance-reports/*/report.json"), key=lambda file: file.stat().st_mtime)
        return json.loads(newest.read_text())

    @property
    def lib(self):
        return self.host.run("cat /opt/lab/lib")

    def _restart(self):
        (self.boot if self.bmc.resets[-1] in self.boots_at else self.hang)()


@pytest.fixture
def machine(debian, tmp_path):
    yield (machine := Machine(debian, tmp_path))
    machine.bmc.stop()
    if machine.link:
        machine.link.stop()


@pytest.fixture
def placed(request, machine, where):
    if where != "plain":
        machine.join(request.getfixturevalue("site"), alone=where == "alone")
    return machine


EVERYWHERE = pytest.mark.parametrize("where", ["node", "plain", "alone"])


@pytest.mark.parametrize(
    "where", [pytest.param("node", marks=pytest.mark.slow), *(pytest.param(w, marks=long) for w in ("plain", "alone"))]
)
def test_recover_resets_a_machine_that_hangs_and_the_work_goes_on(placed, where):
    placed.offer_update()
    if where == "node":
        placed.site.add(manifests.workload("Deployment", "shop"), on="node-a")
    placed.hang()
    assert placed.night(recover=True) == 0
    assert (placed.bmc.resets, placed.lib, placed.report["hosts"][0]["outcome"]) == ([FORCED, GRACEFUL], "2", "done")
    if where == "node":
        assert not placed.site.pods(on="node-a") and not placed.site.node("node-a")["spec"].get("unschedulable")


@long
@EVERYWHERE
def test_without_recover_and_in_check_mode_it_is_left_alone(placed, where):
    placed.hang()
    assert placed.night(timeout=5) != 0
    assert placed.night("--check", recover=True, timeout=5) == 0 or where == "alone"
    assert placed.bmc.resets == []


@long
@pytest.mark.parametrize("where", ["node", "plain"])
def test_one_that_needs_nothing_else_is_only_reset(placed, where):
    placed.hang()
    assert placed.night(recover=True) == 0
    assert (placed.bmc.resets, placed.report["hosts"][0]["outcome"]) == ([FORCED], "done")
    assert (placed.night(recover=True), placed.report["hosts"][0]["outcome"]) == (0, "current")
    assert placed.bmc.resets == [FORCED]


@long
@pytest.mark.parametrize("where", ["node"])
def test_a_run_killed_after_the_reset_of_recover_leaves_the_change_its_own_reboot(placed):
    placed.offer_update()
    placed.hang()
    placed.night_killed_after(1, recover=True)
    assert (placed.night(timeout=60), placed.bmc.resets, placed.lib) == (0, [FORCED, GRACEFUL], "2")


@long
def test_recover_spares_a_host_that_only_refuses_the_login(machine):
    machine.connection.cut("root@edge: Permission denied (publickey).")
    for action in ("reboot_if_needed", "reboot"):
        assert machine.night(recover=True, action=action, packages="none", timeout=5) != 0
    assert machine.bmc.resets == []


@long
def test_recover_resets_none_of_several_nodes_whose_cluster_does_not_answer(machine, site):
    machine.join(site, alone=True)
    machine.others = {"node-b": machine.variables}
    machine.hang()
    assert (machine.night(recover=True, hosts="all", timeout=5) != 0, machine.bmc.resets) == (True, [])


@long
@EVERYWHERE
def test_a_restart_that_hangs_is_rescued(placed):
    placed.offer_update()
    placed.boots_at = {FORCED}
    assert (placed.night(boot_timeout=6), placed.bmc.resets) == (0, [GRACEFUL, FORCED])
    assert "no sign of life" in placed.said


@long
@pytest.mark.parametrize("where", ["node", "plain"])
def test_it_is_rescued_through_a_bastion(placed, bastion):
    placed.offer_update()
    placed.boots_at, placed.others = {FORCED}, {"bastion": bastion.variables}
    assert (placed.night(boot_timeout=6, bastion="bastion"), placed.bmc.resets) == (0, [GRACEFUL, FORCED])


@long
@EVERYWHERE
def test_the_next_night_rescues_what_a_killed_run_has_left_and_no_night_does_so_again(placed):
    placed.offer_update()
    placed.boots_at, log = set(), Log(placed.bmc)
    log.add("An old fault")
    placed.night_killed_after(1)
    log.add("No bootable device", "Critical")
    assert (placed.night(boot_timeout=6, timeout=30) != 0, placed.bmc.resets) == (True, [GRACEFUL, FORCED])
    [message] = [host["message"] for host in placed.report["hosts"]]
    assert "No bootable device" in message and "An old fault" not in message and "power on" in message
    assert (placed.night(boot_timeout=6, timeout=12) != 0, placed.bmc.resets) == (True, [GRACEFUL, FORCED])
    placed.boots_at = {FORCED}
    assert (placed.night(recover=True), placed.bmc.resets) == (0, [GRACEFUL, FORCED, FORCED])


@long
@pytest.mark.parametrize(
    ("shutdown", "resets"),
    [("takes the network down", [FORCED]), ("stopping", [FORCED]), ("running", [])],
)
def test_an_in_band_reboot_that_does_not_end(machine, shutdown, resets):
    host = machine.host
    machine.offer_update()
    del machine.variables["maintain_restart"]
    (host.root / "local/bin/reboot").rename(host.root / "local/bin/boot")
    host.write("/local/bin/reboot", "#!/bin/sh\ntouch /var/lab/told\n")
    host.write("/local/bin/systemctl", f"#!/bin/sh\necho SystemState={shutdown.split()[0]}\n")
    machine.bmc.on_reset = lambda: (host.run("boot"), machine.connection.mend())
    if shutdown == "takes the network down":
        machine.connection.down_file.symlink_to(host.root / "var/lab/told")
    assert (machine.night(boot_timeout=6, timeout=20) == 0, machine.bmc.resets) == (bool(resets), resets)


@long
def test_a_node_whose_host_has_booted_is_not_reset(machine, site):
    machine.join(site)
    machine.offer_update()
    machine.bmc.on_reset = lambda: (site.kubelet.halt("node-a"), machine.host.run("reboot"))
    assert (machine.night(boot_timeout=4, timeout=15) != 0, machine.bmc.resets) == (True, [GRACEFUL])
    assert "Check its kubelet" in machine.said and "maintain_recover" not in machine.said


@long
def test_a_rescue_that_cannot_be_recorded_is_not_sent(machine):
    machine.offer_update()
    machine.boots_at = {FORCED}
    (machine.folder / "maintenance-reports").mkdir(parents=True)
    (machine.folder / "maintenance-reports/.restarts").touch()
    assert (machine.night(boot_timeout=4, timeout=15) != 0, machine.bmc.resets) == (True, [GRACEFUL])
    assert "could not be recorded first" in machine.said
