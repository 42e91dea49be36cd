"""Hosts without a cluster, whose window has no store."""

from datetime import datetime, timedelta

import pytest

from fleet_on_paper import CLOSED, OPEN, PaperFleet, PaperHost, nightly
from support import attempt, succeed


def test_each_site_works_in_its_own_time_and_nothing_is_stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fleet = PaperFleet(a=PaperHost("oslo", nightly(OPEN, nodes=["a"])), b=PaperHost("lima", nightly(CLOSED)))
    assert fleet.outcomes("preview") == ["safe", "safe"]
    assert fleet.outcomes() == ["done", "deferred"]
    assert fleet.outcomes() == ["current", "deferred"]
    assert [host.steps.count("install") for host in fleet.hosts.values()] == [1, 0]
    assert fleet.outcomes("restore") == ["skipped", "skipped"]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("window", "variables", "cause"),
    [
        ({"name": "CHG-1"}, {}, "it has no end or duration"),
        (nightly(OPEN, links=["a-b"]), {}, "it has links"),
        (nightly(CLOSED, alertmanager_url="http://127.0.0.1:1"), {}, "it has alertmanager_url"),
        (nightly(OPEN), {"maintain_window_test_tasks": "test.yml"}, "maintain_window_test_tasks"),
    ],
)
def test_a_store_that_is_needed_is_asked_for_before_any_download(window, variables, cause):
    state = PaperFleet(a=(host := PaperHost("oslo", window))).run(**variables)["a"]
    assert (state.outcome, "download" in host.steps) == ("failed", False)
    assert cause in state.message and "Set store" in state.message


def test_a_window_that_begins_with_the_run_does_not_move_with_each_turn():
    step = {"window": {"name": "short", "duration": "1h"}, "visitor": "oslo", "estimate": "10m"}
    first = succeed("window_step", step="look", **step)
    assert not succeed("window_step", step="turn", latest_start=first["latest_start"], **step)["deferred"]
    an_hour_before = datetime.fromisoformat(first["latest_start"]) - timedelta(minutes=55)
    assert succeed("window_step", step="turn", latest_start=an_hour_before.isoformat(), **step)["deferred"]


def test_a_bad_time_is_said_also_on_a_night_without_work():
    result = attempt("window_step", step="close", visitor="oslo", window=nightly(OPEN, timezone="Europe/Olso"))
    assert "Europe/Olso" in result["msg"]
