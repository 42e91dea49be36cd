"""IPMI against two independent BMCs, judged by their own records."""

import json

import pytest
from pyghmi.ipmi.private.session import Session

from lab.ipmi import IpmiBmc, IpmiSim
from lab.processes import free_port, until
from support import codes, debian_program, fail, succeed

STATUS, CONTROL = "1", "2"


@pytest.fixture(scope="module")
def _pyghmi(tmp_path_factory):
    bmc = IpmiBmc(tmp_path_factory.mktemp("pyghmi"))
    yield bmc
    bmc.stop()


@pytest.fixture(scope="module")
def _ipmi_sim(tmp_path_factory):
    debian_program("ipmi_sim", "openipmi")
    bmc = IpmiSim(tmp_path_factory.mktemp("ipmi_sim"))
    yield bmc
    bmc.stop()


@pytest.fixture
def pyghmi(_pyghmi):
    _pyghmi.forget()
    return _pyghmi


@pytest.fixture(params=["_pyghmi", "_ipmi_sim"])
def either(request):
    bmc = request.getfixturevalue(request.param)
    bmc.forget()
    return bmc


def reboot(bmc, run=succeed, **options):
    return run("bmc_power", **{**bmc.options, "state": "rebooted", "settle": 0, **options})


def test_a_restart_is_one_reset_and_says_that_it_is_unconfirmed(either):
    result = reboot(either)
    assert either.record == ["reset"]
    assert (result["power_state"], result["reset_type"], result["confirmed"]) == ("on", "ForceRestart", False)
    assert codes(result["cautions"]) == ["reboot_unconfirmed"]


def test_a_slow_reply_does_not_repeat_the_reset(either):
    either.set(delay=2.5)
    result = reboot(either)
    assert (either.record, result["actions"][0]["outcome"]) == (["reset"], "done")


def test_a_machine_that_is_off_is_powered_on_and_not_reset(either):
    either.set(power=0)
    assert reboot(either)["confirmed"]
    assert not succeed("bmc_power", **either.options, state="on")["changed"]
    assert either.record == ["on"]


def test_nothing_cuts_power_unless_the_flag_is_false(either):
    assert codes(fail("bmc_power", **either.options, state="off")["blockers"]) == ["power_off_disabled"]
    assert codes(reboot(either, fail, restart="graceful")["blockers"]) == ["no_restart_type"]
    assert either.record == []
    assert reboot(either, disable_power_off=False)["confirmed"]
    assert either.record == ["off", "on"]


def test_logins_do_not_run_out_and_a_wrong_password_is_named_every_time(either):
    for _ in range(2):
        result = fail("bmc_info", **{**either.options, "password": "wrong-guess"})
        assert "Incorrect password" in result["msg"] and "wrong-guess" not in json.dumps(result)
    for _ in range(6):
        result = succeed("bmc_info", **{**either.options, "address": f"127.0.0.1:{either.port}"})
    assert (result["protocol"], result["power_state"], result["restart_types"]) == ("ipmi", "on", ["ForceRestart"])


def test_steps_set_the_boot_device_and_refuse_virtual_media(either):
    steps = [{"action": "boot_once", "device": "pxe"}, {"action": "reboot"}]
    media = {"action": "insert_media", "image": "https://images.example/a.iso"}
    assert codes(fail("bmc_steps", **either.options, steps=[*steps, media])["blockers"]) == ["no_virtual_media"]
    succeed("bmc_steps", **either.options, steps=steps, settle=0)
    assert either.record in (["boot pxe", "reset"], ["boot network", "reset"])


def test_a_lost_reply_is_not_followed_by_another_reset_nor_a_login_left_open(pyghmi):
    pyghmi.set(faults=json.dumps({CONTROL: ["drop"] * 5}))
    result = reboot(pyghmi, timeout=10)
    assert pyghmi.record == ["reset"]
    assert "may have rebooted" in result["cautions"][0]["message"]
    until(lambda: (pyghmi.folder / "sessions").read_text().split() == ["in", "out"] * 3, "every login to be closed")


def test_a_read_is_repeated_while_the_bmc_initialises_and_the_reset_is_not(pyghmi):
    """Case 7."""
    pyghmi.set(faults=json.dumps({STATUS: [0xD2, None, 0xD2]}))
    reboot(pyghmi)
    assert pyghmi.record == ["refused 1", "reset", "refused 1"]


@pytest.mark.parametrize("code", [0xC0, 0xD5])
def test_a_refused_reset_fails(pyghmi, code):
    """Case 10: a machine that is on does not excuse it."""
    pyghmi.set(faults=json.dumps({CONTROL: [code] * 5}))
    result = reboot(pyghmi, fail)
    assert f"answered {code:#x}" in result["msg"]
    assert (pyghmi.record, result["changed"]) == (["refused 2"], False)


def test_a_login_that_hangs_ends_at_the_deadline(pyghmi):
    """Case 5: this BMC never answers an unknown user, and pyghmi then never returns."""
    assert "got no answer" in reboot(pyghmi, fail, username="nobody", timeout=2)["msg"]
    assert pyghmi.record == []


def test_a_bmc_without_ipmi_2_is_named_with_the_stage(pyghmi):
    """Case 6."""
    pyghmi.set(mode="ipmi15")
    message = reboot(pyghmi, fail)["msg"]
    assert f"The login to BMC {pyghmi.options['address']} failed: it offers only IPMI 1.5" in message


def test_the_cipher_suite_can_be_named(pyghmi):
    """Case 15."""
    assert "refuses cipher suite 17" in reboot(pyghmi, fail, cipher_suite=17)["msg"]
    reboot(pyghmi, cipher_suite=3)
    assert pyghmi.record == ["reset"]


def test_a_bmc_that_agrees_to_sha256_and_speaks_sha1_is_still_reached(pyghmi):
    pyghmi.set(mode="lenient")
    reboot(pyghmi)
    assert pyghmi.record == ["reset"]


def test_bad_input_gets_a_remedy(pyghmi):
    assert "IPMI over LAN" in reboot(pyghmi, fail, address=f"127.0.0.1:{free_port()}", timeout=1)["msg"]
    assert "up to 20" in reboot(pyghmi, fail, password="x" * 21)["msg"]


@pytest.mark.parametrize("name", ["_open_rmcpplus_request", "_get_session_challenge"])
def test_pyghmi_still_has_the_private_methods_that_we_override(name):
    """An override of a method that has been renamed would be passed over in silence."""
    assert callable(getattr(Session, name))
