"""What the client costs a site's link, and that nothing which operations share can mislead one of them."""

import contextlib
import json
import threading
import time
from pathlib import Path

import pytest
import yaml
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.kube import sharing
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.kube.cluster import PAGE, Cluster
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.kube.kinds import NODE, POD, Kind, name_of
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.kube.sharing import shared_clusters
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.kube.transport import ApiError
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import Cancelled, TimedOut
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.run import Run

from lab import kubevirt, manifests
from lab.control_plane import ControlPlane
from lab.crowded_site import add_pods, crowd_pod, gzipped_list_size
from lab.faults.proxy import Answer, Proxy
from lab.processes import until
from lab.slow_link import SlowLink

PODS = "/api/v1/namespaces/default/pods"
ABSENT = Kind("absent.example/v1", "Thing", "things")


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane"), workloads=False) as plane:
        add_pods(plane, PAGE + 100)
        yield plane


@pytest.fixture
def link(plane):
    with SlowLink(plane.url) as link:
        link.kubeconfig = plane.kubeconfig_for("operator", link.url)
        plane.forget_requests()
        yield link


@pytest.fixture
def shared():
    with shared_clusters():
        yield


@contextlib.contextmanager
def operation(kubeconfig, timeout=60, patient=False, **context):
    run = Run(timeout, **context)
    with run.cleanup:
        yield Cluster({"kubeconfig": kubeconfig}, run, patient)


def pods_over(link):
    """What one operation reads, and the bytes that it took."""
    before = link.bytes_down
    with operation(link.kubeconfig) as cluster:
        return [(pod["metadata"], pod["spec"]) for pod in cluster.list(POD)], link.bytes_down - before


def true_pods(plane):
    return [(pod["metadata"], pod["spec"]) for pod in plane.api.list("/api/v1/pods")]


def test_a_long_list_comes_compressed(plane, link):
    pods, size = pods_over(link)
    assert pods == true_pods(plane)
    assert size < 1.1 * gzipped_list_size(plane)


def test_a_list_that_trickles_in_ends_at_the_deadline(link):
    link.rate, began = 16_000, time.monotonic()
    with operation(link.kubeconfig, timeout=4) as cluster, pytest.raises(TimedOut, match="link is slow"):
        list(cluster.list(POD))
    assert time.monotonic() - began < 8


def test_a_list_of_many_quick_pages_ends_at_the_deadline(link):
    link.round_trip, began = 0.2, time.monotonic()
    with operation(link.kubeconfig, timeout=3) as cluster, pytest.raises(TimedOut, match="link is slow"):
        list(cluster.pages(POD.path(), {"limit": 10}))
    assert time.monotonic() - began < 6


def test_a_list_that_trickles_in_ends_when_its_job_is_cancelled(link):
    link.rate, began = 16_000, time.monotonic()
    cancelling = operation(link.kubeconfig, cancelled=lambda: time.monotonic() - began > 2)
    with cancelling as cluster, pytest.raises(Cancelled):
        list(cluster.list(POD))
    assert time.monotonic() - began < 6


def test_operations_share_a_connection_and_the_discovery(plane, link, shared):
    for _ in range(5):
        with operation(link.kubeconfig) as cluster:
            assert cluster.get(NODE, "none") is None
            assert not cluster.serves(ABSENT)
    assert link.connections == 1
    asked = [event["requestURI"] for event in plane.requests()]
    assert (asked.count("/apis"), asked.count("/readyz")) == (2, 1)


def test_a_kind_that_was_installed_since_the_discovery_is_found(plane, link, shared):
    with operation(link.kubeconfig) as cluster:
        assert not cluster.serves(ABSENT)
    plane.install_crds(kubevirt.definitions(upstream=False))
    with operation(link.kubeconfig) as cluster:
        assert cluster.serves(Kind(kubevirt.VERSION, "VirtualMachine", "virtualmachines"))


@pytest.mark.parametrize("restart", [False, True])
def test_kept_pods_are_the_servers_present_ones_for_a_part_of_the_price(plane, link, shared, restart):
    _, whole = pods_over(link)
    if restart:
        plane.api_server.stop()
        plane.start_api_server()
    first = 10 * restart
    for change in range(2):
        plane.api.patch(f"{PODS}/app-{first:04}", {"metadata": {"labels": {"change": str(change)}}})
        for number in (first + 1 + change, first + 5):
            plane.api.delete(f"{PODS}/app-{number:04}", gracePeriodSeconds=0)
        plane.api.create(crowd_pod(first + 5))
        plane.api.create(manifests.pod(f"app-0100-{first}-{change}", "elsewhere"))
        pods, size = pods_over(link)
        assert pods == true_pods(plane)
        assert size < 0.6 * whole


def test_pods_are_listed_again_when_many_have_changed(plane, link, shared):
    pods_over(link)
    for number in range(100, 160):
        plane.api.patch(f"{PODS}/app-{number:04}", {"metadata": {"labels": {"changed": "yes"}}})
    plane.forget_requests()
    assert pods_over(link)[0] == true_pods(plane)
    assert len(plane.requests()) == 3


def test_kept_pods_are_not_shown_to_an_account_that_may_not_list_them(plane, link, shared):
    pods_over(link)
    with operation(plane.kubeconfig_for("nobody", link.url)) as cluster, pytest.raises(ApiError, match="forbidden"):
        next(cluster.list(POD))


def test_an_update_decides_nothing_by_the_node_that_another_operation_saw(plane, link, shared):
    def labelled(node):
        return None if "mark" in node["metadata"]["labels"] else {"metadata": {"labels": {"mark": "ours"}}}

    plane.api.create(manifests.node("seen"))
    for _ in range(2):
        with operation(link.kubeconfig) as cluster:
            cluster.update(NODE, "seen", None, labelled)
        assert plane.api.get("/api/v1/nodes/seen")["metadata"]["labels"]["mark"] == "ours"
        plane.api.patch("/api/v1/nodes/seen", {"metadata": {"labels": {"mark": None}}})


def test_each_operation_uses_and_masks_the_token_of_its_own_time(plane, link, shared, tmp_path):
    config, token = yaml.safe_load(Path(link.kubeconfig).read_text()), tmp_path / "token"
    config["users"][0]["user"] = {"tokenFile": str(token)}
    for user in ("viewer", "viewer", "operator"):
        token.write_text(plane.tokens[user])
        with operation(config) as cluster:
            cluster.get(NODE, "none")
            assert plane.tokens[user] not in cluster.run.masked(f"sent {plane.tokens[user]}")
        assert plane.requests()[-1]["user"]["username"].endswith(user)


def test_a_connection_with_one_client_certificate_does_not_serve_another(plane, link, shared):
    for user in ("admin", "nobody"):
        pair, run = plane.authority.issue(user, "operators"), Run(60)
        files = {"ca_cert": plane.authority.cert, "client_cert": pair.cert, "client_key": pair.key}
        with run.cleanup:
            Cluster({"host": link.url} | {key: str(file) for key, file in files.items()}, run).now()
    assert link.connections == 2


def test_a_server_that_restarted_between_operations_may_not_know_its_rules_yet(plane, shared):
    warm_at = 0.0

    def warming_up(call, forward):
        return Answer(403, json.dumps({"kind": "Status"}).encode()) if time.monotonic() < warm_at else forward(call)

    with contextlib.ExitStack() as running:
        running.callback((proxy := Proxy("cluster", plane.url, warming_up, plane.authority)).stop)
        for _ in range(2):
            with operation(plane.kubeconfig_for("operator", proxy.url), patient=True) as cluster:
                assert name_of(cluster.get(POD, "app-0200", "default")) == "app-0200"
            warm_at = time.monotonic() + 1


def test_a_cluster_that_is_not_at_work_keeps_no_connection_and_no_thread(link, shared, monkeypatch):
    monkeypatch.setattr(sharing, "CONNECTIONS_LAPSE", 0.5)
    monkeypatch.setattr(sharing, "CLUSTER_LAPSE", 0.5)
    before = set(threading.enumerate())
    _, whole = pods_over(link)
    until(lambda: not link.open_connections, "the connections to lapse", timeout=10)
    until(lambda: len(set(threading.enumerate()) - before) <= 1, "only the process's one sweeper", timeout=10)
    assert pods_over(link)[1] > 0.9 * whole


def test_the_kept_pods_of_all_clusters_have_one_limit(link, shared, monkeypatch):
    monkeypatch.setattr(sharing, "MOST_KEPT_BYTES", 100_000)
    assert pods_over(link)[1] * 0.9 < pods_over(link)[1]
