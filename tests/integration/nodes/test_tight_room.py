import pytest

from lab import manifests as m
from lab.kubelet import is_true
from lab.processes import until
from support import codes


def test_the_pod_with_the_least_choice_has_its_node_before_the_others_go(site, tasks):
    site.add_node("node-a", labels={"disk": "ssd"})
    site.add_node("node-b", labels={"disk": "ssd"}, cpu="4")
    site.add_node("node-c", cpu="2")
    # A StatefulSet's next pod comes only when the last has ended, so the other would be there first, and take node-b.
    slow = {"annotations": {"lab/stop-seconds": "2"}}
    picky = m.workload("StatefulSet", "picky", metadata=slow, requests={"cpu": "3"}, nodeSelector={"disk": "ssd"})
    site.add(m.workload("Deployment", "easy", requests={"cpu": "2"}), picky, on="node-a")
    preview = tasks.preview()
    assert preview["safe"] and codes(preview["cautions"]) == ["evicted_first"]
    tasks.enter()
    until(lambda: sum(map(is_true, site.pods())) == 2, "both to run")
    assert [pod["metadata"]["name"] for pod in site.pods("node-b")] == ["picky-0"]


@pytest.mark.slow
def test_room_that_depends_on_luck_is_a_caution_and_a_pod_left_pending_stops_the_run(site, tasks):
    site.add_node("node-a")
    # The pods fit as 2 + 2 and 3, but the scheduler sends the first small one to the emptier node.
    site.add_node("node-b", cpu="3", memory="100Gi")
    site.add_node("node-c", cpu="4", memory="2Gi")
    slow = {"annotations": {"lab/stop-seconds": "2"}}
    big = m.workload("StatefulSet", "big", metadata=slow, requests={"cpu": "3", "memory": "10Mi"})
    site.add(m.workload("Deployment", "small", 2, requests={"cpu": "2", "memory": "1Gi"}), big, on="node-a")
    preview = tasks.preview()
    assert not preview["safe"] and not preview["blockers"] and "tight_room" in codes(preview["cautions"])
    for timeout in (16, 4):
        result = tasks.refused(timeout=timeout)
        assert codes(result["blockers"]) == ["left_pending"]
        assert "StatefulSet default/big" in result["msg"] and "Insufficient cpu" in result["msg"]
    assert tasks.enter(allow_pending=True)["status"] == "drained"
    tasks.leave(wait_recovery=True)
    assert sum(map(is_true, site.pods())) == 3
