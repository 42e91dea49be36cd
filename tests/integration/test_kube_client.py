import base64
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.kube.cluster import Cluster
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.kube.kinds import CONFIG_MAP, Kind, name_of
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.kube.lease import Lock
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.kube.transport import ApiError
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.kube.watch import Watch
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import MaintenanceError
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.run import Run

from lab.control_plane import ControlPlane
from lab.processes import until
from support import fail, succeed

LOCK = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/edgeops-maintenance"


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane"), workloads=False) as plane:
        yield plane


@pytest.fixture
def connect(plane):
    run = Run(120)
    with run.cleanup:
        yield lambda user: Cluster({"kubeconfig": plane.kubeconfig_for(user)}, run)


def config_map(name):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "default"}}


def lease(holder, **spec):
    metadata = {"name": "edgeops-maintenance", "namespace": "kube-system"}
    spec["holderIdentity"] = holder
    return {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}


def test_a_watch_lives_through_a_restart_of_the_server(plane, connect):
    cluster = connect("peer")
    watch = Watch(cluster, CONFIG_MAP, "default")
    plane.api.create(config_map("before"))
    cluster.run.wait(lambda: [] if watch.get("before", "default") else ["before"], poll=120)
    plane.api_server.stop()
    plane.start_api_server()
    plane.api.delete("/api/v1/namespaces/default/configmaps/before")
    plane.api.create(config_map("after"))
    cluster.run.wait(lambda: [] if watch.get("after", "default") else ["after"], poll=120)
    assert [name_of(item) for item in watch.items()] == ["after"]


def test_an_absent_kind_is_empty_and_a_forbidden_one_is_an_error(connect):
    cluster = connect("nobody")
    assert list(cluster.list(Kind("absent.example/v1", "Thing", "things"))) == []
    with pytest.raises(ApiError, match=r"forbidden.*rbac folder"):
        list(cluster.list(CONFIG_MAP))


def test_an_update_judges_again_after_a_write_in_between(plane, connect):
    plane.api.create(config_map("counter") | {"data": {"n": "0"}})
    seen = []

    def increment(obj):
        seen.append(obj["data"]["n"])
        if len(seen) == 1:
            plane.api.patch("/api/v1/namespaces/default/configmaps/counter", {"data": {"n": "10"}})
        return {"data": {"n": str(int(obj["data"]["n"]) + 1)}}

    assert connect("peer").update(CONFIG_MAP, "counter", "default", increment)["data"] == {"n": "11"}


def test_the_lock_of_a_killed_holder_is_taken_over_and_then_removed(plane, connect):
    killed = Lock(connect("operator"), "edgeops-maintenance").__enter__()
    with Lock(connect("operator"), "edgeops-maintenance") as lock:
        assert lock.held()
        assert not killed.held()
    assert plane.api.get("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/edgeops-maintenance") is None


def test_a_wait_does_not_end_on_a_watch_that_has_fallen_silent(plane, link_to):
    link, run, looks = link_to(plane, "peer"), Run(60), []

    def pending():
        looks.append(bool(watch.get("unheard", "default")))
        return []

    with run.cleanup:
        watch = Watch(Cluster({"kubeconfig": link.kubeconfig}, run), CONFIG_MAP, "default")
        link.stall(only_watches=True)
        plane.api.create(config_map("unheard"))
        time.sleep(1.1)
        run.wait(pending)
        assert looks == [False, True]
        link.resume()
        plane.api.delete("/api/v1/namespaces/default/configmaps/unheard")
        until(lambda: not watch.get("unheard", "default"), "the watch to follow again")


def test_a_stall_of_our_own_link_is_not_the_silence_of_a_locks_holder(plane, link_to):
    link, run = link_to(plane), Run(60)
    plane.api.create(lease("another", leaseDurationSeconds=3))
    with run.cleanup, ThreadPoolExecutor(1) as pool:
        lock = Lock(Cluster({"kubeconfig": link.kubeconfig}, run), "edgeops-maintenance")
        plane.forget_requests()
        waiting = pool.submit(lock.__enter__)
        until(lambda: sum("leases" in event["requestURI"] for event in plane.requests()) > 1, "two looks")
        link.stall()
        time.sleep(6)
        link.resume()
        time.sleep(1)
        assert plane.api.get(LOCK)["spec"]["holderIdentity"] == "another"
        waiting.result().__exit__()


def test_a_lock_that_was_lost_is_not_renewed_and_its_task_writes_nothing_more(plane, connect):
    cluster = connect("operator")
    with Lock(cluster, "edgeops-maintenance") as lock, lock.renewed():
        taken = plane.api.patch(LOCK, {"spec": {"holderIdentity": "another"}})
        with pytest.raises(MaintenanceError, match="Another run took over the lock"):
            cluster.run.sleep(10)
    left = plane.api.get(LOCK)
    plane.api.delete(LOCK)
    assert left == taken


def test_an_inline_key_is_not_on_disk_while_the_task_runs(plane, tmp_path, monkeypatch):
    """So a run that is killed leaves no copy of it."""
    pair, config = plane.authority.issue("admin", "system:masters"), yaml.safe_load(Path(plane.kubeconfig).read_text())
    files = {"client-certificate-data": pair.cert, "client-key-data": pair.key}
    config["users"][0]["user"] = {key: base64.b64encode(file.read_bytes()).decode() for key, file in files.items()}
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    run = Run(60)
    with run.cleanup:
        cluster = Cluster({"kubeconfig": config}, run)
        assert list(tmp_path.iterdir()) == []
        assert cluster.create(CONFIG_MAP, config_map("by-certificate"))


def test_the_servers_certificate_is_checked_unless_that_is_turned_off(plane):
    options = {"host": plane.url, "api_key": plane.tokens["viewer"]}
    assert "Give its CA as ca_cert" in fail("quorum_info", **options)["msg"]
    assert succeed("quorum_info", **options, ca_cert=plane.authority.cert)["members"] == []
    assert succeed("quorum_info", **options, validate_certs=False)["members"] == []
