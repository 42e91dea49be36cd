"""A run takes neither silence nor a missing Node for a sign that it may go on."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.demo_site import bmcs_of, inventory_of
from lab.playbooks import Ansible
from lab.processes import until
from lab.web import Reply, WebServer

MAINTAIN = "edgeops.maintenance.maintain"
REBOOT = {"maintain_action": "reboot", "maintain_id": "CHG-1"}
STATE = "edgeops.maintenance/state"


def record(site, name):
    return json.loads(site.node(name)["metadata"].get("annotations", {}).get(STATE, "{}"))


@pytest.mark.long
def test_a_twin_does_not_take_the_node_after_their_link_has_stalled(roll, link_to):
    links = [link_to(roll.site.plane), link_to(roll.site.plane)]
    job = REBOOT | {"maintain_tasks": roll.tasks("work.yml", roll.pausing(), roll.logging())}

    def start(name, link):
        return roll.ansible(name).start(MAINTAIN, "--limit=node-a", **job, maintain_kubeconfig=link.kubeconfig)

    with start("first", links[0]) as first, ThreadPoolExecutor() as pool:
        until(roll.is_paused, "the first run's tasks", 240)
        holder = record(roll.site, "node-a")["holder"]
        links[0].stall()
        with start("second", links[1]) as second:
            try:
                assert any("another run, which may still work on" in line for line in second.stdout)
                links[1].stall()
                time.sleep(30)
                # The twin is answered before the holder's next heartbeat arrives.
                links[1].resume()
                time.sleep(3)
                links[0].resume()
                assert record(roll.site, "node-a")["holder"] == holder
            finally:
                for link in links:
                    link.resume()
                roll.go()
                outputs = list(pool.map(lambda process: process.communicate()[0], (first, second)))
    assert (first.returncode, second.returncode) == (0, 0), outputs
    assert (roll.log(), roll.resets()) == (["node-a ran"], [1, 0, 0])


@pytest.mark.long
def test_members_whose_nodes_are_deleted_in_their_reboot_still_count(site, tmp_path):
    names = [f"node-{letter}" for letter in "abcde"]
    for name in names:
        site.add_node(name, "management")
    with bmcs_of(site) as bmcs:
        for name, bmc in bmcs.items():
            bmc.on_reset = lambda name=name: site.api.delete(f"/api/v1/nodes/{name}")
        hosts = inventory_of(site, bmcs)
        job = REBOOT | {"maintain_max_unavailable": 3, "maintain_timeout": 10, "maintain_turn_timeout": 3}
        for name in names[:3]:
            assert Ansible(tmp_path / name, hosts).run(MAINTAIN, f"--limit={name}", **job).code
        assert [len(bmc.resets) for bmc in bmcs.values()] == [1, 1, 0, 0, 0]
    assert not site.node("node-c")["spec"].get("unschedulable")


@pytest.mark.slow
def test_a_failed_verify_halts_another_slice_until_it_has_passed(site, tmp_path):
    names = ["node-a", "node-b", "node-c"]
    for name in names:
        site.add_node(name)
    verify = tmp_path / "verify.yml"
    verify.write_text(json.dumps([{"ansible.builtin.fail": {}, "when": "not repaired"}]))
    job = REBOOT | {"maintain_max_unavailable": 2, "maintain_verify_tasks": verify}
    with bmcs_of(site) as bmcs:
        ansible = Ansible(tmp_path, inventory_of(site, bmcs))
        assert ansible.run(MAINTAIN, "--limit=node-a", **job, repaired=False).code
        other = ansible.run(MAINTAIN, "--limit=node-b", **job, repaired=False)
        assert [len(bmc.resets) for bmc in bmcs.values()] == [1, 0, 0], other.output
        assert other.code and "stopped at node-a" in other.output
        ansible.run(MAINTAIN, **job, repaired=True).succeeded()
        assert [len(bmc.resets) for bmc in bmcs.values()] == [1, 1, 1]


@pytest.mark.slow
def test_a_service_that_drops_two_of_three_connections_fails_the_soak(roll, request):
    asked = []

    def answer(_request):
        if any(roll.resets()):
            asked.append(None)
        return None if len(asked) % 3 else Reply(200)

    service = WebServer(answer)
    request.addfinalizer(service.stop)
    outcome = roll.run(**REBOOT, maintain_health={"url": service.url}, maintain_soak=4)
    assert (outcome.code, roll.resets()) == (2, [1, 0, 0]), outcome.output
    assert "stayed healthy for only" in record(roll.site, "node-a")["failure"]
