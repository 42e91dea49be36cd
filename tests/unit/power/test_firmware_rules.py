"""Reading the firmware that is asked for, reading a BMC's tasks, and the decisions after a request."""

import json
from itertools import product
from urllib.parse import quote

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.bmc.inventory import Component
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.bmc.tasks import Phase, Task, read_task
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import MaintenanceError
from ansible_collections.edgeops.maintenance.plugins.module_utils._power.firmware_plan import (
    NEEDS,
    Update,
    read_firmware,
    without_secrets,
)
from ansible_collections.edgeops.maintenance.plugins.module_utils._power.firmware_record import STATES, Sent
from ansible_collections.edgeops.maintenance.plugins.module_utils._power.firmware_rules import (
    Move,
    is_about,
    next_move,
    verdict,
)
from hypothesis import given
from hypothesis import strategies as st

BIOS = {"component": "BIOS", "version": "2.10", "image": "https://images.invalid/bios/image.bin"}
BOTH = (False, True)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=20)
TASK_KEYS = st.sampled_from(["TaskState", "JobState", "Messages", "MessageId", "Payload", "error", "@odata.id", "Name"])
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(TASK_KEYS, inner), max_leaves=6)


def read(value):
    return read_firmware(value, "maintain_firmware")


def test_one_entry_a_list_and_json_text_read_alike():
    firmware = read([BIOS | {"checksum": "AB" * 32}, BIOS | {"component": " bmc "}])
    assert [(item["component"], item["needs"]) for item in firmware] == [("BIOS", "reboot"), ("bmc", "bmc_reset")]
    assert firmware[0]["checksum"] == "sha256:" + "ab" * 32
    assert read(firmware) == read("\ufeff" + json.dumps(firmware) + "\r\n") == firmware
    assert read(firmware[0]) == firmware[:1]


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ("bios", "must be a list"),
        ([BIOS["image"]], "must be a list"),
        ([BIOS] * 51, "at most 50"),
        ([BIOS, BIOS | {"component": "bios"}], "more than once"),
        ([BIOS | {"version": 2.10}], r"\[0\].version is not text"),
        ([{"component": "BIOS"}, BIOS | {"needs": "ac"}], r"\[0\].image must be given.*\[1\].needs is 'ac'"),
        ([BIOS | {"url": "x"}], "url is not known"),
        ([BIOS | {"checksum": "sha512:" + "0" * 64}], "checksum is not valid"),
        ([BIOS | {"checksum": "0" * 64, "image": "tftp://host/x"}], "cannot be checked over tftp"),
        ([BIOS | {"image": "file:///x"}], "not a valid URL"),
        ([BIOS | {"settle": "nan"}], "in seconds"),
    ],
)
def test_a_bad_value_is_named(value, said):
    with pytest.raises(MaintenanceError, match=said):
        read(value)


@given(st.dictionaries(st.sampled_from([*BIOS, "checksum", "needs", "settle", "parameters"]), VALUES))
def test_any_entry_is_refused_or_reads_the_same_again(changes):
    try:
        firmware = read([BIOS | changes])
    except MaintenanceError as error:
        assert "maintain_firmware" in str(error)
    else:
        assert json.dumps(read(firmware)) == json.dumps(firmware)


@given(st.text("a1:/?#@%[] ", max_size=4), st.booleans())
def test_no_password_shows_however_it_is_written(odd, encoded):
    password = f"{quote(odd, safe='') if encoded else odd}hunter2"
    entry = BIOS | {"image": f"https://me:{password}@host/x?key=hunter2", "parameters": {"Password": "hunter2"}}
    try:
        shown = json.dumps(without_secrets(read([entry])))
    except MaintenanceError as error:
        shown = str(error)
    assert "hunter2" not in shown
    assert not encoded or '"https://host/x"' in shown


@pytest.mark.parametrize("key", ["Oem", "OemParameters"])
def test_what_a_vendor_has_named_may_be_a_secret(key):
    firmware = read([BIOS | {"parameters": {key: {"Unlock": "k3y-0f-the-bmc"}}}])
    assert "k3y" not in json.dumps(without_secrets(firmware))
    assert "k3y-0f-the-bmc" in Update(**firmware[0]).secrets


@given(st.dictionaries(TASK_KEYS, VALUES), st.sampled_from([200, 202]))
def test_any_document_reads_as_a_task_on_this_bmc(document, status):
    task = read_task(document, status, "/monitor")
    assert task.path.startswith("/") and not task.path.startswith("//")
    assert status == 200 or task.phase is not Phase.FINISHED or "Completed" in task.said


@pytest.mark.parametrize(("asked", "cuts_power"), [("Reboot the server.", False), ("Do a virtual AC cycle.", True)])
def test_a_task_that_waits_for_the_user_is_staged_and_may_ask_for_the_power(asked, cuts_power):
    task = read_task({"TaskState": "UserIntervention", "Messages": [{"Message": asked}]}, 200, "/1")
    assert (task.phase, task.cuts_power) == (Phase.STAGED, cuts_power)


@given(st.text("ab[]!?.-", min_size=1, max_size=6), st.text("ab[]!?.-", min_size=1, max_size=6))
def test_only_a_star_is_special_in_the_name_of_a_component(own, asked):
    part = Component("7", own, "1.0", True, "/7")
    assert (part.is_called(asked.upper()), part.is_called(f"{asked}*")) == (own == asked, own.startswith(asked))


def test_a_task_is_taken_for_an_update_only_if_it_names_it():
    def about(image=BIOS["image"], **document):
        return is_about(read_task({"TaskState": "Completed"} | document, 200, "/1"), Update(**BIOS | {"image": image}))

    def asking_for(url):
        return {"JsonBody": json.dumps({"ImageURI": url}).replace("/", "\\/")}

    assert about(Payload=asking_for(BIOS["image"]))
    assert not about(Payload=asking_for("https://images.invalid/nic/image.bin"))
    assert not about("https://host/download?id=2", Payload=asking_for("https://host/download?id=1"))
    assert not about(Payload=asking_for(BIOS["image"]) | {"HttpHeaders": ["edgeops.maintenance firmware/00"]})
    assert about(Message="Flashed image.bin.") and not about(Message="Flashed old-image.bin.")
    assert about(Name="Firmware Update: BIOS", TaskState="Running") and not about(Name="Firmware Update: BIOS")


def test_no_reset_cuts_a_flash_short_and_nothing_but_the_version_is_success():
    for needs, state, phase, current, quiet, cuts in product(NEEDS, STATES, Phase, BOTH, (0, 1, 99), BOTH):
        sent, task = Sent(state=state, cuts_power=cuts), Task(phase)
        move = next_move(Update(**BIOS, needs=needs), sent, task, current, quiet, "disable_power_off")
        assert current or move is not Move.DONE
        assert (verdict(task, current, quiet) is Move.DONE) == current
        if move in (Move.AWAIT_HOST, Move.RESTART_BMC):
            assert phase is not Phase.RUNNING
            assert current or not (cuts or phase in (Phase.FAILED, Phase.LOST))
        if move is Move.RESTART_BMC:
            assert needs == "bmc_reset" and state != "bmc_restarted"
            assert state == "staged" or phase in (Phase.STAGED, Phase.FINISHED)
        assert move is not Move.WAIT or phase is Phase.RUNNING or quiet < 99
