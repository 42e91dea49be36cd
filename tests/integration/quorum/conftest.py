import contextlib

import pytest

from lab import promote
from lab.api import ApiFailure
from lab.etcd_site import THREE, TWO, EtcdSite
from lab.processes import until
from support import succeed


@pytest.fixture(scope="session")
def _etcd_site(tmp_path_factory):
    with EtcdSite(tmp_path_factory.mktemp("etcd-site")) as site:
        yield site


@pytest.fixture
def etcd_site(_etcd_site):
    """Call `arrange` first."""
    yield _etcd_site

    def drop_storage_classes():
        # The API server may ask a learner that the test has left, which refuses.
        with contextlib.suppress(ApiFailure):
            return _etcd_site.api.delete("/apis/storage.k8s.io/v1/storageclasses")

    until(drop_storage_classes, "the storage classes to go")
    succeed("witness_policy", kubeconfig=_etcd_site.kubeconfig, state="absent")


@pytest.fixture
def trio(etcd_site):
    """Two nodes and a witness, on a real etcd of three members."""
    etcd_site.arrange(THREE)
    return etcd_site


@pytest.fixture
def harvester(etcd_site):
    """Two management nodes under Harvester's promote controller, and a third that has joined as a worker."""
    etcd_site.arrange(TWO, labels={promote.MANAGED: "true"})
    etcd_site.add_node("witness", labels={promote.MANAGED: "true", promote.WISH + "worker": "true"})
    etcd_site.promote = promote.Promote(etcd_site.api, etcd_site.rke2).start()
    yield etcd_site
    etcd_site.promote.stop()
    etcd_site.api.delete(promote.JOBS, propagationPolicy="Background")
