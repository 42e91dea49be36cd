"""Which node a roll begins with."""

from dataclasses import replace

from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.plan.waves import preview
from hypothesis import given
from hypothesis import strategies as st

from lab import manifests as m

from .test_whole_roll import ONE_BY_ONE, cluster, planned, pod


def order(seen, names=None, options=ONE_BY_ONE):
    return "".join(name for wave in preview(seen, list(names or seen.nodes), options).roll for name in wave)


def test_it_begins_where_the_fewest_go_down_twice_and_the_rest_keep_their_order():
    seen = cluster("abcd", [pod("one", "a"), pod("two", "a"), pod("three", "b"), pod("four", "d")])
    assert order(seen) == "cabd"


def test_moves_of_pods_that_stay_up_change_no_order_and_only_break_a_tie():
    web = [pod("web", "a"), pod("web", "b")]
    assert order(cluster("abc", web)) == "abc"
    assert order(cluster("abc", [*web, pod("lone", "a")])) == "cab"


def test_a_node_that_can_take_nothing_is_no_place_to_begin():
    nodes = [m.node("a"), m.node("w", "witness"), m.node("s", cpu="1"), m.node("b")]
    pods = [pod(app, on, requests={"cpu": "2"}) for app, on in {"one": "a", "two": "a", "three": "b"}.items()]
    assert order(cluster(nodes, pods)) == "baws"


def test_nothing_is_gained_where_a_node_that_stays_can_take_it_all():
    assert order(cluster("abc", [pod("lone", "a")]), "ab") == "ab"
    in_service = replace(ONE_BY_ONE, per_node=[{"name": "c", "in_service": True}])
    assert order(cluster("abc", [pod("lone", "a")]), options=in_service) == "abc"


def test_each_pool_of_nodes_has_its_own_first():
    nodes = [m.node(name, labels={"pool": pool}) for name, pool in zip("abcd", "xxyy", strict=True)]
    pods = [pod("one", "a", nodeSelector={"pool": "x"}), pod("two", "c", nodeSelector={"pool": "y"})]
    found = order(cluster(nodes, pods))
    assert found.index("b") < found.index("a") and found.index("d") < found.index("c")


def test_a_pod_that_waits_for_its_node_counts_for_nothing():
    seen = cluster("ab", [pod("db", "a", nodeSelector={m.HOSTNAME: "a"})])
    assert order(seen, options=replace(ONE_BY_ONE, allow_pending=True)) == "ab"


def test_a_versions_order_an_approved_plan_and_parking_come_first():
    seen = cluster("abc", [pod("lone", "a"), pod("other", "b"), pod("third", "b")])
    assert order(seen, "bac", replace(ONE_BY_ONE, order=[["b", "a"], ["c"]])) == "abc"
    assert order(seen, options=replace(ONE_BY_ONE, approved=planned(cluster("abc", [])))) == "abc"
    assert order(seen, options=replace(ONE_BY_ONE, work=["park"])) == "abc"


@given(st.lists(st.tuples(st.sampled_from("abcd"), st.sets(st.sampled_from("abcd"), min_size=2)), max_size=6))
def test_no_order_is_taken_unless_it_saves_an_outage(wishes):
    def outages(names):
        """Each pod goes to a node that is done, or else to the last that it may."""
        return sum(1 + (min(allowed, key=names.index) == home) for home, allowed in pods)

    pods = [(home, allowed | {home}) for home, allowed in wishes]
    nodes = [
        m.node(name, labels={f"app{n}": "yes" for n, (_, allowed) in enumerate(pods) if name in allowed})
        for name in "abcd"
    ]
    found = order(
        cluster(nodes, [pod(f"app{n}", pods[n][0], nodeSelector={f"app{n}": "yes"}) for n in range(len(pods))])
    )
    assert sorted(found) == list("abcd")
    assert found == "abcd" or outages(found) < outages("abcd")
