"""bmc_firmware, judged by what the BMC received. It has no cluster, so only the BMC's tasks tell what was sent."""

import hashlib
import json
from dataclasses import replace

import pytest

from lab.redfish import ROOT, SYSTEM, drop_reply, drop_request, refuse
from lab.redfish_updates import (
    APPLY_TIME,
    BLUEFIELD,
    DELL,
    HPE,
    INVENTORY,
    JOBS,
    OPENBMC,
    STANDARD,
    Images,
    UpdateService,
    image,
)
from lab.web import Reply
from support import codes, fail, succeed

MANNERS = {"standard": STANDARD, "dell": DELL, "hpe": HPE, "openbmc": OPENBMC, "bluefield": BLUEFIELD}


@pytest.fixture
def update(bmc):
    return lambda entry, run=succeed, **more: run("bmc_firmware", **{**bmc.options, "timeout": 120, **entry, **more})


@pytest.fixture
def pushed(tmp_path):
    def entry(part, size=0):
        (file := tmp_path / f'{part} "é".bin').write_bytes(image(part, "2.0", size))
        checksum = hashlib.sha256(file.read_bytes()).hexdigest()
        # OpenBMC and iDRAC have more than the part in its id.
        name = part if part in ("BIOS", "BMC") else f"*{part}*"
        return {"component": name, "version": "2.0", "image": file, "checksum": checksum, "settle": 0.2}

    return entry


def reboot(bmc, **options):
    succeed("bmc_power", **bmc.options, state="rebooted", settle=0, **options)


def writes(bmc):
    return [request for request in bmc.requests if request[0] != "GET"]


@pytest.mark.parametrize("vendor", MANNERS)
def test_an_image_is_staged_once_and_runs_after_the_reboot(bmc, images, pushed, update, vendor):
    service = UpdateService(bmc, MANNERS[vendor])
    # OpenBMC cannot stage a BIOS.
    bios = pushed("HBA") if vendor == "openbmc" else images.entry("BIOS")
    planned = update(bios, check_mode=True)
    assert (planned["changed"], planned["pending"], writes(bmc)) == (True, True, [])
    for changed in (True, False):
        result = update(bios)
        assert (result["changed"], result["version"], result["pending"], result["cautions"]) == (
            changed,
            "1.0",
            True,
            [],
        )
        assert [(flash.state, flash.apply_time) for flash in service.flashes] == [("staged", "OnReset")]
    assert bmc.boots == []
    reboot(bmc)
    result = update(bios)
    assert (result["changed"], result["version"], result["pending"], len(service.flashes)) == (False, "2.0", False, 1)


@pytest.mark.parametrize(("vendor", "resets"), [("dell", 0), ("hpe", 0), ("openbmc", 1), ("bluefield", 1)])
def test_a_bmc_is_waited_for_and_restarted_only_if_it_does_not_restart_itself(
    bmc, images, pushed, update, vendor, resets
):
    service = UpdateService(bmc, MANNERS[vendor])
    result = update(pushed("BMC") if vendor == "openbmc" else images.entry("BMC"))
    assert (result["version"], result["pending"], service.versions["BMC"]) == ("2.0", False, "2.0")
    assert (len(service.flashes), service.bmc_resets, bmc.boots) == (1, ["GracefulRestart"] * resets, [])


def test_a_file_arrives_whole_with_one_target(bmc, pushed, update):
    service = UpdateService(bmc, OPENBMC)
    member = service.member("Drive")
    assert update(pushed("Drive", 300_000), needs="none")["version"] == "2.0"
    assert (service.last_image, service.received) == (
        image("Drive", "2.0", 300_000),
        [{"Targets": [member]}],
    )


def test_a_push_heeds_the_ciphers_and_the_trust_that_are_given(make_bmc, pushed):
    service = UpdateService(old := make_bmc(ciphers="AES256-GCM-SHA384"))
    options = old.options | {"ciphers": ["AES256-GCM-SHA384"], "needs": "none"}
    succeed("bmc_firmware", **options, **pushed("Drive"))
    succeed("bmc_firmware", **options | {"needs": "reboot", "ca_cert": None}, **pushed("NIC"), validate_certs=False)
    assert [flash.part for flash in service.flashes] == ["Drive", "NIC"]


def test_an_old_job_that_was_never_scheduled_holds_nothing_up(bmc, images, update):
    service = UpdateService(bmc, DELL)
    update(images.entry("NIC", component="NIC.*"))
    job = {"Id": "JID_0", "Name": "Firmware Update: Network", "JobState": "Downloaded"}
    bmc.parts.append(lambda request, path: Reply(200, job) if path == f"{JOBS}/JID_0" else None)
    assert update(images.entry("BIOS"))["pending"]
    assert len(service.flashes) == 2


@pytest.mark.parametrize("vendor", ["standard", "dell", "openbmc"])
def test_an_update_whose_reply_is_lost_is_found_among_the_tasks(bmc, pushed, update, vendor):
    service = UpdateService(bmc, MANNERS[vendor])
    update(pushed("NIC"))
    bmc.misbehave("POST", drop_reply, times=5)
    result = update(pushed("HBA"))
    assert (result["pending"], result["actions"][0]["outcome"].startswith("uncertain")) == (True, True)
    assert ([flash.state for flash in service.flashes], len(writes(bmc))) == (["staged", "staged"], 2)


def test_a_request_that_left_no_trace_fails_and_is_not_repeated(bmc, images, update):
    UpdateService(bmc)
    update(images.entry("NIC"))
    bmc.misbehave("POST", drop_request)
    assert "shows no task for it" in update(images.entry("BIOS"), fail)["msg"]
    assert len(writes(bmc)) == 2


@pytest.mark.parametrize("vendor", ["standard", "dell", "openbmc"])
def test_a_run_that_is_cancelled_during_the_flash_is_carried_on(bmc, pushed, update, vendor):
    service = UpdateService(bmc, MANNERS[vendor])
    assert "cancelled" in update(pushed("HBA"), fail, cancelled=lambda: bool(service.flashes))["msg"]
    service.held = True
    assert "Timed out" in update(pushed("HBA"), fail, timeout=2)["msg"]
    service.held = False
    assert update(pushed("HBA"))["pending"]
    assert (len(service.received), service.flashes[0].state) == (1, "staged")


def test_someone_elses_update_is_waited_for(bmc, images, update):
    service = UpdateService(bmc)
    update(images.entry("NIC"), fail, cancelled=lambda: bool(service.flashes))
    service.held = True
    update(images.entry("BIOS"), say=lambda line: setattr(service, "held", False))
    assert ([flash.state for flash in service.flashes], len(service.received)) == (["staged", "staged"], 2)


def test_a_monitor_that_stops_its_202_early_does_not_end_the_wait(bmc, images, update):
    service = UpdateService(bmc, replace(STANDARD, stops_202_early=True))
    service.held = True
    assert "Its task says: Running" in update(images.entry("BIOS"), fail, timeout=4)["msg"]


@pytest.mark.parametrize(("vendor", "said"), [("standard", "Verification of"), ("dell", "Unable to verify")])
def test_a_failed_update_is_reported_in_the_words_of_the_bmc_and_can_be_sent_again(bmc, images, update, vendor, said):
    service, bios = UpdateService(bmc, MANNERS[vendor]), images.entry("BIOS", checksum=None)
    images.files["/bios-2.0.bin"] = b"damaged"
    assert said in update(bios, fail)["msg"]
    assert update(images.entry("BIOS"))["pending"]
    assert [flash.state for flash in service.flashes] == ["failed", "staged"]


def test_a_dell_task_that_vanishes_and_leaves_no_job_has_failed(bmc, images, update):
    service = UpdateService(bmc, DELL)
    bmc.parts.append(lambda request, path: Reply(404) if path.startswith(f"{JOBS}/") else None)
    assert "dropped the update" in update(images.entry("BIOS"), fail)["msg"]
    assert len(service.received) == 1


def test_a_nic_that_stays_in_starting_is_ready_for_the_reboot_but_not_while_it_runs(bmc, images, update):
    service = UpdateService(bmc, replace(STANDARD, staged_state="Starting", says_staged=False))
    service.held = True
    update(images.entry("NIC"), fail, timeout=3)
    service.held = False
    assert codes(update(images.entry("NIC"))["cautions"]) == ["staging_unconfirmed"]
    reboot(bmc)
    assert (service.versions["NIC"], len(service.flashes)) == ("2.0", 1)


def test_a_version_that_shows_while_it_is_merely_staged_still_needs_its_reboot(bmc, images, update):
    UpdateService(bmc, replace(HPE, lists_staged_version=True))
    result = update(images.entry("BIOS"))
    assert (result["version"], result["pending"]) == ("2.0", True)


def test_a_task_that_completes_is_no_success_without_the_version(bmc, images, update):
    service, drive = UpdateService(bmc), images.entry("Drive", "1.5", needs="none") | {"version": "2.0"}
    for recover, sent in ((False, 1), (False, 1), (True, 2)):
        assert (
            "is at 1.5, and not at 2.0. The new version did not appear" in update(drive, fail, recover=recover)["msg"]
        )
        assert len(service.flashes) == sent


def test_a_bmc_without_tasks_is_judged_by_its_inventory_and_never_restarted(bmc, images, update):
    service = UpdateService(bmc, replace(STANDARD, has_tasks=False))
    bmc.misbehave("POST", drop_reply)
    assert update(images.entry("Drive", needs="none"))["version"] == "2.0"
    assert "did not appear" in update(images.entry("BMC"), fail)["msg"]
    assert (len(service.received), service.bmc_resets) == (2, [])


def test_what_can_cut_the_power_is_refused(bmc, images, update):
    service = UpdateService(bmc)
    misnamed = images.entry("CPLD") | {"component": "BIOS"}
    for entry in (images.entry("CPLD", needs="none"), images.entry("TPM", needs="power_cycle"), misnamed):
        assert codes(update(entry, fail)["blockers"]) == ["needs_power_cycle"]
    assert writes(bmc) == []
    assert update(images.entry("CPLD", needs="power_cycle"), disable_power_off=False)["pending"]
    reboot(bmc, disable_power_off=False)
    assert service.versions["CPLD"] == "2.0"


def test_a_power_cycle_that_is_asked_for_only_after_the_flash_stops_the_work(bmc, images, update):
    service = UpdateService(bmc)
    for _ in range(2):
        assert codes(update(images.entry("TPM"), fail)["blockers"]) == ["needs_power_cycle"]
    assert (len(service.flashes), bmc.resets) == (1, [])


def test_what_cannot_work_is_refused_before_any_write(bmc, images, pushed, update):
    service, bios = UpdateService(bmc), images.entry("BIOS")

    def refusal(entry, **more):
        return codes(update(entry, fail, **more)["blockers"])

    assert "nearest names are: BIOS" in update(bios, fail, component="BOIS")["msg"]
    assert refusal(bios, checksum="0" * 64) == refusal(pushed("BIOS"), checksum="0" * 128) == ["wrong_checksum"]
    assert refusal(bios, image=f"{images.url}/none") == refusal(bios, image="/none") == ["image_unavailable"]
    assert refusal(bios, image="nfs://127.0.0.1/bios.bin", checksum=None) == ["protocol_not_offered"]
    assert refusal(bios, address="ipmi://127.0.0.1") == ["needs_redfish"]
    assert "in quotes" in update(bios, fail, version=2.10)["msg"]
    service.document["MaxImageSizeBytes"] = 100
    assert refusal(pushed("BIOS", 101)) == ["image_too_large"]
    service.action["@Redfish.OperationApplyTimeSupport"]["SupportedValues"] = ["Immediate"]
    assert refusal(bios) == ["no_apply_on_reset"]
    del service.document["Actions"], service.document["MultipartHttpPushUri"]
    assert (refusal(bios), refusal(pushed("BIOS"))) == (["no_simple_update"], ["no_push"])
    service.document["ServiceEnabled"] = False
    assert refusal(bios) == ["no_update_service"]
    assert not update(bios, version="1.0")["changed"]
    assert writes(bmc) == []


def test_the_apply_time_is_left_out_only_when_the_user_says_so(bmc, images, update):
    service, bios = UpdateService(bmc, replace(HPE, rejects=(APPLY_TIME,))), images.entry("BIOS")
    assert f"parameters: {{'{APPLY_TIME}': null}}" in update(bios, fail)["msg"]
    assert update(bios, parameters={APPLY_TIME: None, "ForceUpdate": True})["pending"]
    assert service.received[1:] == [{"ImageURI": bios["image"], "ForceUpdate": True}]


def test_a_bmc_with_several_systems_is_told_which_one(bmc, images, update):
    service = UpdateService(bmc)
    bmc.documents[f"{ROOT}/Systems"]["Members"].append({"@odata.id": f"{SYSTEM}0"})
    theirs = {"Id": "CPLD", "Name": "BIOS", "Version": "0.1", "RelatedItem": [{"@odata.id": f"{SYSTEM}0/Bios"}]}
    bmc.parts.append(lambda request, path: Reply(200, theirs) if path == f"{INVENTORY}/CPLD" else None)
    assert update(images.entry("BIOS"), address=bmc.url + SYSTEM)["version"] == "1.0"
    assert service.received[0]["Targets"] == [SYSTEM]


def test_the_login_of_an_image_reaches_the_bmc_and_no_output(bmc, images, update):
    service, lines = UpdateService(bmc), []
    bios = images.entry("BIOS", folder="/private")
    bios["image"] = bios["image"].replace("//", "//fetcher:image%2Fsecret@") + "?signature=query-secret"
    results = [update(bios, fail, image=bios["image"].replace("%2F", "/"))]
    results.append(update(bios, fail, image=bios["image"].replace("bios-", "none-"), checksum=None, say=lines.append))
    results.append(update(bios, say=lines.append))
    assert "Verification of" in results[1]["msg"]
    assert "secret" not in json.dumps([results, lines])
    assert (service.flashes[-1].state, service.received[-1]["Password"]) == ("staged", images.password)


def test_a_redirect_is_followed_but_takes_no_login_to_another_server(bmc, images, update):
    UpdateService(bmc)
    mirror = Images()
    bios = mirror.entry("BIOS")
    images.redirects = {"/latest": bios["image"], "/loop": "/loop"}
    update(bios, image=images.url.replace("//", "//fetcher:secret@") + "/latest", check_mode=True)
    mirror.stop()
    assert [bool(server.requests[0].headers["Authorization"]) for server in (images, mirror)] == [True, False]
    assert "redirects too often" in update(bios, fail, image=f"{images.url}/loop")["msg"]


def test_a_busy_bmc_gets_one_request(bmc, images, update):
    UpdateService(bmc)
    bmc.misbehave("POST", refuse(503), times=5)
    assert "was not updated" in update(images.entry("BIOS"), fail)["msg"]
    assert len(writes(bmc)) == 1


def test_info_lists_what_runs_and_does_without_it_if_it_must(bmc):
    UpdateService(bmc, DELL)
    listed = succeed("bmc_info", **bmc.options)["firmware"]
    assert {item["version"] for item in listed} == {"1.0"}
    assert {"id": "Installed-159-1.0__BIOS.Setup.1-1", "name": "BIOS", "version": "1.0", "updateable": True} in listed
    assert listed[-1] == {"id": "bmc", "name": "BMC", "version": "1.0", "updateable": None}
    bmc.parts.append(lambda request, path: Reply(403) if path == INVENTORY else None)
    result = succeed("bmc_info", **bmc.options)
    assert (result["firmware"], result["power_state"], codes(result["cautions"])) == (None, "on", ["firmware_unread"])
