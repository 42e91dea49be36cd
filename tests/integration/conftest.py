import pytest

from lab.faults.proxy import StallingLink
from lab.site import Site
from lab.sshd import Sshd
from lab.web import WebServer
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


@pytest.fixture
def serve():
    servers = []
    yield lambda answer: servers.append(WebServer(answer)) or servers[-1].url
    for server in servers:
        server.stop()


@pytest.fixture
def link_to():
    """Makes a link to a control plane that can stall. Its `kubeconfig` leads over it."""
    links = []

    def make(plane, user="operator"):
        links.append(link := StallingLink(plane.url, plane.authority))
        link.kubeconfig = plane.kubeconfig_for(user, link.url)
        return link

    yield make
    for link in links:
        link.stop()


@pytest.fixture(scope="session")
def bastion(tmp_path_factory):
    debian_program("ssh", "openssh-client")
    with Sshd(tmp_path_factory.mktemp("sshd"), debian_program("sshd", "openssh-server")) as server:
        yield server
