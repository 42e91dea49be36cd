import itertools

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.observe.model import Node, Pod
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.observe.requests import requests_of
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.observe.selectors import (
    any_term_matches,
    tolerates,
)
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.observe.snapshot import Snapshot
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.plan.planner import plan_for
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.plan.waves import preview
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.settings import Settings
from ansible_collections.edgeops.maintenance.plugins.module_utils._quorum.members import members_of
from hypothesis import given, settings
from hypothesis import strategies as st

from lab import manifests as m

READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


def pod(name, on, app=None, **spec):
    owner = {"kind": "ReplicaSet", "name": app or name, "uid": app or name, "controller": True}
    metadata = {"uid": name, "labels": {"app": app or name}, "ownerReferences": [owner]}
    return Pod.of(m.pod(name, on, metadata, **spec) | {"status": READY})


def snapshot(nodes, pods=()):
    return Snapshot({node["metadata"]["name"]: Node.of(node) for node in nodes}, members_of(nodes), list(pods))


def works(room, movers, over=all):
    """An independent model of a greedy scheduler, `over` all or any of its orders and choices.

    A mover is (turn, cpu, memory, whether it shuns others that do). Only those of the highest turn can come next.
    """

    def after(index):
        _, cpu, memory, shy = movers[index]
        fits = [n for n, (c, mem, taken) in enumerate(room) if cpu <= c and memory <= mem and not (shy and taken)]
        rooms = ([*room[:n], (room[n][0] - cpu, room[n][1] - memory, room[n][2] or shy), *room[n + 1 :]] for n in fits)
        return bool(fits) and over(works(left, movers[:index] + movers[index + 1 :], over) for left in rooms)

    return not movers or over(after(index) for index, mover in enumerate(movers) if mover[0] == max(movers)[0])


@settings(max_examples=400)
@given(
    st.lists(st.tuples(st.integers(1, 7), st.integers(1, 7), st.just(False)), min_size=1, max_size=3),
    st.lists(st.tuples(st.integers(1, 4), st.integers(1, 4), st.booleans()), min_size=1, max_size=4),
)
def test_a_drain_is_safe_only_if_no_order_of_scheduling_strands_a_pod(room, movers):
    nodes = [m.node("source"), *(m.node(f"n{i}", cpu=str(c), memory=str(mem)) for i, (c, mem, _) in enumerate(room))]
    pods = [
        pod(
            f"p{i}",
            "source",
            "shy" if shy else None,
            requests={"cpu": cpu, "memory": memory},
            affinity=m.apart("shy") if shy else {},
        )
        for i, (cpu, memory, shy) in enumerate(movers)
    ]
    plan = plan_for(snapshot(nodes, pods), ["source"], Settings())
    safe = not plan.blockers and "tight_room" not in {caution.code for caution in plan.cautions}
    at_once = [(0, *mover) for mover in movers]
    assert not safe or works(room, [(step.turn, *mover) for step, mover in zip(plan.steps, movers, strict=True)])
    assert bool(plan.blockers) != works(room, at_once, over=any)
    if sum(shy for *_, shy in movers) < 3:
        assert works(room, at_once) == (safe and not plan.placed)


@given(st.sampled_from([0, 3, 5]), st.lists(st.integers(0, 6), min_size=2, max_size=7), st.none() | st.integers(1, 4))
def test_waves_hold_each_free_node_once_and_each_wave_is_safe(members, loads, limit):
    nodes = [m.node(f"m{i}", "management", cpu="1") for i in range(members)] + [
        m.node(f"w{i}", cpu="8") for i in range(len(loads))
    ]
    seen = snapshot(nodes, [pod(f"p{i}", f"w{i}", requests={"cpu": load}) for i, load in enumerate(loads)])
    result = preview(seen, list(seen.nodes), Settings(max_unavailable=limit))
    assert sorted(itertools.chain(*result.waves)) == [
        name for name, plan in sorted(result.plans.items()) if not plan.blockers
    ]
    for wave in result.waves:
        assert len(wave) <= (limit or 20)
        assert sum(name.startswith("m") for name in wave) <= members // 2
        staying = sum(8 if name.startswith("w") else 1 for name in seen.nodes if name not in wave)
        assert sum(loads) <= staying


def test_nodes_go_together_unless_that_takes_a_whole_service_down():
    seen = snapshot([m.node(name) for name in "abcde"], [pod("web-1", "a", "web"), pod("web-2", "b", "web")])
    assert preview(seen, list("abcd"), Settings()).waves == [["a", "c", "d"], ["b"]]


def test_a_dead_member_goes_first_and_only_recovery_lets_the_others_count_on_it():
    nodes = [m.node("a", "management"), m.node("b", "management"), m.node("w", "witness")]
    nodes[2]["status"]["conditions"] = []
    assert preview(snapshot(nodes), list("abw"), Settings()).waves == [["w"]]
    assert preview(snapshot(nodes), list("abw"), Settings(recover=True)).waves == [["w"], ["a"], ["b"]]


def container(cpu, **more):
    return {"resources": {"requests": {"cpu": cpu}}, **more}


@pytest.mark.parametrize(
    ("spec", "cpu"),
    [
        ({"containers": [container("250m"), container("0.5")]}, 750),
        ({"containers": [container("1")], "initContainers": [container("3")], "overhead": {"cpu": "100m"}}, 3100),
        (
            {
                "containers": [container("1")],
                "initContainers": [container("1", restartPolicy="Always"), container("2")],
            },
            3000,
        ),
        (
            {
                "containers": [container("2")],
                "initContainers": [container("2"), container("1", restartPolicy="Always")],
            },
            3000,
        ),
        ({"containers": [container("1")], "resources": {"requests": {"cpu": "4"}}}, 4000),
    ],
)
def test_requests_count_init_containers_sidecars_and_overhead(spec, cpu):
    assert requests_of(spec) == {"pods": 1000, "cpu": cpu}


def test_a_host_port_is_taken_once():
    ports = {"containers": [{"ports": [{"hostPort": 80}]}]}
    seen = snapshot([m.node("a"), m.node("b")], [pod("one", "a", **ports), pod("two", "b", **ports)])
    assert "host port 80/TCP" in plan_for(seen, ["a"], Settings()).blockers[0].message


PORTS = st.lists(st.tuples(st.sampled_from(["", "0.0.0.0", "10.0.0.1", "::1"]), st.sampled_from(["TCP", "UDP"])))


@given(PORTS, PORTS, PORTS)
def test_host_ports_clash_on_one_address_or_where_one_takes_all(first, second, resident):
    def listening(name, on, ports):
        return pod(name, on, containers=[{"ports": [{"hostPort": 80, "hostIP": a, "protocol": p}]} for a, p in ports])

    def clash(ours, theirs):
        return any(p == q and (a == b or {a, b} & {"", "0.0.0.0"}) for a, p in ours for b, q in theirs)

    pods = [listening("one", "a", first), listening("two", "a", second), listening("there", "b", resident)]
    blockers = plan_for(snapshot([m.node("a"), m.node("b")], pods), ["a"], Settings()).blockers
    assert bool(blockers) == (clash(first, second) or clash(first + second, resident))


INFEASIBLE = {"conditions": [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]}


@pytest.mark.parametrize("holder", ["containers", "initContainers", "pod"])
@pytest.mark.parametrize(
    ("asked", "allocated", "in_force", "resize", "cpu"),
    [
        ("64", "1", "1", INFEASIBLE, 1000),
        ("64", "1", "1", {"resize": "Infeasible"}, 1000),
        ("64", "2", "1", INFEASIBLE, 2000),
        ("3", "1", "1", {}, 3000),
        ("1", "1", "3", {}, 3000),
        ("1", "3", "2", {}, 3000),
    ],
)
def test_requests_during_a_resize(holder, asked, allocated, in_force, resize, cpu):
    spec = container(asked, name="app", restartPolicy="Always")
    status = {"name": "app", "allocatedResources": {"cpu": allocated}, "resources": {"requests": {"cpu": in_force}}}
    if holder != "pod":
        spec, status = {holder: [spec]}, {f"{holder[:-1]}Statuses": [status]}
    assert (
        Pod.of({"metadata": {"name": "a", "uid": "a"}, "spec": spec, "status": status | resize}).requests["cpu"] == cpu
    )


def test_a_rule_that_is_not_modelled_is_named():
    spread = [{"whenUnsatisfiable": "DoNotSchedule"}]
    seen = snapshot([m.node("a"), m.node("b")], [pod("web", "a", topologySpreadConstraints=spread)])
    assert "topology spread" in plan_for(seen, ["a"], Settings()).cautions[0].message


@given(st.integers(), st.integers())
def test_gt_and_lt_compare_numbers(value, bound):
    def holds(operator):
        term = {"matchExpressions": [{"key": "k", "operator": operator, "values": [str(bound)]}]}
        return any_term_matches([term], "node", {"k": str(value)})

    assert (holds("Gt"), holds("Lt")) == (value > bound, value < bound)


@pytest.mark.parametrize(
    ("toleration", "expected"),
    [
        ({"operator": "Exists"}, True),
        ({"key": "k", "value": "v"}, True),
        ({"key": "k"}, False),
        ({"key": "k", "operator": "Exists", "effect": "NoExecute"}, False),
    ],
)
def test_tolerations(toleration, expected):
    assert tolerates([toleration], {"key": "k", "value": "v", "effect": "NoSchedule"}) == expected


def tolerates_number(operator, bound, value):
    taint = {"key": "k", "value": value, "effect": "NoSchedule"}
    return tolerates([{"key": "k", "operator": operator, "value": bound}], taint)


@given(st.integers(-1000, 1000), st.integers(-2, 2))
def test_gt_and_lt_tolerate_a_taint_above_or_below_their_value(bound, more):
    verdicts = [tolerates_number(operator, str(bound), str(bound + more)) for operator in ("Gt", "Lt")]
    assert verdicts == [more > 0, more < 0]


@pytest.mark.parametrize("value", ["", "high", "0950", "+950", "9.5", "9_50", str(2**63)])
def test_a_taint_that_is_no_plain_number_is_neither_above_nor_below(value):
    assert not any(tolerates_number(operator, bound, value) for operator in ("Gt", "Lt") for bound in ("1", value))
