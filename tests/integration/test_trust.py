"""A server's certificate is trusted where kubectl trusts it, and nowhere else. The same goes for etcd's."""

import base64
import importlib
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import urllib3
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.etcd import ask_etcd
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import MaintenanceError
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.run import Run

from lab.pki import Authority, Pair
from lab.programs import program
from lab.web import Reply, WebServer
from support import attempt

# What the server shows, what the client is given as its CA, and whether that is enough.
CASES = [
    ("chain", "root", True),
    ("chain", "issuer", True),
    ("leaf", "issuer", True),
    ("leaf", "stranger issuer", True),
    ("leaf", "leaf", True),
    ("loose leaf", "loose", True),
    ("leaf", "root", False),
    ("chain", "sibling", False),
    ("chain", "stranger", False),
    ("root's leaf", "issuer", False),
    ("leaf", "other", False),
]


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    root, loose = Authority(folder / "root"), Authority(folder / "loose", key_usage=False)
    issuer = Authority(folder / "issuer", root)
    leaf = issuer.issue("server")
    chain = Pair(folder / "chain.crt", leaf.key)
    chain.cert.write_bytes(leaf.cert.read_bytes() + issuer.cert.read_bytes() + root.cert.read_bytes())
    shown = {"leaf": leaf, "chain": chain, "loose leaf": loose.issue("server"), "root's leaf": root.issue("server")}
    given = {"root": root, "issuer": issuer, "loose": loose, "leaf": leaf, "other": issuer.issue("other")}
    given |= {"sibling": Authority(folder / "sibling", root), "stranger": Authority(folder / "stranger")}
    return SimpleNamespace(
        shown=shown, bundle=lambda names: b"".join(given[name].cert.read_bytes() for name in names.split())
    )


@pytest.fixture
def serve():
    servers = []

    def start(pair):
        servers.append(WebServer(lambda request: Reply(200, {"items": []}), pair))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def grpc(monkeypatch):
    """Its fork handlers can hang the tests that start programs, and it reads this when it is imported."""
    monkeypatch.setenv("GRPC_ENABLE_FORK_SUPPORT", "0")
    return importlib.import_module("grpc")


def kubeconfig(folder, server, ca, **fields):
    cluster = {"server": server.url, "certificate-authority-data": base64.b64encode(ca).decode(), **fields}
    config = {
        "current-context": "lab",
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        "clusters": [{"name": "lab", "cluster": cluster}],
        "users": [{"name": "lab", "user": {"token": "t0ken"}}],
    }
    (folder / "config").write_text(json.dumps(config))
    return folder / "config"


def verdicts(config):
    """Whether kubectl gets through, and whether we do."""
    kubectl = subprocess.run([program("kubectl"), "--kubeconfig", config, "get", "--raw=/apis"], capture_output=True)
    assert kubectl.returncode == 0 or b"x509" in kubectl.stderr
    result = attempt("quorum_info", kubeconfig=config)
    assert not result.get("failed") or "certificate" in result["msg"]
    return kubectl.returncode == 0, not result.get("failed")


@pytest.mark.parametrize(("shown", "given", "trusted"), CASES)
def test_the_api_server(pki, serve, tmp_path, shown, given, trusted):
    assert verdicts(kubeconfig(tmp_path, serve(pki.shown[shown]), pki.bundle(given))) == (trusted, trusted)


def test_a_ca_without_key_usage_under_the_defaults_of_python_3_13(pki, serve, tmp_path, monkeypatch):
    """urllib3 goes by the version to turn OpenSSL's strict checks on."""
    monkeypatch.setattr(urllib3.util.ssl_, "sys", SimpleNamespace(**vars(sys) | {"version_info": (3, 13, 0)}))
    assert verdicts(kubeconfig(tmp_path, serve(pki.shown["loose leaf"]), pki.bundle("loose"))) == (True, True)


@pytest.mark.parametrize(("name", "trusted"), [("localhost", True), ("other.example", False), ("server", False)])
def test_the_name_must_be_among_the_alternative_names(pki, serve, tmp_path, name, trusted):
    config = kubeconfig(tmp_path, serve(pki.shown["leaf"]), pki.bundle("issuer"), **{"tls-server-name": name})
    assert verdicts(config) == (trusted, trusted)


def test_a_given_ca_replaces_those_of_the_system(pki, serve, tmp_path, monkeypatch):
    (tmp_path / "system.crt").write_bytes(pki.bundle("root"))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system.crt"))
    server = serve(pki.shown["chain"])
    assert verdicts(kubeconfig(tmp_path, server, b"")) == (True, True)
    assert verdicts(kubeconfig(tmp_path, server, pki.bundle("sibling"))) == (False, False)


@pytest.mark.parametrize(("shown", "given", "trusted"), CASES)
def test_etcd(pki, grpc, tmp_path, shown, given, trusted):
    """The server knows none of etcd's methods, and says so only to a client that has accepted its certificate."""
    pair, server = pki.shown[shown], grpc.server(ThreadPoolExecutor(1))
    credentials = grpc.ssl_server_credentials([(pair.key.read_bytes(), pair.cert.read_bytes())])
    port = server.add_secure_port("127.0.0.1:0", credentials)
    (tmp_path / "ca.crt").write_bytes(pki.bundle(given))
    options = {"etcd_endpoints": [f"https://127.0.0.1:{port}"], "etcd_ca_cert": str(tmp_path / "ca.crt")}
    server.start()
    try:
        with pytest.raises(MaintenanceError, match="Method not found" if trusted else "CERTIFICATE_VERIFY_FAILED"):
            ask_etcd(options, Run(30))
    finally:
        server.stop(0).wait()
