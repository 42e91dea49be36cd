from datetime import UTC, datetime, timedelta

from ansible_collections.edgeops.maintenance.plugins.module_utils._circuits.timetable import Event, Timetable
from hypothesis import given
from hypothesis import strategies as st

MONDAY = datetime(2025, 3, 3, tzinfo=UTC)


@given(st.integers(1, 30), st.integers(1, 30), st.integers(0, 600), st.integers(0, 36_000))
def test_the_last_event_is_the_one_that_a_walk_through_every_minute_ends_on(on, off, first, seconds):
    entries = {True: on, False: off}
    timetable = Timetable(
        {"action": "create" if enables else "remove", "frequency": f"*/{step} * * * *"}
        for enables, step in entries.items()
    )
    start = MONDAY + timedelta(minutes=first)
    minutes = (start + timedelta(minutes=count) for count in range(seconds // 60 + 1))
    walked = [Event(at, enables) for at in minutes for enables, step in entries.items() if at.minute % step == 0]
    assert timetable.last(start, start + timedelta(seconds=seconds)) == max(walked, default=None)


def test_weekday_0_is_monday_as_in_kytos():
    (event,) = Timetable([{"frequency": "0 8 * * 0"}]).first_of_each(MONDAY, MONDAY + timedelta(days=7))
    assert event == Event(MONDAY + timedelta(hours=8), enables=True)
