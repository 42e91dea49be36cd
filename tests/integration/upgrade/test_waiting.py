"""What a cluster costs while it is waited for. A slow machine only lowers these counts."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.light_fleet import LightFleet
from lab.processes import until
from lab.single_node import NEW
from support import succeed


@pytest.fixture
def crowd():
    """Starts idle threads, as the other clusters of a fleet have."""
    over, interval, threads = threading.Event(), sys.getswitchinterval(), []

    def gather(count):
        threads.extend(threading.Thread(target=over.wait) for _ in range(count))
        for thread in threads:
            thread.start()

    def disperse():
        over.set()
        for thread in threads:
            thread.join()

    yield gather, disperse
    disperse()
    sys.setswitchinterval(interval)


@pytest.mark.parametrize(("threads", "requests_a_second", "wakings_a_second"), [(0, 3, 8), (400, 0.75, 2)])
def test_a_rebooting_cluster_is_asked_less_often_in_a_large_fleet(
    tmp_path, crowd, threads, requests_a_second, wakings_a_second
):
    gather, disperse = crowd
    wakings = []
    with LightFleet(tmp_path, 1) as fleet, ThreadPoolExecutor(1) as pool:
        cluster = fleet.clusters["sno001"]
        cluster.held = cluster.stays_away = True
        seed = {"seed_image": "registry.invalid/seed:1", "seed_version": NEW, "check_seed": False}
        options = {"kubeconfig": fleet.kubeconfig("sno001"), "state": "upgraded", "timeout": 120, **seed}
        task = pool.submit(succeed, "ibu", cancelled=lambda: wakings.append(1), **options)
        try:
            until(lambda: "Upgrade" in cluster.times and cluster.watchers, "the upgrade to be followed")
            gather(threads)
            cluster.held = False
            before = until(lambda: cluster.away and cluster.requests, "the reboot")
            until(lambda: cluster.requests > before, "the first request in the reboot")
            began, asked, woken = time.monotonic(), cluster.requests, len(wakings)
            time.sleep(4)
            asked, woken, took = cluster.requests - asked, len(wakings) - woken, time.monotonic() - began
        finally:
            disperse()
            cluster.held = cluster.stays_away = False
        assert task.result()["outcome"] == "upgraded"
    assert asked <= requests_a_second * took + 3
    assert woken <= wakings_a_second * took + 3
