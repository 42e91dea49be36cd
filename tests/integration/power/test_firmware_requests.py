"""Which part an entry names, and what each vendor's BMC is sent for it. Judged by the requests that arrived."""

import json
from dataclasses import replace

import pytest

from lab.redfish import ROOT, SYSTEM
from lab.redfish_updates import (
    APPLY_TIME,
    BIOS,
    DELL,
    INVENTORY,
    LENOVO,
    MANAGER,
    OPENBMC,
    STANDARD,
    UpdateService,
    image,
)
from support import codes, fail, succeed

ON_RESET = {APPLY_TIME: "OnReset"}
ONLY_AT_ONCE = {"MultipartHttpPushUri@Redfish.OperationApplyTimeSupport": {"SupportedValues": ["Immediate"]}}


@pytest.fixture
def push(bmc, tmp_path):
    def send(component, part, run=succeed, **more):
        (file := tmp_path / "image.bin").write_bytes(image(part, "2.0"))
        entry = {"component": component, "version": "2.0", "image": file, "settle": 0.05, "timeout": 60}
        return run("bmc_firmware", **bmc.options | entry | more)

    return send


def related(name, path):
    return {"Id": name, "RelatedItem": [{"@odata.id": path}]}


def add_a_baseboard(bmc):
    bmc.documents[f"{ROOT}/Systems"]["Members"].append({"@odata.id": f"{ROOT}/Systems/HGX_Baseboard_0"})
    return {"address": bmc.url + SYSTEM}


@pytest.mark.parametrize(
    ("manner", "part", "sent"),
    [
        (STANDARD, "BIOS", {"Targets": []}),
        (STANDARD, "NIC", {"Targets": [f"{INVENTORY}/NIC"]}),
        (DELL, "BIOS", {"Targets": [], "Oem": {}}),
        (DELL, "BMC", {"Targets": [], "Oem": {}}),
        (OPENBMC, "BMC", {"Targets": [MANAGER]}),
    ],
)
def test_a_push_names_the_target_that_the_vendor_takes(bmc, push, manner, part, sent):
    service = UpdateService(bmc, manner)
    push(part, part)
    assert service.received == [ON_RESET | sent]


def test_a_bmc_that_insists_on_a_target_gets_the_member_of_the_bios(bmc, push):
    service = UpdateService(bmc, replace(STANDARD, insists_on=("Targets",)))
    service.described["BIOS"] = related("UEFI", BIOS)
    assert push("bios", "BIOS")["pending"]
    assert [request["Targets"] for request in service.received] == [[], [f"{INVENTORY}/UEFI"]]


def test_only_a_target_that_is_allowed_is_named_and_that_one_always(bmc, push, images):
    service, backup = UpdateService(bmc, LENOVO), f"{INVENTORY}/BMC-Backup"
    service.action["Targets@Redfish.AllowableValues"] = [backup]
    service.described = {"BIOS": related("UEFI", BIOS), "Drive": related("BMC-Backup", MANAGER)}
    push("UEFI", "BIOS")
    succeed("bmc_firmware", **bmc.options, **images.entry("Drive", component="BMC-Backup", needs="none"))
    assert [request["Targets"] for request in service.received] == [[], [backup]]


def test_a_supermicro_is_told_the_bios_or_the_manager_and_keeps_its_own_settings(bmc, push):
    service = UpdateService(bmc, replace(STANDARD, vendor="Supermicro"))
    service.described = {"BIOS": related("BIOS", BIOS), "BMC": related("BMC", MANAGER)}
    push("bmc", "BMC")
    push("bios", "BIOS")
    kept = {"Supermicro": {"BMC": {"PreserveCfg": True, "PreserveSdr": True, "PreserveSsl": True}}}
    assert service.received == [ON_RESET | {"Targets": [MANAGER], "Oem": kept}, ON_RESET | {"Targets": [BIOS]}]


def test_a_dgx_is_told_the_members_of_its_host(bmc, push):
    service, dgx = UpdateService(bmc), add_a_baseboard(bmc)
    service.described = {"BIOS": {"Id": "HostBIOS_0"}, "BMC": {"Id": "HostBMC_0"}, "HBA": {"Id": "EROT_BIOS_0"}}
    push("bmc", "BMC", **dgx)
    push("bios", "BIOS", **dgx)
    assert [sent["Targets"] for sent in service.received] == [[f"{INVENTORY}/HostBMC_0"], [f"{INVENTORY}/HostBIOS_0"]]


def test_a_gb200_is_told_the_chassis_of_its_bmc_and_no_apply_time(bmc, push):
    service, chassis = UpdateService(bmc, replace(STANDARD, vendor="Nvidia")), f"{ROOT}/Chassis/BMC_0"
    service.document |= ONLY_AT_ONCE
    service.described["BMC"] = related("FW_BMC_0", chassis)
    bmc.documents[MANAGER] |= {
        "Model": "OpenBmc",
        "Links": {"ActiveSoftwareImage": {"@odata.id": service.member("BMC")}},
    }
    assert push("bmc", "BMC", **add_a_baseboard(bmc))["version"] == "2.0"
    assert service.received == [{"Targets": [chassis]}]


def test_a_push_that_cannot_wait_for_the_reboot_is_refused_beforehand(bmc, push):
    service = UpdateService(bmc)
    service.document |= ONLY_AT_ONCE
    assert (codes(push("bios", "BIOS", fail)["blockers"]), service.received) == (["no_apply_on_reset"], [])


def test_what_only_the_action_info_lists_is_heeded(bmc, images):
    service = UpdateService(bmc, replace(STANDARD, rejects=("Username",), insists_on=("TransferProtocol",)))
    protocols = {"Name": "TransferProtocol", "Required": True, "AllowableValues": ["HTTP", "FTP", "HTTPS"]}
    service.describe_action(protocols, {"Name": "User"}, {"Name": "Password"})
    bios = bmc.options | images.entry("BIOS", folder="/private", checksum=None)
    refused = fail("bmc_firmware", **bios | {"image": "nfs://127.0.0.1/bios.bin"})
    assert codes(refused["blockers"]) == ["protocol_not_offered"]
    assert succeed("bmc_firmware", **bios | {"image": bios["image"].replace("//", "//fetcher:image%2Fsecret@")})
    assert (len(service.received), service.flashes[0].state) == (1, "staged")


def test_oem_parameters_are_a_part_of_their_own(bmc, push):
    service, oem = UpdateService(bmc), {"FlashType": "UEFIUpdate", "UploadSelector": "Default"}
    push("bios", "BIOS", parameters={"Targets": [MANAGER], "OemParameters": oem})
    assert list(service.form) == ["UpdateParameters", "OemParameters", "UpdateFile"]
    assert (json.loads(service.form["OemParameters"]), service.received) == (oem, [ON_RESET | {"Targets": [MANAGER]}])


@pytest.mark.parametrize("name", ["NIC.Embedded.1-1-1", "nic.embedded.*", "Lab Gigabit Ethernet*"])
def test_a_dell_card_has_names_that_hold_on_every_host_and_gets_its_image_once(bmc, push, name):
    service = UpdateService(bmc, DELL)
    assert push(name, "NIC")["pending"]
    succeed("bmc_power", **bmc.options, state="rebooted", settle=0)
    result = push(name, "NIC")
    assert (result["changed"], result["version"], len(service.received)) == (False, "2.0", 1)


def test_a_staged_job_is_known_under_any_name_of_its_part(bmc, push):
    service = UpdateService(bmc, DELL)
    assert [push("BIOS.Setup.1-1", "BIOS")["changed"] for _ in range(2)] == [True, False]
    assert len(service.received) == 1


def test_two_versions_for_one_part_are_refused(bmc, images):
    UpdateService(bmc, DELL)
    asked = [images.entry("NIC", component="NIC.*"), images.entry("NIC", "1.0", component="NIC.Embedded.2-1-1")]
    assert codes(fail("firmware_step", step="check", bmc=bmc.options, firmware=asked)["blockers"]) == ["named_twice"]


def test_a_part_of_openbmc_is_followed_to_its_new_id(bmc, push):
    service = UpdateService(bmc, OPENBMC)
    before = service.member("Drive")
    assert push("Board_Drive_*", "Drive", needs="none")["version"] == "2.0"
    assert service.received == [{"Targets": [before]}] and service.member("Drive") != before


def test_several_parts_of_openbmc_are_refused_as_it_takes_one_target(bmc, push):
    service = UpdateService(bmc, OPENBMC)
    refused = push("Software Inventory", "Drive", fail, needs="none", disable_power_off=False)
    assert (codes(refused["blockers"]), service.received) == (["no_single_target"], [])
