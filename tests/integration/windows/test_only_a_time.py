"""Hosts without a cluster, whose window has no store."""

from datetime import UTC, datetime, timedelta

import pytest

from engine import Runtime, Tasks, follow_workflow, rollout_of
from support import attempt, succeed

OPEN, CLOSED = timedelta(minutes=-5), timedelta(hours=5)


def nightly(start, **more):
    begins = datetime.now(UTC) + start
    return {"name": "night", "start": f"{begins:%H:%M}", "duration": "2h", "timezone": "UTC", "repeat": "daily", **more}


class WithAnUpdate(Runtime):
    """The hosts have an update to install. All that concerns their site and their window is real."""

    def __init__(self):
        super().__init__()
        self.on_hosts = []

    def perform(self, host, request, *more):
        if request.operation not in ("host_updates", "trial_boot"):
            return super().perform(host, request, *more)
        self.on_hosts.append((host, request.step))
        return {"pending": {"packages": [{"name": "app", "old": "1", "new": "2"}]}} if request.step == "check" else {}


def run(preset, windows, **variables):
    given = {"maintain_packages": "all", **variables}
    hosts = {name: given | {"maintain_site": name, "maintain_window": window} for name, window in windows.items()}
    rollout = rollout_of(preset, hosts, runtime := WithAnUpdate(), Tasks(), "holder")
    follow_workflow(rollout)
    return {host.name: host.state for host in rollout.hosts}, runtime.on_hosts


def test_each_site_works_in_its_own_time_and_nothing_is_stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    windows = {"oslo": nightly(OPEN, nodes=["oslo"]), "lima": nightly(CLOSED)}
    for _ in range(2):
        states, steps = run("maintain", windows)
        assert [(state.outcome, (name, "install") in steps) for name, state in states.items()] == [
            ("done", True),
            ("deferred", False),
        ], states
        assert "Run it again at" in states["lima"].message
    assert [state.outcome for state in run("preview", windows)[0].values()] == ["safe", "safe"]
    assert [state.outcome for state in run("restore", windows)[0].values()] == ["skipped", "skipped"]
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
    states, steps = run("maintain", {"oslo": window}, **variables)
    assert states["oslo"].outcome == "failed"
    assert cause in states["oslo"].message and "Set store" in states["oslo"].message
    assert ("oslo", "download") not in steps


def test_a_window_that_begins_with_the_run_does_not_move_with_each_turn():
    step = {"window": {"name": "short", "duration": "1h"}, "visitor": "oslo", "estimate": "10m"}
    first = succeed("window_step", step="look", **step)
    assert not succeed("window_step", step="turn", latest_start=first["latest_start"], **step)["deferred"]
    an_hour_before = datetime.fromisoformat(first["latest_start"]) - timedelta(minutes=55)
    assert succeed("window_step", step="turn", latest_start=an_hour_before.isoformat(), **step)["deferred"]


def test_a_bad_time_is_said_also_on_a_night_without_work():
    result = attempt("window_step", step="close", visitor="oslo", window=nightly(OPEN, timezone="Europe/Olso"))
    assert "Europe/Olso" in result["msg"]
