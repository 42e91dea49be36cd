import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.registry import (
    Reference,
    Registry,
    RegistryError,
)
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.run import Run

from lab.processes import free_port


@pytest.mark.parametrize("password", ["s3c/ret", "s3c?ret", "s3c[ret]"])
def test_a_login_that_is_not_encoded_is_refused_unseen(monkeypatch, password):
    monkeypatch.setenv("https_proxy", f"http://ops:{password}@127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(RegistryError, match="percent-encoded") as refusal:
        Registry(Run(10)).labels(Reference.parse(f"127.0.0.1:{free_port()}/seed:1"), {})
    assert "s3c" not in str(refusal.value)
