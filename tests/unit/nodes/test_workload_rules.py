from dataclasses import replace

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import MaintenanceError
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.act.carried import (
    Carried,
    shortfalls,
    with_carried,
)
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.observe.budgets import Budget
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.observe.model import Node, Pod
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.observe.snapshot import Snapshot
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.observe.workloads import Job
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.plan.planner import plan_for
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.plan.platform_rules import PLATFORM_NAMESPACES
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.records.record import Record
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.settings import Settings
from ansible_collections.edgeops.maintenance.plugins.module_utils._quorum.signs import ToolHold
from hypothesis import given
from hypothesis import strategies as st

from lab import manifests as m
from lab.programs import CHECKOUT

NODES = {name: Node.of(m.node(name)) for name in "ab"}
SCRATCH = [{"name": "tmp", "emptyDir": {}}]
STATEFUL_SET = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "web", "uid": "web", "controller": True}
OPERATOR = STATEFUL_SET | {"apiVersion": "example.org/v1"}


def pod(name, on, namespace="default", owner=STATEFUL_SET, ready=True, labels=(), container="", **spec):
    metadata = {"uid": name, "labels": {"app": "web", **dict(labels)}, "ownerReferences": [owner] if owner else []}
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": str(ready)}]}
    status["containerStatuses"] = [{"containerID": container}]
    return Pod.of(m.pod(name, on, metadata, namespace, **spec) | {"status": status})


def findings(pods, platform=(), nodes=NODES, **seen):
    plan = plan_for(Snapshot(nodes, pods=pods, **seen), ["a"], Settings(platform_namespaces=list(platform)))
    return [finding.code for finding in plan.blockers + plan.cautions]


@pytest.mark.parametrize(
    ("namespace", "more", "spared"),
    [
        ("kube-system", [], True),
        ("openshift-monitoring", [], True),
        ("harvester-public", [], False),
        ("acme-logs", [], False),
        ("acme-logs", ["acme-*"], True),
        ("openshift-image-registry", ["!openshift-image-registry"], False),
    ],
)
def test_an_emptydir_is_scratch_only_in_the_platforms_namespaces(namespace, more, spared):
    assert findings([pod("one", "a", namespace, volumes=SCRATCH)], more) == ([] if spared else ["emptydir_pod"])


def test_the_manual_names_every_built_in_namespace():
    for page in ("docs/nodes.md", "docs/reference.md"):
        assert all(f"`{name}`" in (CHECKOUT / page).read_text() for name in PLATFORM_NAMESPACES)


def test_a_pattern_that_fits_no_namespace_is_refused():
    with pytest.raises(MaintenanceError, match="'Acme/logs', which fits no namespace"):
        Settings.of({"platform_namespaces": ["Acme/logs"]})


def test_a_bare_pod_is_spared_only_as_a_guard_or_with_an_owner_and_only_the_platforms():
    everything, loose = [{"operator": "Exists"}], OPERATOR | {"controller": False}
    assert findings([pod("guard", "a", "openshift-etcd", None, tolerations=everything)]) == []
    assert findings([pod("catalog", "a", "openshift-marketplace", loose)]) == []
    assert findings([pod("debug", "a", "kube-system", None)]) == ["unmanaged_pod"]
    assert findings([pod("mine", "a", "default", loose, tolerations=everything)]) == ["unmanaged_pod"]


@pytest.mark.parametrize(
    ("namespace", "other_serves", "expected"),
    [("kube-system", True, []), ("kube-system", False, ["capacity"]), ("default", True, ["capacity"])],
)
def test_a_replica_of_the_platform_may_wait_only_while_another_serves(namespace, other_serves, expected):
    pods = [pod(on, on, namespace, ready=on == "a" or other_serves, affinity=m.apart("web")) for on in "ab"]
    assert findings(pods) == expected


def test_a_resumed_roll_counts_on_the_replica_of_the_node_that_is_returning():
    pods = [pod(on, on, "kube-system", ready=on == "a", affinity=m.apart("web")) for on in "ab"]
    seen = Snapshot(NODES | {"b": replace(NODES["b"], in_maintenance=True)}, pods=pods)
    assert not plan_for(seen, ["a"], Settings(), returning=["b"]).blockers
    assert plan_for(seen, ["a"], Settings()).blockers


def test_a_replica_on_a_node_that_another_tool_holds_is_not_counted_on():
    pods = [pod(on, on, "kube-system", affinity=m.apart("web")) for on in "ab"]
    held = replace(NODES["b"], hold=ToolHold("system-upgrade-controller", "its Plan is being applied"))
    assert findings(pods, nodes=NODES | {"b": held}) == ["capacity"]


@pytest.mark.parametrize(
    ("tolerations", "expected"), [([], ["capacity"]), ([{"key": m.ETCD, "operator": "Exists"}], [])]
)
def test_tolerations_decide_whether_a_pod_can_go_to_the_witness(tolerations, expected):
    nodes = NODES | {"b": Node.of(m.node("b", "witness"))}
    assert findings([pod("one", "a", tolerations=tolerations)], nodes=nodes) == expected


@pytest.mark.parametrize(
    ("hosts", "more", "expected"),
    [
        ("a", {}, []),
        ("ab", {}, ["capacity"]),
        ("ab", {"maxSkew": 2}, []),
        ("ab", {"nodeTaintsPolicy": "Honor"}, []),
        ("ab", {"nodeTaintsPolicy": "Honor", "minDomains": 2}, ["capacity"]),
        ("aa", {}, ["rule_not_modelled"] * 2),
    ],
)
def test_a_cordoned_node_still_counts_in_a_spread_over_hostnames(hosts, more, expected):
    rule = {"topologyKey": m.HOSTNAME, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **more}
    rule["labelSelector"] = {"matchLabels": {"app": "web"}}
    assert findings([pod(f"p{i}", on, topologySpreadConstraints=[rule]) for i, on in enumerate(hosts)]) == expected


@pytest.mark.parametrize(
    ("label", "pods_owner", "budgets_owners", "expected"),
    [
        ("role", STATEFUL_SET, [], "budget_awaits_operator"),
        ("statefulset.kubernetes.io/pod-name", STATEFUL_SET, [], "budget"),
        ("statefulset.kubernetes.io/pod-name", OPERATOR, [], "budget_awaits_operator"),
        ("statefulset.kubernetes.io/pod-name", STATEFUL_SET, [OPERATOR], "budget_awaits_operator"),
    ],
)
def test_a_shut_budget_blocks_only_where_nothing_can_open_it(label, pods_owner, budgets_owners, expected):
    budget = m.budget("web", minAvailable=1, selector={"matchLabels": {label: "a"}})
    budget["metadata"]["ownerReferences"] = budgets_owners
    pods = [pod(on, on, owner=pods_owner, labels={label: on}) for on in "ab"]
    assert findings(pods, budgets=[Budget.of(budget)]) == [expected]


@pytest.mark.parametrize(("replicas", "expected"), [(2, "budget"), (3, "budget_exhausted")])
def test_a_replica_that_is_yet_to_be_made_counts_for_a_budget(replicas, expected):
    seen = {"budgets": [Budget.of(m.budget("web", minAvailable=2))], "replicas": {"StatefulSet default/web": replicas}}
    assert findings([pod(on, on) for on in "ab"], **seen) == [expected]


def policy(*rules):
    return {"podFailurePolicy": {"rules": list(rules)}}


DISRUPTED = {"onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
IGNORED = {"action": "Ignore", **DISRUPTED}


@pytest.mark.parametrize(
    ("spec", "failed", "evicted", "fails"),
    [
        ({"backoffLimit": 0}, 0, 1, True),
        ({"backoffLimit": 1}, 0, 1, False),
        ({"backoffLimit": 1}, 0, 2, True),
        ({"backoffLimit": 6}, 6, 1, True),
        ({"backoffLimit": 99, "backoffLimitPerIndex": 0}, 0, 1, True),
        ({"backoffLimit": 0, **policy(IGNORED)}, 0, 1, False),
        (policy({"action": "FailJob", **DISRUPTED}), 0, 1, True),
        (policy({"action": "FailJob", "onExitCodes": {"operator": "In", "values": [42]}}, IGNORED), 0, 1, False),
        (policy({"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [42]}}, IGNORED), 0, 1, True),
    ],
)
def test_whether_an_eviction_fails_a_job(spec, failed, evicted, fails):
    assert bool(Job.of({"spec": spec, "status": {"failed": failed}}).fails_by(evicted)) == fails


def carried_of(pods, nodes=NODES, **seen):
    snapshot, settings = Snapshot(nodes, pods=pods, **seen), Settings(single_node="keep_running")
    return Carried.of(with_carried(snapshot, "a", plan_for(snapshot, ["a"], settings), settings, Record()).carried)


@given(st.integers(1, 4), st.integers(0, 4), st.integers(0, 2), st.none() | st.integers(0, 6))
def test_a_workload_is_waited_for_until_it_has_what_it_had_or_all_it_wants(before, now, starting, wanted):
    name = "StatefulSet default/web"
    carried = carried_of([pod(f"old{i}", "ab"[i % 2]) for i in range(before)], replicas={name: before})
    pods = [pod(f"new{i}", "b", ready=i < now) for i in range(now + starting)]
    short = shortfalls(carried, NODES["a"], pods, {} if wanted is None else {name: wanted}, Settings())
    assert [item.doubtful for item in short] == [False] * (now < min(before, wanted or 0))


def test_an_autoscaler_of_the_platform_and_an_operator_get_a_while_to_make_their_pods():
    name = "StatefulSet kube-system/web"
    dns, database = [pod(on, on, "kube-system") for on in "ab"], [pod(on, on, owner=OPERATOR) for on in "ab"]
    carried = carried_of(dns + database, replicas={name: 2})

    def doubts(*more):
        short = shortfalls(carried, NODES["a"], [dns[1], database[1], *more], {name: 1}, Settings())
        return [item.doubtful for item in short]

    assert doubts() == [True, True]
    assert doubts(dns[0], replace(database[0], ready=False)) == [False]


def test_a_pod_that_reads_ready_from_before_the_reboot_does_not_count():
    old, new = (pod("one", "a", container=f"containerd://{id}") for id in ("0" * 64, "1" * 64))
    replicas = {old.workload: 1}
    carried = carried_of([old], {"a": NODES["a"]}, replicas=replicas)
    rebooted = Node.of(m.node("a"))
    assert shortfalls(carried, rebooted, [old], replicas, Settings())
    assert not shortfalls(carried, rebooted, [new], replicas, Settings())
    assert not shortfalls(carried, NODES["a"], [old], replicas, Settings())
