"""An API server answers before it has finished starting, and then lists too few groups."""

from lab.web import Reply, WebServer
from support import succeed

IDLE = {
    "metadata": {"name": "upgrade", "generation": 1},
    "spec": {"stage": "Idle"},
    "status": {"observedGeneration": 1, "conditions": [{"type": "Idle", "status": "True"}]},
}


def test_restore_does_not_take_a_starting_server_for_one_without_the_agent():
    starting = ["unready", "unready"]

    def answer(request):
        if request.path == "/readyz" and starting:
            starting.pop()
            return Reply(500, b"[-]autoregister-completion failed: reason withheld\nreadyz check failed")
        if request.path == "/apis":
            return Reply(200, {"groups": [] if starting else [{"versions": [{"groupVersion": "lca.openshift.io/v1"}]}]})
        if starting:
            return Reply(404, {"message": "not found"})
        return Reply(200, IDLE if request.path.endswith("/upgrade") else {})

    server = WebServer(answer)
    try:
        assert succeed("ibu_restore", host=server.url, api_key="token", timeout=60)["outcome"] == "idle"
    finally:
        server.stop()
