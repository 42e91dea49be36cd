import pytest

from lab.site import Site


@pytest.fixture(scope="session")
def _shared_site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site"), crds="short") as site:
        yield site


@pytest.fixture
def site(_shared_site):
    """An empty cluster with KubeVirt."""
    _shared_site.reset()
    return _shared_site
