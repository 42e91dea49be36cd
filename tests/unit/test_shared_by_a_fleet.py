"""What all clusters of a fleet share is read once in a process, and again when it changes."""

import json

from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.kube import kubeconfig
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.session import tls_context

from lab.pki import Authority


def write(path, token):
    names = [f"site{number}" for number in range(5)]
    user = {"auth-provider": {"config": {"id-token": token}}}
    config = {
        "clusters": [{"name": name, "cluster": {"server": f"https://{name}.invalid"}} for name in names],
        "contexts": [{"name": name, "context": {"cluster": name, "user": "me"}} for name in names],
        "users": [{"name": "me", "user": user}],
    }
    path.write_text(json.dumps(config))
    return names


def test_a_kubeconfig_is_parsed_once_until_it_changes(tmp_path):
    path, before = tmp_path / "config", kubeconfig._document.cache_info().misses
    for token in ("first", "other"):
        for name in write(path, token):
            context = kubeconfig.resolve(str(path), name)
            assert context.cluster["server"] == f"https://{name}.invalid"
            # The library writes a renewed token into what it is given.
            assert context.user["auth-provider"]["config"].pop("id-token") == token
    assert kubeconfig._document.cache_info().misses - before == 2


def test_the_systems_cas_are_loaded_once_for_each_place(tmp_path, monkeypatch):
    contexts = []
    for name in ("one", "two"):
        monkeypatch.setenv("SSL_CERT_FILE", str(Authority(tmp_path / name).cert))
        contexts += [tls_context("The registry", None), tls_context("The hub", None)]
    assert contexts[0] is contexts[1] is not contexts[2] is contexts[3]
    assert tls_context("The hub", None, verify=False) not in contexts
