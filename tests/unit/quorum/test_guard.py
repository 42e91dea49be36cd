import itertools
from dataclasses import replace

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.etcd import EtcdMember
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import MaintenanceError
from ansible_collections.edgeops.maintenance.plugins.module_utils._quorum.guard import (
    can_lose,
    quorum_blockers,
    returned,
)
from ansible_collections.edgeops.maintenance.plugins.module_utils._quorum.members import Member, members_of, reconciled
from hypothesis import given
from hypothesis import strategies as st

from lab import manifests
from lab.stock_clusters import CLUSTERS

CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
STATES = [
    {},
    {},
    {},
    {"ready": False},
    {"in_maintenance": True},
    {"held_by": "kured"},
    {"no_vote": "is still a learner"},
]
clusters = st.lists(st.sampled_from(STATES), min_size=2, max_size=7).map(
    lambda states: [Member(f"m{number}", **state) for number, state in enumerate(states)]
)


def node(name, role="management", annotations=None, conditions=(), labels=None):
    made = manifests.node(name, role, labels)
    made["metadata"]["annotations"] = annotations or {}
    made["status"]["conditions"][:0] = conditions
    return made


@given(clusters, st.sets(st.sampled_from([f"m{number}" for number in range(7)])))
def test_members_may_go_exactly_when_more_than_half_stay(members, taking):
    staying = [m for m in members if m == Member(m.name) and m.name not in taking]
    touches_etcd = any(m.name in taking for m in members)
    assert bool(quorum_blockers(members, taking)) == (touches_etcd and 2 * len(staying) <= len(members))


@given(clusters)
def test_can_lose_is_the_most_that_the_guard_lets_go(members):
    available = [member.name for member in members if member.available]
    sizes = [n for n in range(len(available) + 1) if not quorum_blockers(members, available[:n])]
    assert can_lose(members) == max(sizes)


@given(clusters)
def test_members_that_have_returned_are_available(members):
    assert all(member.available for member in returned(members, [member.name for member in members]))
    assert returned(members, []) == members


@pytest.mark.parametrize(
    "trouble",
    [
        {"conditions": [{"type": "Ready", "status": "Unknown"}]},
        {"conditions": [{"type": "EtcdIsVoter", "status": "False", "reason": "MemberIsLearner"}]},
        {"conditions": [{"type": "EtcdIsVoter", "status": "Unknown"}]},
        {"conditions": [{"type": "MaintenanceMode", "status": "True"}]},
        {"annotations": {"harvesterhci.io/drain-requested": "false"}},
        {"annotations": {"harvesterhci.io/maintain-status": "completed"}},
        {"annotations": {"edgeops.maintenance/state": "{}"}},
        {"annotations": {"etcd.k3s.cattle.io/remove": "true"}},
    ],
)
def test_the_broken_member_may_be_taken_and_the_healthy_ones_may_not(trouble):
    members = members_of([node("a"), node("b", **trouble), node("w", "witness")])
    assert [name for name in "abw" if not quorum_blockers(members, [name])] == ["b"]
    assert "Already out: b " in quorum_blockers(members, ["a"])[0].message


def test_five_members_can_spare_two_and_two_can_spare_none():
    five = members_of([node(name) for name in "abcde"])
    assert not any(quorum_blockers(five, pair) for pair in itertools.combinations("abcde", 2))
    assert "fewer" in quorum_blockers(five, list("abc"))[0].remedy
    assert "witness" in quorum_blockers(five[:2], ["a"])[0].remedy
    assert quorum_blockers(five[:1], ["a"]) == []


def test_control_plane_nodes_are_members_only_where_etcd_is_not_marked_apart():
    servers = [node(name, "worker", labels={CONTROL_PLANE: ""}) for name in "ab"]
    dedicated = [node(name, "worker", labels={manifests.ETCD: "true"}) for name in "xyz"]
    assert [member.name for member in members_of(servers)] == ["a", "b"]
    assert [member.name for member in members_of(servers + dedicated)] == ["x", "y", "z"]


def test_a_node_whose_member_was_removed_is_no_member():
    removed = node("c", annotations={"etcd.rke2.cattle.io/removed-node-name": "c-0123abcd"})
    assert [member.name for member in members_of([node("a"), node("b"), removed])] == ["a", "b"]


@pytest.mark.parametrize(("now", "count"), [("c-0123abcd", 2), ("c-89abcdef", 3)])
def test_a_removed_member_has_rejoined_only_under_another_name(now, count):
    names = {"etcd.rke2.cattle.io/removed-node-name": "c-0123abcd", "etcd.rke2.cattle.io/node-name": now}
    assert len(members_of([node("a"), node("b"), node("c", annotations=names)])) == count


def test_a_rancher_server_with_the_etcd_taint_is_no_witness():
    members = members_of(CLUSTERS["rancher"].nodes)
    assert {member.name: member.witness for member in members} == {"etcd-1": True, "server-1": False, "server-2": False}


def test_the_arbiter_is_a_member():
    members = members_of(CLUSTERS["openshift-arbiter"].nodes)
    assert not any(quorum_blockers(members, [name]) for name in ("arbiter-0", "master-0", "master-1"))
    one_down = [replace(member, ready=member.name != "master-0") for member in members]
    assert quorum_blockers(one_down, ["arbiter-0"])


@given(st.sampled_from(STATES), st.sampled_from(STATES))
def test_one_of_a_fenced_pair_may_go_exactly_while_its_peer_is_well(own, peer):
    pair = [Member("a", fenced=True, **own), Member("b", fenced=True, **peer)]
    assert bool(quorum_blockers(pair, ["a"])) == bool(peer)
    assert quorum_blockers(pair, ["a", "b"])
    assert can_lose(pair) == (not own and not peer)


def test_members_are_matched_by_annotation_name_or_address():
    nodes = [node("a", annotations={"etcd.rke2.cattle.io/node-name": "first"}), node("b"), node("c")]
    nodes[2]["status"]["addresses"] = [{"type": "InternalIP", "address": "192.0.2.3"}]
    listed = [EtcdMember("1", "first"), EtcdMember("2", "b-0123abcd"), EtcdMember("3", "third", ("192.0.2.3",))]
    assert reconciled(nodes, listed) == [Member("a"), Member("b"), Member("c")]


def test_the_former_member_of_a_reinstalled_node_is_counted_apart():
    listed = [EtcdMember("1", "a-00000000", trouble="is silent"), EtcdMember("2", "a-11111111")]
    assert reconciled([node("a")], listed) == [Member("a"), Member("a-00000000", no_vote="is silent", has_node=False)]


def test_a_live_member_that_may_be_a_nodes_is_not_guessed_at():
    with pytest.raises(MaintenanceError, match="match no Node"):
        reconciled([node("a"), node("b")], [EtcdMember("1", "a"), EtcdMember("2", "unknown")])
