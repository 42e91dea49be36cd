"""What the operations of a roll cost the site's link, and that they still read the pods that bear on a node."""

import json

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.kube.cluster import Cluster
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.kube.marks import STATE
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.kube.sharing import shared_clusters
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import Refused
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.run import Run
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.emptiness import require_empty

from lab import manifests as m
from lab.api import path_to
from lab.crowded_site import EMPTY_NODES, crowd, gzipped_list_size
from lab.processes import until
from lab.site import Site
from lab.slow_link import SlowLink
from support import codes, succeed


@pytest.fixture
def crowded(tmp_path):
    with Site(tmp_path) as site:
        crowd(site, 600)
        yield site


def test_empty_nodes_are_drained_and_returned_without_the_other_nodes_pods(crowded):
    with SlowLink(crowded.plane.url) as link, shared_clusters():
        access = {"kubeconfig": crowded.plane.kubeconfig_for("operator", link.url)}
        crowded.plane.forget_requests()
        succeed("impact_info", **access, nodes=list(EMPTY_NODES))
        for name in EMPTY_NODES:
            change = {**access, "name": name, "id": "link", "holder": "run"}
            succeed("node_maintenance", **change, wait_turn=True)
            succeed("node_maintenance", **change, state="absent", finished=True, wait_recovery=True)
    assert link.bytes_down < 2 * gzipped_list_size(crowded.plane)
    assert len(crowded.plane.requests()) <= 120
    assert link.connections <= 15


def test_a_pod_elsewhere_that_uses_the_last_replica_stops_an_empty_nodes_drain_and_reset(trio, longhorn, tasks):
    longhorn.set_policy("allow-if-replica-is-stopped")
    longhorn.add_volume("data", on=["node-a"])
    disk = [{"name": "disk", "persistentVolumeClaim": {"claimName": "data"}}]
    trio.add(m.workload("Deployment", "user", volumes=disk), on="node-b")
    until(longhorn.settled, "Longhorn")
    assert "last_replica" in codes(tasks.refused()["blockers"])
    run = Run(60)
    with run.cleanup, pytest.raises(Refused) as refusal:
        require_empty(Cluster({"kubeconfig": trio.kubeconfig}, run), "node-a")
    assert "last_replica" in codes(refusal.value.details["blockers"])


def test_a_pod_elsewhere_that_has_ended_is_not_missed_in_an_empty_nodes_baseline(trio, tasks):
    pods = [m.pod(name, "node-b", {"labels": {"app": "batch"}}) for name in ("running", "over")]
    trio.add(*pods, budget := m.budget("batch", minAvailable=1))
    ended = {"phase": "Succeeded", "conditions": [{"type": "Ready", "status": "False"}]}
    trio.api.patch(path_to(pods[1]) + "/status", {"status": ended})
    until(lambda: trio.api.get(path_to(budget))["status"]["currentHealthy"] == 1, "the budget to be short")
    tasks.enter()
    assert json.loads(trio.node("node-a")["metadata"]["annotations"][STATE])["baseline"] == {}
