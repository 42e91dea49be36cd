import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import urllib3

from lab import manifests
from lab.api import ApiFailure
from lab.etcd_site import THREE
from lab.playbooks import Ansible
from lab.processes import until
from lab.redfish import RedfishBmc
from support import attempt, codes, fail, succeed

STATE = "edgeops.maintenance/state"


class Writer(threading.Thread):
    """Writes through the API server all the time. Each reset may cause an election, and allows it one retry."""

    def __init__(self, site):
        super().__init__(daemon=True)
        self.site = site
        self.done = threading.Event()
        self.written, self.retried, self.failures = 0, 0, []

    def run(self):
        while not self.done.wait(0.05):
            error, retried_after = self.write(), None
            # etcd takes 7 s to give up a write to a dead leader, by when the next node may be due.
            while error and retried_after != self.resets():
                retried_after = self.resets()
                self.retried += 1
                self.done.wait(3)
                error = self.write()
            self.failures += filter(None, [error])

    def resets(self):
        return sum(state == "down" for _, _, state in self.site.kubelet.history)

    def write(self):
        try:
            self.site.api.apply(manifests.manifest("v1", "ConfigMap", "pulse", data={"count": str(self.written)}))
        except (ApiFailure, urllib3.exceptions.HTTPError) as error:
            return error
        self.written += 1
        return None


@contextlib.contextmanager
def writing(site):
    writer = Writer(site)
    writer.start()
    try:
        yield writer
        count = writer.written
        until(lambda: writer.written > count, "one more write")
    finally:
        writer.done.set()
        writer.join()


@pytest.fixture
def alive_at_resets():
    return []


@pytest.fixture
def bmcs(trio, alive_at_resets):
    def reset(name):
        alive_at_resets.append(sum(map(trio.etcd.running, THREE)))
        trio.reboot(name)

    with contextlib.ExitStack() as running:
        made = {name: RedfishBmc(trio.plane.authority, lambda name=name: reset(name)) for name in THREE}
        for bmc in made.values():
            running.callback(bmc.stop)
        yield made


def reboot(site, bmcs, folder, names):
    hosts = {name: {"maintain_bmc": bmcs[name].options} for name in names}
    return Ansible(folder, hosts).run(
        "edgeops.maintenance.maintain",
        maintain_kubeconfig=site.kubeconfig,
        maintain_action="reboot",
        maintain_lockdown=False,
        maintain_id="CHG-1",
        maintain_timeout=300,
        # So that only the quorum keeps the nodes apart.
        maintain_max_unavailable=3,
    )


@pytest.mark.slow
def test_a_rolling_reboot_of_all_three_never_fails_a_writing_client(trio, bmcs, alive_at_resets, tmp_path):
    before = {name: trio.etcd.seats[name].server.process.pid for name in THREE}
    with writing(trio) as writer:
        reboot(trio, bmcs, tmp_path, THREE).succeeded()
    print(f"{writer.written} writes, {writer.retried} retried")
    assert (writer.failures, alive_at_resets) == ([], [3, 3, 3])
    assert [bmc.resets for bmc in bmcs.values()] == [["GracefulRestart"]] * 3
    until(lambda: all(map(trio.etcd.healthy, THREE)), "all members")
    assert all(trio.etcd.seats[name].server.process.pid != before[name] for name in THREE)


def test_with_a_dead_member_the_other_two_are_refused_and_the_cluster_stays_writable(trio, bmcs, tmp_path):
    trio.halt("witness")
    with writing(trio) as writer:
        outcome = reboot(trio, bmcs, tmp_path, ["node-a", "node-b"])
    assert outcome.code != 0 and "etcd would lose its quorum" in outcome.output
    assert writer.failures == [] and trio.plane.writes() == []
    assert not any(bmc.resets for bmc in bmcs.values())
    for name in ("node-a", "node-b"):
        assert codes(fail("node_maintenance", kubeconfig=trio.kubeconfig, name=name, force=True)["blockers"]) == [
            "quorum"
        ]
    succeed("node_maintenance", kubeconfig=trio.kubeconfig, name="witness")


@pytest.mark.long
def test_ten_simultaneous_runs_admit_exactly_one_member_twenty_times(trio):
    names = list(THREE)
    barrier = threading.Barrier(10)

    def race(number):
        barrier.wait()
        options = {"name": names[number % 3], "id": f"run-{number}", "max_unavailable": 3, "timeout": 90}
        return attempt("node_maintenance", kubeconfig=trio.kubeconfig, **options)

    for round_ in range(20):
        with ThreadPoolExecutor(10) as pool:
            results = dict(zip(range(round_, round_ + 10), pool.map(race, range(round_, round_ + 10)), strict=True))
        [winner] = [names[number % 3] for number, result in results.items() if not result.get("failed")]
        assert [name for name in names if STATE in trio.node(name)["metadata"]["annotations"]] == [winner]
        for number, result in results.items():
            assert "Refused" in result.get("msg", "Refused")
            assert names[number % 3] == winner or "quorum" in codes(result["blockers"])
        succeed("node_maintenance", kubeconfig=trio.kubeconfig, name=winner, state="absent")


@pytest.mark.parametrize("first", THREE)
def test_the_witness_counts_so_any_one_of_three_may_go_and_then_no_other(site, first):
    """Case 1."""
    site.two_and_a_witness()
    options = {"kubeconfig": site.kubeconfig, "max_unavailable": 3}
    succeed("node_maintenance", name=first, **options)
    for other in set(THREE) - {first}:
        assert "quorum" in codes(fail("node_maintenance", name=other, force=True, **options)["blockers"])


def test_workers_do_not_make_up_for_members(site):
    """Case 15."""
    site.two_and_a_witness()
    for number in range(5):
        site.add_node(f"worker-{number}")
    options = {"kubeconfig": site.kubeconfig, "max_unavailable": 4}
    for name in ("worker-0", "witness", "worker-1"):
        succeed("node_maintenance", name=name, **options)
    assert codes(fail("node_maintenance", name="node-a", **options)["blockers"]) == ["quorum"]
