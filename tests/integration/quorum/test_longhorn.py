import pytest

from lab import longhorn
from lab.api import path_of
from lab.etcd_site import THREE, TWO
from lab.processes import until
from support import codes, fail, succeed


@pytest.fixture
def storage(etcd_site):
    etcd_site.plane.install_crds(longhorn.definitions(upstream=False))
    etcd_site.plane.namespace(longhorn.NAMESPACE)
    controller = longhorn.Longhorn(etcd_site.api)
    yield controller
    controller.stop()
    controller.remove_all()


def settle(site, storage):
    storage.start()
    until(storage.settled, "Longhorn")
    site.plane.forget_requests()


def test_no_storage_is_waited_for_on_the_witness(trio, storage):
    """Case 17: the witness has no instance manager and no replica."""
    storage.add_volume("disk", on=TWO, replicas=3, attach_to="node-a")
    settle(trio, storage)
    assert trio.pods(on="witness") == []
    options = {"kubeconfig": trio.kubeconfig, "name": "witness", "timeout": 120}
    assert succeed("node_maintenance", **options)["workloads"] == []
    left = succeed("node_maintenance", state="absent", wait_recovery=True, **options)
    assert "recovered" in [action["what"] for action in left["actions"]]


def test_volumes_that_stay_degraded_are_listed_and_left_alone(trio, storage):
    storage.add_volume("three", on=TWO, replicas=3)
    storage.add_volume("two", on=TWO)
    settle(trio, storage)
    result = succeed("witness_storage", kubeconfig=trio.kubeconfig)
    assert result["degraded_volumes"] == [{"name": "three", "replicas": 3, "namespace": "default", "claim": "three"}]
    assert (codes(result["cautions"]), trio.plane.writes()) == (["stays_degraded"], [])


@pytest.mark.parametrize("dead", [False, True])
def test_a_last_replica_stops_a_removal_whatever_the_drain_policy(etcd_site, storage, dead):
    etcd_site.arrange({**THREE, "worker": "worker"})
    storage.set_policy("always-allow")
    storage.add_volume("sole", on=["worker"])
    storage.add_volume("copied", on=["worker", "node-a"])
    storage.add_volume("unused", on=["worker"], used=False)
    settle(etcd_site, storage)
    if dead:
        etcd_site.kubelet.halt("worker")
        replica = path_of(longhorn.VERSION, "Replica", "sole-r-worker", longhorn.NAMESPACE)
        etcd_site.api.patch(replica, {"spec": {"failedAt": "2030-01-01T00:00:00Z"}})
    options = {"kubeconfig": etcd_site.kubeconfig, "name": "worker", "force": True, "recover": True}
    [blocker] = fail("node_removal", **options)["blockers"]
    assert blocker["code"] == "data_loss" and "sole" in blocker["object"]
    assert ("If worker can be brought back" in blocker["remedy"]) == dead
    assert etcd_site.plane.writes() == []
    etcd_site.api.delete(path_of(longhorn.VERSION, "Volume", "sole", longhorn.NAMESPACE))
    succeed("node_removal", timeout=120, **options)
    assert etcd_site.node("worker") is None
