import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.proxy import from_environment
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.registry import (
    Reference,
    Registry,
    RegistryError,
)
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.run import Run

from lab.processes import free_port


@pytest.mark.parametrize("password", ["s3c/ret", "s3c?ret", "s3c[ret]", "s3c\\ret"])
def test_a_login_that_is_not_encoded_is_refused_unseen(monkeypatch, password):
    monkeypatch.setenv("https_proxy", f"http://ops:{password}@127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(RegistryError, match="percent-encoded") as refusal:
        Registry(Run(10)).labels(Reference.parse("registry.invalid/seed:1"), {})
    assert "s3c" not in str(refusal.value)


@pytest.mark.parametrize(
    ("host", "rules", "direct"),
    [
        ("api.site.example", "", False),
        ("api.site.example", "other, *", True),
        ("api.site.example", "Site.Example", True),
        ("api.site.example", ".site.example", True),
        ("api.site.example", "*.site.example", True),
        ("api.offsite.example", "site.example", False),
        ("api.site.example", "api.site.example:443", True),
        ("api.site.example:6443", "api.site.example:443", False),
        ("192.0.2.7:6443", "192.0.2.0/24", True),
        ("192.0.2.7:6443", "192.0.2.7:6443", True),
        ("192.0.2.7:6443", "198.51.100.0/24,192.0.2.70", False),
        ("[2001:db8::443]", "2001:db8::443", True),
        ("[2001:db8::7]:6443", "[2001:db8::7]:6443", True),
        ("localhost:6443", "", True),
        ("[::1]:6443", "", True),
    ],
)
def test_no_proxy_is_read_as_kubectl_reads_it(monkeypatch, host, rules, direct):
    monkeypatch.setenv("https_proxy", "http://proxy.invalid")
    monkeypatch.setenv("no_proxy", rules)
    assert from_environment(f"https://{host}") == ("" if direct else "http://proxy.invalid")
