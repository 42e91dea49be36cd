"""The operator stays in control of real playbooks: pause, unpause, park, restore, and VMs that return."""

import re

import pytest

from engine import run_engine
from lab import manifests as m
from lab.kubelet import is_true
from lab.processes import until
from support import succeed

REBOOT = {"maintain_action": "reboot", "maintain_id": "CHG-1"}


def cordoned(site):
    return [node["metadata"]["name"] for node in site.api.list("/api/v1/nodes") if node["spec"].get("unschedulable")]


@pytest.mark.slow
def test_a_paused_run_finishes_its_node_and_goes_on_at_unpause(roll):
    other = roll.ansible("other")
    with roll.start("first", maintain_tasks=roll.tasks("work.yml", roll.pausing()), **REBOOT) as run:
        until(roll.is_paused, "the tasks on the first node", 300)
        paused = other.run("edgeops.maintenance.pause", maintain_reason="storm {{ '{{' }} 6 * 7 }}").succeeded()
        roll.go()
        said = []
        assert any(said.append(line) or "storm {{ 6 * 7 }}" in line for line in run.stdout), "".join(said)
        until(lambda: not cordoned(roll.site), "the first node to be back")
        assert roll.resets() == [1, 0, 0]
        unpaused = other.run("edgeops.maintenance.unpause").succeeded()
        rest = run.communicate()[0]
    print(paused.output, *said, unpaused.output, rest)
    assert (run.returncode, roll.resets(), roll.outcomes()) == (0, [1, 1, 1], ["done"] * 3)
    assert "node-a" in paused.output and paused.changed and unpaused.changed


def test_a_run_that_waits_out_its_turn_timeout_in_a_pause_is_deferred(roll):
    succeed("site_pause", kubeconfig=roll.site.kubeconfig, reason="storm")
    roll.site.plane.forget_requests()
    print(roll.run(maintain_turn_timeout=1, **REBOOT).succeeded().output)
    assert (roll.outcomes(), roll.site.plane.writes()) == (["deferred"] * 3, [])
    assert "storm" in roll.rows()["node-a"]["message"]


@pytest.mark.slow
def test_a_node_that_is_parked_and_switched_off_for_a_weekend(roll):
    site, park = roll.site, {"maintain_id": "HW-7", "maintain_park": True, "maintain_reason": "new disks"}
    print(roll.run("maintain", "--limit", "node-a", **park).succeeded().output)
    assert roll.outcomes() == ["parked"]
    site.kubelet.halt("node-a")
    until(lambda: not is_true(site.node("node-a")), "the node to be NotReady")
    site.plane.forget_requests()

    peers = roll.run("maintain", "--limit", "node-b,witness", **REBOOT)
    assert peers.code and all(words in peers.output for words in ("parked by", "new disks", "maintain_id=HW-7"))
    restore = roll.run("restore").succeeded()
    assert roll.outcomes() == ["parked", "skipped", "skipped"] and "maintain_id=HW-7" in restore.output
    print(peers.output, restore.output)
    hosts = {"node-a": roll.hosts["node-a"] | {"maintain_id": "HW-7"}}
    assert "It is not Ready" in run_engine("restore", hosts)["node-a"]
    assert run_engine("maintain", {"node-a": hosts["node-a"] | park}) == {}
    assert (cordoned(site), site.plane.writes()) == (["node-a"], [])

    site.kubelet.boot("node-a")
    until(lambda: is_true(site.node("node-a")), "the node to be Ready")
    assert (run_engine("restore", hosts), cordoned(site)) == ({}, [])


@pytest.mark.slow
def test_after_a_roll_of_six_nodes_two_at_a_time_every_vm_is_where_it_began(site, capsys):
    homes = {f"vm-{number}": f"node-{number % 6}" for number in range(12)}
    for node in sorted(set(homes.values())):
        site.add_node(node)
        site.add(*(m.vm(name) for name in homes if homes[name] == node), on=node)
    change = {"maintain_id": "CHG-1", "maintain_return_vms": True, "maintain_max_unavailable": 2}
    hosts = {node: change | {"maintain_kubeconfig": site.kubeconfig} for node in homes.values()}
    assert run_engine("maintain", hosts) == {}
    assert {name: site.host_of(name) for name in homes} == homes
    assert all(site.kubevirt.events(name).count("migrated") >= 2 for name in homes)
    assert not any("nodeSelector" in site.vmi(name)["spec"] for name in homes)
    assert set(site.kubevirt.events()) == {"started", "migrated"}
    assert len(re.findall(r"back in service, .*: \d+ VMs migrated back", capsys.readouterr().out)) == 6
