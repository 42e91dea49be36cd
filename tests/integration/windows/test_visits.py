"""Hosts of maintain runs, in and out of a window."""

from datetime import UTC, datetime, timedelta

import pytest

from lab.processes import until
from support import codes, fail, succeed


@pytest.fixture
def circuit(net):
    return net.add("static", primary=net.upper)


@pytest.fixture
def step(net):
    window = {"name": "work", "start": net.later(minutes=-1), "duration": "1h", "links": [net.ab]}
    return lambda which, host="one", run=succeed, more=(), **options: net.step(
        which, host, window | dict(more), run, **options
    )


def test_the_first_host_in_starts_the_window_and_the_last_one_out_ends_it(net, step, circuit, alertmanager):
    for host in ("one", "two"):
        step("open", host, more={"alertmanager_url": alertmanager.url}, node=f"node-{host}")
        alertmanager.fire(host, node=f"node-{host}")
    assert alertmanager.silenced() == {"one", "two"}
    assert not step("test", "one")["testing"]
    assert step("close", "one")["window"]["hosts"] == {"two": "working"}
    assert not step("close", "a-host-with-no-work", outcome="skipped")["changed"]
    assert (circuit["current_path"], net.held()) == (net.lower, {net.ab})

    assert step("test", "two")["testing"]
    assert not step("close", "one")["changed"]
    closed = step("close", "two")
    assert (closed["window"]["state"], circuit["current_path"], alertmanager.silences()) == ("ended", net.upper, [])
    assert closed["services"][0]["outcome"] == "restored"
    assert closed["topology"]["links"]


def test_a_slice_that_comes_late_opens_the_window_again(net, step, circuit):
    step("open")
    step("close")
    assert not step("open", "late")["deferred"]
    assert circuit["current_path"] == net.lower


@pytest.mark.parametrize(
    ("times", "estimate", "words"),
    [
        ({"minutes": 30}, "10m", "Run it again at"),
        ({"minutes": -55}, "10m", "5 min left"),
        ({"hours": -3}, 60, "no future occurrence"),
    ],
)
def test_nothing_starts_outside_the_window_or_without_time_for_a_node(net, step, circuit, times, estimate, words):
    for which in ("look", "open", "turn"):
        result = step(which, more={"start": net.later(**times)}, estimate=estimate)
        assert (result["deferred"], result["changed"]) == (True, False)
        assert words in result["reason"]
        assert datetime.fromisoformat(result["latest_start"]) < datetime.now(UTC)
    assert not step("close", outcome="deferred")["changed"]
    assert net.kytos.writes() == []


def test_a_look_writes_nothing_before_or_after_the_start(net, step, circuit, alertmanager):
    looked = step("look", more={"alertmanager_url": alertmanager.url})
    assert (looked["reason"], looked["changed"]) == ("", False)
    assert (net.store.exists(), net.kytos.writes(), alertmanager.silences()) == (False, [], [])
    step("open")
    looked = step("look", "two")
    assert (looked["reason"], looked["changed"], looked["window"]["hosts"]) == ("", False, {"one": "working"})


def test_a_turn_keeps_kytos_and_the_silences_for_a_node_that_begins_at_the_last_moment(net, step, alertmanager):
    end = datetime.fromisoformat(step("open", more={"alertmanager_url": alertmanager.url})["window"]["end"])
    turn = step("turn", estimate="10m", overrun=3600)
    assert (turn["deferred"], datetime.fromisoformat(turn["latest_start"])) == (False, end - timedelta(minutes=10))
    ends = [window["end"] for window in net.kytos.maintenance.windows.values()]
    ends += [datetime.fromisoformat(silence["endsAt"]) for silence in alertmanager.silences()]
    assert all(timedelta(minutes=49) < kept - end < timedelta(minutes=52) for kept in ends)
    assert not step("turn", estimate="10m", overrun=3600)["changed"]


def test_an_extension_by_hand_outlasts_the_jobs_own_options(net, step):
    step("open")
    end = net.window("scheduled", end=net.later(hours=5))["window"]["end"]
    assert step("turn")["window"]["end"] == step("open", "two")["window"]["end"] == end


def test_a_window_that_the_operator_ended_defers_the_hosts(net, step, circuit):
    step("open")
    net.end()
    assert step("turn")["deferred"]
    assert step("open", "two")["deferred"]
    assert circuit["current_path"] == net.upper


@pytest.mark.parametrize("remedy", ["rerun", "restore"])
def test_a_failed_node_keeps_services_away_but_its_alerts_are_heard(net, step, circuit, alertmanager, remedy):
    for host in ("one", "two"):
        step("open", host, more={"alertmanager_url": alertmanager.url})
    step("close", "one", outcome="failed")
    assert codes(step("close", "two")["cautions"]) == ["window_left_open"]
    assert (circuit["current_path"], net.held(), alertmanager.silences()) == (net.lower, {net.ab}, [])

    if remedy == "rerun":
        step("open", "one")
        assert alertmanager.silences()
    assert step("close" if remedy == "rerun" else "restore")["window"]["state"] == "ended"
    assert (circuit["current_path"], net.held(), alertmanager.silences()) == (net.upper, set(), [])
    assert not step("restore")["changed"]


def test_a_window_without_network_items_ends_after_a_failure_too(step):
    step("open", more={"links": []})
    assert step("close", outcome="failed")["window"]["state"] == "ended"


def test_a_run_with_nothing_left_to_do_closes_what_a_killed_run_left_open(net, step, circuit):
    step("open")
    step("close", outcome="skipped")
    assert circuit["current_path"] == net.upper


def test_a_name_alone_uses_the_stored_window(net, step, circuit):
    assert (
        "No window is called 'work'"
        in fail("window_step", step="open", visitor="one", window={"name": "work", "store": net.store})["msg"]
    )
    net.start(state="scheduled", links=[net.ab])
    succeed("window_step", step="open", visitor="one", window={"name": "work", "store": net.store})
    assert circuit["current_path"] == net.lower


def test_check_mode_defers_no_host_of_an_open_window(net, step):
    assert [step(which, check_mode=True)["deferred"] for which in ("open", "turn")] == [False, False]
    assert not net.store.exists()


def test_a_host_that_dropped_out_of_the_play_counts_as_failed(step):
    for host in ("one", "two"):
        step("open", host)
    assert step("close", gone=["two"])["window"]["hosts"] == {"two": "failed"}


def test_case_7_a_node_whose_turn_comes_too_late_is_deferred_and_a_begun_one_finishes(net, site):
    for name in ("first", "second"):
        site.add_node(name)
    node = {"kubeconfig": site.kubeconfig, "id": "change", "wait_turn": True}
    succeed("node_maintenance", name="first", **node)
    window = {"name": "work", "duration": "1h"}
    net.step("open", "second", window, succeed)
    late = net.step("turn", "second", window, succeed, estimate=3598)["latest_start"]

    assert succeed("node_maintenance", name="second", not_after=late, **node)["status"] == "deferred"
    assert not site.node("second")["spec"].get("unschedulable")
    assert succeed("node_maintenance", name="first", not_after=late, **node)["status"] == "drained"


def test_a_failed_test_circuit_counts_as_a_failed_host(net, step, circuit, alertmanager):
    probe = {"name": "probe", "uni_a": net.kytos.network.port("a"), "uni_z": net.kytos.network.port("b")}
    step("open", more={"test_circuits": [probe], "alertmanager_url": alertmanager.url})
    net.break_link(net.ab)
    assert codes(step("close", run=fail)["cautions"]) == ["window_left_open"]
    assert (circuit["current_path"], net.held(), alertmanager.silences()) == (net.lower, {net.ab}, [])
    net.repair_link(net.ab)
    step("close", outcome="skipped")
    assert circuit["current_path"] == net.upper


def test_deferred_work_carries_on_in_the_next_occurrence(net, step, circuit):
    soon = (datetime.now(UTC) + timedelta(seconds=2)).replace(microsecond=0)
    hourly = {"start": (soon - timedelta(hours=1)).isoformat(), "duration": "1h", "repeat": "hourly"}
    first = step("open", more=hourly, estimate="10m")
    assert first["deferred"] or first["window"]["start"] == soon.isoformat()
    until(lambda: datetime.now(UTC) >= soon, "the next occurrence")
    second = step("open", more=hourly, estimate="10m")
    assert (second["deferred"], second["window"]["start"], circuit["current_path"]) == (
        False,
        soon.isoformat(),
        net.lower,
    )
