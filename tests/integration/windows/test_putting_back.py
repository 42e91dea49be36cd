"""Refusals, failures and other people's edits."""

from datetime import UTC, datetime, timedelta

import pytest

from lab.kytos import Kytos
from support import attempt, codes, fail, succeed


@pytest.mark.kytos_contract
def test_only_the_listed_services_are_confirmed(net):
    first, _ = net.add("first", z="s"), net.add("second", z="s")
    refusal = net.refuse(links=[net.zs], confirm_outage=[first["id"]])
    assert [blocker["object"].split()[1] for blocker in refusal["blockers"]] == ["second"]
    assert len(net.refuse(links=[net.zs], confirm_outage="false")["blockers"]) == 2
    assert net.start(links=[net.zs], confirm_outage="first, second")["changed"]


@pytest.mark.kytos_contract
def test_a_protected_service_is_never_disabled(net):
    net.add("management", z="s")
    refusal = net.refuse(links=[net.zs], confirm_outage=True, protected_services=["management", "managment"])
    assert codes(refusal["blockers"]) == ["protected_service", "unknown_service"]
    assert net.kytos.writes() == []


@pytest.mark.kytos_contract
def test_a_service_is_protected_from_a_second_window_too(net):
    net.add("management")
    net.start("one", links=[net.ab], protected_services=["management"])
    assert codes(net.refuse("two", links=[net.ac], confirm_outage=True)["blockers"]) == ["protected_service"]


@pytest.mark.parametrize(
    ("kind", "typo", "hint"), [("links", "a-x", "a-b"), ("switches", "bb", "b"), ("interfaces", "a-eth99", "a-eth")]
)
@pytest.mark.kytos_contract
def test_each_kind_of_item_is_checked_against_its_own_list(net, kind, typo, hint):
    message = net.refuse(**{kind: [typo]})["msg"]
    assert repr(typo) in message
    assert hint in message.partition("nearest are")[2] or "a-c" in message
    assert net.start(**{kind: [{"links": "A-B", "switches": "b", "interfaces": "a-eth1"}[kind]]})["changed"]
    assert len(net.held()) == 1


@pytest.mark.kytos_contract
def test_starting_and_ending_twice_changes_nothing(net):
    net.add("plain")
    for step in (lambda: net.start(links=[net.ab], start="now"), net.end):
        assert step()["changed"]
        writes = len(net.kytos.writes())
        assert not step()["changed"]
        assert len(net.kytos.writes()) == writes


@pytest.mark.kytos_contract
def test_check_mode_returns_the_plan_and_writes_nothing(net):
    net.add("static", primary=net.upper)
    planned = net.start(links=[net.ab], check_mode=True)
    assert (planned["changed"], net.kytos.writes(), net.store.exists()) == (True, [], False)
    assert planned["services"] == net.start(links=[net.ab])["services"]

    writes, files = len(net.kytos.writes()), {file: file.read_bytes() for file in net.store.iterdir()}
    assert net.end(check_mode=True)["services"][0]["outcome"] == "restored"
    assert (len(net.kytos.writes()), {file: file.read_bytes() for file in net.store.iterdir()}) == (writes, files)


@pytest.mark.kytos_contract
def test_a_redeploy_that_answers_200_and_fails_stops_the_start(net):
    circuit, spur = net.add("static", primary=net.upper), net.add("a-spur", a="z", z="s")
    net.kytos.set_vlans(net.ac, left=False)
    failure = net.refuse(links=[net.ab, net.zs], confirm_outage=True)
    assert codes(failure["blockers"]) == ["redeploy_failed"]
    assert (circuit["active"], circuit["primary_path"], spur["active"], net.held()) == (True, net.upper, True, set())

    net.kytos.set_vlans(net.ac, left=True)
    net.window("started")
    assert circuit["current_path"] == net.lower


@pytest.mark.kytos_contract
def test_a_restore_that_fails_keeps_the_detour_and_is_tried_again(net):
    circuit = net.add("static", primary=net.upper)
    net.start(links=[net.ab])
    net.kytos.set_vlans(net.ab, left=False)
    assert net.end(run=fail)["services"][0]["outcome"] == "failed"
    assert (circuit["active"], circuit["current_path"]) == (True, net.lower)
    net.kytos.set_vlans(net.ab, left=True)
    assert net.end()["window"]["state"] == "ended"
    assert circuit["current_path"] == net.upper


@pytest.mark.kytos_contract
def test_what_was_disabled_before_stays_so(net):
    circuit = net.add("off", primary=net.upper, enabled=False)
    assert net.verdicts(net.start(switches=["a"])) == {"off": ("warn", "leave")}
    net.end()
    assert (circuit["enabled"], net.patches(circuit)) == (False, [])


@pytest.mark.kytos_contract
def test_edits_made_meanwhile_are_reported_and_kept(net):
    rerouted, switched_off, deleted, tuned = (net.add(name, primary=net.upper) for name in "1234")
    net.start(links=[net.ab])
    direct, eline = net.kytos.network.link("a", "z"), net.kytos.eline
    eline.patch(rerouted["id"], {"primary_path": net.kytos.hops("a", [direct])})
    eline.patch(switched_off["id"], {"enabled": False})
    eline.patch(tuned["id"], {"primary_constraints": {"spf_attribute": "delay"}, "metadata": {"note": "mine"}})
    eline.delete(deleted["id"])

    assert codes(net.end()["cautions"]) == ["edited_meanwhile"] * 4
    assert rerouted["primary_path"] == [direct]
    assert (switched_off["enabled"], switched_off["primary_path"]) == (False, net.upper)
    assert (tuned["current_path"], tuned["metadata"], tuned["primary_constraints"]) == (
        net.upper,
        {"note": "mine"},
        {"spf_attribute": "delay"},
    )
    assert not list(net.store.glob("setups*"))


@pytest.mark.parametrize("kind", ["static", "fast"])
@pytest.mark.kytos_contract
def test_a_path_that_is_still_down_is_not_restored_to(net, kind):
    options = {
        "static": {"primary": net.upper},
        "fast": {"primary_constraints": {"mandatory_metrics": {"bandwidth": 99}}},
    }
    circuit = net.add(kind, **options[kind])
    setup = net.setup_of(circuit)
    net.start(links=[net.ab])
    net.break_link(net.ab)
    assert codes(net.end()["cautions"]) == ["path_still_down"]
    assert (circuit["active"], circuit["current_path"]) == (True, net.lower)

    net.repair_link(net.ab)
    assert net.end()["services"][0]["outcome"] == "restored"
    assert (net.setup_of(circuit), circuit["current_path"]) == (setup, net.upper)


@pytest.mark.kytos_contract
def test_a_disabled_circuit_is_enabled_even_while_its_path_is_down(net):
    circuit = net.add("spur", z="s")
    net.start(links=[net.zs], confirm_outage=True)
    net.break_link(net.zs)
    assert codes(net.end()["cautions"]) == ["path_still_down"]
    net.repair_link(net.zs)
    assert circuit["active"]


def test_the_end_waits_for_a_link_that_has_only_just_come_up(net):
    circuit, looks = net.add("static", primary=net.upper), []
    net.start(links=[net.ab])
    net.kytos.network.settling.add(net.ab)

    def settle_after_a_few_looks(request):
        looks.extend([request] if "topology" in request.path and not net.kytos.maintenance.windows else [])
        if len(looks) == 4:
            net.kytos.network.settling.clear()
        return net.kytos.answer(request)

    net.kytos.intercept = settle_after_a_few_looks
    assert net.end()["cautions"] == []
    assert circuit["current_path"] == net.upper


@pytest.mark.kytos_contract
def test_new_circuits_avoid_the_items(net):
    net.start(links=[net.ab])
    assert net.add("new")["current_path"] == net.lower


@pytest.mark.kytos_contract
def test_a_later_end_extends_the_window_in_kytos_once(net):
    net.start(links=[net.ab])
    end = net.later(hours=3)
    assert [net.window("scheduled", end=end)["changed"] for _ in range(2)] == [True, False]
    (held,) = net.kytos.maintenance.windows.values()
    assert timedelta(seconds=-2) <= held["end"] - datetime.fromisoformat(end) < timedelta(minutes=1)


def test_a_window_that_kytos_ended_or_lost_is_registered_again(net):
    net.start(links=[net.ab])
    with net.kytos.changing():
        net.kytos.maintenance.windows.clear()
    intruder = net.add("intruder")
    assert net.verdicts(net.window("started")) == {"intruder": ("move", "leave")}
    assert (net.held(), intruder["current_path"], net.kytos.caught) == ({net.ab}, net.lower, [])


@pytest.mark.kytos_contract
def test_other_peoples_windows_in_kytos_are_worked_around_and_left_alone(net):
    maintenance = net.kytos.maintenance
    maintenance.create({"id": "now", "start": net.later(seconds=2), "end": net.later(minutes=5), "links": [net.ab]})
    maintenance.create({"id": "later", "start": net.later(minutes=20), "end": net.later(hours=5), "links": [net.bz]})
    assert codes(net.start(links=net.upper)["cautions"]) == ["held_elsewhere"]
    (ours,) = (window for window in maintenance.windows.values() if window["id"] not in ("now", "later"))
    assert (ours["links"], ours["end"] > datetime.now(UTC) + timedelta(minutes=55)) == ([net.bz], True)
    net.end()
    assert {key: window["status"] for key, window in maintenance.windows.items()} == {
        "now": "running",
        "later": "pending",
    }


@pytest.mark.parametrize("ahead", [timedelta(minutes=90), timedelta(minutes=-90)])
def test_the_start_is_waited_for_on_the_controllers_own_clock(tmp_path, ahead):
    with Kytos(haste=0) as kytos:
        kytos.maintenance.ahead, link = ahead, kytos.network.link("a", "z")
        succeed("window", name="w", state="started", duration="1h", links=[link], kytos_url=kytos.url, store=tmp_path)
        (held,) = kytos.maintenance.windows.values()
        assert held["status"] == "running"
        assert held["end"] - kytos.maintenance.now() > timedelta(minutes=55)


@pytest.mark.parametrize("lost", ["request", "reply"])
@pytest.mark.parametrize("then", ["finish", "undo"])
def test_a_run_cut_at_any_write_to_kytos_is_finished_or_undone(unchecked_net, lost, then):
    net, kytos = unchecked_net, unchecked_net.kytos
    circuits = [net.add("plain"), net.add("static", primary=net.upper), net.add("spur", a="z", z="s")]
    setups = list(map(net.setup_of, circuits))
    options = {"links": [net.ab, net.zs], "confirm_outage": True}
    for cut in range(100):
        writes = []

        def intercept(request, writes=writes, cut=cut):
            writes.extend([request] if request.method != "GET" else [])
            if request.method == "GET" or len(writes) != cut + 1:
                return kytos.answer(request)
            if lost == "reply":
                kytos.answer(request)
            return None

        kytos.intercept = None
        kytos.eline.patch(circuits[0]["id"], {"dynamic_backup_path": True})
        kytos.intercept = intercept
        started = not net.start(f"w{cut}", run=attempt, **options).get("failed")
        if started or then == "finish":
            rows = net.verdicts(net.window("started", f"w{cut}"))
            assert rows == {"plain": ("move", "leave"), "static": ("move", "restore"), "spur": ("disable", "enable")}
            assert [circuit["current_path"] for circuit in circuits] == [net.lower, net.lower, []]
            assert net.held() == {net.ab, net.zs}
        net.end(f"w{cut}", run=attempt)
        assert net.end(f"w{cut}")["cautions"] == []
        assert (list(map(net.setup_of, circuits)), kytos.maintenance.windows, kytos.caught) == (setups, {}, [])
        assert not list(net.store.glob("setups*"))
        if len(writes) <= cut:
            break
    assert cut == 9


@pytest.mark.kytos_contract
def test_an_item_that_two_windows_share_is_held_until_the_later_end(net):
    net.start("short", links=[net.ab])
    net.start("long", links=[net.ab], duration="5h")
    (held,) = net.kytos.maintenance.windows.values()
    assert held["end"] > datetime.now(UTC) + timedelta(hours=4)


@pytest.mark.kytos_contract
def test_a_circuit_whose_detour_is_down_too_gets_its_own_setup_back(net):
    circuit = net.add("static", primary=net.upper)
    net.start(links=[net.ab])
    for link in (net.ab, net.ac):
        net.break_link(link)
    assert codes(net.end()["cautions"]) == ["path_still_down"]
    net.repair_link(net.ab)
    assert circuit["current_path"] == net.upper


def test_an_open_ended_window_on_a_controller_whose_clock_is_behind_is_avoided(net):
    net.add("static", primary=net.upper)
    net.kytos.maintenance.ahead = timedelta(minutes=-5)
    net.kytos.maintenance.create({"id": "for-ever", "start": net.later(), "links": [net.ac]})
    preview = succeed("impact_info", links=[net.ab], duration="1h", **net.common)
    assert net.verdicts(preview) == {"static": ("disable", "enable")}
