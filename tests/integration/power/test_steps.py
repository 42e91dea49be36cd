"""bmc_steps, judged by what the machine booted from."""

import json

import pytest

from lab.redfish import MEDIA, SYSTEM, drop_reply, error, refuse
from lab.web import Reply
from support import codes, fail, succeed

IMAGE = "https://images.example/firmware.iso"
INSERT = {"action": "insert_media", "image": IMAGE}
FROM_CD = {"action": "boot_once", "device": "cdrom"}
REBOOT = {"action": "reboot"}
FIRMWARE = [INSERT, FROM_CD, REBOOT, {"action": "wait", "seconds": 0.1}, {"action": "tear_down"}]


def run_steps(bmc, steps, run=succeed, **options):
    return run("bmc_steps", **bmc.options, steps=steps, settle=0, **options)


def writes(bmc):
    return [request for request in bmc.requests if request[0] != "GET"]


@pytest.mark.parametrize("layout", ["under the manager", "under the system", "without actions"])
def test_it_boots_an_image_and_returns_to_disk_with_the_image_ejected(bmc, layout):
    if layout == "under the system":
        bmc.system.update(VirtualMedia={"@odata.id": MEDIA}, Links={})
    elif layout == "without actions":
        del bmc.documents[f"{MEDIA}/CD"]["Actions"]
    result = run_steps(bmc, FIRMWARE)
    assert bmc.boots == [("Cd", IMAGE), ("Hdd", None)]
    assert bmc.resets == ["ForceRestart"] * 2
    assert (result["completed"], [restart["step"] for restart in result["restarts"]]) == (5, [3, 5])


def test_every_fault_in_the_list_is_reported_before_the_first_step(bmc):
    other = {"action": "insert_media", "image": "https://images.example/other.iso"}
    result = run_steps(
        bmc, [INSERT, REBOOT, other, {"action": "boot_once", "device": "usb"}, {"action": "power_off"}], fail
    )
    assert codes(result["blockers"]) == ["media_in_use", "no_boot_device", "power_off_disabled"]
    assert "Step 5 (power_off)" in result["msg"]
    assert writes(bmc) == []


@pytest.mark.parametrize(
    ("steps", "said"),
    [
        ([], "It has 0 steps"),
        ([REBOOT] * 101, "It has 101 steps"),
        ([REBOOT, {"action": "boot_once"}], "It has no device"),
        ([{**REBOOT, "seconds": 3}], "It takes no seconds"),
        ([{"action": "wait", "seconds": "nan"}], "not a valid time"),
        ([{"action": "wait", "seconds": 4000}], "longer timeout"),
        ([{"action": "insert_media", "image": "a.iso"}], "not a URL"),
        ([{"action": "power_cycle"}], "must be one of"),
    ],
)
def test_a_malformed_list_is_refused_without_asking_the_bmc(bmc, steps, said):
    assert said in run_steps(bmc, steps, fail)["msg"]
    assert bmc.requests == []


def test_with_the_flag_false_it_may_power_off_and_on(bmc):
    run_steps(bmc, [{"action": "power_off"}, INSERT, FROM_CD, {"action": "power_on"}], disable_power_off=False)
    assert (bmc.resets, bmc.boots) == (["ForceOff", "On"], [("Cd", IMAGE)])


def test_a_failed_step_ends_the_sequence_with_the_machine_on(bmc):
    bmc.on_reset = lambda: bmc.misbehave("POST", refuse(400))
    result = run_steps(bmc, FIRMWARE, fail)
    assert "At step 5 (tear_down)" in result["msg"]
    assert (result["completed"], result["power_state"], bmc.resets) == (4, "on", ["ForceRestart"])


def test_a_boot_device_that_is_refused_during_post_is_set_afterwards(bmc):
    bmc.misbehave("PATCH", refuse(400, "iLO.2.15.UnableToModifyDuringSystemPOST"), times=2)
    run_steps(bmc, [FROM_CD, REBOOT])
    assert bmc.boots == [("Cd", None)]
    assert writes(bmc).count(("PATCH", SYSTEM)) == 3


def test_media_is_inserted_once_when_the_reply_is_lost_and_not_again_by_a_second_run(bmc):
    bmc.misbehave("POST", drop_reply)
    assert run_steps(bmc, [INSERT])["changed"]
    assert not run_steps(bmc, [INSERT])["changed"]
    assert (len(writes(bmc)), bmc.documents[f"{MEDIA}/CD"]["Image"]) == (1, IMAGE)


def test_the_secrets_in_an_image_url_reach_only_the_bmc(bmc):
    image = "https://user:image-secret@images.example/a.iso?signature=signed-secret"
    assert "secret" not in json.dumps(run_steps(bmc, [{"action": "insert_media", "image": image}]))
    assert bmc.documents[f"{MEDIA}/CD"]["Image"] == image


def test_check_mode_returns_the_plan_that_a_real_run_follows(bmc):
    planned = run_steps(bmc, FIRMWARE, check_mode=True)["actions"]
    assert writes(bmc) == []
    done = run_steps(bmc, FIRMWARE)["actions"]
    assert [(action["what"], action["why"]) for action in planned] == [(a["what"], a["why"]) for a in done]


@pytest.mark.parametrize("wanted", ['"0"', None])
def test_a_bmc_that_refuses_its_own_weak_etag_gets_the_form_it_takes(bmc, wanted):
    def picky(request, handle):
        if request.headers.get("If-Match") != wanted:
            return error(412, "Base.1.8.PreconditionFailed", "The ETag does not match.")
        bmc.system["Boot"].update(request.json()["Boot"])
        return Reply(204)

    bmc.misbehave("PATCH", picky, times=100)
    run_steps(bmc, [FROM_CD, REBOOT], timeout=30)
    assert bmc.boots == [("Cd", None)]


@pytest.mark.parametrize(("maker", "target"), [("Supermicro", "UsbCd"), ("Lab", "Cd")])
def test_supermicro_boots_its_virtual_drive_as_usb_cd(bmc, maker, target):
    bmc.system["Manufacturer"] = maker
    bmc.system["Boot"]["BootSourceOverrideTarget@Redfish.AllowableValues"].append("UsbCd")
    run_steps(bmc, [INSERT, FROM_CD, REBOOT])
    assert bmc.boots == [(target, IMAGE)]


def test_a_bmc_that_insists_on_transfer_parameters_gets_them(bmc):
    bodies = []

    def insisting(request, handle):
        bodies.append(request.json())
        if "TransferProtocolType" not in bodies[-1]:
            details = [{"MessageId": "Base.1.8.PropertyMissing", "RelatedProperties": ["#/TransferProtocolType"]}]
            return Reply(400, {"error": {"@Message.ExtendedInfo": details}})
        if "TransferMethod" not in bodies[-1]:
            return error(400, "Base.1.8.ActionParameterMissing", "The action requires the parameter TransferMethod.")
        return handle()

    bmc.misbehave("POST", insisting, times=10)
    run_steps(bmc, [INSERT])
    assert bodies[0] == {"Image": IMAGE}
    assert bodies[2:] == [{"Image": IMAGE, "TransferProtocolType": "HTTPS", "TransferMethod": "Stream"}]
    assert bmc.documents[f"{MEDIA}/CD"]["Image"] == IMAGE
