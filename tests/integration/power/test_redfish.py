"""bmc_power and bmc_info over Redfish, judged by the BMC's own record."""

import json
import threading

import pytest

from lab.processes import free_port
from lab.redfish import ROOT, SYSTEM, answer_after, drop_reply, drop_request, error, refuse
from lab.web import Reply, WebServer
from support import attempt, codes, fail, shared, succeed


def reboot(bmc, run=succeed, **options):
    return run("bmc_power", **{**bmc.options, "state": "rebooted", "settle": 0, **options})


def test_a_restart_is_one_request_and_unconfirmed_without_evidence(bmc):
    """Case 11: the power stays On, and nothing waits for Off or escalates."""
    result = reboot(bmc, settle=0.3)
    assert bmc.resets == ["ForceRestart"]
    assert (result["changed"], result["power_state"], result["reset_type"]) == (True, "on", "ForceRestart")
    assert (result["confirmed"], result["evidence"], codes(result["cautions"])) == (False, [], ["reboot_unconfirmed"])


def test_a_field_that_moves_confirms_it_without_waiting_for_settle(bmc):
    bmc.system["LastResetTime"] = "2024-01-01T00:00:00Z"
    bmc.on_reset = lambda: bmc.system.update(LastResetTime="2023-06-01T00:00:00Z")
    result = reboot(bmc, settle=3600, timeout=3600)
    assert result["confirmed"]
    assert result["evidence"] == ["LastResetTime went from 2024-01-01T00:00:00Z to 2023-06-01T00:00:00Z"]
    assert result["cautions"] == []


def test_an_ignored_restart_is_not_confirmed_by_fields_that_stand_still(bmc):
    """Case 13."""
    bmc.system.update(BootProgress={"LastState": "OSRunning"}, LastResetTime="2024-01-01T00:00:00Z")
    bmc.ignores_resets = True
    assert not reboot(bmc, settle=0.3)["confirmed"]
    assert bmc.resets == ["ForceRestart"]


def test_power_off_is_refused_before_any_request(bmc):
    result = fail("bmc_power", **bmc.options, state="off")
    assert codes(result["blockers"]) == ["power_off_disabled"]
    assert (bmc.requests, result["changed"]) == ([], False)


def test_a_machine_that_is_off_is_powered_on(bmc):
    bmc.system["PowerState"] = "Off"
    result = reboot(bmc)
    assert (bmc.resets, result["confirmed"], result["power_state"]) == (["On"], True, "on")


@pytest.mark.parametrize(("state", "power"), [("on", "On"), ("off", "Off")])
def test_a_state_that_holds_is_not_asked_for(bmc, state, power):
    """Case 10."""
    bmc.system["PowerState"] = power
    result = succeed("bmc_power", **bmc.options, state=state, disable_power_off=False)
    assert (bmc.resets, result["changed"], result["confirmed"]) == ([], False, True)


@pytest.mark.parametrize(("restart", "off"), [("force", "ForceOff"), ("graceful", "GracefulShutdown")])
def test_with_the_flag_false_a_reboot_is_a_verified_off_and_on(bmc, restart, off):
    result = reboot(bmc, disable_power_off=False, restart=restart)
    assert bmc.resets == [off, "On"]
    assert result["evidence"] == ["PowerState went from on to off", "PowerState went from off to on"]


def test_an_ignored_power_off_fails_and_is_not_repeated(bmc):
    bmc.ignores_resets = True
    result = reboot(bmc, fail, disable_power_off=False, timeout=3)
    assert "show the machine off" in result["msg"] and "it stays off: power it on" in result["msg"]
    assert (bmc.resets, result["confirmed"]) == (["ForceOff"], False)


@pytest.mark.parametrize("fault", [refuse(409, "ActionParameterValueConflict"), drop_request])
def test_the_power_on_after_a_power_off_is_tried_until_it_works(bmc, fault):
    bmc.misbehave("POST", lambda request, handle: handle())
    bmc.misbehave("POST", fault)
    assert reboot(bmc, disable_power_off=False)["power_state"] == "on"
    assert bmc.resets == ["ForceOff", "On", "On"]


def test_a_machine_that_stays_off_after_its_restart_is_powered_on(bmc):
    bmc.on_reset = lambda: bmc.system.update(PowerState="Off" if len(bmc.boots) == 1 else "On")
    result = reboot(bmc, timeout=5)
    assert bmc.resets == ["ForceRestart", "On"]
    assert codes(result["cautions"]) == ["restart_cut_power"]


def test_graceful_never_escalates(bmc):
    """Case 1."""
    bmc.offer("On", "ForceOff", "ForceRestart")
    assert "Set restart to force" in reboot(bmc, fail, restart="graceful")["msg"]
    assert bmc.resets == []


def test_force_falls_back_to_graceful_and_says_so(bmc):
    bmc.offer("On", "ForceOff", "GracefulRestart")
    result = reboot(bmc)
    assert bmc.resets == [result["reset_type"]] == ["GracefulRestart"]
    assert "graceful_instead" in codes(result["cautions"])


def test_the_offer_is_read_on_every_run_and_there_is_no_fallback_to_off_and_on(bmc):
    """Case 2."""
    reboot(bmc, restart="graceful")
    bmc.offer("On", "ForceOff", "GracefulShutdown", "PowerCycle", "PushPowerButton")
    for restart in ("graceful", "force"):
        assert codes(reboot(bmc, fail, restart=restart)["blockers"]) == ["no_restart_type"]
    assert bmc.resets == ["GracefulRestart"]


def test_a_bmc_that_lists_no_types_is_tried_with_a_caution(bmc):
    del bmc.system["Actions"]["#ComputerSystem.Reset"]["ResetType@Redfish.AllowableValues"]
    assert "reset_types_unknown" in codes(reboot(bmc)["cautions"])
    assert bmc.resets == ["ForceRestart"]


def test_a_list_of_types_that_cannot_be_read_is_not_taken_for_all_types(bmc):
    action = bmc.system["Actions"]["#ComputerSystem.Reset"]
    del action["ResetType@Redfish.AllowableValues"]
    action["@Redfish.ActionInfo"] = f"{SYSTEM}/ResetActionInfo"
    assert "404" in reboot(bmc, fail)["msg"]
    assert bmc.resets == []


@pytest.mark.parametrize(
    ("status", "code"),
    [
        (400, "ActionNotSupported"),
        (400, "iLO.2.15.InvalidOperationForSystemState"),
        (401, "NoValidSession"),
        (409, "Conflict"),
        (501, "NotImplemented"),
        (503, "IDRAC.2.8.SYS518"),
    ],
)
def test_a_refused_restart_fails_and_is_not_repeated(bmc, status, code):
    """Cases 8 and 10, and the answers that sushy would repeat a request for."""
    bmc.misbehave("POST", refuse(status, code), times=20)
    result = reboot(bmc, fail, restart="graceful")
    assert (bmc.resets, result["changed"]) == (["GracefulRestart"], False)
    assert f"answered {status}" in result["msg"] and code in result["msg"]


def test_the_restart_is_not_lost_on_a_connection_that_the_bmc_is_about_to_close(bmc):
    bmc.hang_up_late(0.3)
    assert reboot(bmc)["actions"][0]["outcome"] == "done"
    assert bmc.resets == ["ForceRestart"]


def test_a_redirect_does_not_repeat_the_restart(bmc):
    bmc.misbehave("POST", lambda request, handle: Reply(307, None, {"Location": request.path}))
    assert "307" in reboot(bmc, fail)["msg"]
    assert bmc.resets == ["ForceRestart"]


@pytest.mark.parametrize("fault", [drop_reply, drop_request])
def test_a_lost_reply_means_may_have_rebooted(bmc, fault):
    bmc.misbehave("POST", fault, times=20)
    result = reboot(bmc)
    assert (bmc.resets, result["changed"], result["confirmed"]) == (["ForceRestart"], True, False)
    assert "may have rebooted" in result["cautions"][0]["message"]


def test_a_lost_reply_is_confirmed_by_looking(bmc):
    bmc.system["Oem"] = {"Hpe": {"PostState": "FinishedPost"}}
    bmc.on_reset = lambda: bmc.system["Oem"]["Hpe"].update(PostState="InPost")
    bmc.misbehave("POST", drop_reply)
    assert reboot(bmc)["confirmed"]
    assert bmc.resets == ["ForceRestart"]


def test_an_internal_error_without_evidence_fails_as_uncertain(bmc):
    bmc.misbehave("POST", refuse(500), times=20)
    result = reboot(bmc, fail)
    assert "may have happened" in result["msg"]
    assert (bmc.resets, result["changed"]) == (["ForceRestart"], True)


@pytest.mark.parametrize(("method", "resets"), [("GET", []), ("POST", ["ForceRestart"])])
def test_the_deadline_ends_the_wait_for_a_late_answer(bmc, method, resets):
    release = threading.Event()
    bmc.misbehave(method, answer_after(release))
    result = reboot(bmc, attempt, timeout=5)
    release.set()
    assert "did not answer in time" in json.dumps(result)
    assert (bmc.resets, result["confirmed"]) == (resets, False)


@pytest.mark.parametrize("state", ["Running", "Completed", "Exception"])
def test_the_task_of_a_202_is_read(bmc, state):
    bmc.documents[f"{ROOT}/Tasks/1"] = {"TaskState": state, "Messages": [{"Message": "The host is locked."}]}
    bmc.misbehave("POST", lambda request, handle: Reply(202, None, {"Location": f"{ROOT}/Tasks/1"}))
    result = reboot(bmc, attempt)
    assert ("The host is locked." in result.get("msg", "")) == (state == "Exception") == result.get("failed", False)
    assert (bmc.resets, result["confirmed"]) == (["ForceRestart"], False)


def test_reads_are_repeated_while_the_bmc_is_busy_or_away(bmc):
    bmc.misbehave("GET", refuse(503), times=2)
    bmc.on_reset = lambda: bmc.misbehave("GET", drop_request, times=2)
    assert reboot(bmc)["power_state"] == "on"
    assert bmc.resets == ["ForceRestart"]


def test_several_systems_are_listed_and_none_is_guessed(bmc):
    """Case 3."""
    bmc.documents[f"{ROOT}/Systems"]["Members"].append({"@odata.id": f"{ROOT}/Systems/2"})
    message = reboot(bmc, fail)["msg"]
    assert f"{bmc.url}{SYSTEM}" in message and f"{bmc.url}{ROOT}/Systems/2" in message
    assert bmc.resets == []
    reboot(bmc, address=bmc.url.replace("https", "idrac-virtualmedia") + SYSTEM)
    assert bmc.resets == ["ForceRestart"]


def test_a_system_that_leaves_the_list_is_still_followed(bmc):
    """Case 4."""
    bmc.system["PowerState"] = "Off"
    bmc.on_reset = bmc.documents[f"{ROOT}/Systems"]["Members"].clear
    assert succeed("bmc_power", **bmc.options, state="on")["confirmed"]
    assert "lists no systems" in reboot(bmc, fail)["msg"]


def test_a_mistyped_system_gets_the_real_ones(bmc):
    assert f"- {bmc.url}{SYSTEM}" in reboot(bmc, fail, address=f"{bmc.url}/1")["msg"]


def test_no_session_is_ever_opened(bmc):
    """Case 14."""
    reboot(bmc)
    succeed("bmc_info", **bmc.options)
    assert [request for request in bmc.requests if request[0] != "GET" or "Session" in request[1]] == [
        ("POST", f"{SYSTEM}/Actions/ComputerSystem.Reset")
    ]


def test_a_link_to_another_host_does_not_take_the_login_there(bmc, make_bmc):
    other = make_bmc()
    action = bmc.system["Actions"]["#ComputerSystem.Reset"]
    action["target"] = other.url + action["target"]
    reboot(bmc)
    assert (bmc.resets, other.requests) == (["ForceRestart"], [])


def test_certificates_are_verified_by_default(bmc):
    assert "Give its CA as ca_cert" in reboot(bmc, fail, ca_cert=None)["msg"]
    assert bmc.requests == []
    reboot(bmc, ca_cert=None, validate_certs=False)


def test_a_wrong_password_is_tried_once_and_never_shown(bmc):
    bmc.misbehave("GET", lambda request, handle: error(401, "Denied", "The password guess-1234 is wrong."))
    result = reboot(bmc, fail, password="guess-1234")
    assert "Check the username and password" in result["msg"]
    assert "guess-1234" not in json.dumps(result)
    assert len(bmc.requests) == 1


def test_a_password_may_hold_any_character(make_bmc):
    bmc = make_bmc(password="pä§§:wörd ✓{{ x }}")
    reboot(bmc)
    assert bmc.resets == ["ForceRestart"]


def test_bad_input_gets_a_remedy(bmc, tmp_path):
    (tmp_path / "empty.pem").write_text("not a certificate")
    assert "Cannot reach" in reboot(bmc, fail, address=f"https://127.0.0.1:{free_port()}")["msg"]
    assert "does not exist" in reboot(bmc, fail, ca_cert=tmp_path / "absent.pem")["msg"]
    assert "ca_cert" in reboot(bmc, fail, ca_cert=tmp_path / "empty.pem")["msg"]
    assert "settle is -1" in reboot(bmc, fail, settle=-1)["msg"]
    assert bmc.requests == []


@pytest.mark.parametrize("body", [b"<html>", [], {"Systems": 3}, {"Systems": {"@odata.id": "/s"}, "Members": 1}])
def test_a_server_that_is_no_bmc_gets_a_clear_error(bmc, body):
    server = WebServer(lambda request: Reply(200, body))
    message = reboot(bmc, fail, address=server.url)["msg"]
    server.stop()
    assert "does not answer like Redfish" in message or "lists no systems" in message


@pytest.mark.parametrize(("flag", "plan"), [(True, ["send ForceRestart"]), (False, ["send ForceOff", "send On"])])
def test_check_mode_plans_and_sends_nothing(bmc, flag, plan):
    result = reboot(bmc, check_mode=True, disable_power_off=flag)
    assert [(action["what"], action["outcome"]) for action in result["actions"]] == [(s, "planned") for s in plan]
    assert (result["changed"], bmc.resets) == (True, [])


def test_a_cancelled_job_sends_nothing(bmc):
    assert "cancelled" in reboot(bmc, fail, cancelled=lambda: bool(bmc.requests))["msg"]
    assert bmc.resets == []


def test_info_reports_without_writing(bmc):
    bmc.system["BootProgress"] = {"LastState": "OSRunning"}
    result = succeed("bmc_info", **bmc.options)
    assert (result["protocol"], result["power_state"], result["system"]["path"]) == ("redfish", "on", SYSTEM)
    assert result["restart_types"] == ["ForceRestart", "GracefulRestart"]
    assert result["boot_devices"] == ["disk", "cdrom", "pxe", "bios"]
    assert result["signs"] == {"BootProgress.LastState": "OSRunning"}
    assert {method for method, _ in bmc.requests} == {"GET"}


# Each capture, with the system to name, and what a forced and a graceful reboot send.
BOTH = ("", "ForceRestart", "GracefulRestart")
CAPTURES = {
    "dell-r750-idrac-6.00": BOTH,
    "dell-r750-idrac-7.10": BOTH,
    "hpe-cray-ex425": ("Node0", None, None),
    "hpe-dl325-ilo5-2.46": BOTH,
    "hpe-dl385-ilo5-2.72": BOTH,
    "lenovo-sr670v2-xcc": BOTH,
    "nvidia-bluefield3": BOTH,
    "nvidia-dgx-h100": ("DGX", "ForceRestart", None),
    "openbmc-2.15": ("", "On", "On"),
}


def test_every_capture_is_covered():
    assert sorted(folder.name for folder in shared("samples/redfish").iterdir() if folder.is_dir()) == sorted(CAPTURES)


@pytest.mark.parametrize("restart", ["force", "graceful"])
@pytest.mark.parametrize("vendor", CAPTURES)
def test_vendor_captures(make_bmc, vendor, restart):
    bmc = make_bmc(capture=shared(f"samples/redfish/{vendor}"))
    system, *expected = CAPTURES[vendor]
    sent = expected[restart == "graceful"]
    if system:
        assert "lists 2 systems" in reboot(bmc, fail)["msg"]
        bmc.options["address"] += f"{ROOT}/Systems/{system}"
    assert succeed("bmc_info", **bmc.options)["system"]["path"] == bmc.system["@odata.id"]
    result = reboot(bmc, succeed if sent else fail, restart=restart)
    assert bmc.resets == ([sent] if sent else [])
    assert result["confirmed"] == (sent == "On")
    assert codes(result.get("blockers", [])) == ([] if sent else ["no_restart_type"])


def test_a_system_without_a_reset_action_is_refused(make_bmc):
    bmc = make_bmc(capture=shared("samples/redfish/nvidia-dgx-h100"))
    result = reboot(bmc, fail, address=f"{bmc.url}{ROOT}/Systems/HGX_Baseboard_0")
    assert (codes(result["blockers"]), bmc.resets) == (["no_restart_type"], [])
