"""A whole reboot roll of each stock cluster. Its pretend hosts are restarted by their BMCs; no other option is set."""

import pytest

from lab import stock_tools as tools
from lab.demo_site import bmcs_of, inventory_of
from lab.playbooks import Ansible
from lab.stock import Outages, serving, stock_site
from lab.stock_clusters import CLUSTERS

pytestmark = pytest.mark.stock


def standing(site):
    """Each node's cordon and taints, and its boot id."""
    nodes = {node["metadata"]["name"]: node for node in site.api.list("/api/v1/nodes")}
    return {name: node["spec"] for name, node in nodes.items()}, {
        node["status"]["nodeInfo"]["bootID"] for node in nodes.values()
    }


@pytest.mark.parametrize("name", CLUSTERS)
def test_it_rolls_with_the_default_options(name, tmp_path):
    stock = CLUSTERS[name]
    with stock_site(tmp_path / "site", stock) as site, bmcs_of(site) as bmcs:
        # Long enough for a roll that does not wait to overtake them.
        site.kubelet.start_seconds = 2
        # If a StatefulSet's pod is back before its budget has seen it go, Kubernetes counts it out for two minutes.
        site.kubelet.stop_seconds = 2
        specs, boots = standing(site)
        ansible = Ansible(tmp_path / "ansible", inventory_of(site, bmcs))
        with Outages(site.api) as outages:
            ansible.run("edgeops.maintenance.maintain", maintain_action="reboot").succeeded()
            after = serving(site.pods())

        assert {node: bmc.resets for node, bmc in bmcs.items()} == {node: ["GracefulRestart"] for node in stock.names}
        assert site.kubelet.most_down_together() == 1
        specs_now, boots_now = standing(site)
        assert specs_now == specs and boots_now.isdisjoint(boots)
        assert after == outages.before
        # A single replica is down while it moves, and a single node has only those.
        assert {service for service in outages.down if outages.before[service] > 1} == set()

        assert [event["requestURI"] for event in site.plane.requests() if denied(event)] == []
        pod_writes = [event["objectRef"] for event in site.plane.writes() if event["objectRef"]["resource"] == "pods"]
        assert all(write.get("subresource") == "eviction" for write in pod_writes)
        assert bool(pod_writes) == (len(stock.nodes) > 1)
        assert not {write["name"] for write in pod_writes} & {pod["metadata"]["name"] for pod in stock.static}
        if stock.harvester:
            assert site.host_of("guest") and set(site.kubevirt.events()) == {"started", "migrated"}


def test_a_roll_waits_behind_kured_and_keeps_it_out_meanwhile(tmp_path):
    with stock_site(tmp_path / "site", CLUSTERS["kubeadm"]) as site, bmcs_of(site) as bmcs:
        site.add(tools.kured(lock=tools.acquired(None, "cp-2")))
        locks = []

        def lock():
            return site.api.get(tools.KURED)["metadata"]["annotations"].get(tools.LOCK)

        for name, bmc in bmcs.items():
            bmc.on_reset = lambda name=name: (locks.append(lock()), site.kubelet.reboot(name))
        ansible = Ansible(tmp_path / "ansible", inventory_of(site, bmcs))
        with ansible.start("edgeops.maintenance.maintain", maintain_action="reboot") as roll:
            try:
                assert any("waiting for" in line and "kured" in line for line in roll.stdout)
                assert site.plane.writes() == []
                site.api.patch(tools.KURED, {"metadata": {"annotations": {tools.LOCK: None}}})
                output = roll.communicate(timeout=900)[0]
            finally:
                roll.kill()
        assert roll.returncode == 0, output[-6000:]
        assert [tools.acquired(text, "cp-2") for text in locks] == [None] * 3
        assert lock() is None


def denied(event):
    return event.get("responseStatus", {}).get("code") == 403
