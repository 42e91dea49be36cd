import pytest

from support import fail

pytestmark = pytest.mark.kytos_contract


@pytest.fixture
def plan(net):
    ends = {"uni_a": net.kytos.network.port("c"), "uni_z": net.kytos.network.port("z")}
    return [{"name": "probe", "vlan": 4000, **ends}]


def probes(net):
    return [circuit for circuit in net.kytos.eline.live() if circuit["name"] == "probe"]


def test_test_circuits_cross_the_items_before_services_return_and_are_removed(net, plan):
    circuit = net.add("static", primary=net.upper, backup=net.lower)
    net.start(links=[net.ab], test_circuits=plan)
    assert [net.window("testing")["changed"] for _ in range(2)] == [True, False]
    (probe,) = probes(net)
    assert (probe["active"], probe["current_path"]) == (True, [net.ac, net.ab, net.bz])
    assert (circuit["current_path"], net.held()) == (net.lower, set())

    net.end()
    assert (probes(net), circuit["current_path"], circuit["backup_path"]) == ([], net.upper, net.lower)


def test_a_failed_test_keeps_services_away_until_it_passes(net, plan):
    circuit, spur = (
        net.add("static", primary=net.upper, backup=net.lower),
        net.add("b-end", z="b", primary=[net.ab], metadata={"flexible_backup_path": False}),
    )
    net.start(links=[net.ab], test_circuits=plan, confirm_outage=True)
    net.kytos.set_vlans(net.ab, left=False)
    assert "Circuits stay moved" in net.end(run=fail)["msg"]
    assert (circuit["current_path"], spur["enabled"], probes(net), net.held()) == (net.lower, False, [], {net.ab})

    net.kytos.set_vlans(net.ab, left=True)
    net.end()
    assert (circuit["current_path"], spur["active"], probes(net)) == (net.upper, True, [])


def test_force_ends_a_window_whose_test_cannot_pass(net, plan):
    net.start(links=[net.ab], test_circuits=plan)
    net.break_link(net.ab)
    assert "no route" in net.end(run=fail)["msg"]
    assert net.end(force=True)["window"]["state"] == "ended"


def test_a_circuit_on_its_backup_does_not_return_to_a_repaired_primary_untested(net):
    circuit = net.add("static", primary=net.upper, backup=net.lower)
    net.break_link(net.ab)
    assert net.verdicts(net.start(links=[net.ab])) == {"static": ("warn", "leave")}
    net.repair_link(net.ab)
    net.window("testing")
    assert circuit["current_path"] == net.lower
    net.end()
    assert (circuit["current_path"], circuit["backup_path"]) == (net.upper, net.lower)


def test_the_operators_own_test_circuits_are_removed_by_their_metadata(net):
    net.start(links=[net.ab])
    net.window("testing")
    own = net.add("mine", primary=net.upper, metadata={"maintenance_test": "work"})
    other = net.add("theirs", primary=net.upper)
    assert own["active"]
    net.end()
    assert (own["archived"], other["archived"]) == (True, False)


def test_the_end_of_one_window_sends_nothing_over_the_items_that_another_is_testing(net):
    direct = net.kytos.network.link("a", "z", bandwidth=100, delay=1)
    circuit = net.add("fast", primary_constraints={"mandatory_metrics": {"bandwidth": 100}})
    net.start("one", links=[direct])
    net.start("two", links=[net.ab])
    net.window("testing", "one")
    net.end("two")
    assert circuit["active"]
    assert [path for _, path in net.kytos.eline.deployments].count([direct]) == 1


@pytest.mark.parametrize(
    ("mistake", "words"),
    [({"vlan": 5000}, "vlan"), ({"links": ["a-b"]}, "do not lead"), ({"uni_a": "x"}, "no interface")],
)
def test_a_mistake_in_a_test_is_found_before_the_start(net, plan, mistake, words):
    assert words in net.refuse(links=[net.ab], test_circuits=[plan[0] | mistake])["msg"]
    assert net.kytos.writes() == []
