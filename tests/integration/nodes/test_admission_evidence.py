"""Who counts as out of service when a node is admitted."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from lab import manifests as m
from lab.faults.proxy import Proxy
from lab.stock_tools import kured, lock_entry
from support import codes, succeed

COPIES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/edgeops-maintenance-reboots"


@pytest.fixture
def five(site):
    for letter in "abcde":
        site.add_node(f"node-{letter}", "management")
    return site


def lose_in_its_reboot(site, tasks, name):
    tasks.enter(name, id="CHG-1", max_unavailable=5)
    succeed("reboot_step", step="begin", node=name, kubeconfig=site.kubeconfig, lockdown=False)
    site.api.delete(f"/api/v1/nodes/{name}")


@pytest.mark.parametrize("twist", ["", "registered again", "copy without roles"])
def test_a_node_that_was_deleted_in_its_reboot_keeps_its_place_and_its_vote(five, tasks, twist):
    for name in ("node-a", "node-b"):
        lose_in_its_reboot(five, tasks, name)
        if twist == "registered again":
            five.api.create(m.node(name))
    if twist == "copy without roles":
        copies = {key: json.loads(text) for key, text in five.api.get(COPIES)["metadata"]["annotations"].items()}
        released = {key: json.dumps({k: v for k, v in copy.items() if k != "roles"}) for key, copy in copies.items()}
        five.api.patch(COPIES, {"metadata": {"annotations": released}})
    assert codes(tasks.refused("node-c", max_unavailable=2)["blockers"]) == ["max_unavailable", "quorum"]
    assert tasks.enter("node-c", max_unavailable=5, wait_turn=True, turn_timeout=1)["status"] == "waiting"
    quorum = succeed("quorum_info", kubeconfig=five.plane.kubeconfig_for("viewer"))
    assert (len(quorum["members"]), quorum["can_lose"]) == (5, 0)


def test_the_queue_moves_once_a_deleted_node_is_given_up(five, tasks):
    lose_in_its_reboot(five, tasks, "node-a")
    waits = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        next_node = pool.submit(tasks.enter, "node-b", wait_turn=True, say=lambda line: waits.set())
        assert waits.wait(30)
        succeed("node_removal", kubeconfig=five.kubeconfig, name="node-a")
        assert next_node.result()["status"] == "drained"


def test_no_node_starts_beside_one_that_has_failed_or_is_being_tried_again(five, tasks):
    roomy = {"id": "CHG-1", "max_unavailable": 2, "wait_turn": True, "turn_timeout": 1}
    tasks.enter(holder="first", **roomy)
    succeed("node_progress", kubeconfig=five.kubeconfig, name="node-a", holder="first", failure="the till is down")
    assert codes(tasks.refused("node-b", holder="slice", **roomy)["blockers"]) == ["site_halted"]
    tasks.enter(holder="second", **roomy)
    assert tasks.enter("node-b", holder="slice", **roomy)["status"] == "waiting"
    tasks.leave(id="CHG-1", holder="second", finished=True)
    assert tasks.enter("node-b", holder="slice", **roomy)["status"] == "drained"


def test_kureds_lock_expires_by_the_clusters_clock(trio, tasks, request):
    def an_hour_behind_us(call, forward):
        answer = forward(call)
        date = format_datetime(datetime.now(UTC) - timedelta(hours=1), usegmt=True)
        return answer and replace(answer, headers=answer.headers | {"Date": date})

    proxy = Proxy("cluster", trio.plane.url, an_hour_behind_us, trio.plane.authority)
    request.addfinalizer(proxy.stop)
    lock = lock_entry("node-b", datetime.now(UTC) - timedelta(minutes=61), seconds=1800)
    trio.api.create(kured(lock=json.dumps(lock)))
    assert "other_tool" in codes(tasks.refused(kubeconfig=trio.plane.kubeconfig_for("operator", proxy.url))["blockers"])
    assert tasks.enter()["status"] == "drained"
