"""Every client finds its proxy by one rule. The proxy leads to one port on loopback, whatever host is asked for."""

import pytest

from lab.kytos import Kytos
from lab.pki import Authority
from lab.processes import free_port
from lab.redfish import RedfishBmc
from lab.tunnel import Tunnel
from support import fail, succeed


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("pki"))


@pytest.fixture(autouse=True)
def _no_exemptions(monkeypatch):
    monkeypatch.setenv("no_proxy", "")


def port_of(url):
    return int(url.rpartition(":")[2])


@pytest.fixture(scope="module", params=["kytos", "bmc"])
def system(request, authority):
    """Its port, and how to ask it at an address."""
    if request.param == "kytos":
        server = Kytos(tls=authority.issue("kytos", host="far.invalid"))
        options = {"links": [server.network.link("a", "z")], "kytos_ca_cert": authority.cert}
        yield port_of(server.url), lambda run, url: run("impact_info", kytos_url=url, **options)
    else:
        server = RedfishBmc(authority)
        options = server.options | {"ca_cert": None, "validate_certs": False}
        yield port_of(server.url), lambda run, url: run("bmc_info", **options | {"address": url})
    server.stop()


def test_https_proxy_is_used_with_its_login_and_needs_no_scheme(system, monkeypatch):
    port, ask = system
    with Tunnel(port, "ops:p@ss word") as tunnel:
        monkeypatch.setenv("https_proxy", f"ops:p%40ss%20word@{tunnel.address}")
        ask(succeed, "https://far.invalid")
    assert tunnel.opened


def test_loopback_is_reached_directly(system, monkeypatch):
    port, ask = system
    monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{free_port()}")
    ask(succeed, f"https://127.0.0.1:{port}")


def test_a_badly_written_proxy_is_refused_unseen(system, monkeypatch):
    monkeypatch.setenv("https_proxy", f"http://ops:s3c/ret@127.0.0.1:{free_port()}")
    message = system[1](fail, "https://far.invalid")["msg"]
    assert "percent-encoded" in message and "s3c" not in message


def test_etcd_is_asked_through_the_proxy_too(site, monkeypatch):
    endpoint = site.plane.etcd_urls[0]
    with Tunnel(port_of(endpoint), "ops:word") as tunnel:
        monkeypatch.setenv("http_proxy", f"ops:word@{tunnel.address}")
        assert succeed("quorum_info", kubeconfig=site.kubeconfig, etcd_endpoints=["http://far.invalid:2379"])["members"]
    assert tunnel.opened
