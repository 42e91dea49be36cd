"""The one forced reset of a node that is not back from its restart, judged by its BMC's record."""

import itertools
import json
import subprocess
import sys
import threading

import pytest

from engine import run_engine
from lab.crds import short_crd
from lab.drained_node import STATE, Node
from lab.ipmi import PASSWORD, USER, IpmiSim
from lab.redfish import ROOT, refuse
from lab.redfish_logs import Log
from lab.redfish_updates import UpdateService
from lab.stuck_machine import ClusterLink
from support import debian_program, succeed

GRACEFUL, FORCED = "GracefulRestart", "ForceRestart"
UUID = "4c4c4544-0042-3510-8052-b4c04f4e3332"
INFRASTRUCTURES = "/apis/config.openshift.io/v1/infrastructures"
long = pytest.mark.long


class Machine:
    """node-a. Its restarts hang, unless their kind is in `boots_at`."""

    def __init__(self, site, make_bmc, role="worker"):
        self.site, self.boots_at, self.then = site, {FORCED}, lambda: None
        site.add_node("node-a", role)
        site.add_node("node-b", role)
        self.set_uuid("node-a")
        self.bmc = make_bmc(self._restart)
        self.variables = {
            "maintain_kubeconfig": site.kubeconfig,
            "maintain_bmc": self.bmc.options,
            "maintain_id": "CHG-1",
            "maintain_action": "reboot",
            "maintain_restart": "graceful",
            "maintain_boot_timeout": 2,
            "maintain_timeout": 60,
        }

    def maintain(self, preset="maintain", **more):
        """Why it failed, if it did."""
        given = self.variables | {f"maintain_{name}": value for name, value in more.items()}
        return run_engine(preset, {"node-a": given}).get("node-a", "")

    def set_uuid(self, name, uuid=UUID):
        self.site.api.patch(f"/api/v1/nodes/{name}/status", {"status": {"nodeInfo": {"systemUUID": uuid}}})

    def return_as(self, name):
        self.site.add_node(name)
        self.set_uuid(name)

    @property
    def record(self):
        return json.loads(self.site.node("node-a")["metadata"].get("annotations", {}).get(STATE, "{}"))

    def _restart(self):
        (self.site.kubelet.boot if self.bmc.resets[-1] in self.boots_at else self.site.kubelet.halt)("node-a")
        self.then()


@pytest.fixture
def machine(site, make_bmc):
    return Machine(site, make_bmc)


def test_a_shutdown_that_hangs_gets_one_forced_reset_which_is_recorded_first(machine):
    recorded = []
    machine.then = lambda: recorded.append(bool(machine.record.get("rescued")))
    assert machine.maintain(timeout=5) == ""
    assert (machine.bmc.resets, recorded, machine.record) == ([GRACEFUL, FORCED], [False, True], {})


@long
def test_the_rescue_comes_also_after_maintain_timeout(machine):
    assert machine.maintain(timeout=4, boot_timeout=7) == ""
    assert machine.bmc.resets == [GRACEFUL, FORCED]


@long
def test_the_rescue_never_cuts_the_power(machine):
    assert machine.maintain(disable_power_off=False) == ""
    assert machine.bmc.resets == ["GracefulShutdown", "On", FORCED]


@long
def test_a_bmc_without_a_forced_restart_gets_nothing_in_its_place(machine):
    machine.bmc.offer("On", "ForceOff", "PowerCycle", GRACEFUL)
    assert "offers no ForceRestart" in machine.maintain(timeout=5)
    assert machine.bmc.resets == [GRACEFUL]


@long
def test_a_machine_that_went_off_is_powered_on(machine):
    machine.boots_at = {"On"}
    machine.then = lambda: machine.bmc.resets == [GRACEFUL] and machine.bmc.system.update(PowerState="Off")
    assert machine.maintain() == ""
    assert machine.bmc.resets == [GRACEFUL, "On"]


@long
def test_a_machine_that_stays_down_is_described_and_never_rescued_again(machine):
    log, machine.boots_at = Log(machine.bmc), set()
    log.add("An old fault")
    machine.bmc.system["BootProgress"] = {"LastState": "MemoryInitializationStarted"}
    machine.then = lambda: log.add("Uncorrectable ECC in DIMM A1", "Critical")
    for _ in range(2):
        said = machine.maintain(timeout=4)
        assert "has had the one forced reset" in said and "run again with maintain_recover" in said
        assert "power on" in said and "MemoryInitializationStarted" in said
        assert "Sel 2 (Critical): Uncorrectable ECC in DIMM A1" in said and "An old fault" not in said
        assert machine.bmc.resets == [GRACEFUL, FORCED]
    for _ in range(2):
        said = machine.maintain(timeout=4, recover=True)
        assert "bmc_power" in said and "run again with maintain_recover" not in said
        assert machine.bmc.resets == [GRACEFUL, FORCED, FORCED]


@long
@pytest.mark.parametrize("news", ["reopen", "allow_reboot"])
def test_a_second_reboot_of_the_change_gets_no_second_rescue(machine, news):
    machine.boots_at = set()
    machine.maintain(timeout=4)
    machine.site.kubelet.boot("node-a")
    succeed("node_progress", kubeconfig=machine.site.kubeconfig, name="node-a", **{news: True})
    assert "has had the one forced reset" in machine.maintain(timeout=4)
    assert machine.bmc.resets == [GRACEFUL, FORCED, GRACEFUL]


@long
def test_a_rescue_that_the_bmc_refuses_is_not_used_up(machine):
    machine.then = lambda: machine.bmc.resets == [GRACEFUL] and machine.bmc.misbehave("POST", refuse(503))
    assert machine.maintain() == ""
    assert (machine.bmc.resets, len(machine.bmc.boots)) == ([GRACEFUL, FORCED, FORCED], 2)


@long
def test_a_node_that_has_booted_is_not_reset(machine):
    booted = {"status": {"nodeInfo": {"bootID": "another"}}}
    machine.then = lambda: machine.site.api.patch("/api/v1/nodes/node-a/status", booted)
    assert "Check its kubelet" in machine.maintain(timeout=5)
    assert machine.bmc.resets == [GRACEFUL]


@long
def test_a_node_that_runs_on_is_not_reset(machine):
    machine.bmc.ignores_resets = True
    assert "its boot id has stayed the same" in machine.maintain(timeout=5)
    assert machine.bmc.resets == [GRACEFUL]


@long
def test_a_boot_that_advances_is_not_reset_until_it_stands_still(machine):
    ticks, advances = itertools.count(), threading.Event()

    def advance(request, path):
        if advances.is_set():
            machine.bmc.system["BootProgress"] = {"LastState": "OEM", "LastStateTime": f"time {next(ticks)}"}

    advances.set()
    machine.bmc.parts.append(advance)
    assert "may still be advancing" in machine.maintain(timeout=5)
    assert machine.bmc.resets == [GRACEFUL]
    advances.clear()
    assert (machine.maintain(), machine.bmc.resets) == ("", [GRACEFUL, FORCED])


@long
def test_no_reset_while_the_bmc_writes_firmware(machine):
    service = UpdateService(machine.bmc)

    def flash():
        if not service.flashes:
            service.begin("BIOS", "2.0")
            service.held = True

    hang = machine.bmc.on_reset
    machine.bmc.on_reset = lambda: (hang(), flash())
    assert "is writing firmware" in machine.maintain(timeout=5)
    assert machine.bmc.resets == [GRACEFUL]
    service.held = False
    assert (machine.maintain(), machine.bmc.resets) == ("", [GRACEFUL, FORCED])


@long
def test_no_reset_while_the_boot_may_apply_our_own_firmware(machine, images):
    UpdateService(machine.bmc)
    for _ in range(2):
        assert "may be writing the firmware" in machine.maintain(timeout=8, firmware=[images.entry("BIOS")])
        assert machine.bmc.resets == [GRACEFUL]


@long
@pytest.mark.parametrize("bmc_too", [False, True])
def test_a_link_that_is_down_is_no_evidence(machine, request, bmc_too):
    link, is_down = ClusterLink(machine.site.plane), threading.Event()
    request.addfinalizer(link.stop)

    def mend():
        machine.site.kubelet.boot("node-a")
        is_down.clear()
        link.mend()

    machine.bmc.cut_off = lambda: bmc_too and is_down.is_set()
    machine.then = lambda: (is_down.set(), link.cut(), threading.Timer(8, mend).start())
    assert (machine.maintain(kubeconfig=link.kubeconfig), machine.bmc.resets) == ("", [GRACEFUL])


@long
def test_with_fencing_the_rescue_must_be_asked_for(site, make_bmc, request):
    site.plane.install_crds([short_crd("config.openshift.io/v1", "Infrastructure", namespaced=False)])
    cluster = {"metadata": {"name": "cluster"}, "status": {"controlPlaneTopology": "DualReplica"}}
    site.api.call("POST", INFRASTRUCTURES, {"apiVersion": "config.openshift.io/v1", "kind": "Infrastructure"} | cluster)
    request.addfinalizer(lambda: site.api.delete(f"{INFRASTRUCTURES}/cluster"))
    machine = Machine(site, make_bmc, "management")
    assert "set maintain_restart to force" in machine.maintain(timeout=5)
    assert "Set maintain_restart to force" in machine.maintain(timeout=5, recover=True)
    assert machine.bmc.resets == [GRACEFUL]
    assert (machine.maintain(restart="force"), machine.bmc.resets) == ("", [GRACEFUL, FORCED])


def test_recover_forces_a_node_that_hangs_whatever_restart_is_named(machine):
    machine.site.kubelet.halt("node-a")
    assert (machine.maintain(recover=True, timeout=10), machine.bmc.resets) == ("", [FORCED])


@long
def test_recover_forces_a_node_that_has_ignored_its_graceful_one(site, make_bmc):
    node = Node(site, make_bmc)
    ignored = {"boot_id": node.boot_id, "count": 1, "recovered": True, "forced": False}
    node.record(phase="drained", reboot=ignored)
    site.kubelet.halt("node-a")
    assert node.reboot(prefer_shutdown=True, restart="force", recover=True, timeout=10)["confirmed"]
    assert node.bmc.resets == [FORCED]


@long
def test_recover_resets_a_node_that_hangs_after_it_has_finished_the_change(machine):
    machine.boots_at = {GRACEFUL, FORCED}
    machine.maintain()
    machine.site.kubelet.halt("node-a")
    assert (machine.maintain(recover=True), machine.bmc.resets) == ("", [GRACEFUL, FORCED])


@long
def test_recover_resets_a_node_that_hangs_after_its_uncordon(machine):
    record = {"format": 1, "id": "CHG-1", "phase": "leaving", "done": ["action", "work"], "failure": "a check"}
    machine.site.api.patch("/api/v1/nodes/node-a", {"metadata": {"annotations": {STATE: json.dumps(record)}}})
    machine.site.kubelet.halt("node-a")
    assert (machine.maintain(recover=True, timeout=20), machine.bmc.resets, machine.record) == ("", [FORCED], {})


def test_a_machine_that_returns_under_another_name_is_recognised_and_not_reset(machine):
    machine.then = lambda: machine.return_as("k3os-4711")
    for preset, recover in (("maintain", False), ("maintain", True), ("restore", False)):
        said = machine.maintain(preset, recover=recover, timeout=5)
        assert "Node k3os-4711 has the same systemUUID" in said and "the name node-a again" in said
        assert "maintain_recover" not in said and machine.bmc.resets == [GRACEFUL]


@long
@pytest.mark.parametrize("is_deleted", [False, True])
def test_it_is_recognised_long_before_a_rescue_is_due(machine, is_deleted):
    def come_back():
        if is_deleted:
            machine.site.api.delete("/api/v1/nodes/node-a")
        machine.return_as("localhost")

    machine.then = come_back
    said = machine.maintain(boot_timeout=900, timeout=4)
    assert "Node localhost has the same systemUUID" in said and "maintain_recover" not in said


@long
def test_a_node_that_was_renamed_before_the_run_is_not_reset(machine):
    machine.site.kubelet.halt("node-a")
    machine.return_as("localhost")
    for recover in (False, True):
        assert "has the same systemUUID" in machine.maintain(recover=recover, timeout=5)
    assert (machine.bmc.resets, machine.record) == ([], {})
    succeed("node_removal", kubeconfig=machine.site.kubeconfig, name="node-a", recover=True, check_mode=True)


@long
def test_a_clone_is_not_taken_for_the_machine(machine):
    machine.set_uuid("node-b")
    assert (machine.maintain(), machine.bmc.resets) == ("", [GRACEFUL, FORCED])


def since_the_restart(options, add):
    marks = succeed("reboot_step", step="begin", bmc=options, prefer_shutdown=True)["restart"]["log"]
    add()
    return succeed("reboot_step", step="describe", bmc=options, log=marks)["lines"][2:]


@pytest.mark.parametrize("kind", ["oldest first", "newest first", "links", "cleared", "empty"])
def test_only_the_log_entries_since_the_restart_are_shown(bmc, kind):
    log = Log(bmc, f"{ROOT}/Managers/1", newest_first=kind == "newest first", page=5)
    log.lists_links = kind == "links"
    for _ in range(0 if kind == "empty" else 12):
        log.add("old")

    def add():
        if kind == "cleared":
            log.entries.clear()
        log.add("No boot\x1b device")

    assert since_the_restart(bmc.options, add) == [f"- Sel {len(log.entries)} (OK): No boot device"]


@long
@pytest.mark.parametrize("old_entries", [0, 2])
def test_the_event_log_over_ipmi(tmp_path, request, old_entries):
    debian_program("ipmi_sim", "openipmi")
    bmc = IpmiSim(tmp_path)
    request.addfinalizer(bmc.stop)

    def add(sensor_type):
        """Add SEL Entry, with the sensor's second event."""
        record = [0, 0, 2, 0, 0, 0, 0, 0x20, 0, 4, sensor_type, 7, 0x6F, 1, 0xFF, 0xFF]
        # In a process of its own, as pyghmi's thread would hang this one's later forks.
        script = f"""if True:
            from pyghmi.ipmi.command import Command
            bmc = Command("127.0.0.1", {USER!r}, {PASSWORD!r}, {bmc.port})
            assert "error" not in bmc.raw_command(netfn=0x0A, command=0x44, data={record})
            bmc.ipmi_session.logout()
        """
        subprocess.run([sys.executable, "-c", script], check=True, timeout=120)

    for _ in range(old_entries):
        add(0x20)
    [line] = since_the_restart(bmc.options, lambda: add(0x0C))
    assert line.endswith("Memory (sensor 0x07): Uncorrectable error")
