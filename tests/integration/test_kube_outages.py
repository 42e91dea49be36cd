"""What the client makes of a gateway that has lost its cluster, and of a server that has fallen silent."""

import threading

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.kube.transport import (
    ApiError,
    Transport,
    Unreachable,
)
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.run import Run

from lab.web import Reply, WebServer

WELL = Reply(200, {"well": True})
SILENCE = object()
RANCHER = Reply(500, b"error trying to reach service: cluster agent disconnected", {"Content-Type": "text/plain"})


@pytest.fixture
def scripted():
    """A client, and the requests that reach its server. That gives these replies in turn, and repeats the last."""
    over, runs = threading.Event(), []

    def start(*replies, timeout=60):
        seen, run = [], Run(timeout)

        def answer(request):
            seen.append(request.method)
            if (reply := replies[min(len(seen), len(replies)) - 1]) is not SILENCE:
                return reply
            over.wait()
            return None

        server = WebServer(answer)
        run.cleanup.callback(server.stop)
        runs.append(run)
        return Transport({"host": server.url}, run), seen

    yield start
    over.set()
    for run in runs:
        run.cleanup.close()


@pytest.mark.parametrize("outage", [RANCHER, Reply(500), Reply(500, {"type": "error", "message": "no tunnel"})])
def test_a_gateways_500_is_waited_out_once_the_cluster_has_answered(scripted, outage):
    client, _ = scripted(WELL, *[outage] * 4, WELL)
    assert [client.request("GET", "/apis") for _ in range(2)] == [WELL.body] * 2


def test_a_server_that_comes_back_behind_a_gateway_may_not_know_its_rules_yet(scripted):
    client, _ = scripted(WELL, RANCHER, Reply(403, {"kind": "Status"}), WELL)
    assert [client.request("GET", "/api/v1/nodes") for _ in range(2)] == [WELL.body] * 2


def test_a_gateways_500_does_not_pass_for_a_server_that_has_started(scripted):
    client, seen = scripted(WELL, RANCHER, Reply(500, b"[+]ping ok\n[-]log failed\nreadyz check failed"), SILENCE)
    client.request("GET", "/apis")
    client.await_start()
    assert len(seen) == 3


def test_a_gateway_that_never_had_the_cluster_fails_the_task_in_its_own_words(scripted):
    client, seen = scripted(RANCHER)
    with pytest.raises(ApiError, match=r"cluster agent disconnected.*proxy or gateway"):
        client.request("GET", "/apis")
    assert len(seen) == 3


def test_the_servers_own_500_is_final(scripted):
    client, seen = scripted(WELL, Reply(500, {"kind": "Status", "message": "more than one PodDisruptionBudget"}), WELL)
    client.request("GET", "/apis")
    with pytest.raises(ApiError, match="more than one"):
        client.request("POST", "/eviction")
    assert len(seen) == 2


def test_a_silence_that_has_used_up_the_timeout_is_not_sat_out_again(scripted):
    client, seen = scripted(WELL, SILENCE, timeout=2)
    client.request("GET", "/apis")
    with pytest.raises(Unreachable, match=r"it gave no answer for \d+ s"):
        client.request("GET", "/apis")
    with pytest.raises(Unreachable):
        client.request("GET", "/apis")
    with client.run.overtime(5), pytest.raises(Unreachable):
        client.request("PATCH", "/undo")
    assert seen == ["GET", "GET"]


def test_a_short_outage_leaves_the_overtime_for_making_things_safe(scripted):
    client, _ = scripted(WELL, None, None, None, WELL, timeout=3)
    client.request("GET", "/apis")
    client.run.sleep(3)
    with pytest.raises(Unreachable):
        client.request("GET", "/apis")
    with client.run.overtime(60):
        assert client.request("PATCH", "/undo") == WELL.body
