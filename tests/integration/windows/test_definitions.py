"""Sites that give one window name different definitions, and share a store."""

import json
import shutil
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from lab.playbooks import Ansible
from support import fail, succeed

# No two of them are within an hour of each other at any time of the year.
ZONES = {"lima": "America/Lima", "oslo": "Europe/Oslo", "perth": "Australia/Perth"}
RELEASED = Path(__file__).parents[2] / "unit/compatibility/stored/format-1/store"


def nightly(zone, open_in="lima"):
    """A daily window with the time of day that it is now at the site `open_in`."""
    began = datetime.now(ZoneInfo(ZONES[open_in])) - timedelta(minutes=5)
    return {"name": "night", "start": f"{began:%H:%M}", "duration": "1h", "repeat": "daily", "timezone": zone}


@pytest.fixture
def windows():
    lima = nightly(ZONES["lima"])
    return {site: lima | {"timezone": zone} for site, zone in ZONES.items()}


@pytest.fixture
def step(net):
    def take(which, host, window, run=succeed, **options):
        return run("window_step", step=which, visitor=host, window={"store": net.store, **window}, **options)

    return take


@pytest.fixture
def stored(net):
    return lambda: [(w["timezone"], w["state"]) for w in succeed("window_info", store=net.store)["windows"]]


@pytest.fixture
def uplink(net):
    return {"name": "night", "start": net.later(minutes=-1), "duration": "1h", "links": [net.ab], **net.common}


@pytest.mark.slow
def test_only_the_site_whose_window_is_open_is_worked_on_each_night(tmp_path):
    local = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable, "maintain_cluster": False}
    hosts = {site: local | {"maintain_site": site, "site_tz": zone} for site, zone in ZONES.items()}
    ansible, work = Ansible(tmp_path / "run", hosts), tmp_path / "work.yml"
    touch = {"path": f"{tmp_path}/{{{{ maintain_id }}}}-{{{{ inventory_hostname }}}}.worked", "state": "touch"}
    work.write_text(json.dumps([{"ansible.builtin.file": touch}]))
    for night, open_in in (("first", "lima"), ("second", "perth")):
        window = nightly("{{ site_tz }}", open_in) | {"store": tmp_path / "store"}
        job = {"maintain_window": window, "maintain_tasks": work, "maintain_id": night}
        ansible.run("edgeops.maintenance.maintain", **job).succeeded()
    assert sorted(file.stem for file in tmp_path.glob("*.worked")) == ["first-lima", "second-perth"]


@pytest.mark.parametrize("store", ["folder", "hub"])
def test_a_started_window_does_not_let_in_the_sites_of_other_zones(step, windows, store, request):
    if store == "hub":
        hub = {"store": None, "store_kubeconfig": request.getfixturevalue("site").kubeconfig}
        windows = {site: window | hub for site, window in windows.items()}
    for _night in range(2):
        for which in ("open", "look", "turn"):
            deferred = [step(which, site, window)["deferred"] for site, window in windows.items()]
            assert deferred == [False, True, True]
        assert not step("restore", "oslo", windows["oslo"])["changed"]
        assert step("close", "lima", windows["lima"])["window"]["state"] == "ended"
    if store == "hub":
        second = windows["lima"] | {"duration": "2h"}
        step("open", "quito", second)
        assert step("restore", "quito", second | {"duration": "3h"})["window"]["state"] == "ended"
        succeed("window", name="night", state="absent", **hub)


def test_a_site_inherits_no_rule_and_no_freeze_from_another(net, step, windows):
    step("open", "lima", windows["lima"] | {"freeze": ["2099-01-01"]})
    step("close", "lima", windows["lima"] | {"freeze": ["2099-01-01"]})
    yesterday = {"name": "night", "start": net.later(days=-1, minutes=-5), "duration": "1h"}
    looked = step("open", "oslo", yesterday)
    assert (looked["deferred"], looked["window"]["freeze"]) == (True, [])


def test_a_site_does_not_move_the_window_that_others_use_by_name(net, step, windows):
    succeed("window", store=net.store, **windows["oslo"])
    assert not step("open", "lima", {"name": "night", "timezone": ZONES["lima"]})["deferred"]
    assert step("open", "oslo", {"name": "night"})["deferred"]
    assert "has started" in net.window("scheduled", "night", run=fail, start=net.later(hours=3))["msg"]
    step("close", "lima", {"name": "night", "timezone": ZONES["lima"]})
    net.window("scheduled", "night", start=nightly("", "perth")["start"])
    assert step("open", "lima", {"name": "night", "timezone": ZONES["lima"]})["deferred"]


def test_each_site_has_its_own_links_cleared(net, step, uplink):
    circuit = net.add("static", primary=net.upper)
    step("open", "one", uplink | {"links": [net.ac]})
    step("open", "two", uplink | {"links": [net.cz]})
    assert net.held() == {net.ac, net.cz}
    step("close", "one", uplink | {"links": [net.ac]})
    assert net.held() == {net.cz}
    step("restore", "two", uplink | {"links": [net.cz]})
    assert (net.held(), circuit["current_path"]) == (set(), net.upper)


@pytest.mark.parametrize("ending", ["close", "restore"])
def test_an_edit_closes_a_window_that_a_killed_run_left_started(net, step, uplink, ending):
    circuit = net.add("static", primary=net.upper)
    step("open", "one", uplink)
    edited = uplink | {"start": net.later(hours=3)}
    assert [step(which, "one", edited)["deferred"] for which in ("open", "turn")] == [True, True]
    step(ending, "one", edited, outcome="deferred")
    assert (net.held(), circuit["current_path"]) == (set(), net.upper)


def test_an_edit_after_a_failure_keeps_services_away_until_the_tests_pass(net, step, uplink, stored):
    circuit = net.add("static", primary=net.upper)
    uplink["test_circuits"] = [
        {"name": "probe", "uni_a": net.kytos.network.port("a"), "uni_z": net.kytos.network.port("b")}
    ]
    step("open", "one", uplink)
    step("close", "one", uplink, outcome="failed")
    longer = uplink | {"duration": "3h"}
    assert step("open", "one", longer)["latest_start"] > net.later(hours=2)
    assert step("test", "one", longer)["testing"]
    assert circuit["current_path"] == net.lower
    step("close", "one", longer)
    assert (net.held(), circuit["current_path"], net.kytos.caught) == (set(), net.upper, [])
    assert [state for _, state in stored()] == ["ended"]


def test_times_that_are_made_from_the_clock_may_differ_at_the_turn(net, step, stored):
    ends = [{"name": "night", "start": "now", "end": net.later(minutes=60 + number)} for number in range(3)]
    assert not any(
        step(which, "one", window)["deferred"] for which, window in zip(("open", "turn"), ends, strict=False)
    )
    step("close", "one", ends[2])
    assert {state for _, state in stored()} == {"ended"}


def test_what_an_operator_does_by_name_holds_for_every_site(net, step, windows):
    own = {host: windows["lima"] | {"nodes": [host]} for host in ("one", "two", "three")}
    for host in ("one", "two"):
        step("open", host, own[host])
    assert "different ways" in step("open", "four", {"name": "night"}, run=fail)["msg"]
    net.window("scheduled", "night", freeze=["2099-01-01"])
    net.end("night")
    turns = [step("open", host, window) for host, window in own.items()]
    assert [(turn["deferred"], len(turn["window"]["freeze"])) for turn in turns] == [(True, 1)] * 3
    net.window("absent", "night")
    assert list(net.store.glob("*.json")) == []


@pytest.mark.parametrize("edit", [{}, {"duration": "2h"}])
def test_a_window_that_the_last_release_left_started_is_ended_by_restore(net, step, windows, stored, edit):
    step("open", "lima", windows["lima"])
    (file,), (sample,) = net.store.glob("window-*.json"), RELEASED.glob("window-*.json")
    record = json.loads(file.read_text())
    file.write_text(json.dumps({key: record[key] for key in json.loads(sample.read_text())} | {"format": 1}))
    assert [step("open", site, windows[site])["deferred"] for site in ("oslo", "perth")] == [True, True]
    assert not step("look", "lima", windows["lima"] | edit)["deferred"]
    assert not step("restore", "oslo", windows["oslo"])["changed"]
    step("restore", "lima", windows["lima"] | edit)
    assert stored() == [(ZONES["lima"], "ended")]


def test_the_last_releases_sample_opens_by_name(net, step):
    shutil.copytree(RELEASED, net.store)
    (sample,) = RELEASED.glob("window-*.json")
    window = step("look", "one", {"name": "edge-uplink"})["window"]
    start = datetime.fromisoformat(json.loads(sample.read_text())["span"][0])
    assert (window["state"], datetime.fromisoformat(window["start"]).astimezone(UTC)) == ("started", start)


def test_the_stored_sample_of_two_definitions_opens(net, step):
    shutil.copytree(RELEASED.parents[1] / "format-2/store", net.store)
    assert step("restore", "oslo-1", {"name": "night"})["window"]["timezone"] == ZONES["oslo"]
    lima, oslo = succeed("window_info", store=net.store, name="night")["windows"]
    assert (lima["state"], lima["hosts"], lima["ended_at"]) == ("started", {"lima-1": "working"}, None)
    assert oslo["ended_at"] and oslo["hosts"] == {}
    # From its record, as a daily window that has ended shows as scheduled again from the next day on.
    (record,) = net.store.glob(f"window-*-{oslo['variant']}.json")
    assert json.loads(record.read_text())["phase"] == "ended"


def test_status_shows_a_site_its_own_window(site, step, windows, net, tmp_path):
    site.add_node("oslo")
    step("open", "lima", windows["lima"])
    host = {"ansible_connection": "local", "maintain_kubeconfig": site.kubeconfig}
    ansible = Ansible(tmp_path / "run", {"oslo": host})
    for zone, shown in (("oslo", False), ("lima", True)):
        outcome = ansible.run("edgeops.maintenance.status", maintain_window=windows[zone] | {"store": net.store})
        assert ("night is open" in outcome.succeeded().output) == shown
