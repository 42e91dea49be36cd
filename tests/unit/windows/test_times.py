"""Times as they are typed, and the public bug reports about them."""

import itertools
import sys
import zoneinfo
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import MaintenanceError
from ansible_collections.edgeops.maintenance.plugins.module_utils._windows.schedule import Schedule, schedule_from
from hypothesis import given
from hypothesis import strategies as st

from support import NEXT_YEAR, codes, fail, succeed

BERLIN, NEW_YORK = {"timezone": "Europe/Berlin"}, {"timezone": "America/New_York"}


@pytest.fixture
def window(tmp_path):
    return lambda run=succeed, **options: run("window", name="w", store=tmp_path, **options)


@pytest.fixture
def info(tmp_path):
    return lambda at=None: succeed("window_info", store=tmp_path, at=at)


def span(info, at):
    (window,) = info(at)["windows"]
    return window["start"], window["end"]


@pytest.mark.parametrize(
    "typed",
    [
        "2025-03-14 22:00",
        "2025-03-14T22:00:00.250",
        "2025-03-14T21:00:00Z",
        "2025-03-14 21:00 utc",
        "2025-03-14 16:00 -05:00",
        "2025-03-14T23:00+0200",
        "2025-03-14 23:00 UTC+2",
        "2025-03-14 17:00 America/New_York",
        "2025-03-14T22:00+01:00[Europe/Berlin]",
        "2025/3/14 22.00",
        "14.03.2025 22:00",
        "3/14/2025 10:00 PM",
        "Fri, 14 March 2025 at 10pm",
        "March 14th, 2025 22h00",
        "20250314T210000Z",
        "\ufeff 2025\u201103\u201114\u00a022:00\r\n",
        1741986000,
    ],
)
def test_a_start_is_read_as_it_was_meant(window, typed):
    assert window(start=typed, duration="1h", **BERLIN)["window"]["start"] == "2025-03-14T22:00:00+01:00"


@pytest.mark.parametrize(
    "typed", [5400, "5400", "90m", "1h30m", "1h30", "1:30", "1.5 hours", "1,5h", "PT1H30M", "1 hour and 30 minutes"]
)
def test_a_duration_is_read_as_it_was_meant(window, typed):
    assert window(start="2025-03-14 22:00Z", duration=typed)["window"]["end"] == "2025-03-14T23:30:00+00:00"


def test_what_yaml_makes_of_unquoted_times_is_understood(window, info):
    result = window(
        **yaml.safe_load("{start: 21:30, end: 23:15:00, repeat: daily, timezone: UTC, freeze: [2025-01-01]}")
    )
    assert span(info, "2025-01-01") == ("2025-01-02T21:30:00+00:00", "2025-01-02T23:15:00+00:00")
    assert codes(result["cautions"]) == ["unquoted_time"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"timezone": None}, "start is '2025-03-14 22:00': it has no time zone"),
        (
            {"start": "now", "end": "2025-03-14 22:00", "timezone": None},
            "end is '2025-03-14 22:00': it has no time zone",
        ),
        ({"start": "03/04/2025 22:00"}, "order of day, month and year"),
        ({"start": "14/03/25 22:00"}, "order of day, month and year"),
        ({"start": "2025-03-14 22:00 CST"}, "CST is ambiguous"),
        ({"start": "2025-10-26 02:30"}, "Add +02:00 or +01:00"),
        ({"start": "2025-02-30 22:00"}, "not a real date"),
        ({"start": "2025-14-03 22:00"}, "not a real date"),
        ({"start": "Monday 2025-03-14 22:00"}, "is a Friday"),
        ({"start": "March 14 22:00"}, "incomplete"),
        ({"start": "22:00"}, "no date"),
        ({"start": "22:00", "repeat": "weekly"}, "no date"),
        ({"start": 2200}, "bare number"),
        ({"start": "0031-03-14 22:00"}, "start is"),
        ({"end": "2025-03-14 21:00"}, "not after its start"),
        ({"end": "2027-03-14 21:00"}, "over 366 days"),
        ({"end": None}, "end or duration"),
        ({"duration": "1h"}, "Give one of them"),
        ({"end": None, "duration": "2 months"}, "not a length"),
        ({"end": None, "duration": 0}, "from one second"),
        ({"timezone": "Berlin"}, "The nearest are: Europe/Berlin"),
        ({"timezone": "EST"}, "ambiguous"),
        ({"timezone": "../etc"}, "no such time zone"),
        ({"repeat": "every other week"}, "FREQ=WEEKLY"),
        ({"repeat": "FREQ=DAILY;INTERVAL=0"}, "whole numbers"),
        ({"repeat": "FREQ=WEEKLY;BYDAY=XX"}, "repeat is"),
        ({"repeat": "FREQ=DAILY;BYMONTH=2;BYMONTHDAY=30"}, "no day ever matches"),
        ({"repeat": "FREQ=DAILY;UNTIL=20240101"}, "nothing matches it after the start"),
        ({"repeat": "daily", "end": "2025-06-01 02:00"}, "runs into the next"),
        ({"freeze": ["2025-12-24..2025-12-24"]}, "the first day after it"),
        ({"freeze": ["2025-12-24"] * 1001}, "over 1000"),
        ({"nodes": list(range(5001))}, "over 5000"),
        ({"switches": yaml.safe_load("[11:00:00:00:00:00:00:01]")}, "Put it in quotes"),
        ({"status": "running"}, "Unsupported parameters"),
    ],
)
def test_bad_input_names_its_cause_and_stores_nothing(window, tmp_path, options, words):
    assert words in window(fail, **{"start": "2025-03-14 22:00", "end": "23:00", **BERLIN, **options})["msg"]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("at", "is_open"),
    [
        ("Thu 2025-03-13 22:49", True),
        ("Fri 2025-03-14 00:49", True),
        ("Fri 2025-03-14 05:00", False),
        ("Fri 2025-03-14 21:00", True),
        ("Sat 2025-03-15 00:49", True),
        ("Mon 2025-03-17 00:49", False),
    ],
)
def test_case_1_the_early_hours_belong_to_the_day_before(window, info, at, is_open):
    window(start="21:00", end="05:00", repeat="weekdays", timezone="America/Los_Angeles")
    assert info(at)["open"] is is_open


def test_case_2_missing_zone_data_is_told_from_an_unknown_zone_and_utc_needs_none(window, monkeypatch):
    saturday = {"start": "00:15", "end": "06:15", "repeat": "FREQ=WEEKLY;BYDAY=SA"}
    assert "no such time zone" in window(fail, timezone="Europe/Berlim", **saturday)["msg"]
    for module in ("tzdata", "tzdata.zoneinfo", "tzdata.zoneinfo.Europe"):
        monkeypatch.setitem(sys.modules, module, None)
    zoneinfo.reset_tzpath([])
    zoneinfo.ZoneInfo.clear_cache()
    try:
        assert (
            "timezone is 'Europe/Berlin': this machine has no time zone data"
            in window(fail, **BERLIN, **saturday)["msg"]
        )
        window(timezone="UTC", **saturday)
    finally:
        zoneinfo.reset_tzpath()


def test_case_3_each_occurrence_has_the_offset_of_its_own_date(window, info):
    window(start="2025-01-01T02:00+01:00", end="03:00", repeat="daily", **BERLIN)
    assert span(info, "2025-07-01") == ("2025-07-01T02:00:00+02:00", "2025-07-01T03:00:00+02:00")


@pytest.mark.parametrize(("start", "length"), [("02:00", {"end": "03:00"}), ("02:30", {"duration": "1h"})])
def test_case_4_a_skipped_hour_runs_at_the_next_real_instant(window, info, start, length):
    window(start=start, repeat="daily", **length, **NEW_YORK)
    assert span(info, "2026-03-08") == ("2026-03-08T03:00:00-04:00", "2026-03-08T04:00:00-04:00")
    assert span(info, "2026-03-08 04:00")[0] == f"2026-03-09T{start}:00-04:00"


def test_case_4_a_repeated_hour_runs_once(window, info):
    window(start="01:15", duration="30m", repeat="daily", **NEW_YORK)
    assert [info(f"2026-11-01 01:30 {offset}")["open"] for offset in ("-04:00", "-05:00")] == [True, False]


def test_an_offset_chooses_between_the_two_readings_of_a_repeated_hour(window, info):
    window(start="2025-10-26 02:30+02:00", end="2025-10-26 02:15+01:00", **BERLIN)
    assert span(info, "2025-01-01") == ("2025-10-26T02:30:00+02:00", "2025-10-26T02:15:00+01:00")
    assert window(start="2025-10-26 02:10+01:00")["changed"]
    assert span(info, "2025-01-01")[0] == "2025-10-26T02:10:00+01:00"


def test_case_5_a_postponed_window_stays_upcoming(window):
    window(start=f"{NEXT_YEAR}-03-14 22:00", end="23:00", **BERLIN)
    moved = window(start=f"{NEXT_YEAR}-04-01 20:00")["window"]
    assert (moved["state"], moved["end"]) == ("scheduled", f"{NEXT_YEAR}-04-01T21:00:00+02:00")


def test_case_6_ending_changes_only_the_end_and_the_state(window, info):
    started = window(state="started", start=datetime.now(UTC) - timedelta(minutes=10), duration="1h")["window"]
    window(state="ended")
    (ended,) = info()["windows"]
    assert {key for key in started if started[key] != ended[key]} == {"end", "ended_at", "state", "open"}
    assert datetime.fromisoformat(ended["end"]) <= datetime.now(UTC)
    assert codes(window(fail, state="started")["blockers"]) == ["outside_window"]


@pytest.mark.parametrize(
    ("rule", "second"),
    [
        ("FREQ=DAILY;INTERVAL=3", "03-17"),
        ("RRULE:freq=weekly;byday=FR,SU", "03-16"),
        ("FREQ=MONTHLY;BYMONTHDAY=14", "04-14"),
    ],
)
def test_case_8_a_rule_fires_a_second_time(window, info, rule, second):
    window(start="2025-03-14 22:00Z", duration="1h", repeat=rule)
    assert span(info, "2025-03-14 23:00")[0] == f"2025-{second}T22:00:00+00:00"


def test_case_9_a_late_start_an_extension_and_an_early_end_move_no_later_occurrence(window, info):
    start = (datetime.now(UTC) - timedelta(days=3, minutes=7)).replace(microsecond=0)
    window(state="started", start=start, duration="1h", repeat="daily")
    later = start + timedelta(days=3, hours=5)
    assert window(end=later)["window"]["end"] == later.isoformat()
    window(state="ended")
    for days in (4, 400):
        day = start + timedelta(days=days)
        assert span(info, day) == (day.isoformat(), (day + timedelta(hours=1)).isoformat())


def test_no_occurrence_starts_on_a_freeze_date_but_one_may_run_into_it(window, info):
    window(start="22:00", end="02:00", repeat="daily", freeze="Dec 24, 2025, 2025-12-30..2026-01-02", **BERLIN)
    nights = {
        "12-24 01:00": True,
        "12-24 23:00": False,
        "12-25 01:00": False,
        "12-25 23:00": True,
        "12-31 23:00": False,
    }
    assert {at: info(f"2025-{at}")["open"] for at in nights} == nights
    assert span(info, "2025-12-30 12:00")[0] == "2026-01-02T22:00:00+01:00"


def test_a_start_on_a_freeze_date_says_so(window):
    start = datetime.now(UTC) - timedelta(minutes=1)
    assert "freeze date" in window(fail, state="started", start=start, duration="1h", freeze=[start.date()])["msg"]


def test_until_includes_its_day(window, info):
    window(start="2025-03-14 22:00", end="24:00", repeat="FREQ=DAILY;UNTIL=20250316", **BERLIN)
    assert [info(f"2025-03-{day} 23:59")["open"] for day in (16, 17)] == [True, False]


def test_a_started_window_keeps_its_items_and_is_not_deleted_by_accident(window):
    window(state="started", duration="1h", nodes=["a"])
    assert "End it first" in window(fail, nodes=["a", "b"])["msg"]
    assert codes(window(fail, state="absent")["blockers"]) == ["window_active"]
    assert window(state="absent", force=True)["window"] is None


def test_the_calendar_has_each_occurrence_and_keeps_text_as_text(window, info):
    text = "Räume; a,b\\c\r\nEND:VEVENT " + "ü" * 90
    window(
        start="2025-03-29 02:30",
        duration="1h",
        repeat="FREQ=DAILY;COUNT=4",
        freeze="2025-03-31",
        description=text,
        **BERLIN,
    )
    calendar = info("2025-01-01")["icalendar"]
    assert max(len(line.encode()) for line in calendar.split("\r\n")) <= 75
    lines = calendar.replace("\r\n ", "").split("\r\n")
    assert [line[8:] for line in lines if line.startswith("DTSTART")] == [
        "20250329T013000Z",
        "20250330T010000Z",
        "20250401T003000Z",
    ]
    assert lines.count("DESCRIPTION:Räume\\; a\\,b\\\\c\\nEND:VEVENT " + "ü" * 90) == lines.count("END:VEVENT") == 3
    assert len({line for line in lines if line.startswith("UID")}) == 3


def test_a_window_that_is_moved_is_a_later_version_of_the_same_event(window, info):
    events = []
    for day in (13, 20, 20, 6):
        window(start=f"{NEXT_YEAR}-03-{day:02} 22:00", duration="1h", **BERLIN)
        events.append(dict(line.split(":", 1) for line in info()["icalendar"].splitlines()))
    first, moved, unchanged, moved_back = (int(event["SEQUENCE"]) for event in events)
    assert 0 <= first < moved == unchanged < moved_back < 2**31
    assert len({event["UID"] for event in events}) == 1


def test_a_calendar_without_windows_has_the_one_component_that_its_grammar_demands(info):
    begun = [line for line in info()["icalendar"].splitlines() if line.startswith("BEGIN:")]
    assert begun == ["BEGIN:VCALENDAR", "BEGIN:VTIMEZONE", "BEGIN:STANDARD"]


@given(
    zone=st.sampled_from(["Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu", "-03:30"]),
    start=st.datetimes(datetime(2026, 1, 1), datetime(2035, 1, 1)).map(
        lambda moment: moment.replace(second=0, microsecond=0, fold=0)
    ),
    minutes=st.integers(1, 20 * 60),
)
def test_a_daily_window_has_one_half_open_occurrence_each_day(zone, start, minutes):
    end = f"{start + timedelta(minutes=minutes):%H:%M}"
    schedule = schedule_from({"start": str(start), "end": end, "timezone": zone, "repeat": "FREQ=DAILY;COUNT=370"})
    assert Schedule.read(schedule.as_record()) == schedule
    spans = list(schedule.occurrences())
    assert len(spans) == 370
    assert all(one.start < one.end <= following.start for one, following in itertools.pairwise(spans))
    assert sum(one.start.astimezone(schedule.zone).time() != start.time() for one in spans) <= 2
    assert (schedule.at(spans[9].start), schedule.at(spans[9].end)) == (spans[9], None)


@given(
    st.dictionaries(
        st.sampled_from(["start", "end", "timezone", "repeat", "freeze"]),
        st.text("0123456789:-+/. TZapm,;=", max_size=25) | st.text(max_size=9),
    )
)
def test_any_text_gives_a_schedule_or_a_message(typed):
    try:
        schedule = schedule_from({"start": "2025-03-14 22:00", "end": "23:00", "timezone": "UTC", **typed})
    except MaintenanceError as error:
        assert str(error).endswith(".")
    else:
        assert all(one.start < one.end for one, _ in zip(schedule.occurrences(), range(3), strict=False))


def test_a_zone_that_comes_with_a_later_end_does_not_move_the_start(window):
    start = datetime.fromisoformat(window(state="started", duration="1h")["window"]["start"])
    end = (start + timedelta(hours=3)).astimezone(zoneinfo.ZoneInfo("Asia/Tokyo"))
    assert "no time zone" in window(fail, end=f"{end:%H:%M:%S}")["msg"]
    extended = window(end=f"{end:%H:%M:%S}", timezone="Asia/Tokyo")["window"]
    assert (datetime.fromisoformat(extended["start"]), extended["end"]) == (start, end.isoformat())


def test_a_zone_alone_corrects_the_zone_of_both_times(window):
    window(start="2025-03-14 22:00", end="23:00", **BERLIN)
    assert window(**NEW_YORK)["window"]["start"] == "2025-03-14T22:00:00-04:00"


def test_a_rule_on_a_fixed_offset_gets_a_caution(window):
    assert codes(window(start="2025-01-01T02:00+01:00", duration="1h", repeat="daily")["cautions"]) == ["fixed_offset"]


def test_a_pasted_name_finds_its_window(tmp_path):
    succeed("window", name="Zürich 👩\u200d🎨", duration="1h", store=tmp_path)
    assert not succeed("window", name="Zu\u0308rich\xa0👩\u200d🎨 ", store=tmp_path)["changed"]
