"""The stand-in shows the states that the guest's real kubelet shows."""

from lab import manifests as m
from lab.api import path_to
from lab.kubelet import MIRROR, is_true
from lab.processes import until


def test_a_deleted_pod_ends_within_its_grace_period_and_a_mirror_pod_returns(site):
    slow = {"annotations": {"lab/stop-seconds": "600"}, "finalizers": ["lab.invalid/keep"]}
    deaf = m.pod("deaf", "node-a", slow, terminationGracePeriodSeconds=1)
    static = m.pod("static", "node-a", {"annotations": {MIRROR: "hash"}})
    site.add(m.node("node-a"), deaf, static)
    before = site.api.delete(path_to(static))
    site.api.delete(path_to(deaf))
    try:
        until(lambda: site.api.get(path_to(deaf))["status"]["phase"] == "Failed", "the pod to be killed")
    finally:
        site.api.patch(path_to(deaf), {"metadata": {"finalizers": None}})

    def made_again():
        pod = site.api.get(path_to(static))
        return pod and pod["metadata"]["uid"] != before["metadata"]["uid"] and is_true(pod) and pod

    after = until(made_again, "the mirror pod")
    assert len({pod["status"]["containerStatuses"][0]["containerID"] for pod in (before, after)}) == 1
