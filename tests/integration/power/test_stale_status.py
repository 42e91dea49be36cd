"""After a reboot that was too quick to be noticed, the node's pods read Ready although nothing of them runs."""

import pytest

from lab import manifests as m
from lab.api import path_to
from lab.kubelet import is_true
from lab.processes import until
from support import succeed


def containers(site):
    return {pod["status"]["containerStatuses"][0]["containerID"] for pod in site.pods(on="node-a") if is_true(pod)}


@pytest.mark.parametrize("replaced_by_the_tasks", [False, True])
def test_the_node_keeps_its_place_until_its_pods_run_again(site, make_bmc, replaced_by_the_tasks):
    site.add(m.node("node-a"), m.node("node-b"), m.workload("DaemonSet", "agent"))
    site.kubelet.boot_seconds, site.kubelet.notice_seconds, site.kubelet.stale_seconds = 0.1, 50, 3
    bmc = make_bmc(lambda: site.kubelet.reboot("node-a"))
    change = {"kubeconfig": site.kubeconfig, "name": "node-a", "id": "change-1"}
    succeed("node_maintenance", **change)
    if replaced_by_the_tasks:
        first = containers(site)
        site.api.delete(path_to(site.pods(on="node-a")[0]))
        until(lambda: containers(site).isdisjoint(first) and containers(site), "the new pod")
    before = containers(site)

    reboot = {"kubeconfig": site.kubeconfig, "node": "node-a", "bmc": bmc.options, "lockdown": False}
    succeed("reboot_step", step="finish", ticket=succeed("reboot_step", step="begin", **reboot)["ticket"], **reboot)
    succeed("node_maintenance", **change, state="absent", finished=True, wait_recovery=True)

    after = containers(site)
    assert len(before) == len(after) == 1 and before != after
