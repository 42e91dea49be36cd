"""A node keeps its place until what it carried serves again."""

from lab import manifests as m
from lab.api import path_to
from lab.kubelet import is_true
from lab.processes import until
from support import codes

NEVER = 600
EVERYTHING = [{"operator": "Exists"}]


def waits_for(tasks, name="node-a"):
    return tasks.refused(name, state="absent", wait_recovery=True, timeout=3)["msg"]


def in_namespace(namespace, obj):
    return obj | {"metadata": obj["metadata"] | {"namespace": namespace}}


def test_the_next_node_stays_while_a_moved_replica_starts(site, tasks):
    for name in ("node-a", "node-b"):
        site.add_node(name)
    site.add(m.workload("Deployment", "web", 2, affinity=m.apart("web")))
    site.add_node("node-c")
    site.kubelet.start_seconds = NEVER
    tasks.enter()
    assert not tasks.enter()["changed"]
    assert "Deployment default/web, which has 1 Ready of the 2 that it had" in waits_for(tasks)
    assert "max_unavailable" in codes(tasks.refused("node-b")["blockers"])
    # A run that begins again finds one Ready pod, and must not take that for how things were.
    tasks.enter()
    assert "1 Ready of the 2" in waits_for(tasks)
    site.kubelet.start_seconds = 0
    tasks.leave(wait_recovery=True)
    assert sum(map(is_true, site.pods())) == 2


def test_a_replica_that_waited_for_its_node_is_waited_for_after_a_killed_drain(trio, tasks):
    trio.add(m.workload("StatefulSet", "db", 2, affinity=m.apart("db")))
    trio.kubelet.start_seconds = trio.kubelet.stop_seconds = NEVER

    def evicted():
        return any("deletionTimestamp" in pod["metadata"] for pod in trio.pods())

    assert "cancelled" in tasks.refused(allow_pending=True, cancelled=evicted)["msg"]
    trio.kubelet.stop_seconds = 0
    tasks.enter(allow_pending=True)
    assert "StatefulSet default/db, which has 1 Ready of the 2" in waits_for(tasks)
    trio.kubelet.start_seconds = 0
    tasks.leave(wait_recovery=True)
    assert sum(map(is_true, trio.pods())) == 2


def test_what_was_scaled_down_rolled_deleted_or_broken_before_is_not_waited_for(trio, tasks):
    scaled, rolled, deleted = (m.workload("Deployment", name, 2) for name in ("scaled", "rolled", "deleted"))
    trio.add(scaled, rolled, deleted, on="node-a")
    never = {"annotations": {"lab/start-seconds": str(NEVER)}}
    trio.api.create(m.workload("Deployment", "broken", metadata=never, nodeSelector={m.HOSTNAME: "node-a"}))
    until(lambda: len(trio.pods("node-a")) == 7, "the broken pod")
    tasks.enter(allow_pending=True)
    trio.api.patch(path_to(scaled), {"spec": {"replicas": 1}})
    trio.api.patch(path_to(rolled), {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})
    trio.api.delete(path_to(deleted))
    assert tasks.leave(wait_recovery=True)["cautions"] == []


def test_a_one_node_cluster_is_done_only_when_its_pods_run_again(site, tasks):
    site.add_node("node-a")
    site.add(m.workload("Deployment", "web"), m.workload("DaemonSet", "ingress"), m.pod("bare", "node-a"))
    tasks.enter(single_node="stop_vms")
    site.kubelet.start_seconds = NEVER
    site.kubelet.halt("node-a")
    until(lambda: not any(map(is_true, site.pods())), "the pods to be lost")
    site.kubelet.boot("node-a")
    message = waits_for(tasks)
    assert all(name in message for name in ("Deployment default/web", "Pod default/ingress-", "Pod default/bare"))
    site.kubelet.start_seconds = 0
    tasks.leave(wait_recovery=True)
    assert all(map(is_true, site.pods()))


def test_the_platforms_pods_need_no_option_and_its_guard_is_waited_for(trio, tasks):
    namespace = "kube-system"

    def guard(node):
        return m.pod(f"guard-{node}", node, {"labels": {"app": "guard"}}, namespace, tolerations=EVERYTHING)

    dns = m.workload("Deployment", "dns", 2, affinity=m.apart("dns"))
    metrics = m.workload("Deployment", "metrics", volumes=[{"name": "tmp", "emptyDir": {}}])
    trio.add(in_namespace(namespace, metrics), on="node-a")
    trio.add(in_namespace(namespace, dns), *map(guard, ("node-a", "node-b", "witness")))
    trio.add(in_namespace(namespace, m.budget("guard", minAvailable=2)))
    strict = tasks.preview(platform_namespaces=[f"!{namespace}"])
    assert codes(strict["blockers"]) == ["capacity", "emptydir_pod", "unmanaged_pod"]
    result = tasks.enter()
    assert [row["action"] for row in result["workloads"] if "platform" in row["reason"]] == ["evict"] * 3
    assert result["cautions"] == [] and trio.pods("node-a") == []
    assert f"Pod {namespace}/guard-node-a to be made again" in waits_for(tasks)
    trio.api.create(guard("node-a"))
    tasks.leave(wait_recovery=True)
    assert len(list(filter(is_true, trio.pods()))) == 6
