import pytest

from lab.site import Site
from lab.sshd import Sshd
from support import debian_program


@pytest.fixture(scope="session")
def _shared_site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site"), crds="short") as site:
        yield site


@pytest.fixture
def site(_shared_site):
    """An empty cluster with KubeVirt."""
    _shared_site.reset()
    return _shared_site


@pytest.fixture(scope="session")
def bastion(tmp_path_factory):
    debian_program("ssh", "openssh-client")
    with Sshd(tmp_path_factory.mktemp("sshd"), debian_program("sshd", "openssh-server")) as server:
        yield server
