"""BMCs that differ from the usual, and addresses that name something other than the machine."""

import pytest

from lab.redfish import MEDIA, ROOT, SETTINGS, SYSTEM, error
from lab.web import Reply
from support import fail, succeed

OLD_CIPHER = "AES256-GCM-SHA384"
IMAGE = "https://images.example/firmware.iso"
TARGET, ENABLED = "BootSourceOverrideTarget", "BootSourceOverrideEnabled"
PXE = [{"action": "boot_once", "device": "pxe"}, {"action": "reboot"}]


def run_steps(bmc, steps, run=succeed):
    return run("bmc_steps", **bmc.options, steps=steps, settle=0, timeout=30)


def test_a_failed_handshake_names_the_ciphers_and_the_option(make_bmc):
    # Some builds of Python offer the older cipher by themselves, and none offers this one.
    bmc = make_bmc(ciphers="AES256-CCM8")
    message = fail("bmc_power", **bmc.options, state="rebooted")["msg"]
    assert "probably offers only older ciphers" in message and f"ciphers: [{OLD_CIPHER}]" in message
    assert bmc.requests == []


@pytest.mark.parametrize("trust", [{}, {"ca_cert": None, "validate_certs": False}])
def test_the_ciphers_can_be_set(make_bmc, trust):
    bmc = make_bmc(ciphers=OLD_CIPHER)
    options = bmc.options | trust | {"ciphers": ["AES128-SHA", OLD_CIPHER]}
    succeed("bmc_power", **options, state="rebooted", settle=0)
    assert succeed("reboot_step", step="check", bmc=options)["ticket"]["reset"]
    assert bmc.resets == ["ForceRestart"]


def test_set_ciphers_leave_the_certificate_checked(make_bmc):
    bmc = make_bmc(ciphers=OLD_CIPHER)
    assert "is not trusted" in fail("bmc_info", **bmc.options | {"ca_cert": None}, ciphers=OLD_CIPHER)["msg"]


def test_ciphers_that_openssl_does_not_know_are_refused(bmc):
    assert "openssl ciphers" in fail("bmc_info", **bmc.options, ciphers=["AES-9000"])["msg"]
    assert bmc.requests == []


@pytest.mark.parametrize(
    ("path", "document", "said"),
    [
        ("Managers/1", None, "the BMC itself"),
        ("Managers/2", {"Id": "2"}, "the BMC itself"),
        ("Chassis/1", {"@odata.type": "#Chassis.v1_14_0.Chassis", "PowerState": "On"}, "a Chassis"),
    ],
)
@pytest.mark.parametrize("state", ["on", "rebooted"])
def test_an_address_of_something_else_lists_the_systems(bmc, path, document, said, state):
    bmc.documents.setdefault(f"{ROOT}/{path}", document)
    result = fail("bmc_power", **bmc.options | {"address": f"{bmc.url}{ROOT}/{path}"}, state=state)
    assert said in result["msg"] and "not a ComputerSystem" in result["msg"] and bmc.url + SYSTEM in result["msg"]
    assert {method for method, _ in bmc.requests} == {"GET"}


@pytest.mark.parametrize(
    ("deferred", "written"), [([TARGET, ENABLED], [SETTINGS]), ([TARGET], [SETTINGS, SYSTEM]), ([], [SYSTEM])]
)
def test_each_boot_property_is_written_where_the_system_takes_it(bmc, deferred, written):
    bmc.defer(*deferred)
    run_steps(bmc, [*PXE, {"action": "reboot"}])
    assert [path for method, path in bmc.requests if method == "PATCH"] == written
    assert bmc.boots == [("Pxe", None), ("Hdd", None)]


def test_a_link_to_settings_that_are_not_there_is_passed_over(bmc):
    bmc.defer()
    del bmc.documents[SETTINGS]
    run_steps(bmc, PXE)
    assert bmc.boots == [("Pxe", None)]


def missing(**details):
    item = {"MessageId": "Base.1.18.1.ActionParameterMissing", **details}
    return Reply(400, {"error": {"@Message.ExtendedInfo": [item]}})


NO_LOGIN = {"UserName": "none", "Password": "none"}


@pytest.mark.parametrize(
    ("image", "refusal", "wanted"),
    [
        (IMAGE, missing(Message="The action requires the parameter UserName."), NO_LOGIN),
        (IMAGE, Reply(400, {"error": {"code": "Base.1.0.GeneralError", "message": "parameter missing"}}), NO_LOGIN),
        (
            "https://me:p%40ss@images.example/a.iso",
            missing(Message="The action requires the parameter Password."),
            {"UserName": "me", "Password": "p@ss"},
        ),
        (
            IMAGE,
            missing(Message="A parameter is absent.", MessageArgs=["InsertMedia", "TransferProtocolType"]),
            {"TransferProtocolType": "HTTPS"},
        ),
    ],
)
def test_a_parameter_that_the_bmc_demands_is_added(bmc, image, refusal, wanted):
    bodies = []

    def demanding(request, handle):
        bodies.append(request.json())
        return handle() if bodies[-1].keys() >= wanted.keys() else refusal

    bmc.misbehave("POST", demanding, times=10)
    run_steps(bmc, [{"action": "insert_media", "image": image}])
    assert bodies == [{"Image": image}, {"Image": image, **wanted}]


def test_a_refusal_that_stays_is_reported_without_the_images_password(bmc):
    bmc.misbehave("POST", lambda *_: error(400, "Base.1.8.GeneralError", "The Password p@ss is wrong."), times=10)
    result = run_steps(bmc, [{"action": "insert_media", "image": "https://me:p%40ss@images.example/a.iso"}], fail)
    assert "is wrong" in result["msg"] and "p@ss" not in str(result)
    assert [method for method, _ in bmc.requests].count("POST") == 2


def test_a_slot_without_actions_is_filled_write_protected(bmc):
    slot = bmc.documents[f"{MEDIA}/CD"]
    del slot["Actions"]
    run_steps(bmc, [{"action": "insert_media", "image": IMAGE}])
    assert (slot["Image"], slot["Inserted"], slot["WriteProtected"]) == (IMAGE, True, True)
