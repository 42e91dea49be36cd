import pytest

from lab.hub import Hub
from lab.programs import SHARED
from lab.registry import Registry
from lab.single_node import SingleNode
from lab.upgrade_driver import Driver
from support import debian_program

UPSTREAM = (SHARED / "crds").exists()


@pytest.fixture(scope="package")
def _shared_node(tmp_path_factory):
    with SingleNode(tmp_path_factory.mktemp("sno"), upstream=UPSTREAM, real_pivot=False) as node:
        yield node


@pytest.fixture
def sno(_shared_node):
    """An idle cluster on the old release, whose reboots take no time."""
    _shared_node.reset()
    return _shared_node


@pytest.fixture
def drive(sno):
    with Driver(sno) as driver:
        yield driver


@pytest.fixture(scope="package")
def _shared_hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("hub"), upstream=UPSTREAM) as hub:
        yield hub


@pytest.fixture
def hub(_shared_hub):
    _shared_hub.manage("sno")
    _shared_hub.forget_requests()
    _shared_hub.options = {"hub_kubeconfig": _shared_hub.kubeconfig, "managed_cluster": "sno"}
    return _shared_hub


@pytest.fixture(scope="package")
def registry(tmp_path_factory):
    with Registry(tmp_path_factory.mktemp("registry"), debian_program("docker-registry", "docker-registry")) as server:
        yield server
