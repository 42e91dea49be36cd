"""Which pod is kept for which, and which emptyDirs hold data."""

from dataclasses import replace

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.observe.budgets import Budget
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.observe.model import Node, Pod
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.observe.snapshot import Snapshot
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.observe.stores import data_in_empty_dirs
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.observe.workloads import MinReady
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.plan.planner import plan_for
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.settings import Settings
from hypothesis import given
from hypothesis import strategies as st

from lab import manifests as m

WEB = "StatefulSet default/web"
OWNER = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "web", "uid": "web", "controller": True}
NODES = {name: Node.of(m.node(name)) for name in "ab"}


def pod(name, on, ready=True, since=None):
    conditions = [{"type": kind, "status": str(ready)} for kind in ("Ready", "ContainersReady")]
    conditions[1] |= {"lastTransitionTime": since} if since else {}
    metadata = {"uid": name, "labels": {"app": "web"}, "ownerReferences": [OWNER]}
    return Pod.of(m.pod(name, on, metadata) | {"status": {"phase": "Running", "conditions": conditions}})


def steps(pods, nodes=NODES, **seen):
    return plan_for(Snapshot(nodes, pods=pods, replicas={WEB: len(pods)}, **seen), ["a"], Settings()).steps


@given(st.integers(1, 4), st.integers(0, 3), st.integers(0, 3), st.none() | st.integers(1, 6))
def test_evictions_never_leave_fewer_settled_pods_than_must_serve(here, elsewhere, young, required):
    young, total = min(young, elsewhere), here + elsewhere
    budgets = [Budget.of(m.budget("web", minAvailable=required))] if required and required < total else []
    floor = required if budgets else min(1, total - 1)
    pods = [pod(f"p{number}", "a" if number < here else "b") for number in range(total)]
    planned = steps(pods, budgets=budgets, min_ready={WEB: MinReady(45, total, total - young)})
    needs = sorted(step.waits_for.pods if step.waits_for else 0 for step in planned)
    for gone, need in enumerate(needs, 1):
        assert here - gone + max(need, elsewhere - young) >= floor
        # It waits for no more than the pods elsewhere and the replacements of those that went before it.
        assert need <= elsewhere + gone - 1
    assert not any(needs) or elsewhere - young < floor


@pytest.mark.parametrize(("since", "waits"), [("2001-01-01T11:55:00Z", True), ("2001-01-01T11:00:00Z", False)])
def test_a_pod_that_has_long_been_unready_by_its_own_nodes_clock_is_not_waited_for(since, waits):
    other = m.node("b")
    other["status"]["conditions"][0]["lastHeartbeatTime"] = "2001-01-01T12:00:00Z"
    (step,) = steps([pod("active", "a"), pod("standby", "b", False, since)], NODES | {"b": Node.of(other)})
    assert (bool(step.waits_for), step.outage) == (waits, not waits)


def test_a_pod_that_finds_no_node_is_not_waited_for():
    (step,) = steps([pod("one", "a"), replace(pod("two", None, False), unschedulable="no room")])
    assert step.outage and not step.waits_for


@pytest.mark.parametrize(
    ("workload", "image", "empty_dirs", "claim", "data"),
    [
        ("prometheus-rancher", "app", ["config-out", "prometheus-rancher-db"], False, True),
        ("prometheus-k8s", "app", ["config-out"], True, False),
        ("metrics", "quay.io/prometheus/prometheus:v3.1.0", ["storage-volume"], False, True),
        ("metrics", "quay.io/prometheus/prometheus:v3.1.0", ["work"], True, False),
        ("prometheus-adapter", "prometheus-adapter:1", ["tmpfs"], False, False),
        ("image-registry", "app", ["registry-storage", "ca-trust-extracted"], False, True),
        ("image-registry", "app", ["ca-trust-extracted"], False, False),
        ("mirror", "localhost:5000/registry@sha256:0", ["data"], False, True),
        ("cluster-image-registry-operator", "app", ["work"], False, False),
    ],
)
def test_which_emptydirs_hold_data(workload, image, empty_dirs, claim, data):
    volumes = [{"name": name, "emptyDir": {}} for name in empty_dirs] + (m.mounting("disk") if claim else [])
    obj = m.pod("any", "a", volumes=volumes, containers=[{"name": "main", "image": image}])
    assert bool(data_in_empty_dirs(obj, workload)) == data
