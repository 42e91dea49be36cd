"""What a controller does without being asked: it loses a switch, follows a circuit's schedule, or misses a start."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from support import codes, succeed


def at(action, **later):
    moment = datetime.now(UTC) + timedelta(**later)
    return {"action": action, "date": moment.strftime("%Y-%m-%dT%H:%M:%SZ")}


def lose(net, switch):
    with net.kytos.changing() as network:
        network.inactive.add(network.dpids[switch])


def test_no_detour_leads_through_a_switch_that_has_lost_the_controller(net):
    long_way = [net.kytos.network.link(*pair, delay=500) for pair in ("ad", "dz")]
    circuits = [net.add("dynamic"), net.add("static", primary=net.upper, backup=net.lower, dynamic_backup_path=True)]
    lose(net, "c")
    result = net.start(links=[net.ab])
    assert [circuit["current_path"] for circuit in circuits] == [long_way, long_way]
    assert [(caution["code"], caution["object"]) for caution in result["cautions"]] == [("switch_down", "Switch c")]


def test_a_circuit_whose_only_detour_crosses_a_lost_switch_keeps_its_flows(net):
    circuit = net.add("dynamic")
    lose(net, "c")
    result = net.refuse(links=[net.ab])
    assert (codes(result["blockers"]), codes(result["cautions"])) == (["unconfirmed_outage"], ["switch_down"])
    assert (circuit["current_path"], net.kytos.writes()) == (net.upper, [])


def test_a_circuit_is_not_sent_home_through_a_lost_switch(net):
    circuit = net.add("static", primary=net.upper)
    net.start(links=[net.ab])
    lose(net, "b")
    assert codes(net.end()["cautions"]) == ["path_still_down"]
    assert (circuit["current_path"], len(net.patches(circuit))) == (net.lower, 1)


@pytest.mark.parametrize("ignored", [False, True])
def test_an_undesired_link_that_pathfinder_fails_to_exclude_is_named(net, ignored):
    long_way = [net.kytos.network.link(*pair, delay=500) for pair in ("ad", "dz")]
    circuit = net.add("choosy", primary_constraints={"undesired_links": [net.ac]})
    net.kytos.network.learned.sort(reverse=ignored)
    result = net.start(links=[net.ab])
    assert result["services"][0]["path"] == circuit["current_path"] == (net.lower if ignored else long_way)
    assert [(c["code"], net.ac in c["message"]) for c in result["cautions"]] == [("undesired_link", True)] * ignored


def test_the_preview_names_the_circuits_that_are_due_during_the_window(net):
    net.add("starts", primary=net.upper, circuit_scheduler=[at("create", minutes=20)])
    net.add("starts-anywhere", circuit_scheduler=[at("create", minutes=20)])
    net.add("starts-elsewhere", "z", "s", circuit_scheduler=[at("create", minutes=20)])
    net.add("starts-later", primary=net.upper, circuit_scheduler=[at("create", hours=2)])
    ends = net.add("ends", primary=net.upper, circuit_scheduler=[{"action": "remove", "frequency": "*/30 * * * *"}])
    net.kytos.eline.patch(ends["id"], {"enabled": True})
    result = succeed("impact_info", links=[net.ab], duration="1h", **net.common)
    named = {caution["object"].split()[1]: caution["message"] for caution in result["cautions"]}
    assert set(codes(result["cautions"])) == {"scheduled_circuit"}
    assert named.keys() == {"starts", "starts-anywhere", "ends"}
    assert "enables it" in named["starts"] and "disables it" in named["ends"]
    notice = result["owners"][0]["notice"]
    assert "- starts: may be interrupted" in notice and "- starts-anywhere: may be interrupted" in notice
    assert "- starts-later: no interruption" in notice


def test_a_schedule_that_cannot_be_read_is_named(unchecked_net):
    net = unchecked_net
    net.add("odd", primary=net.upper)["circuit_scheduler"] = [{"id": "1", "action": "remove", "interval": 5}]
    (caution,) = net.start(links=[net.ab])["cautions"]
    assert (caution["code"], "cannot be read" in caution["message"]) == ("scheduled_circuit", True)
    net.end()


@pytest.mark.parametrize("released_record", [False, True])
@pytest.mark.parametrize(
    ("schedule", "enabled"),
    [
        ([("remove", 10)], False),
        ([("remove", 10), ("create", 20)], True),
        ([("remove", 45)], True),
        # Someone enabled it by hand after its slot, and before the window.
        ([("remove", -10)], True),
    ],
)
def test_the_end_leaves_a_circuit_as_its_schedule_wants_it(net, schedule, enabled, released_record):
    entries = [at(action, minutes=minutes) for action, minutes in schedule]
    cut_off = net.add("cut-off", "z", "s", primary=[net.zs], circuit_scheduler=entries)
    moved = net.add("moved", primary=net.upper, circuit_scheduler=entries)
    for circuit in (cut_off, moved):
        net.kytos.eline.patch(circuit["id"], {"enabled": True})
    net.start(links=[net.ab, net.zs], confirm_outage=True)
    if released_record:
        setups = json.loads((net.store / "setups.json").read_text())
        for saved in setups["circuits"].values():
            saved.pop("since", None)
        (net.store / "setups.json").write_text(json.dumps(setups))
    net.kytos.maintenance.ahead = timedelta(minutes=30)
    result = net.end()
    assert [(circuit["enabled"], circuit["active"]) for circuit in (cut_off, moved)] == [(enabled, enabled)] * 2
    assert (moved["primary_path"], result["cautions"]) == (net.upper, [])
    assert ["schedule" in row["outcome"] for row in result["services"]] == [not enabled] * 2
    assert not (net.store / "setups.json").exists()


def stall_after_registering(kytos, times):
    left = [timedelta(seconds=30)] * times

    def answer(request):
        reply = kytos.answer(request)
        if left and request.method == "POST" and "maintenance" in request.path:
            kytos.maintenance.stall(left.pop())
        return reply

    kytos.intercept = answer


def test_a_window_of_ours_that_missed_its_start_is_registered_again(net):
    stall_after_registering(net.kytos, 1)
    net.start(links=[net.ab], timeout=20)
    assert net.held() == {net.ab}
    assert [window["status"] for window in net.kytos.maintenance.windows.values()] == ["running"]


def test_a_controller_that_misses_every_start_fails_the_task_and_a_second_run_mends_it(net):
    stall_after_registering(net.kytos, 3)
    assert "missed the start" in net.refuse(links=[net.ab], timeout=20)["msg"]
    net.start(links=[net.ab], timeout=20)
    assert net.held() == {net.ab}


def anothers_missed_window(net, **times):
    body = {"id": "theirs", "links": [net.ab]} | {key: net.later(**length) for key, length in times.items()}
    net.kytos.maintenance.create(body)
    net.kytos.maintenance.stall(timedelta(minutes=1))


def test_anothers_missed_window_holds_nothing(net):
    anothers_missed_window(net, start={"seconds": 20}, end={"seconds": 40})
    net.start(links=[net.ab], timeout=20)
    assert net.held() == {net.ab}
    net.end()
    assert list(net.kytos.maintenance.windows) == ["theirs"]


def test_anothers_missed_window_that_keeps_ours_out_is_named_before_anything_moves(net):
    net.add("static", primary=net.upper)
    anothers_missed_window(net, start={"seconds": 20}, end={"hours": 1})
    (blocker,) = net.refuse(links=[net.ab], timeout=20)["blockers"]
    assert (blocker["code"], blocker["object"], net.kytos.writes()) == ("missed_start", "Kytos window theirs", [])
