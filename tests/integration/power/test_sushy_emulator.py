"""Redfish against OpenStack's emulator, judged by its notifications and its access log."""

import uuid

import bcrypt
import pytest

from lab.playbooks import BIN
from lab.processes import Server, free_port
from lab.web import Reply, WebServer
from support import attempt, fail, succeed

PASSWORD = "emulator-secret"
SYSTEMS = {name: str(uuid.uuid5(uuid.NAMESPACE_DNS, name)) for name in ("one", "two")}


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
    server = Server([BIN / "sushy-emulator", "--config", folder / "config"], folder / "log").start()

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
