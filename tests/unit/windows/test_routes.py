from ansible_collections.edgeops.maintenance.plugins.module_utils._circuits.routes import Router
from ansible_collections.edgeops.maintenance.plugins.module_utils._circuits.topology import Topology
from hypothesis import given
from hypothesis import strategies as st

from lab.kytos.network import Network

NUMBERS = dict.fromkeys(("bandwidth", "delay", "reliability", "utilization", "priority"), st.integers(1, 4))
STATED = st.fixed_dictionaries(
    {}, optional=NUMBERS | {"ownership": st.sampled_from(["red", "red blue", ["blue"], {"red": {}}])}
)
ASKED = st.fixed_dictionaries({}, optional=NUMBERS | {"ownership": st.just("red"), "not_ownership": st.just(["blue"])})
LINKS = st.lists(st.tuples(st.permutations("abcz"), STATED), min_size=6, max_size=14)
CONSTRAINTS = st.fixed_dictionaries(
    {"spf_attribute": st.sampled_from(["hop", "delay", "priority"])},
    optional={
        "mandatory_metrics": ASKED,
        "flexible_metrics": ASKED,
        "minimum_flexible_hits": st.integers(0, 2),
        "spf_max_path_cost": st.integers(4, 14),
    },
)


@given(LINKS, CONSTRAINTS, st.integers(0, 3))
def test_routes_cost_what_pathfinders_do(links, constraints, undesired):
    network = Network()
    ends = network.switch("a"), network.switch("z")
    ids = [network.link(*order[:2], **stated) for order, stated in links]
    router = Router(Topology(network.as_json()["topology"]), without=ids[-1:])
    network.inactive.add(ids[-1])
    constraints["undesired_links"] = ids[:undesired]

    def cost(path):
        return path and sum(2 + network.metadata[link].get(constraints["spf_attribute"], 1) for link in path)

    assert cost(router.route(ends, constraints)) == cost(network.find_path(*ends, constraints))
    assert bool(router.any_route(ends, constraints)) == bool(network.find_path(*ends, {}))
