"""Which cluster is reached, by which proxy and as whom, is what kubectl would make of the same settings."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.kube.cluster import Cluster
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.kube.kinds import Kind
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.kube.transport import ApiError
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.run import Run

from lab.control_plane import ControlPlane
from lab.playbooks import Ansible
from lab.processes import free_port
from lab.programs import program
from lab.tunnel import Tunnel
from lab.web import Reply, WebServer
from support import fail, succeed


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane"), workloads=False) as plane:
        yield plane


def edited(plane, cluster=None, user=None):
    """`cluster` adds to its fields, and `user` replaces them."""
    config = yaml.safe_load(Path(plane.kubeconfig).read_text())
    config["clusters"][0]["cluster"] |= cluster or {}
    config["users"][0]["user"] = user or config["users"][0]["user"]
    return config


def saved(config, path):
    path.parent.mkdir(exist_ok=True)
    path.write_text(yaml.safe_dump(config))
    return str(path)


def test_a_proxy_gets_the_login_in_its_address(plane):
    with Tunnel(plane.port, "ops:p@ss word") as tunnel:
        options = {"kubeconfig": plane.kubeconfig}
        succeed("quorum_info", **options, proxy=f"http://ops:p%40ss%20word@{tunnel.address}")
        assert tunnel.opened
        refused = fail("quorum_info", **options, proxy=f"http://ops:mistyped@{tunnel.address}")["msg"]
    assert "The proxy wants a login" in refused and "mistyped" not in refused


@pytest.mark.parametrize("source", ["option", "kubeconfig"])
def test_a_named_proxy_is_used_whatever_no_proxy_says(plane, monkeypatch, source):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Tunnel(plane.port, "ops:word") as tunnel:
        proxy = f"http://ops:word@{tunnel.address}"
        config = edited(plane, {"proxy-url": proxy if source == "kubeconfig" else None})
        succeed("quorum_info", kubeconfig=config, proxy=proxy if source == "option" else None)
    assert tunnel.opened


def test_a_proxy_without_a_scheme_speaks_plain_http(plane, monkeypatch):
    with Tunnel(plane.port, "ops:word") as tunnel:
        monkeypatch.setenv("https_proxy", f"ops:word@{tunnel.address}")
        monkeypatch.setenv("no_proxy", "10.0.0.0/8,.example")
        behind = {"server": "https://cluster.invalid", "tls-server-name": "localhost"}
        succeed("quorum_info", kubeconfig=edited(plane, behind))
    assert tunnel.opened


def test_a_proxy_that_is_not_needed_is_not_judged(plane, monkeypatch):
    monkeypatch.setenv("https_proxy", f"http://ops:s3c/ret@127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    assert succeed("quorum_info", kubeconfig=plane.kubeconfig)["members"] == []


@pytest.mark.parametrize("order", ["blank lab other", "empty lab blank", "other lab"])
def test_several_kubeconfigs_give_the_cluster_that_kubectl_takes(plane, tmp_path, order):
    other = {
        "current-context": "other",
        "contexts": [{"name": "other", "context": {"cluster": "other"}}],
        "clusters": [{"name": "other", "cluster": {"server": f"https://127.0.0.1:{free_port()}"}}],
    }
    files = {
        "lab": plane.kubeconfig,
        "other": tmp_path / "other",
        "blank": tmp_path / "blank",
        "empty": tmp_path / "empty",
    }
    files["empty"].touch()
    files["other"].write_text(json.dumps(other))
    files["blank"].write_text('current-context: ""\n')
    paths = os.pathsep.join(str(files[name]) for name in order.split())
    view = [program("kubectl"), "config", "view", "--minify", "--output=jsonpath={.clusters[0].cluster.server}"]
    server = subprocess.check_output(view, env={"KUBECONFIG": paths}, text=True)
    assert succeed("site_info", kubeconfig=paths)["site"] == server.removeprefix("https://")


@pytest.mark.parametrize(
    "start",
    ["http://ops:s3c/ret", "http://ops:s3c#ret", "http://ops:s3c[ret]", "http://ops:s3c\\ret", "httpx://ops:s3c"],
)
def test_a_proxy_that_is_badly_written_is_refused_unseen(plane, start):
    result = fail("quorum_info", kubeconfig=plane.kubeconfig, proxy=f"{start}@127.0.0.1:{free_port()}")
    assert "percent-encoded" in result["msg"] and "s3c" not in result["msg"]


def impersonating(plane, fields):
    return edited(plane, user={"token": plane.tokens["admin"], **fields})


def test_a_kubeconfig_that_impersonates_has_only_the_rights_of_that_account(plane):
    refused = fail("witness_policy", kubeconfig=impersonating(plane, {"as": "nobody"}), state="absent")["msg"]
    assert 'User "nobody" cannot' in refused


def test_every_field_of_an_impersonation_reaches_the_server(plane):
    fields = {"as": "zoë", "as-uid": "7", "as-groups": ["day", "night"], "as-user-extra": {"a.example/b": ["x", "y"]}}
    reviews = Kind("authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews")
    run = Run(30)
    with run.cleanup:
        cluster = Cluster({"kubeconfig": impersonating(plane, fields)}, run)
        review = cluster.create(reviews, {"metadata": {}})
    groups = ["day", "night", "system:authenticated"]
    seen = {"username": "zoë", "uid": "7", "groups": groups, "extra": {"a.example/b": ["x", "y"]}}
    assert review["status"]["userInfo"] == seen


@pytest.mark.parametrize(
    "fields",
    [
        {"as-groups": ["day"]},
        {"as": "a\nb"},
        {"as": " "},
        {"as": "a", "as-groups": "b"},
        {"as": "a", "as-user-extra": [1]},
    ],
)
def test_an_impersonation_that_cannot_be_sent_is_refused(plane, fields):
    assert "to impersonate, `as` needs" in fail("quorum_info", kubeconfig=impersonating(plane, fields))["msg"]


def test_files_are_found_beside_the_kubeconfig_and_a_token_file_beats_a_token(plane, tmp_path):
    cluster = {"certificate-authority-data": "", "certificate-authority": "ca.pem"}
    path = saved(edited(plane, cluster, {"token": "stale", "tokenFile": "token"}), tmp_path / "config")
    (tmp_path / "ca.pem").write_bytes(plane.authority.cert.read_bytes())
    (tmp_path / "token").write_text(plane.tokens["operator"] + "\n")
    assert succeed("quorum_info", kubeconfig=path)["members"] == []


@pytest.mark.parametrize(
    ("cluster", "user", "words"),
    [
        ({"insecure-skip-tls-verify": "false", "certificate-authority-data": ""}, None, "without quotes"),
        ({"insecure-skip-tls-verify": True}, None, "both a certificate authority and"),
        ({"server": None, "proxy-url": "http://ops:s3cret@127.0.0.1:1"}, None, "no cluster with a server"),
        (None, {"tokenFile": "lost"}, "lost is missing, unreadable or empty"),
        (None, {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "false"}}, "gave no credential"),
    ],
)
def test_a_kubeconfig_that_kubectl_refuses_is_refused_unseen(plane, tmp_path, cluster, user, words):
    plane.forget_requests()
    message = fail("quorum_info", kubeconfig=saved(edited(plane, cluster, user), tmp_path / "config"))["msg"]
    assert words in message and "s3cret" not in message
    assert plane.requests() == []


def test_a_token_that_is_indented_too_little_is_not_shown(plane, tmp_path):
    config = edited(plane) | {"users": [{"name": "operator", "user": None, "token": "s3cret"}]}
    message = fail("quorum_info", kubeconfig=saved(config, tmp_path / "config"))["msg"]
    assert "not indented under `user:`" in message and "s3cret" not in message


def test_a_kubeconfigs_token_is_not_sent_in_clear_text(plane):
    seen = []
    server = WebServer(lambda request: seen.append(request.headers.get("Authorization")) or Reply(404, {}))
    try:
        fail("quorum_info", kubeconfig=edited(plane, {"server": server.url}))
    finally:
        server.stop()
    assert set(seen) == {None}


def test_a_rejected_token_is_not_replaced_by_another_clusters(plane, tmp_path):
    path, seen = tmp_path / "config", []

    def answer(request):
        seen.append(request.headers.get("Authorization"))
        if len(seen) == 1:
            return Reply(200, {})
        saved(edited(plane, user={"token": "other"}), path)
        return Reply(401, {})

    server, run = WebServer(answer, plane.serving), Run(30)
    with run.cleanup:
        run.cleanup.callback(server.stop)
        cluster = Cluster({"kubeconfig": saved(edited(plane, {"server": server.url}, {"token": "own"}), path)}, run)
        cluster.transport.send("GET", "/version")
        for _ in range(2):
            with pytest.raises(ApiError, match="401"):
                cluster.transport.send("GET", "/version")
    assert seen == ["Bearer own"] * 3


def test_a_run_does_not_follow_a_switch_of_the_current_context(plane, tmp_path):
    config = edited(plane)
    config["contexts"].append(config["contexts"][0] | {"name": "production"})
    path = saved(config, tmp_path / "config")
    tasks = [
        {"edgeops.maintenance.quorum_info": {}},
        {"ansible.builtin.command": {"argv": [program("kubectl"), "config", "use-context", "production"]}},
        {"edgeops.maintenance.quorum_info": {"context": "lab"}},
        {"edgeops.maintenance.quorum_info": {}},
    ]
    ansible = Ansible(tmp_path, env={"KUBECONFIG": path})
    outcome = ansible.run([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}])
    assert "changed from 'lab' to 'production' during this run" in outcome.output and "ok=3" in outcome.output
    ansible.run([{"hosts": "localhost", "gather_facts": False, "tasks": tasks[:1]}]).succeeded()


def test_a_login_plugin_is_asked_again_before_its_token_expires(plane, tmp_path):
    status = {"token": plane.tokens["operator"], "expirationTimestamp": "2001-01-01T00:00:00Z"}
    version = "client.authentication.k8s.io/v1beta1"
    answer, calls = tmp_path / "answer", tmp_path / "calls"
    answer.write_text(json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status}))
    plugin = {"apiVersion": version, "command": "sh", "args": ["-c", f"echo >> {calls}; cat {answer}"]}
    succeed("quorum_info", kubeconfig=edited(plane, user={"exec": plugin}))
    assert len(calls.read_text().splitlines()) > 1
