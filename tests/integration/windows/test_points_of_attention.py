from datetime import date

import pytest

from lab.processes import until
from support import NEXT_YEAR, codes, succeed

pytestmark = pytest.mark.kytos_contract

NIGHT = {"start": f"{NEXT_YEAR}-03-01 22:00", "end": "02:00", "timezone": "Europe/Berlin"}


def preview(net, **options):
    return succeed("impact_info", **net.common, **options)


def test_pa1_a_preview_names_services_and_owners_on_any_path_and_needs_no_window(net):
    net.add("on-primary", primary=net.upper, backup=net.lower, owner="Ada")
    net.add("on-backup", primary=net.lower, backup=net.upper, owner="Bo")
    net.kytos.network.link("a", "z", delay=1)
    spare = net.add("on-failover", secondary_constraints={"spf_attribute": "delay"}, metadata={"owner": "Bo"})
    net.add("elsewhere", a="z", z="s", owner="Cy")
    assert spare["failover_path"] == net.upper

    result = preview(net, links=["a-b"], **NIGHT)

    assert net.verdicts(result) == {
        "on-primary": ("move", "restore"),
        "on-backup": ("warn", "leave"),
        "on-failover": ("warn", "leave"),
    }
    owners = {row["owner"]: row for row in result["owners"]}
    assert {owner: row["services"] for owner, row in owners.items()} == {
        "Ada": ["on-primary"],
        "Bo": ["on-backup", "on-failover"],
    }
    first, second = (f"{date(NEXT_YEAR, 3, day):%a %Y-%m-%d}" for day in (1, 2))
    assert f"from {first} 22:00 to {second} 02:00 (Europe/Berlin)" in owners["Ada"]["notice"]
    assert "on-backup" not in owners["Ada"]["notice"]
    assert result["safe"]
    assert net.kytos.writes() == []
    assert not net.store.exists()


def test_pa1_a_preview_with_an_unconfirmed_outage_is_not_safe(net):
    net.add("spur", z="s")
    result = preview(net, links=[net.zs])
    assert (result["safe"], codes(result["blockers"])) == (False, ["unconfirmed_outage"])
    assert [(row["owner"], row["outage"]) for row in result["owners"]] == [("unknown", True)]
    assert preview(net, links=[net.zs], confirm_outage=["spur"])["safe"]


def test_pa2_the_end_reports_every_action_of_every_task(net):
    net.add("static", primary=net.upper)
    net.add("local", z="b", primary=[net.ab], metadata={"flexible_backup_path": False})
    started = net.start(links=[net.ab], confirm_outage=True)
    extended = net.window("scheduled", duration="2h")
    ended = net.end()

    def gist(actions):
        return [(action["object"], action["what"], action["why"], action["outcome"]) for action in actions]

    assert gist(ended["log"]) == gist(started["actions"] + extended["actions"] + ended["actions"])
    logged = [a for a in ended["log"] if a["object"].startswith("Circuit") and not a["what"].startswith("verify")]
    assert len(logged) == len([write for write in net.kytos.writes() if "/evc/" in write.path]) == 4
    assert {row["name"]: row["outcome"] for row in ended["services"]} == {"static": "restored", "local": "enabled"}


@pytest.mark.parametrize(("flag", "action"), [(None, "move"), (True, "move"), (False, "disable"), ("False", "disable")])
def test_pa3_a_circuit_is_flexible_unless_its_metadata_says_otherwise(net, flag, action):
    circuit = net.add("static", primary=net.upper, metadata={} if flag is None else {"flexible_backup_path": flag})
    assert net.start(links=[net.ab], confirm_outage=True)["services"][0]["action"] == action
    assert circuit["active"] == (action == "move")


@pytest.mark.parametrize("order", [("one", "two"), ("two", "one")])
def test_pa4_an_item_and_a_service_are_released_when_their_last_window_ends(net, order):
    moved, cut = net.add("moved", primary=net.upper), net.add("cut", a="z", z="s")
    setups = net.setup_of(moved), net.setup_of(cut)
    net.start("one", links=[net.ab, net.zs], confirm_outage=True)
    second = net.start("two", links=[net.ab, net.bz, net.zs], confirm_outage=True)
    assert net.verdicts(second) == {"moved": ("move", "restore"), "cut": ("disable", "enable")}
    assert [write.body["links"] for write in net.kytos.writes() if write.method == "POST"][1] == [net.bz]

    net.end(order[0])
    assert net.held() == {net.ab, net.zs} | ({net.bz} if order[0] == "one" else set())
    assert (moved["current_path"], cut["enabled"]) == (net.lower, False)

    net.end(order[1])
    assert net.held() == set()
    assert (net.setup_of(moved), net.setup_of(cut), moved["current_path"]) == (*setups, net.upper)
    assert [path for circuit, path in net.kytos.eline.deployments if circuit == moved["id"]] == [
        net.upper,
        net.lower,
        net.upper,
    ]


def test_pa4_a_circuit_that_two_windows_cut_off_returns_with_the_first_free_route(net):
    circuit = net.add("static", primary=net.upper)
    net.start("upper", links=[net.ab])
    net.start("lower", links=[net.ac], confirm_outage=True)
    assert not circuit["enabled"]
    net.end("lower")
    assert (circuit["active"], circuit["current_path"]) == (True, net.lower)
    net.end("upper")
    assert circuit["primary_path"] == circuit["current_path"] == net.upper


def test_pa5_one_window_holds_a_node_a_link_a_switch_and_unis(net):
    unis = [net.add(f"uni-{number}", a="c")["uni_a"]["interface_id"] for number in range(3)]
    net.add("moved")
    net.add("spur", a="z", z="s")
    items = {"links": [net.ab], "switches": [net.kytos.network.dpids["s"]], "interfaces": unis}
    started = net.start(nodes=["edge-1"], confirm_outage=True, **items)
    assert [row["action"] for row in started["services"]] == ["move", "disable", "disable", "disable", "disable"]
    (registered,) = net.kytos.maintenance.windows.values()
    assert {kind: registered[kind] for kind in items} == items
    net.end()
    assert all(circuit["active"] for circuit in net.kytos.eline.live())


@pytest.mark.parametrize(
    ("start", "action"),
    [("03-02 01:59", "disable"), ("03-02 02:00", "move"), ("03-08 23:00", "disable")],
)
def test_pa6_a_preview_leaves_out_the_items_of_windows_that_overlap_it(net, start, action):
    net.add("plain")
    succeed("window", name="lower", links=[net.ac], repeat="weekly", **net.common, **NIGHT)
    result = preview(net, links=[net.ab], start=f"{NEXT_YEAR}-{start}", duration="1h", timezone="Europe/Berlin")
    assert result["services"][0]["action"] == action


def test_pa6_scheduling_sees_where_another_window_will_have_moved_a_circuit(net):
    net.add("static", primary=net.upper, backup=net.lower)
    succeed("window", name="upper", links=[net.ab], **net.common, **NIGHT)
    result = succeed("window", name="lower", links=[net.ac], **net.common, **NIGHT)
    assert net.verdicts(result) == {"static": ("disable", "enable")}
    assert codes(result["cautions"]) == ["unconfirmed_outage"]
    assert net.verdicts(preview(net, window="upper")) == {"static": ("disable", "enable")}


def test_pa6_a_window_in_kytos_counts_only_while_it_lasts(net):
    net.add("plain")
    net.kytos.maintenance.create({"start": net.later(seconds=3), "end": net.later(hours=1), "links": [net.ac]})
    until(lambda: preview(net, links=[net.ac]) and net.held(), "the window to start", pause=0.5)
    assert preview(net, links=[net.ab])["services"][0]["action"] == "disable"
    assert preview(net, links=[net.ab], **NIGHT)["services"][0]["action"] == "move"


def test_pa6_a_move_avoids_the_items_of_a_window_that_has_yet_to_start(net):
    circuit = net.add("plain")
    setup, long_way = net.setup_of(circuit), [net.kytos.network.link(*pair, delay=500) for pair in ("ad", "dz")]
    succeed("window", name="soon", links=[net.ac], start=net.later(minutes=30), duration="1h", **net.common)
    net.start(links=[net.ab])
    assert circuit["current_path"] == long_way
    net.end()
    assert net.setup_of(circuit) == setup
    assert net.ab not in circuit["current_path"]
