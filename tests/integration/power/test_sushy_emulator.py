"""Redfish against OpenStack's emulator, judged by its notifications and its access log."""

import sys
import uuid

import bcrypt
import pytest

from lab.processes import Server, free_port
from lab.web import Reply, WebServer
from support import attempt, codes, fail, succeed

PASSWORD = "emulator-secret"
SYSTEMS = {name: str(uuid.uuid5(uuid.NAMESPACE_DNS, name)) for name in ("one", "two")}
# Only the emulator's libvirt driver keeps a BIOS version. This gives the fake driver one; all else is upstream's.
WITH_A_BIOS = """
from sushy_tools.emulator import main
from sushy_tools.emulator.resources.systems.fakedriver import FakeDriver
versions = {}
FakeDriver.get_versions = lambda self, identity: versions.get(identity, {"BiosVersion": "1.0.0"})
FakeDriver.set_versions = lambda self, identity, new: versions.update({identity: new})
main.main()
"""


@pytest.fixture(scope="module")
def emulator(tmp_path_factory, authority):
    folder, port, pair, events = tmp_path_factory.mktemp("emulator"), free_port(), authority.issue("emulator"), []
    listener = WebServer(lambda request: (events.append(request.json()), Reply(200, {}))[1])
    (folder / "logins").write_text(f"admin:{bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)).decode()}\n")
    systems = [
        {"uuid": identity, "name": name, "power_state": "On", "external_notifier": True, "nics": []}
        for name, identity in SYSTEMS.items()
    ]
    settings = {
        "FAKE_DRIVER": True,
        "FAKE_SYSTEMS": systems,
        "LISTEN_IP": "127.0.0.1",
        "LISTEN_PORT": port,
        "SSL_CERT": str(pair.cert),
        "SSL_KEY": str(pair.key),
        "AUTH_FILE": str(folder / "logins"),
        "STATE_DIR": str(folder / "state"),
        "DISABLE_POWER_OFF": True,
    }
    lines = [f"SUSHY_EMULATOR_{name} = {value!r}" for name, value in settings.items()]
    (folder / "config").write_text("\n".join([*lines, f"EXTERNAL_NOTIFICATION_URL = {listener.url!r}"]))
    server = Server([sys.executable, "-c", WITH_A_BIOS, "--config", folder / "config"], folder / "log").start()

    def options(name=None):
        path = f"/redfish/v1/Systems/{SYSTEMS[name]}" if name else ""
        address = f"redfish://127.0.0.1:{port}{path}"
        return {"address": address, "username": "admin", "password": PASSWORD, "ca_cert": authority.cert}

    def resets(name):
        return [e["pending_power"]["power_state"] for e in events if e["name"] == name and e.get("pending_power")]

    server.wait_until(lambda: not attempt("bmc_info", **options("one")).get("failed"))
    server.options, server.resets = options, resets
    yield server
    server.stop()
    listener.stop()


def test_a_restart_is_sent_once_and_followed_until_the_machine_is_on(emulator):
    result = succeed("bmc_power", **emulator.options("one"), state="rebooted", settle=0)
    assert (emulator.resets("one"), emulator.resets("two")) == (["ForceRestart"], [])
    assert emulator.log.read_text().count("POST ") == 1
    assert result["power_state"] == "on"


def test_its_two_systems_are_listed(emulator):
    result = fail("bmc_power", **emulator.options(), state="rebooted")
    assert sorted(result["systems"]) == sorted(f"/redfish/v1/Systems/{identity}" for identity in SYSTEMS.values())


def test_a_power_off_that_it_refuses_leaves_the_machine_on(emulator):
    result = fail("bmc_power", **emulator.options("two"), state="rebooted", disable_power_off=False)
    assert "answered 400" in result["msg"]
    assert (emulator.resets("two"), succeed("bmc_info", **emulator.options("two"))["power_state"]) == ([], "on")


def test_steps_boot_once_from_an_inserted_image_and_eject_it(emulator):
    images = WebServer(lambda request: Reply(200, b"image"))
    steps = [
        {"action": "insert_media", "image": f"{images.url}/firmware.iso"},
        {"action": "boot_once", "device": "cdrom"},
        {"action": "eject_media"},
    ]
    result = succeed("bmc_steps", **emulator.options("two"), steps=steps)
    images.stop()
    log = emulator.log.read_text()
    assert result["completed"] == 3
    assert [log.count(f"Actions/VirtualMedia.{action} HTTP") for action in ("InsertMedia", "EjectMedia")] == [1, 1]


def test_a_bios_is_updated_once_and_only_on_the_system_that_is_named(emulator, images):
    bios = emulator.options("one") | images.entry("bios", "1.1.0", needs="none")
    results = [succeed("bmc_firmware", **bios) for _ in range(2)]
    assert [(result["changed"], result["version"]) for result in results] == [(True, "1.1.0"), (False, "1.1.0")]
    assert emulator.log.read_text().count("UpdateService.SimpleUpdate HTTP") == 1
    listed = {item["id"]: item["version"] for item in succeed("bmc_info", **emulator.options("two"))["firmware"]}
    assert listed["bios"] == "1.0.0"
    assert codes(fail("bmc_firmware", **bios | {"component": "NIC"})["blockers"]) == ["unknown_component"]
    assert "Manager is not" in fail("bmc_firmware", **bios | {"component": "bmc", "needs": "bmc_reset"})["msg"]
