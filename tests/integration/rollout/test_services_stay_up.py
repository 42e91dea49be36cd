"""A whole roll never takes a node while what the last one carried is still starting."""

import threading

import pytest

from lab import manifests as m
from lab.kubelet import is_true


@pytest.mark.slow
def test_a_deployment_of_two_that_is_slow_to_start_always_has_a_ready_pod(roll):
    site, fewest, ended = roll.site, [], threading.Event()
    site.add_node("worker")
    apart = {"labelSelector": {"matchLabels": {"app": "shop"}}, "topologyKey": "kubernetes.io/hostname"}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    site.api.patch("/api/v1/nodes/worker", {"spec": {"unschedulable": True}})
    site.add(m.workload("Deployment", "shop", 2, affinity=affinity))
    site.api.patch("/api/v1/nodes/worker", {"spec": {"unschedulable": None}})
    site.kubelet.start_seconds = 8

    def count():
        while not ended.wait(0.1):
            serving = [pod for pod in site.pods() if "deletionTimestamp" not in pod["metadata"]]
            fewest.append(sum(is_true(pod) for pod in serving))

    watcher = threading.Thread(target=count)
    watcher.start()
    try:
        roll.run(maintain_hosts="node-*", maintain_action="reboot").succeeded()
    finally:
        ended.set()
        watcher.join()
    assert (min(fewest), sum(map(is_true, site.pods())), roll.resets()) == (1, 2, [1, 1, 0])
