"""Hosts with a real apt and no cluster, each with a window in its own night."""

from datetime import UTC, datetime, timedelta

import pytest


@pytest.mark.long
def test_a_window_that_is_only_a_time_needs_no_store(fleet_of):
    fleet = fleet_of("ab")
    fleet.publish("app", "2")
    window = {"name": "night", "start": f"{datetime.now(UTC) - timedelta(minutes=5):%H:%M}", "duration": "2h"}
    window |= {"repeat": "daily", "timezone": "{{ 'UTC' if inventory_hostname == 'a' else 'Asia/Tokyo' }}"}
    assert fleet.night(maintain_window=window) == (0, ["done", "deferred"])
    assert fleet.night(maintain_window=window) == (0, ["current", "deferred"])
    assert fleet.versions() == "21"
