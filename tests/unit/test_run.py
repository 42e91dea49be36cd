import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._core import records
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import MaintenanceError, TimedOut
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.operation import Operation, execute
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.run import Run
from hypothesis import given
from hypothesis import strategies as st


def test_a_wait_that_times_out_names_all_that_is_left():
    names = [f"pod-{number}" for number in range(20)]
    with pytest.raises(TimedOut) as failure:
        Run(0.05).wait(lambda: names)
    assert all(f"- {name}\n" in str(failure.value) for name in names)


def test_a_failure_keeps_its_actions_and_masks_secrets_everywhere():
    def perform(options, run):
        run.say("with hunter2")
        run.did("BMC", "logged in", "with hunter2")
        raise MaintenanceError("hunter2 is wrong")

    lines = []
    spec = {"bmc": {"options": {"password": {"no_log": True}}}}
    result = execute(
        Operation(spec, perform), {"bmc": {"password": "hunter2"}}, say=lines.append, on_action=lines.append
    )
    assert result["failed"] and result["changed"] and result["actions"][0]["what"] == "logged in"
    assert len(lines) == 2 and "hunter2" not in str([result, lines])


@given(st.text() | st.dictionaries(st.sampled_from(["format", "x"]), st.integers() | st.text()).map(str))
def test_any_text_is_a_record_or_a_clear_error(text):
    with pytest.raises(records.UnreadableRecord, match="the place"):
        records.decode(text, "the place")


@given(st.dictionaries(st.text(), st.text()))
def test_a_record_comes_back_whole(record):
    assert records.decode(records.encode(record), "here") == record | {"format": 1}
