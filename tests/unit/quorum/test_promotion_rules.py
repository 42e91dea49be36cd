import copy

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._membership.harvester_promotion import (
    joining,
    obstacles,
)
from ansible_collections.edgeops.maintenance.plugins.module_utils._membership.roles import change_blockers, platform_of
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from lab import manifests
from lab.promote import MANAGED, STATUS, WISH, ZONE, next_to_promote


def node(name, role="worker", wish=None, zone=None, status=None, cordoned=False, managed=True, condition=None):
    labels = {MANAGED: managed and "true", f"{WISH}{wish}": wish and "true", ZONE: zone}
    made = manifests.node(name, role, {key: value for key, value in labels.items() if value})
    made["metadata"] |= {"creationTimestamp": name, "annotations": {STATUS: status} if status else {}}
    made["spec"]["unschedulable"] = cordoned
    made["status"]["conditions"] += [{"type": condition, "status": "True"}] if condition else []
    return made


PAIR = [node("a", "management"), node("b", "management")]


@pytest.mark.parametrize(
    ("details", "others", "expected"),
    [
        ({}, PAIR, {}),
        ({}, PAIR[:1], {"too_few_nodes": "and 2 are"}),
        ({}, [PAIR[0], node("c", wish="worker")], {"too_few_nodes": "and 2 are"}),
        ({}, [*PAIR, node("c", "management")], {"three_members": "a, b, c"}),
        ({}, [*PAIR, node("c", status="running", cordoned=True)], {"three_members": "a, b, c"}),
        ({}, [*PAIR, node("c", wish="management")], {"others_first": "promote c first"}),
        ({}, [*PAIR, node("c", status="unknown", cordoned=True)], {"promotion_failed": "Job was deleted"}),
        ({"cordoned": True}, PAIR, {"not_eligible": "is cordoned"}),
        ({"managed": False}, PAIR, {"not_eligible": MANAGED}),
        ({"condition": "DiskPressure"}, PAIR, {"not_eligible": "DiskPressure"}),
        ({}, [node("a", "management", zone="1"), PAIR[1]], {"zones": "another zone"}),
        ({"zone": "2"}, [node("a", "management", zone="1"), PAIR[1]], {"zones": "span three"}),
    ],
)
def test_each_of_harvesters_rules_is_explained(details, others, expected):
    found = {item.code: item.message for item in obstacles(node("w", wish="witness", **details), others)}
    assert found.keys() == expected.keys()
    assert all(words in found[code] for code, words in expected.items())


zones = st.sampled_from([None, None, "1", "2", "3"])
workers = st.fixed_dictionaries(
    {"wish": st.sampled_from([None, "management", "worker"]), "zone": zones, "cordoned": st.booleans()}
)


@settings(max_examples=500)
@given(
    st.sampled_from(["witness", "management"]),
    zones,
    st.lists(zones, min_size=1, max_size=3),
    st.lists(workers, max_size=3),
)
def test_no_obstacle_is_found_exactly_when_the_controller_gets_to_the_node(wish, zone, member_zones, others):
    asked = node("n", wish=wish, zone=zone)
    nodes = [node(f"a{number}", "management", zone=zone) for number, zone in enumerate(member_zones)]
    nodes += [asked, *(node(f"{'mo'[number % 2]}{number}", **details) for number, details in enumerate(others))]
    played = copy.deepcopy(nodes)
    while (chosen := next_to_promote(played)) and chosen != asked:
        chosen["metadata"]["labels"][manifests.ETCD] = "true"
    assert (obstacles(asked, nodes) == []) == (chosen == asked)


@example("1", [None], [{}])
@given(zones, st.lists(zones, min_size=1, max_size=2), st.lists(workers, max_size=3))
def test_the_partners_to_come_are_those_that_the_controller_promotes_with_the_witness(zone, member_zones, others):
    witness = node("n", wish="witness", zone=zone)
    nodes = [node(f"a{number}", "management", zone=zone) for number, zone in enumerate(member_zones)]
    nodes += [witness, *(node(f"{'mo'[number % 2]}{number}", **details) for number, details in enumerate(others))]
    played, promoted = copy.deepcopy(nodes), set()
    while chosen := next_to_promote(played):
        chosen["metadata"]["labels"][manifests.ETCD] = "true"
        promoted.add(chosen["metadata"]["name"])
    assume("n" in promoted)
    assert {partner["metadata"]["name"] for partner in joining(nodes, "n")} == promoted - {"n"}


def test_a_cluster_that_marks_no_etcd_role_is_refused_with_its_own_way():
    nodes = [manifests.node("a", labels={"node-role.kubernetes.io/control-plane": ""}), manifests.node("b")]
    [blocker] = change_blockers(nodes[1], nodes, "witness")
    assert blocker.code == "unsupported" and "kubeadm join" in blocker.remedy


def test_a_node_that_is_not_ready_may_only_carry_on():
    down = manifests.node("w", "witness")
    down["status"]["conditions"] = []
    del down["metadata"]["labels"][manifests.ETCD]
    assert change_blockers(down, [*PAIR, down], "witness") == []
    down["spec"]["taints"] = []
    assert [blocker.code for blocker in change_blockers(down, [*PAIR, down], "witness")] == ["not_ready"]


@pytest.mark.parametrize(
    ("version", "platform"), [("v1.31.4+rke2r1", "rke2"), ("v1.31.4+k3s1", "k3s"), ("v1.31.4", "other")]
)
def test_the_platform_shows_in_the_kubelets_version(version, platform):
    only = manifests.node("a")
    only["status"]["nodeInfo"]["kubeletVersion"] = version
    assert platform_of([only]) == platform
