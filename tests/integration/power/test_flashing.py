"""No reset during a flash, and no flash that cuts the power where that is forbidden. Judged by the BMC's record."""

from dataclasses import replace

import pytest

from lab.redfish import SYSTEM
from lab.redfish_updates import HPE, LENOVO, OPENBMC, STANDARD, UpdateService, image
from support import codes, fail, succeed

# Seconds in which a busy machine gets as far as the wait that is to time out.
PATIENCE = 8


@pytest.fixture
def update(bmc, tmp_path):
    def push(part, run=succeed, file="image.bin", content=None, **more):
        (tmp_path / file).write_bytes(image(part, "2.0") if content is None else content)
        entry = {"component": part, "version": "2.0", "image": tmp_path / file, "settle": 0.2, "timeout": 60}
        return run("bmc_firmware", **bmc.options | entry | more)

    return push


def states(service):
    return [flash.state for flash in service.flashes]


@pytest.mark.parametrize("part", ["BIOS", "BMC"])
def test_a_task_that_hands_over_to_a_job_is_not_the_end(bmc, update, part):
    service = UpdateService(bmc, LENOVO)
    service.held = True
    assert "Timed out" in update(part, fail, timeout=PATIENCE)["msg"]
    assert (states(service), service.bmc_resets) == (["running"], [])
    service.held = False
    assert update(part)["pending"] == (part == "BIOS")
    assert (states(service), len(service.bmc_resets)) == ((["staged"], 0) if part == "BIOS" else (["applied"], 1))


def test_a_job_that_fails_is_a_failed_update(bmc, update):
    UpdateService(bmc, LENOVO)
    assert "reports that the update failed" in update("BIOS", fail, content=b"no image\n")["msg"]


@pytest.mark.parametrize("manner", [STANDARD, LENOVO], ids=["task", "job"])
@pytest.mark.parametrize("part", ["BIOS", "BMC"])
def test_another_update_that_begins_after_ours_holds_the_reset_back(bmc, update, manner, part):
    service = UpdateService(bmc, manner)

    def another(request, path):
        if states(service) == ["staged"]:
            service.begin("NIC", "3.0")
            service.held = True

    bmc.parts.append(another)
    assert "Timed out" in update(part, fail, timeout=PATIENCE)["msg"]
    assert (states(service), service.bmc_resets) == (["staged", "running"], [])


def test_an_ilo_that_makes_no_task_is_waited_for_while_it_writes(bmc, update):
    service = UpdateService(bmc, replace(HPE, has_tasks=False))
    bmc.parts.append(lambda request, path: setattr(service, "held", bool(service.flashes)))
    assert "Timed out" in update("BIOS", fail, timeout=PATIENCE)["msg"]


def test_an_ilo_that_makes_no_task_reports_its_failure_before_any_reboot(bmc, update):
    UpdateService(bmc, replace(HPE, has_tasks=False))
    assert "FirmwareImageBadSignature" in update("BIOS", fail, content=b"no image\n")["msg"]
    assert update("BIOS")["pending"]


@pytest.mark.parametrize("state", ["UserIntervention", "Stopping"])
def test_an_image_that_waits_for_the_reboot_does_not_hold_it_back(bmc, update, state):
    service = UpdateService(bmc, replace(STANDARD, staged_state=state, says_staged=False))
    assert update("BIOS", timeout=5)["pending"]
    succeed("bmc_power", **bmc.options, state="rebooted", settle=0, timeout=5)
    assert service.versions["BIOS"] == "2.0"


@pytest.mark.parametrize("manner", [STANDARD, LENOVO, replace(HPE, has_tasks=False)], ids=["task", "job", "ilo"])
def test_the_host_is_not_reset_during_someone_elses_flash(bmc, manner):
    service = UpdateService(bmc, manner)
    service.begin("BIOS", "2.0")
    service.held = True
    assert "firmware" in fail("bmc_power", **bmc.options, state="rebooted", settle=0, timeout=2)["msg"]
    assert (bmc.resets, states(service)) == ([], ["running"])


@pytest.mark.parametrize(
    "options", [{"component": "bios"}, {"component": "*_BIOS_*"}, {"component": "*_NIC_*", "file": "bios.tar"}]
)
def test_a_bios_on_openbmc_is_refused_while_the_host_must_stay_on(bmc, update, options):
    service = UpdateService(bmc, OPENBMC)
    assert codes(update("BIOS", fail, **options)["blockers"]) == ["needs_power_cycle"]
    assert (service.received, service.power_offs) == ([], 0)


def test_a_bios_on_openbmc_is_sent_where_a_power_off_is_allowed(bmc, update):
    service = UpdateService(bmc, OPENBMC)
    result = update("BIOS", disable_power_off=False)
    assert (service.versions["BIOS"], codes(result["cautions"])) == ("2.0", ["host_went_off"])
    assert (bmc.system["PowerState"], bmc.resets, len(service.received)) == ("On", [], 1)


def test_a_host_that_an_update_switches_off_unasked_is_switched_on_and_reported(bmc, update):
    service = UpdateService(bmc)

    def cuts_the_power(request, path):
        if states(service) == ["running"]:
            bmc.documents[SYSTEM]["PowerState"] = "Off"

    bmc.parts.append(cuts_the_power)
    assert "switched the host off" in update("NIC", fail)["msg"]
    assert (bmc.system["PowerState"], bmc.resets, states(service)) == ("On", ["On"], ["applied"])


@pytest.mark.parametrize(
    "names",
    [
        {"Name": "System Programmable Logic Device"},
        {"Name": "8 SFF 24G x4NVMe/SAS UBM6 BC BP"},
        {"Name": "8 SFF 24G x4NVMe/SAS", "Description": "Backplane PIC"},
        {"Name": "BlueField-2 SmartNIC Main Card"},
        {"Name": "Power Management Controller Firmware"},
    ],
)
def test_hpes_names_for_parts_that_cut_the_power_are_refused(bmc, update, names):
    service = UpdateService(bmc, HPE)
    service.described["NIC"] = {"Id": "7", **names}
    assert codes(update("NIC", fail, component="7", timeout=5)["blockers"]) == ["needs_power_cycle"]
    assert service.received == []


def test_a_random_id_in_a_files_name_is_no_power_supply(bmc, update):
    UpdateService(bmc)
    assert update("BIOS", file="BIOS_4PSU7_WN64_1.13.2.EXE")["pending"]


def test_a_version_that_is_only_staged_is_still_pending_at_the_next_run(bmc, update):
    service = UpdateService(bmc, replace(STANDARD, lists_staged_version=True))
    assert [update("BIOS")["pending"] for _ in range(2)] == [True, True]
    succeed("bmc_power", **bmc.options, state="rebooted", settle=0)
    assert (update("BIOS")["pending"], states(service)) == (False, ["applied"])
