"""BYDAY as RFC 5545 has it, checked against a walk through the calendar."""

import calendar
import itertools
from datetime import UTC, datetime, timedelta

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._windows import recurrence
from hypothesis import example, given, settings
from hypothesis import strategies as st

from support import fail, succeed

DAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")


@pytest.mark.parametrize(
    "rule",
    ["FREQ=WEEKLY;BYDAY=1SA", "FREQ=DAILY;BYDAY=-1SU", "FREQ=HOURLY;BYDAY=MO,+2TU", "FREQ=YEARLY;BYWEEKNO=3;BYDAY=1MO"],
)
def test_a_numbered_weekday_needs_a_month_or_a_year_to_count_in(rule, tmp_path):
    refused = fail("window", name="w", store=tmp_path, start="2027-01-02T22:00Z", duration="30m", repeat=rule)
    assert ("FREQ=MONTHLY;BYDAY=" in refused["msg"], list(tmp_path.iterdir())) == (True, [])


@pytest.mark.parametrize("state", ["scheduled", "started"])
def test_a_window_that_was_stored_with_such_a_rule_can_be_read_and_removed_but_not_started(state, tmp_path):
    window = {"name": "w", "store": tmp_path}
    every_day = "FREQ=DAILY;BYDAY=MO,TU,WE,TH,FR,SA,SU"
    succeed("window", **window, state=state, start="now", duration="1h", timezone="UTC", repeat=every_day)
    [file] = tmp_path.glob("window-*.json")
    file.write_text(file.read_text().replace("BYDAY=MO", "BYDAY=1MO"))
    assert [row["state"] for row in succeed("window_info", **window)["windows"]] == [state]
    if state == "scheduled":
        assert "FREQ=MONTHLY;BYDAY=1MO" in fail("window", **window, state="started")["msg"]
    else:
        succeed("window", **window, state="ended")
    succeed("window", **window, state="absent")
    assert not file.exists()


@settings(max_examples=25, deadline=None, derandomize=True)
@example("MONTHLY", {(0, "SA"), (0, "SU"), (1, "SA")})
@example("MONTHLY", {(0, "SA"), (1, "SU")})
@example("YEARLY", {(0, "FR"), (2, "MO")})
@given(
    st.sampled_from(["MONTHLY", "YEARLY"]),
    st.sets(st.tuples(st.integers(-2, 4), st.sampled_from(DAYS)), min_size=1, max_size=4),
)
def test_a_list_of_weekdays_is_their_union(frequency, days):
    def matches(day):
        position, length = day.day, calendar.monthrange(day.year, day.month)[1]
        if frequency == "YEARLY":
            position, length = day.timetuple().tm_yday, 365
        numbers = (0, (position + 6) // 7, -((length - position) // 7 + 1))
        return any((number, DAYS[day.weekday()]) in days for number in numbers)

    first = datetime(2027, 1, 1, 22)
    listed = ",".join(f"{number or ''}{day}" for number, day in days)
    rule = recurrence.read_rule(f"FREQ={frequency};BYDAY={listed}", UTC)
    got = itertools.takewhile(lambda day: day.year == first.year, recurrence.starts(rule, first))
    assert list(got) == list(filter(matches, (first + timedelta(days=number) for number in range(365))))
