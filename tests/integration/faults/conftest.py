import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.alertmanager import Alertmanager
from lab.faults import scenes
from lab.faults.runners import Playbooks, Sequences
from lab.hub import Hub
from lab.single_node import SingleNode
from support import debian_program


@pytest.fixture(scope="session")
def sequences(tmp_path_factory):
    with contextlib.closing(Sequences(tmp_path_factory.mktemp("sequences"))) as runner:
        yield runner


@pytest.fixture
def playbooks(tmp_path):
    return Playbooks(tmp_path)


@pytest.fixture(scope="module")
def alertmanager(tmp_path_factory):
    program = debian_program("prometheus-alertmanager", "prometheus-alertmanager")
    with Alertmanager(program, tmp_path_factory.mktemp("alertmanager")) as server:
        yield server


@pytest.fixture(scope="module")
def sno_and_hub(tmp_path_factory):
    servers = SingleNode(tmp_path_factory.mktemp("sno"), real_pivot=False), Hub(tmp_path_factory.mktemp("hub"))
    with contextlib.ExitStack() as running:
        with ThreadPoolExecutor() as pool:
            started = list(pool.map(running.enter_context, servers))
        yield started


@pytest.fixture
def stage(request, tmp_path):
    """Sets up the scene of that name, and starts only the servers that it needs."""
    given = request.getfixturevalue
    makers = {
        "reboot": lambda: scenes.Reboot(given("site")),
        "harvester": lambda: scenes.Harvester(given("site")),
        "silenced": lambda: scenes.Silenced(given("site"), given("alertmanager")),
        "circuits": lambda: scenes.Circuits(given("site"), given("alertmanager"), tmp_path / "store"),
        "upgrade": lambda: scenes.Upgrade(*given("sno_and_hub")),
    }
    with contextlib.ExitStack() as staged:
        yield lambda name: staged.enter_context(makers[name]())
