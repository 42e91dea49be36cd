"""The twelve cases of the blueprint, judged by the controller's own state."""

import pytest

from support import codes

pytestmark = pytest.mark.kytos_contract

FAST = {"primary_constraints": {"mandatory_metrics": {"bandwidth": 100}}}
STRICT = {"metadata": {"flexible_backup_path": False}}


def moves(net, circuit, end_action, **items):
    setup, before = net.setup_of(circuit), circuit["current_path"]
    assert before == net.upper

    started = net.start(**items)
    assert net.verdicts(started) == {circuit["name"]: ("move", end_action)}
    assert started["services"][0]["path"] == circuit["current_path"] == net.lower
    assert circuit["active"]
    assert net.held() == {item for listed in items.values() for item in listed}
    assert net.kytos.caught == []

    deployments = len(net.kytos.eline.deployments)
    net.end()
    assert net.setup_of(circuit) == setup
    assert circuit["current_path"] == (before if end_action == "restore" else net.lower)
    assert len(net.kytos.eline.deployments) - deployments == (end_action == "restore")
    assert net.kytos.maintenance.windows == {}


def is_disabled(net, circuit, **items):
    setup, before = net.setup_of(circuit), circuit["current_path"]
    refusal = net.refuse(**items)
    assert codes(refusal["blockers"]) == ["unconfirmed_outage"]
    assert circuit["name"] in refusal["msg"]
    assert net.kytos.writes() == []
    assert not net.store.exists()

    assert net.verdicts(net.start(confirm_outage=True, **items)) == {circuit["name"]: ("disable", "enable")}
    assert (circuit["enabled"], circuit["active"], circuit["current_path"]) == (False, False, [])
    assert net.kytos.caught == []

    net.end()
    assert (net.setup_of(circuit), circuit["current_path"]) == (setup, before)


def test_1_a_dynamic_circuit_moves_and_is_left_there(net):
    moves(net, net.add("plain"), "leave", links=[net.ab])


def test_2_a_dynamic_circuit_with_no_route_is_disabled(net):
    is_disabled(net, net.add("plain", z="s"), links=[net.zs])


def test_3_a_route_that_meets_the_requirements_is_taken_over_a_shorter_one(net):
    circuit = net.add("modest", primary_constraints={"mandatory_metrics": {"bandwidth": 10}})
    net.kytos.network.link("a", "z", bandwidth=1, delay=1)
    moves(net, circuit, "leave", links=[net.ab])


def test_4_a_flexible_circuit_takes_a_route_that_misses_its_requirements(net):
    moves(net, net.add("fast", **FAST), "restore", links=[net.ab])


def test_5_an_inflexible_circuit_is_disabled_instead(net):
    is_disabled(net, net.add("fast", **FAST, **STRICT), links=[net.ab])


def test_6_a_circuit_with_requirements_and_no_route_is_disabled(net):
    is_disabled(net, net.add("fast", z="s", **FAST), links=[net.zs])


def test_7_a_static_circuit_moves_to_its_backup(net):
    moves(net, net.add("static", primary=net.upper, backup=net.lower, **STRICT), "restore", links=[net.ab])


def test_8_a_flexible_static_circuit_leaves_its_paths_when_all_are_hit(net):
    spare = net.kytos.network.link("b", "z")
    moves(net, net.add("static", primary=net.upper, backup=[net.ab, spare]), "restore", links=[net.ab])


def test_9_an_inflexible_static_circuit_is_disabled(net):
    is_disabled(net, net.add("static", primary=net.upper, **STRICT), links=[net.ab])


def test_9_a_static_circuit_with_no_route_is_disabled(net):
    is_disabled(net, net.add("static", primary=net.upper, backup=net.lower), links=[net.ab, net.cz])


@pytest.mark.parametrize("z", ["z", "a"])
def test_10_a_circuit_is_disabled_with_its_uni(net, z):
    circuit = net.add("customer", z=z)
    net.add("neighbour")
    is_disabled(net, circuit, interfaces=[circuit["uni_z"]["interface_id"]])


def test_11_a_circuit_is_disabled_with_the_switch_of_its_uni(net):
    is_disabled(net, net.add("customer"), switches=[net.kytos.network.dpids["z"]])


@pytest.mark.parametrize(("kind", "end_action"), [("dynamic", "leave"), ("fast", "restore"), ("static", "restore")])
def test_12_a_circuit_avoids_every_link_of_a_switch_that_it_crosses(net, kind, end_action):
    circuit = net.add(kind, **{"dynamic": {}, "fast": FAST, "static": {"primary": net.upper}}[kind])
    for pair in ("ab", "bz"):
        net.kytos.network.link(*pair, bandwidth=100, delay=11)
    moves(net, circuit, end_action, switches=[net.kytos.network.dpids["b"]])


def test_12_a_circuit_that_can_only_cross_the_switch_is_disabled(net):
    is_disabled(net, net.add("through", z="s"), switches=[net.kytos.network.dpids["z"]])


def test_an_interface_takes_its_link_with_it(net):
    moves(net, net.add("plain"), "leave", interfaces=[net.kytos.network.ends[net.bz][1]])


def test_a_static_circuit_that_allows_a_dynamic_backup_needs_no_open_mind(net):
    moves(net, net.add("mixed", primary=net.upper, dynamic_backup_path=True, **STRICT), "restore", links=[net.ab])


def test_a_path_is_sent_from_a_to_z_whichever_way_the_links_are_listed(net):
    circuit = net.add("reversed", a="z", z="a", primary=net.upper[::-1])
    assert net.start(links=[net.ab])["services"][0]["path"] == circuit["current_path"] == net.lower[::-1]
