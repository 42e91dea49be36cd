"""`maintain` on a node with a real kubelet and real containers. Each test costs one boot."""

import contextlib
import json
import os
import signal
import tempfile
from datetime import datetime, timedelta

import pytest

from lab import manifests as m
from lab.api import path_to
from lab.guest_node import PATIENCE, GuestCluster, talking_pod
from lab.guest_system import NODE
from lab.kubelet import is_true
from lab.playbooks import Ansible
from lab.processes import until

pytestmark = pytest.mark.guest
MAINTAIN = "edgeops.maintenance.maintain"
PEER = "peer"
ON_THE_GUEST = {"nodeSelector": {m.HOSTNAME: NODE}}
# The pods that are on the guest before and after each test.
RESIDENTS = ("static", "agent", "dns")
SAVES = "sleep 3; cat /proc/sys/kernel/random/boot_id > /data/saved; say saved; exit"


@pytest.fixture(scope="module")
def _cluster(guest_programs, tmp_path_factory):
    with GuestCluster(tmp_path_factory.mktemp("guest-node")) as cluster:
        cluster.add_static_pod("static", talking_pod("static"))
        # It is the last to be Ready after a boot, long after the node.
        cluster.api.create(m.workload("DaemonSet", "agent", **talking_pod("agent", starts_in=20, **ON_THE_GUEST)))
        # One replica a node, as RKE2 runs CoreDNS. So the evicted one can only come back to the guest.
        # It shares its sandbox's PID namespace, and so is killed if that ends first.
        spec = talking_pod("dns", SAVES, affinity=m.apart("dns"), shareProcessNamespace=True)
        dns = m.workload("Deployment", "dns", **spec)
        dns["metadata"]["namespace"] = "kube-system"
        cluster.dns = path_to(cluster.api.create(dns))
        yield cluster


@pytest.fixture
def alone(_cluster):
    """The guest is the only node."""
    await_running(_cluster, *RESIDENTS)
    return _cluster


@pytest.fixture
def paired(_cluster):
    """The guest, and a pretend node."""
    api = _cluster.api
    peer = api.create(m.node(PEER))
    api.patch(_cluster.dns, {"spec": {"replicas": 2}})
    until(lambda: api.get(_cluster.dns)["status"].get("readyReplicas") == 2, "dns", PATIENCE, pause=0.5)
    await_running(_cluster, *RESIDENTS)
    yield _cluster
    api.patch(path_to(peer), {"spec": {"taints": [{"key": "leaving", "effect": "NoExecute"}]}})
    until(lambda: not api.list(f"/api/v1/pods?fieldSelector=spec.nodeName={PEER}"), "the peer to be empty")
    api.patch(_cluster.dns, {"spec": {"replicas": 1}})
    api.delete(path_to(peer))
    until(lambda: len(api.list("/api/v1/namespaces/kube-system/pods")) == 1, "one dns pod")


@pytest.fixture
def maintenance(_cluster, make_bmc, tmp_path, request):
    # A socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="ssh-") as sockets:

        def begin(**variables):
            return Maintenance(_cluster, make_bmc, tmp_path, sockets, request.node.name[:40], variables)

        yield begin


class Maintenance:
    """One change, and what the cluster, the console and the BMC have seen since it began."""

    def __init__(self, cluster, make_bmc, folder, sockets, name, given):
        self.cluster, self.guest, self.name = cluster, cluster.guest, name
        self.boot_id, self.pods = boot_id_of(cluster.node), running(cluster)
        self.told_at_reset = None
        self.bmc = make_bmc(self._reset)
        variables = {**self.guest.variables, "maintain_kubeconfig": cluster.plane.kubeconfig}
        variables |= {"maintain_bmc": self.bmc.options, **given}
        self._ansible = Ansible(folder, {NODE: variables}, env={"ANSIBLE_SSH_CONTROL_PATH_DIR": sockets})
        self._change = {"maintain_action": "reboot", "maintain_id": name}
        self._told = len(self.guest.told)
        cluster.plane.forget_requests()

    def run(self):
        return self._ansible.run(MAINTAIN, **self._change).succeeded()

    def start(self):
        return self._ansible.start(MAINTAIN, **self._change)

    @property
    def told(self):
        return self.guest.told[self._told :]

    def writes(self, by, resource, subresource=None):
        """The audit log's successful writes of that user to that resource."""
        return [
            event
            for event in self.cluster.plane.writes()
            if event["user"]["username"].endswith(by)
            and (event["objectRef"]["resource"], event["objectRef"].get("subresource")) == (resource, subresource)
            and event.get("responseStatus", {}).get("code", 500) < 300
        ]

    def evicted(self):
        assert self.writes("operator", "pods") == [], "a pod was deleted, and not evicted"
        return sorted(app_of(event["objectRef"]["name"]) for event in self.writes("operator", "pods", "eviction"))

    def ended_well(self):
        """To be called as soon as the run has ended: exit 0 means that all is well already, and not soon."""
        told, node, pods = self.told, self.cluster.node, running(self.cluster)
        boots = [line for line in told if line.startswith("boot ")]
        assert boots == [f"boot {boot_id_of(node)}"] and boot_id_of(node) != self.boot_id
        assert {f"{name} up" for name in RESIDENTS} <= set(told[told.index(boots[0]) :])
        assert is_true(node) and not node["spec"].get("unschedulable") and not node["spec"].get("taints")
        assert pods.keys() == set(RESIDENTS)
        assert all(container_of(pods[name]) != container_of(self.pods[name]) for name in RESIDENTS)
        ours = {key: text for key, text in node["metadata"]["annotations"].items() if key.startswith("edgeops.")}
        assert list(ours) == ["edgeops.maintenance/finished"] and self.name in ours["edgeops.maintenance/finished"]
        report = json.loads((self._ansible.folder / "maintenance-reports" / self.name / "report.json").read_text())
        assert [(host["name"], host["outcome"]) for host in report["hosts"]] == [(NODE, "done")]
        # No dirty page reaches the guest's disk by itself.
        assert self.guest.run("cat /data/saved") == self.boot_id

    def kept(self):
        """The pods that are the same objects as before."""
        now = running(self.cluster)
        return sorted(name for name in now if now[name]["metadata"]["uid"] == self.pods[name]["metadata"]["uid"])

    def _reset(self):
        self.told_at_reset = self.told
        self.guest.reset()


def app_of(pod_name):
    return pod_name.partition("-")[0]


def boot_id_of(node):
    return node["status"]["nodeInfo"]["bootID"]


def container_of(pod):
    return pod["status"]["containerStatuses"][0]["containerID"]


def running(cluster):
    return {app_of(pod["metadata"]["name"]): pod for pod in cluster.pods() if is_true(pod)}


def await_running(cluster, *names):
    until(lambda: running(cluster).keys() == set(names), f"{names} to run on the guest", PATIENCE, pause=0.5)


def happened_in_order(lines, *wanted):
    return [line for line in lines if line in wanted] == list(wanted)


def test_drained_locked_down_and_reset_once(paired, maintenance, request):
    # It ignores SIGTERM, starts on the guest, and may move.
    deaf = m.workload("Deployment", "deaf", **talking_pod("deaf", ":", terminationGracePeriodSeconds=10))
    paired.api.patch(f"/api/v1/nodes/{PEER}", {"spec": {"unschedulable": True}})
    until(lambda: paired.api.get(f"/api/v1/nodes/{PEER}")["spec"].get("taints"), "the cordon to be seen")
    paired.api.create(deaf)
    request.addfinalizer(lambda: paired.api.delete(path_to(deaf)))
    await_running(paired, *RESIDENTS, "deaf")
    paired.api.patch(f"/api/v1/nodes/{PEER}", {"spec": {"unschedulable": None}})
    until(lambda: not paired.api.get(f"/api/v1/nodes/{PEER}")["spec"].get("taints"), "the uncordon to be seen")

    change = maintenance(maintain_restart="force")
    change.run()

    change.ended_well()
    assert change.bmc.resets == ["ForceRestart"]
    assert (change.evicted(), change.kept()) == (["deaf", "dns"], ["agent", "static"])
    assert happened_in_order(change.told_at_reset, "dns SIGTERM", "dns saved", "kubelet stopped", "link 0")
    assert happened_in_order(change.told_at_reset, "deaf SIGTERM", "kubelet stopped")
    assert change.told_at_reset[-1] == "link 0"
    assert not {"static SIGTERM", "agent SIGTERM"} & set(change.told)
    assert paired.api.get(path_to(deaf))["status"]["readyReplicas"] == 1

    def times(events):
        return {app_of(e["objectRef"]["name"]): datetime.fromisoformat(e["requestReceivedTimestamp"]) for e in events}

    evicted = times(change.writes("operator", "pods", "eviction"))
    removed = times(event for event in change.writes(f"node:{NODE}", "pods") if event["verb"] == "delete")
    assert "gracePeriodSeconds" not in json.dumps(change.writes("operator", "pods", "eviction"))
    assert removed["deaf"] - evicted["deaf"] >= timedelta(seconds=10)


@pytest.mark.long
def test_by_default_it_shuts_down_cleanly(paired, maintenance):
    restarts = paired.guest.console.read_text(errors="replace").count("reboot: Restarting system")
    change = maintenance()
    change.run()

    change.ended_well()
    assert (change.evicted(), change.kept()) == (["dns"], ["agent", "static"])
    assert change.bmc.resets == []
    assert happened_in_order(change.told, "dns SIGTERM", "dns saved", "kubelet stopped", "dns up")
    assert paired.guest.console.read_text(errors="replace").count("reboot: Restarting system") == restarts + 1


@pytest.mark.long
def test_the_only_node_killed_in_mid_reboot(alone, maintenance):
    """Nothing can be evicted, so lockdown stops the containers. The Node reads Ready when the second run begins."""
    change = maintenance(maintain_restart="force")
    first = change.start()
    try:
        until(lambda: change.told_at_reset or first.poll() is not None, "the reset", PATIENCE)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(first.pid, signal.SIGKILL)
        output = first.communicate()[0]
    assert first.returncode == -signal.SIGKILL, output
    assert is_true(alone.node) and boot_id_of(alone.node) == change.boot_id
    change.run()

    change.ended_well()
    assert change.bmc.resets == ["ForceRestart"]
    assert (change.evicted(), change.kept()) == ([], sorted(RESIDENTS))
    for name in RESIDENTS:
        assert happened_in_order(change.told_at_reset, "kubelet stopped", f"{name} SIGTERM", "link 0")
    assert happened_in_order(change.told_at_reset, "dns saved", "link 0")
