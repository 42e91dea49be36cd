import pytest

from lab.etcd_cluster import EtcdCluster
from lab.etcd_site import THREE
from lab.pki import Authority
from lab.processes import free_port, until
from support import attempt, codes, fail, succeed


def info(site, **options):
    return succeed("quorum_info", kubeconfig=site.plane.kubeconfig_for("viewer"), **options)


def unavailable(result):
    return {member["name"]: member["reason"] for member in result["members"] if not member["available"]}


def test_the_nodes_and_etcd_agree_on_a_healthy_site(trio):
    trio.add_node("worker")
    result = info(trio)
    assert [(m["name"], m["witness"]) for m in result["members"]] == [(name, name == "witness") for name in THREE]
    assert (result["quorum"], result["can_lose"], result["cautions"], result["changed"]) == (2, 1, [], False)
    assert info(trio, **trio.etcd.options) == result


def test_etcd_knows_of_a_dead_member_before_its_node_does(trio):
    with trio.rke2.lock:
        trio.etcd.kill("witness")
        until(lambda: attempt("quorum_info", kubeconfig=trio.kubeconfig).get("can_lose") == 1, "the API server")
        result = until(lambda: len(unavailable(r := info(trio, **trio.etcd.options))) == 1 and r, "a leader")
    assert unavailable(result) == {"witness": "does not answer as an etcd member"}
    assert result["can_lose"] == 0


def test_a_learner_is_not_counted_on(etcd_site):
    etcd_site.arrange({**THREE, "spare": "worker"})
    etcd_site.rke2.promotes = False
    etcd_site.rke2.start_server("spare", control_plane=True)
    until(lambda: etcd_site.rke2.history, "the learner")
    for options in ({}, etcd_site.etcd.options):
        result = info(etcd_site, **options)
        assert unavailable(result) == {"spare": "is still a learner"}
        assert codes(result["cautions"]) == ["even_members", "member_out"]


def test_another_clusters_etcd_is_not_believed(trio, tmp_path):
    with EtcdCluster(tmp_path, ["elsewhere"]) as other:
        assert "belong to this cluster" in fail("quorum_info", kubeconfig=trio.kubeconfig, **other.options)["msg"]
        mixed = [other.urls[0], trio.etcd.urls[0]]
        assert "different etcd" in fail("quorum_info", kubeconfig=trio.kubeconfig, etcd_endpoints=mixed)["msg"]


def test_bad_etcd_options_are_explained(trio, tmp_path):
    stranger = Authority(tmp_path)
    pair = stranger.issue("client")
    (tmp_path / "text").write_text("no certificate")
    (tmp_path / "huge").write_bytes(bytes(2**20 + 1))
    cases = [
        ({"etcd_endpoints": ["127.0.0.1:2379"]}, "https://HOST:2379"),
        ({"etcd_endpoints": ["https://me:hunter2@127.0.0.1:1"]}, "https://HOST:2379"),
        ({"etcd_endpoints": trio.etcd.urls[:1] * 33}, "at most 32"),
        ({"etcd_endpoints": [f"https://127.0.0.1:{free_port()}"]}, "No voting etcd member answered"),
        ({"etcd_endpoints": [trio.plane.url], "etcd_ca_cert": trio.plane.authority.cert}, "No voting etcd member"),
        ({"etcd_ca_cert": stranger.cert}, "etcd's own"),
        ({"etcd_client_cert": pair.cert, "etcd_client_key": pair.key}, "etcd's own"),
        ({"etcd_client_key": pair.key}, "not a certificate and its key"),
        ({"etcd_client_key": pair.key.read_text()}, "PEM text given as a path"),
        ({"etcd_client_key": ""}, "together"),
        ({"etcd_ca_cert": tmp_path / "text"}, "holds no certificate"),
        ({"etcd_ca_cert": tmp_path / "huge"}, "is over"),
        ({"etcd_ca_cert": tmp_path / "absent"}, "No such file"),
    ]
    for change, said in cases:
        message = fail("quorum_info", kubeconfig=trio.kubeconfig, **trio.etcd.options | change)["msg"]
        assert said in message
        assert "hunter2" not in message and "PRIVATE KEY" not in message


@pytest.mark.parametrize("workers", [0, 2])
def test_a_managed_cluster_has_no_members(site, workers):
    for number in range(workers):
        site.add_node(f"worker-{number}")
    result = info(site)
    assert (result["members"], result["quorum"], result["can_lose"]) == ([], 0, 0)
