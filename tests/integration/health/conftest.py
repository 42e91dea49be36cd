import pytest

from lab.alertmanager import Alertmanager
from lab.web import Reply, WebServer
from support import debian_program


@pytest.fixture(scope="module")
def _alertmanager(tmp_path_factory):
    program = debian_program("prometheus-alertmanager", "prometheus-alertmanager")
    with Alertmanager(program, tmp_path_factory.mktemp("alertmanager")) as alertmanager:
        yield alertmanager


@pytest.fixture
def alertmanager(_alertmanager):
    _alertmanager.reset()
    return _alertmanager


@pytest.fixture
def service():
    """Gives the statuses of `script` in turn, and the last one for ever. None drops the connection."""

    def answer(request):
        server.requests.append(request)
        status = server.script[min(len(server.requests), len(server.script)) - 1]
        return status and Reply(status, headers={"Location": "/login"})

    server = WebServer(answer)
    server.script, server.requests = [200], []
    yield server
    server.stop()
